//! Checks a placed model. It shares no logic with `place`, nor with the analysis of placement.
//!
//! 1. Every node but a copy or a `Constant` has a device.
//! 2. A node reads only weights and values on its own device. A subgraph's inputs and results are on its
//!    holder's device, and an input of the model is where it is first read.
//! 3. A copy takes each value from the device that has it to another one.
//! 4. A graph copies a value at most once for each destination and context.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::ir::{Graph, Model, Node, Op, Value, ValueId};

/// A model in which nothing has a device passes.
pub(crate) fn check_placement(model: &Model) -> Result<()> {
    let mut nodes = model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    if !nodes.any(|node| node.annotations().device.is_some() || node.op() == Op::DeviceCopy) {
        return Ok(());
    }
    Checker::default().graph(model.main())
}

#[derive(Default)]
struct Checker {
    devices: SecondaryMap<ValueId, Option<i64>>,
}

impl Checker {
    fn graph(&mut self, graph: Graph) -> Result<()> {
        self.meet_holder(graph, graph.inputs())?;
        let mut copied = FxHashSet::default();
        for node in graph.nodes().filter(|node| node.op() != Op::Constant) {
            if node.op() == Op::DeviceCopy {
                self.copy(node, &mut copied)?;
                continue;
            }
            let device = device_of(node)?;
            node.inputs().flatten().try_for_each(|input| self.read(input, device, node))?;
            node.subgraphs().try_for_each(|body| self.graph(body))?;
            node.outputs().flatten().for_each(|output| self.devices[output.id()] = Some(device));
        }
        self.meet_holder(graph, graph.outputs())
    }

    fn meet_holder<'m>(&mut self, graph: Graph, mut values: impl Iterator<Item = Value<'m>>) -> Result<()> {
        let Some(holder) = graph.holder() else { return Ok(()) };
        values.try_for_each(|value| self.read(value, device_of(holder)?, holder))
    }

    fn copy(&mut self, copy: Node, copied: &mut FxHashSet<(ValueId, i64, i64)>) -> Result<()> {
        for slot in 0..copy.inputs().len().max(copy.outputs().len()) {
            let device = |name| copy.attributes().ints(name)?.get(slot).copied();
            let (Some(input), Some(output), Some(source), Some(destination)) = (
                copy.input(slot),
                copy.output(slot),
                device("source_devices"),
                device("destination_devices"),
            ) else {
                return Err(fault(copy, format!("its route {slot} is incomplete")));
            };
            self.read(input, source, copy)?;
            if source == destination {
                return Err(fault(copy, format!("it copies {input} to its own device")));
            }
            if !copied.insert((input.id(), destination, copy.annotations().context())) {
                return Err(fault(copy, format!("it copies {input} to device {destination} a second time")));
            }
            self.devices[output.id()] = Some(destination);
        }
        Ok(())
    }

    fn read(&mut self, value: Value, device: i64, reader: Node) -> Result<()> {
        let home = *self.devices[value.id()].get_or_insert(device);
        if home == device || value.is_weight() {
            return Ok(());
        }
        Err(fault(reader, format!("it needs {value} on device {device}, which is on device {home}")))
    }
}

fn device_of(node: Node) -> Result<i64> {
    node.annotations().device.map(i64::from).ok_or_else(|| fault(node, "it has no device".to_owned()))
}

fn fault(node: Node, cause: String) -> Error {
    Error::internal(node.location(), cause)
}
