//! Gives each reader of a mask a copy of its own, which can then be split with it.
//!
//! A mask here is a large value that is cheaply made from small ones, as an attention's is from the positions
//! of its queries and keys. Shared, it must exist whole from the first layer to the last.

use rustc_hash::FxHashSet;

use super::{Copies, can_be_copied};
use crate::analysis::sizes::Sizes;
use crate::edit::Patch;
use crate::ir::{Graph, Node, Op, Value, ValueId};
use crate::ops;

/// A mask is this many times as large as each value that it is made from.
const LEAST_GROWTH: u64 = 64;
/// How many nodes are copied for a reader at most.
const MOST_NODES: usize = 32;

/// `None` if no mask of more than `most_shared` bytes has several readers.
pub(super) fn for_each_reader(graph: Graph, sizes: &Sizes, most_shared: u64) -> Option<Copies> {
    let mut parts: FxHashSet<ValueId> = FxHashSet::default();
    for value in graph.nodes().filter_map(|node| node.output(0)) {
        if sizes.bytes(value) > Some(most_shared) && value.ordered_readers().len() > 1 {
            parts.extend(parts_of(value, sizes).into_iter().flatten());
        }
    }
    if parts.is_empty() {
        return None;
    }
    let is_part = |value: Value| parts.contains(&value.id());
    let mut copies = Copies { patch: Patch::new(graph), order: Vec::new() };
    for node in graph.nodes() {
        let stays = node.op() == Op::Shape || node.output(0).is_some_and(is_part);
        copies.add_readers(&[node], |value| !stays && is_part(value));
    }
    Some(copies)
}

/// The mask and the large values that it is made from, if it is one.
fn parts_of(mask: Value, sizes: &Sizes) -> Option<Vec<ValueId>> {
    let small = sizes.bytes(mask)? / LEAST_GROWTH;
    let is_cheap = |node: &Node| can_be_copied(*node) && !ops::multiplies(node.op());
    let (mut parts, mut pending) = (vec![mask.id()], vec![mask]);
    while let Some(value) = pending.pop() {
        let node = value.producer().filter(is_cheap)?;
        for input in node.inputs().flatten() {
            // The bytes of the model's own inputs may be left out of the budget.
            if sizes.bytes_of_type(input.ty())? > small && !parts.contains(&input.id()) {
                parts.push(input.id());
                pending.push(input);
            }
        }
        if parts.len() > MOST_NODES {
            return None;
        }
    }
    Some(parts)
}
