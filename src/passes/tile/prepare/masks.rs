//! Gives each reader of a mask a copy of its own, which can then be split with it.
//!
//! A mask here is a large value that is cheaply made from small ones, as an attention's is from the positions
//! of its queries and keys. Shared, it must exist whole from the first layer to the last.

use rustc_hash::FxHashSet;

use super::{Copies, can_be_copied};
use crate::analysis::sizes::Sizes;
use crate::edit::{Patch, Wire};
use crate::ir::{Graph, Node, NodeSpec, Op, Value, ValueId};
use crate::ops::forms::{Form, Slice, SliceAxis};
use crate::ops::{self, Follows};

/// A mask is this many times as large as each value that it is made from.
const LEAST_GROWTH: u64 = 64;
/// How many nodes are copied for a reader at most.
const MOST_NODES: usize = 32;
/// Through how many nodes in a row a `Slice` is moved at most.
const MOST_DEPTH: usize = 8;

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
        if let Some((mask, along, result)) = plain_slice(node)
            && is_part(mask)
            && can_be_cut(mask, along.axis, &is_part, MOST_DEPTH)
            && let Some(rows) = cut(&mut copies, mask, &along, &is_part)
        {
            copies.patch.replace(node);
            copies.patch.write(rows, result);
            continue;
        }
        let stays = node.op() == Op::Shape || node.output(0).is_some_and(is_part);
        copies.add_readers(&[node], |value| !stays && is_part(value));
    }
    Some(copies)
}

/// The input, the limits and the result of a `Slice` along one axis, such as takes a mask's last row.
fn plain_slice(node: Node<'_>) -> Option<(Value<'_>, SliceAxis, Value<'_>)> {
    let [along] = <[SliceAxis; 1]>::try_from(Slice::of(node)?.axes).ok()?;
    let is_plain = along.start.known().and(along.end.known()).is_some() && node.annotations().is_empty();
    (is_plain && !node.is_constrained()).then_some((node.input(0)?, along, node.output(0)?))
}

/// Whether some rows of the value follow from the same rows of the small values behind it.
fn can_be_cut(value: Value, axis: usize, is_part: &dyn Fn(Value) -> bool, depth: usize) -> bool {
    let Some(node) = value.producer().filter(|_| is_part(value)) else { return true };
    let Ok(map) = ops::follows(value, axis) else { return false };
    let passes_rows = |(input, follows): (Option<Value>, &Follows)| match (input, follows) {
        (Some(input), &Follows::Same(axis)) => can_be_cut(input, axis, is_part, depth - 1),
        (input, Follows::Whole | Follows::Broadcast(_)) => !input.is_some_and(is_part),
        _ => false,
    };
    depth > 0 && ops::is_elementwise(node.op()) && node.inputs().zip(&map).all(passes_rows)
}

/// Computes just those rows. Check [`can_be_cut`] first.
fn cut(
    copies: &mut Copies,
    value: Value,
    along: &SliceAxis,
    is_part: &dyn Fn(Value) -> bool,
) -> Option<Wire> {
    let new = match value.producer().filter(|_| is_part(value)) {
        None => copies.patch.spell(&Slice { axes: vec![along.clone()] }, value),
        Some(node) => {
            let mut inputs = Vec::new();
            for (input, follows) in node.inputs().zip(ops::follows(value, along.axis).ok()?) {
                inputs.push(match follows {
                    Follows::Same(axis) => {
                        Some(cut(copies, input?, &SliceAxis { axis, ..along.clone() }, is_part)?)
                    }
                    _ => input.map(Wire::from),
                });
            }
            copies.patch.add_spec(NodeSpec { notes: None, ..node.spec().clone() }, inputs)
        }
    };
    copies.order.push(new);
    Some(new.output(0))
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
