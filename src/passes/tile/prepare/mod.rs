//! Rewrites that are of no use by themselves, but let a model be split further. Each is tried on a copy.

mod attention;
mod masks;
mod recompute;
mod statistics;
mod wraps;

use rustc_hash::FxHashMap;

pub(super) use statistics::{Statistic, Summing, large as large_statistics};
pub(super) use wraps::restore as restore_wraps;

use super::assumed::Assumed;
use super::profile::arithmetic;
use crate::analysis::sizes::Sizes;
use crate::edit::{Editor, NodeRef, Patch, Wire, infer_types};
use crate::ir::{Model, Node, NodeId, NodeSpec, Value, ValueId};
use crate::ops::tiling;
use crate::options::Tiles;

#[derive(Clone)]
pub(super) struct Prepared {
    pub model: Model,
    pub changes: Changes,
}

/// What the search must know of the rewrites.
#[derive(Clone, Default)]
pub(super) struct Changes {
    pub statistics: Vec<Statistic>,
    /// The arithmetic that copies of nodes add.
    pub repeated: u64,
    /// How many nodes were copied to follow a statistic. The layout then has the order in which all must run.
    pub recomputed: usize,
    /// Whether [`restore_wraps`] is due once the model is split.
    pub has_wraps: bool,
}

impl Prepared {
    pub fn of(model: &Model) -> Prepared {
        Prepared { model: model.clone(), changes: Changes::default() }
    }

    /// With a copy for each reader of a mask of more than `most_whole` bytes. `None` if there is no such mask.
    pub fn with_own_masks(model: &Model, sizes: &Sizes, most_whole: u64) -> Option<Prepared> {
        let copies = masks::for_each_reader(model.main(), sizes, most_whole)?;
        Prepared::of(model).with_copies(sizes, copies)
    }

    /// With circular padding, and masks and scores of more than `most_whole` bytes, in forms that can be split.
    /// `None` if they have those already.
    pub fn respelled(model: &Model, assumed: &Assumed, tiles: Tiles, most_whole: u64) -> Option<Prepared> {
        let sizes = assumed.sizes(model);
        let stuck = attention::large(model, &sizes, most_whole);
        let wraps = if tiles == Tiles::Unrolled { Vec::new() } else { wraps::exported(model) };
        if stuck.is_empty() && wraps.is_empty() {
            return Prepared::with_own_masks(model, &sizes, most_whole);
        }
        let mut model = model.clone();
        wraps::make_pads(&mut editor(&mut model), &wraps);
        attention::write_out(&mut editor(&mut model), &stuck);
        infer_types(&mut model);
        let with_masks = Prepared::with_own_masks(&model, &assumed.sizes(&model), most_whole);
        let mut prepared = with_masks.unwrap_or(Prepared { model, changes: Changes::default() });
        prepared.changes.has_wraps = !wraps.is_empty();
        Some(prepared)
    }

    pub fn with_statistics(mut self, nodes: &[NodeId], summing: Summing) -> Prepared {
        self.changes.statistics = statistics::rewrite(&mut editor(&mut self.model), nodes, summing);
        self
    }

    /// With no value of more than `most_kept` bytes waiting for a statistic. `None` if none waits.
    pub fn with_recomputation(&self, sizes: &Sizes, most_kept: u64) -> Option<Prepared> {
        let copies = recompute::in_passes(self.model.main(), sizes, &self.changes.statistics, most_kept)?;
        let mut prepared = self.clone();
        prepared.changes.recomputed = copies.patch.node_count();
        prepared.with_copies(sizes, copies)
    }

    fn with_copies(mut self, sizes: &Sizes, Copies { patch, order }: Copies) -> Option<Prepared> {
        let total = |model: &Model| {
            model.main().nodes().map(|node| arithmetic(node, sizes)).fold(0, u64::saturating_add)
        };
        let before = total(&self.model);
        let mut editor = editor(&mut self.model);
        let applied = editor.apply(patch).ok()?;
        let mut order: Vec<NodeId> = order.into_iter().filter_map(|node| applied.node(node)).collect();
        order.retain(|&node| editor.model().has_node(node));
        editor.reorder(editor.model().main().id(), &order);
        self.changes.repeated =
            self.changes.repeated.saturating_add(total(&self.model).saturating_sub(before));
        Some(self)
    }
}

fn editor(model: &mut Model) -> Editor<'_> {
    let mut editor = Editor::keeping_values(model);
    editor.enter_pass("tile");
    editor
}

/// A patch that copies nodes, and the order of all nodes after it.
struct Copies {
    patch: Patch,
    order: Vec<NodeRef>,
}

impl Copies {
    /// Gives `readers` a copy of their own of each value that `is_copied`, with all of that kind behind it.
    /// The copies come next in the order, and then the readers.
    fn add_readers(&mut self, readers: &[Node], is_copied: impl Fn(Value) -> bool) {
        let mut originals: FxHashMap<NodeId, Node> = FxHashMap::default();
        let editable = || readers.iter().copied().filter(|reader| !reader.annotations().excludes("tile"));
        let mut pending: Vec<Node> = editable().collect();
        while let Some(node) = pending.pop() {
            let producers = node.inputs().flatten().filter(|&it| is_copied(it)).filter_map(Value::producer);
            pending.extend(producers.filter(|&it| originals.insert(it.id(), it).is_none()));
        }
        let mut originals: Vec<Node> = originals.into_values().collect();
        originals.sort_by_key(|node| node.position());

        let mut copies: FxHashMap<ValueId, Wire> = FxHashMap::default();
        for node in originals {
            let wire = |input: Value| copies.get(&input.id()).copied().unwrap_or(input.into());
            let inputs: Vec<_> = node.inputs().map(|input| input.map(wire)).collect();
            let copy = self.patch.add_spec(NodeSpec { notes: None, ..node.spec().clone() }, inputs);
            let outputs = tiling::tiled_outputs(node).enumerate();
            self.patch.set_output_count(copy, outputs.clone().count());
            copies.extend(outputs.filter_map(|(slot, output)| Some((output?.id(), copy.output(slot)))));
            self.order.push(copy);
        }
        for reader in editable() {
            for (slot, input) in reader.inputs().enumerate() {
                if let Some(&copy) = input.and_then(|input| copies.get(&input.id())) {
                    self.patch.reconnect(copy, reader, slot);
                }
            }
        }
        self.order.extend(readers.iter().map(|&reader| NodeRef::from(reader)));
    }
}

/// Whether a second node like this one gives the same values, and might be split.
fn can_be_copied(node: Node) -> bool {
    tiling::obstacle(node).is_none() && !node.is_constrained() && !node.annotations().excludes("tile")
}
