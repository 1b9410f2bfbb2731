//! The device whose arena holds a value.

use crate::ir::{Def, Node, Op, Use, Value};

/// The node's device, else its holder's, else 0.
pub(crate) fn node_device(node: Node) -> u32 {
    let mut around = std::iter::successors(Some(node), |node| node.graph().holder());
    around.find_map(|node| node.annotations().device).unwrap_or(0)
}

/// Where the value is produced. An input of the main graph arrives where it is first read.
pub(crate) fn value_device(value: Value) -> u32 {
    let model = value.model();
    if let Def::Node(node, slot) = *value.def() {
        return end_device(model.node(node), "destination_devices", slot);
    }
    if let Some(holder) = value.graph().holder() {
        return node_device(holder);
    }
    let reads = value.uses().iter().filter_map(|&site| {
        let reader = value.graph().reader_of(site)?;
        let device = match site {
            Use::Input(node, slot) => end_device(model.node(node), "source_devices", slot),
            Use::Output(graph, _) => node_device(model.graph(graph).holder()?),
        };
        Some((reader.position(), device))
    });
    reads.min().map_or(0, |(_, device)| device)
}

/// A copy lists a device for each slot. Any other node has one for all.
fn end_device(node: Node, list: &str, slot: u32) -> u32 {
    let listed = || u32::try_from(*node.attributes().ints(list)?.get(slot as usize)?).ok();
    (node.op() == Op::DeviceCopy).then(listed).flatten().unwrap_or_else(|| node_device(node))
}
