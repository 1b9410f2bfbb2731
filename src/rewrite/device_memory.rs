//! Measures the devices of a rewritten model by its plan, and holds them to `--device-memory`.

use std::cmp::Reverse;

use crate::analysis::placement;
use crate::analysis::sizes::Sizes;
use crate::error::{Error, Location, Result};
use crate::ir::{Graph, Model, Node, Op, Value};
use crate::options::RewriteOptions;
use crate::plan::{self, ArenaLayout};
use crate::report::{DeviceSummary, device_summaries};
use crate::solve::pack::Effort;
use crate::units::size;

/// Past this, a summary that promises nothing settles for a quick packing.
const MOST_NODES_TO_PACK_WELL: usize = 5000;

/// The figures of each device, or none for a model that is not placed and has no limit to meet. Also the
/// layout that they come from, if the model can be planned.
pub(crate) fn measure(
    model: &Model,
    options: &RewriteOptions,
    notes: &mut Vec<String>,
) -> Result<(Vec<DeviceSummary>, Option<ArenaLayout>)> {
    let Some(capacity) = options.device_memory else {
        if !placement::is_placed(model) {
            return Ok((Vec::new(), None));
        }
        let is_large = model.all_nodes().nth(MOST_NODES_TO_PACK_WELL).is_some();
        let layout = plan::arena_layout(model, if is_large { Effort::Quick } else { Effort::Thorough }).ok();
        let arenas = layout.as_ref().map(ArenaLayout::bytes).unwrap_or_default();
        return Ok((device_summaries(model, &arenas), layout));
    };
    let layout = plan::arena_layout(model, Effort::Thorough).map_err(|error| match error {
        Error::Unmet { at, cause } => {
            Error::unmet(at, format!("`--device-memory` needs every size, and {cause}"))
        }
        other => other,
    })?;
    let (devices, sizes) = (device_summaries(model, &layout.bytes()), Sizes::bounded(model));
    if let Some(fullest) =
        devices.iter().min_by_key(|&own| Reverse(load(own))).filter(|&own| load(own) > capacity)
    {
        let overflow = Overflow { model, sizes: &sizes, capacity };
        return Err(overflow
            .of_tensor()
            .or_else(|| overflow.of_node())
            .unwrap_or_else(|| overflow.of_device(fullest)));
    }
    let values = model.main().with_subgraphs().into_iter().flat_map(Graph::values);
    let mut unbounded = values.filter(|&value| !value.is_weight() && sizes.bytes(value).is_none());
    notes.extend(unbounded.next().map(|first| {
        format!(
            "The device memory leaves out values without a bound: {:?} and {} more.",
            first.name(),
            unbounded.count()
        )
    }));
    Ok((devices, Some(layout)))
}

fn load(device: &DeviceSummary) -> u64 {
    device.weight_bytes.saturating_add(device.arena_bytes.unwrap_or(0))
}

/// Finds the smallest thing that is too large.
struct Overflow<'a> {
    model: &'a Model,
    sizes: &'a Sizes,
    capacity: u64,
}

impl<'a> Overflow<'a> {
    fn nodes(&self) -> impl Iterator<Item = Node<'a>> {
        let nodes = self.model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
        nodes.filter(|node| !matches!(node.op(), Op::Constant | Op::DeviceCopy))
    }

    fn bytes(&self, value: Value) -> u64 {
        if value.is_weight() { value.stored_bytes() } else { self.sizes.bytes(value).unwrap_or(0) }
    }

    fn largest(&self, values: impl Iterator<Item = Value<'a>>) -> Option<Value<'a>> {
        values.min_by_key(|&value| Reverse(self.bytes(value)))
    }

    fn of_tensor(&self) -> Option<Error> {
        let used = self.nodes().flat_map(|node| node.inputs().chain(node.outputs())).flatten();
        let tensor = self.largest(used).filter(|&tensor| self.bytes(tensor) > self.capacity)?;
        let (what, remedy) = match tensor.is_weight() {
            true => ("this weight", "or make the weight smaller"),
            false => ("it", "or smaller dimensions, or split its work with `--memory-budget`"),
        };
        let cause = format!(
            "{what} takes {}, and fits on no device of {}. Give a larger `--device-memory`, {remedy}",
            exact(self.bytes(tensor)),
            size(self.capacity)
        );
        Some(Error::unmet(tensor.location(), cause))
    }

    fn of_node(&self) -> Option<Error> {
        let need = |node: Node| {
            let outputs = node.outputs().filter(|_| node.alias().is_none());
            let mut values: Vec<Value> = node.inputs().chain(outputs).flatten().collect();
            values.sort_by_key(|value| value.id());
            values.dedup();
            values.into_iter().map(|value| self.bytes(value)).fold(0, u64::saturating_add)
        };
        let node = self
            .nodes()
            .min_by_key(|&node| Reverse(need(node)))
            .filter(|&node| need(node) > self.capacity)?;
        let cause = format!(
            "its weights, inputs and outputs take {}, and fit on no device of {}. Give a larger `--device-memory` \
             or smaller dimensions, or split its work with `--memory-budget`",
            exact(need(node)),
            size(self.capacity)
        );
        Some(Error::unmet(node.location(), cause))
    }

    fn of_device(&self, fullest: &DeviceSummary) -> Error {
        let own = self.nodes().filter(|&node| self.sizes.placement.node(node) == fullest.device);
        let largest = self.largest(own.flat_map(|node| node.inputs().chain(node.outputs())).flatten());
        let largest = largest.map(|value| {
            format!("; its largest tensor is {:?}, of {}", value.name(), size(self.bytes(value)))
        });
        let cause = format!(
            "device {} needs {}, and has {}: {} of weights and {} of arena{}. Give more `--devices` or a larger \
             `--device-memory`, or shrink the arena with `--memory-budget`",
            fullest.device,
            exact(load(fullest)),
            size(self.capacity),
            size(fullest.weight_bytes),
            size(fullest.arena_bytes.unwrap_or(0)),
            largest.unwrap_or_default(),
        );
        Error::unmet(Location::NOWHERE, cause)
    }
}

/// A rounded size may look equal to the limit that it passes.
fn exact(bytes: u64) -> String {
    if bytes < 1024 { size(bytes) } else { format!("{} ({bytes} bytes)", size(bytes)) }
}
