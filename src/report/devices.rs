//! What each device of a placed model holds and receives.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::table::Table;
use crate::analysis::placement;
use crate::analysis::sizes::Sizes;
use crate::ir::{Graph, Model, Node, Op};
use crate::units::size;

/// One device of a placed model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceSummary {
    /// The device's number.
    pub device: u32,
    /// The nodes that it runs, without copies.
    pub nodes: u64,
    /// The size of the weights that they read.
    pub weight_bytes: u64,
    /// The size of its arena, unless a dimension of an input has no bound.
    pub arena_bytes: Option<u64>,
    /// The values that are copied to it: its copies before merging.
    pub copies: u64,
    /// The copy nodes that bring them: its copies after merging.
    pub merged_copies: u64,
    /// The size of those values, if each has a bound.
    pub copied_bytes: Option<u64>,
}

/// In order of device. `arenas` is empty if the model cannot be planned.
pub(crate) fn device_summaries(model: &Model, arenas: &BTreeMap<u32, u64>) -> Vec<DeviceSummary> {
    let mut tally = Tally { sizes: Sizes::bounded(model), devices: BTreeMap::new() };
    let mut held = FxHashSet::default();
    for node in model.main().with_subgraphs().into_iter().flat_map(Graph::nodes) {
        match node.op() {
            Op::Constant => {}
            Op::DeviceCopy => tally.add_copy(node),
            _ => {
                let own = tally.device(tally.sizes.placement.node(node));
                own.nodes += 1;
                let read = node.inputs().flatten().chain(node.subgraphs().flat_map(Graph::outputs));
                let new = read.filter(|value| value.is_weight() && held.insert((value.id(), own.device)));
                own.weight_bytes =
                    new.fold(own.weight_bytes, |sum, new| sum.saturating_add(new.stored_bytes()));
            }
        }
    }
    arenas.iter().for_each(|(&device, &bytes)| tally.device(device).arena_bytes = Some(bytes));
    tally.devices.into_values().collect()
}

struct Tally {
    sizes: Sizes,
    devices: BTreeMap<u32, DeviceSummary>,
}

impl Tally {
    fn device(&mut self, device: u32) -> &mut DeviceSummary {
        let empty = || DeviceSummary { device, copied_bytes: Some(0), ..DeviceSummary::default() };
        self.devices.entry(device).or_insert_with(empty)
    }

    fn add_copy(&mut self, copy: Node) {
        let mut reached = BTreeSet::new();
        for route in placement::routes(copy) {
            let bytes = self.sizes.bytes(route.output);
            let own = self.device(route.destination);
            own.copies += 1;
            own.merged_copies += u64::from(reached.insert(route.destination));
            own.copied_bytes = own.copied_bytes.zip(bytes).map(|(sum, bytes)| sum.saturating_add(bytes));
        }
    }
}

pub(super) fn table(devices: &[DeviceSummary]) -> Table {
    let heading = ["device", "nodes", "weights", "arena", "copies in", "merged", "copied"].map(String::from);
    let known = |bytes: Option<u64>| bytes.map_or("?".to_owned(), size);
    let row = |own: &DeviceSummary| {
        vec![
            own.device.to_string(),
            own.nodes.to_string(),
            size(own.weight_bytes),
            known(own.arena_bytes),
            own.copies.to_string(),
            own.merged_copies.to_string(),
            known(own.copied_bytes),
        ]
    };
    Table([heading.to_vec()].into_iter().chain(devices.iter().map(row)).collect())
}
