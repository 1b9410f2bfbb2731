//! `--devices N`: gives a device to each node of the main graph that has none.

use std::collections::{BTreeMap, BTreeSet};

use super::roles::{Role, Roles};
use super::sequence::{self, Measures};
use super::{needs_device, placeable_nodes};
use crate::analysis::aliases;
use crate::analysis::sizes::Sizes;
use crate::analysis::storage::Storage;
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Model, Node, NodeId, Use};
use crate::passes::context::{Context, Log};
use crate::solve::partition::{Sequence, partition};

/// Gives the order of the nodes that the cut was made for, unless there was nothing to place.
pub(super) fn spread(editor: &mut Editor, cx: &mut Context, devices: u32) -> Result<Option<Vec<NodeId>>> {
    let model = editor.model();
    require_devices(model, devices)?;
    if model.main().nodes().all(|node| !needs_device(node) || node.annotations().device.is_some()) {
        return Ok(None);
    }
    let sizes = Sizes::nominal(model).with_batch_of_one(model);
    let roles = Roles::of(model.main(), &sizes);
    let (order, step_devices) = cut(model, &roles, &sizes, cx, devices)?;
    for (node, device) in step_devices {
        editor.set_device(node, device);
    }
    for &id in &order {
        if let Role::Follows(leader) = roles.get(editor.model().node(id)) {
            editor.set_device(id, editor.model().node(*leader).annotations().device.unwrap_or(0));
        }
    }
    let mut with_twins = Vec::with_capacity(order.len());
    for &id in order.iter().rev() {
        if let Role::Recomputed(_) = roles.get(editor.model().node(id)) {
            with_twins.extend(recompute(editor, id, &mut cx.log));
        }
        with_twins.push(id);
    }
    with_twins.reverse();
    note_idle_devices(editor.model(), devices, &mut cx.log);
    Ok(Some(with_twins))
}

fn require_devices(model: &Model, devices: u32) -> Result<()> {
    if devices == 0 {
        return Err(Error::unmet(Location::NOWHERE, "the number of devices must be at least 1"));
    }
    let mut placed = placeable_nodes(model).filter_map(|node| Some((node, node.annotations().device?)));
    let Some((node, device)) = placed.find(|&(_, device)| device >= devices) else { return Ok(()) };
    let cause = format!(
        "it is placed on device {device}, and with `--devices {devices}` the last one is {}. Give more devices, or \
         move the node with `--placement`",
        devices - 1
    );
    Err(Error::unmet(node.location(), cause))
}

type StepDevices = Vec<(NodeId, u32)>;

/// The best order, and the device of each step in it that needs one.
fn cut(
    model: &Model,
    roles: &Roles,
    sizes: &Sizes,
    cx: &Context,
    devices: u32,
) -> Result<(Vec<NodeId>, StepDevices)> {
    let graph = model.main();
    let aliases = aliases::expected(cx.will_alias.then_some(graph), sizes);
    let storage = Storage::of(graph, &|node| aliases.get(&node.id()).copied(), sizes);
    let measures = Measures { graph, roles, sizes, storage: &storage };
    let orders = sequence::orders(graph, roles);
    let sequences: Vec<Sequence> = orders.iter().map(|order| measures.sequence(order)).collect();
    let found = partition(&sequences, devices, cx.options.device_memory).ok_or_else(|| {
        Error::unmet(Location::NOWHERE, "the model's sizes are too large to add up; give smaller dimensions")
    })?;
    let order = &orders[found.sequence];
    let steps = order.iter().filter(|&&node| roles.is_step(node)).zip(found.devices);
    let placed = steps.filter(|&(&node, _)| needs_device(node)).map(|(node, device)| (node.id(), device));
    Ok((order.iter().map(|node| node.id()).collect(), placed.collect()))
}

/// Puts the node on the first device that reads its output, and a twin on each other. Gives the twins.
fn recompute(editor: &mut Editor, id: NodeId, log: &mut Log) -> Vec<NodeId> {
    let node = editor.model().node(id);
    let mut sites: BTreeMap<u32, Vec<Use>> = BTreeMap::new();
    for &site in node.outputs().flatten().flat_map(|output| output.uses()) {
        let device = node.graph().reader_of(site).and_then(|reader| reader.annotations().device);
        sites.entry(device.unwrap_or(0)).or_default().push(site);
    }
    editor.set_device(id, sites.pop_first().map_or(0, |(device, _)| device));
    let mut twins = Vec::new();
    for (device, sites) in sites {
        log.made("recompute", format_args!("{} on device {device}", editor.model().node(id)));
        let twin = editor.repeat_on(id, device);
        sites.into_iter().for_each(|site| editor.read_twin(site, twin));
        twins.extend(editor.model().value(twin).producer().map(Node::id));
    }
    twins
}

fn note_idle_devices(model: &Model, devices: u32, log: &mut Log) {
    let used: BTreeSet<u32> = placeable_nodes(model).filter_map(|node| node.annotations().device).collect();
    if used.len() < devices as usize {
        let used = used.len();
        log.notes.push(format!(
            "The model uses {used} of {devices} devices: more would copy more, and take at most 5% off the fullest."
        ));
    }
}
