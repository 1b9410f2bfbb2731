//! The device of each node and value, from the model alone. An unplaced model is all on device 0.

use cranelift_entity::SecondaryMap;

use crate::ir::{Graph, Model, Node, NodeId, Op, Value, ValueId};

pub(crate) const SOURCE_DEVICES: &str = "source_devices";
pub(crate) const DESTINATION_DEVICES: &str = "destination_devices";

/// Where nodes run and values live, in the main graph and its subgraphs.
///
/// A node without a device takes its holder's, else its first placed input's, else 0. An input of the
/// model is on the device of its first reader; a copy's source counts only if nothing else reads it.
#[derive(Clone, Default)]
pub(crate) struct Placement {
    nodes: SecondaryMap<NodeId, u32>,
    values: SecondaryMap<ValueId, Residence>,
    is_partial: bool,
}

#[derive(Clone, Copy, Default)]
enum Residence {
    /// A weight, or an input that nothing has read so far.
    #[default]
    Open,
    CopiedFrom(u32),
    On(u32),
}

impl Placement {
    pub fn of(model: &Model) -> Self {
        Self::with_arrivals(model, &[])
    }

    /// As [`Placement::of`], but these inputs of the model arrive on these devices.
    pub fn with_arrivals(model: &Model, arrivals: &[(ValueId, u32)]) -> Self {
        let mut placement = Placement::default();
        arrivals.iter().for_each(|&(input, device)| placement.values[input] = Residence::On(device));
        placement.visit(model.main(), None);
        placement
    }

    /// The device that runs the node. For a copy it is the source of its first input.
    pub fn node(&self, node: Node) -> u32 {
        self.nodes[node.id()]
    }

    /// The device that holds the value. A weight is on every device that reads it, and gives 0, as
    /// does an input that nothing reads.
    pub fn value(&self, value: Value) -> u32 {
        self.placed(value).unwrap_or(0)
    }

    /// Whether devices or copies are missing, so that another order of the nodes may give other devices.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    fn placed(&self, value: Value) -> Option<u32> {
        match self.values[value.id()] {
            Residence::Open => None,
            Residence::CopiedFrom(device) | Residence::On(device) => Some(device),
        }
    }

    fn visit(&mut self, graph: Graph, holder: Option<u32>) {
        if let Some(device) = holder {
            graph.inputs().for_each(|input| self.read(input, device));
        }
        for node in graph.nodes() {
            match node.op() {
                Op::Constant => {}
                Op::DeviceCopy => self.visit_copy(node),
                _ => self.visit_node(node, holder),
            }
        }
        if let Some(device) = holder {
            graph.outputs().for_each(|result| self.read(result, device));
        }
    }

    fn visit_node(&mut self, node: Node, holder: Option<u32>) {
        let inherited = || node.reads().find_map(|value| self.placed(value));
        let device = node.annotations().device.or(holder).or_else(inherited).unwrap_or(0);
        self.nodes[node.id()] = device;
        self.is_partial |= node.annotations().device.is_none() && device != 0;
        node.inputs().flatten().for_each(|input| self.read(input, device));
        node.subgraphs().for_each(|body| self.visit(body, Some(device)));
        node.outputs().flatten().for_each(|output| self.values[output.id()] = Residence::On(device));
    }

    fn visit_copy(&mut self, copy: Node) {
        for route in routes(copy) {
            if self.placed(route.input).is_none() && !route.input.is_weight() {
                self.values[route.input.id()] = Residence::CopiedFrom(route.source);
            }
            self.values[route.output.id()] = Residence::On(route.destination);
        }
        self.nodes[copy.id()] = routes(copy).next().map_or(0, |route| route.source);
    }

    fn read(&mut self, value: Value, device: u32) {
        if !value.is_weight() && !matches!(self.values[value.id()], Residence::On(_)) {
            self.values[value.id()] = Residence::On(device);
        }
        self.is_partial |= self.placed(value).is_some_and(|own| own != device);
    }
}

/// One input and output of a `DeviceCopy`, with their devices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'m> {
    pub input: Value<'m>,
    pub output: Value<'m>,
    pub source: u32,
    pub destination: u32,
}

/// The routes of a `DeviceCopy`, in the order of its slots.
pub(crate) fn routes(copy: Node<'_>) -> impl Iterator<Item = Route<'_>> {
    let devices = |name| {
        copy.attributes().ints(name).unwrap_or_default().iter().map(|&d| u32::try_from(d).unwrap_or(0))
    };
    let ends = devices(SOURCE_DEVICES).zip(devices(DESTINATION_DEVICES));
    copy.inputs().zip(copy.outputs()).zip(ends).filter_map(|((input, output), (source, destination))| {
        Some(Route { input: input?, output: output?, source, destination })
    })
}

/// Whether any node has a device, or is a copy.
pub(crate) fn is_placed(model: &Model) -> bool {
    let mut nodes = model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    nodes.any(|node| node.annotations().device.is_some() || node.op() == Op::DeviceCopy)
}
