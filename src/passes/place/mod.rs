//! The `place` pass: gives every node a device, and copies the values that cross between devices.

mod copies;
mod globs;
mod roles;
mod sequence;
mod spread;

use cranelift_entity::EntitySet;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::placement::{self, Placement};
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{Graph, Model, Node, Op, ValueId};

const NAME: &str = "place";

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Prepare, prepare), (Phase::Arrange, run)],
    needed_for: |options| {
        (options.devices.is_some() || !options.placement.is_empty()).then_some("a placement")
    },
    ..PassInfo::new(NAME, "Assigns devices and inserts copies between them")
};

/// Turns `--placement` into annotations before any node is fused away, so that globs meet the file's own names.
fn prepare(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    globs::apply(editor, &cx.options.placement, &mut cx.log)?;
    if placement::is_placed(editor.model()) {
        find_arrivals(editor.model().main(), &mut EntitySet::new(), &mut cx.arrivals);
    }
    Ok(())
}

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let order = match cx.options.devices {
        Some(devices) => spread::spread(editor, cx, devices)?,
        None if cx.options.placement.is_empty() && !placement::is_placed(editor.model()) => return Ok(()),
        None => None,
    };
    // Before the order changes, so that each input's first reader is the file's.
    let placement = Placement::with_arrivals(editor.model(), &cx.arrivals);
    if let Some(order) = order {
        editor.reorder(Model::MAIN, &order);
    }
    let unplaced = placeable_nodes(editor.model()).filter(|node| node.annotations().device.is_none());
    for (node, device) in unplaced.map(|node| (node.id(), placement.node(node))).collect::<Vec<_>>() {
        editor.set_device(node, device);
    }
    if cx.options.standard { Ok(()) } else { copies::insert(editor, &placement, &mut cx.log) }
}

/// The nodes of the main graph and its subgraphs that need a device.
fn placeable_nodes(model: &Model) -> impl Iterator<Item = Node<'_>> {
    model.main().with_subgraphs().into_iter().flat_map(Graph::nodes).filter(|&node| needs_device(node))
}

fn needs_device(node: Node) -> bool {
    !matches!(node.op(), Op::Constant | Op::DeviceCopy)
}

/// Notes each input of the model whose first reader has a device. Later passes may remove or move that
/// reader, and the caller still puts the input there.
fn find_arrivals(graph: Graph, read: &mut EntitySet<ValueId>, arrivals: &mut Vec<(ValueId, u32)>) {
    for node in graph.nodes().filter(|&node| needs_device(node)) {
        let inputs = node.inputs().flatten().filter(|value| value.producer().is_none() && !value.is_weight());
        for input in inputs.filter(|input| input.graph().is_main()) {
            if read.insert(input.id()) {
                arrivals.extend(node.annotations().device.map(|device| (input.id(), device)));
            }
        }
        node.subgraphs().for_each(|body| find_arrivals(body, read, arrivals));
    }
}
