//! What a node needs of its inputs to give only some rows of its output.

use super::demand::{Demand, Rows};
use super::reshape::{self, NewTarget};
use crate::ir::{Bounds, Dim, Node, Op, Value};
use crate::ops::forms::{Extent, Fill, Form, Pad, Resize, Slice};
use crate::ops::tiling::{self, PartialNode};
use crate::ops::{self, Call, Follows, Target};

/// A node that gives a part of its outputs.
pub(super) struct Step<'m> {
    pub node: Node<'m>,
    pub gives: Demand,
    /// By slot, for the inputs that are cut.
    pub needs: Vec<(usize, Demand)>,
    pub change: Change,
}

/// What differs from the whole node.
pub(super) enum Change {
    Nothing,
    /// The node stays as it is, and pads a part of an open axis as it pads the whole. So it gives more rows
    /// than are wanted, and those at the cut are wrong.
    GivesExcess,
    Reshape(NewTarget),
    Partial(PartialNode),
}

impl<'m> Step<'m> {
    pub fn of(node: Node<'m>, wanted: Demand) -> Option<Self> {
        if tiling::obstacle(node).is_some() && !passes_cache_on(node) {
            return None;
        }
        let step =
            if tiling::needs_a_target(node) { reshaping(node, &wanted) } else { row_by_row(node, &wanted) };
        let step =
            step.or_else(|| with_fixed_halo(node, &wanted)).or_else(|| with_open_halo(node, &wanted))?;
        let may_cut =
            |(slot, need): &(usize, Demand)| node.input(*slot).is_some_and(|input| may_cut(input, need));
        let cuts_cache = passes_cache_on(node) && step.needs.iter().any(|&(slot, _)| slot == 1);
        (step.needs.iter().all(may_cut) && !cuts_cache).then_some(step)
    }

    /// The inputs that are cut.
    pub fn inputs(&self) -> impl Iterator<Item = (Value<'m>, &Demand)> {
        self.needs.iter().filter_map(|(slot, need)| Some((self.node.input(*slot)?, need)))
    }
}

/// Whether the node's other outputs are an `Attention`'s keys and values, which its queries do not change.
pub(super) fn passes_cache_on(node: Node) -> bool {
    const SCORES: usize = 3;
    node.op() == Op::Attention && node.output(SCORES).is_none()
}

/// The `DequantizeLinear` that gives the value, if it treats all rows alike. Runtimes fuse it with its reader,
/// so a cut goes before it.
pub(super) fn dequantizer(value: Value<'_>, axis: usize) -> Option<Node<'_>> {
    let node = value.produced_by(Op::DequantizeLinear)?;
    let map = ops::follows(value, axis).ok()?;
    (map[0] == Follows::Same(axis) && map[1..].iter().all(|it| *it == Follows::Whole)).then_some(node)
}

fn may_cut(value: Value, need: &Demand) -> bool {
    let cut = match value.produced_by(Op::DequantizeLinear) {
        Some(_) => dequantizer(value, need.axis).and_then(|node| node.input(0)),
        None => Some(value),
    };
    let op = if matches!(need.rows, Rows::Picked(_)) { Op::Gather } else { Op::Slice };
    cut.is_some_and(|cut| Target::of(value.graph()).takes(op, cut))
}

fn reshaping<'m>(node: Node<'m>, wanted: &Demand) -> Option<Step<'m>> {
    let (need, target) = reshape::through(node, wanted)?;
    Some(Step { node, gives: wanted.clone(), needs: vec![(0, need)], change: Change::Reshape(target) })
}

/// Each row comes from the same row of the inputs.
fn row_by_row<'m>(node: Node<'m>, wanted: &Demand) -> Option<Step<'m>> {
    let mut needs = Vec::new();
    for (slot, follows) in ops::follows(node.output(0)?, wanted.axis).ok()?.into_iter().enumerate() {
        match follows {
            Follows::Whole | Follows::Broadcast(_) => {}
            Follows::Same(axis) => needs.push((slot, Demand { axis, ..wanted.clone() })),
            // An input of one row keeps that row, and is broadcast as before.
            Follows::SameOrBroadcast(axis) if wanted.is_open() && wanted.is_plain() => {
                needs.push((slot, Demand::plain(node.input(slot)?, axis, wanted.rows.clone())?));
            }
            _ => return None,
        }
    }
    let is_free = !needs.is_empty() && !states_size(node, wanted.axis)?;
    is_free.then(|| Step { node, gives: wanted.clone(), needs, change: Change::Nothing })
}

/// Whether an operand holds the size of this axis of the output.
fn states_size(node: Node, axis: usize) -> Option<bool> {
    Some(match node.op() {
        Op::Expand => {
            let from_end = node.output(0)?.rank()? - 1 - axis;
            Call::of(node)
                .partly_known_list("shape")?
                .iter()
                .nth_back(from_end)
                .is_some_and(|size| *size != 1)
        }
        Op::Resize | Op::Upsample => !matches!(Resize::of(node)?.extent, Extent::Scales(_)),
        _ => false,
    })
}

/// A window on an axis of fixed size gets just the rows that it reads, and pads only at the axis's own ends.
fn with_fixed_halo<'m>(node: Node<'m>, wanted: &Demand) -> Option<Step<'m>> {
    let Rows::Range(rows) = &wanted.rows else { return None };
    if !wanted.is_plain() {
        return None;
    }
    let tiling = tiling::tiling(node, wanted.axis, &Bounds::new()).ok()?;
    let rows = tiling.previous_border(rows.start)..tiling.next_border(rows.end);
    let read = tiling.needs(&rows);
    if read.is_empty() {
        return None;
    }
    let cuts = tiling.cuts.iter().enumerate().filter_map(|(slot, axis)| Some((slot, (*axis)?)));
    let need =
        |(slot, axis)| Some((slot, Demand::plain(node.input(slot)?, axis, Rows::Range(read.clone()))?));
    let change = Change::Partial(tiling.partial_node(node, wanted.axis, &rows).ok()?);
    let gives = Demand { rows: Rows::Range(rows), ..wanted.clone() };
    Some(Step { node, gives, needs: cuts.map(need).collect::<Option<_>>()?, change })
}

/// A window on an open axis gets enough rows that none of those wanted reaches the cut.
fn with_open_halo<'m>(node: Node<'m>, wanted: &Demand) -> Option<Step<'m>> {
    const MOST_ROWS: i64 = 1 << 30;
    let (Rows::First(count @ ..MOST_ROWS) | Rows::Last(count @ ..MOST_ROWS)) = wanted.rows else {
        return None;
    };
    let is_first = matches!(wanted.rows, Rows::First(_));
    let map = ops::follows(node.output(0)?, wanted.axis).ok()?;
    if !wanted.is_plain() || map[1..].iter().any(|it| *it != Follows::Whole) || tiling::needs_a_target(node) {
        return None;
    }
    let small = |amount: &Dim| Some(amount.known()?.checked_abs()?.min(MOST_ROWS));
    let read = match &map[0] {
        // Seen from the end, where windows start depends on the length, unless the stride is 1.
        Follows::Window { window, .. } if is_first || window.stride == 1 => {
            (count - 1) * window.stride + window.extent()
        }
        Follows::TransposedWindow { window, .. } => {
            (count + window.extent() + window.pad_before + window.pad_after) / window.stride + 2
        }
        Follows::Scaled { factor, halo, .. } if !states_size(node, wanted.axis)? => {
            (count - 1) / factor + 1 + halo
        }
        Follows::Padded { before, after, .. } if pads_from_near(node) => {
            count + small(before)? + small(after)?
        }
        Follows::Offset { step: 1, .. } => count + dropped_rows(node, wanted.axis)?.min(MOST_ROWS),
        _ => return None,
    };
    if read >= MOST_ROWS {
        return None;
    }
    let rows = if is_first { Rows::First(read) } else { Rows::Last(read) };
    let need = Demand::plain(node.input(0)?, map[0].axis()?, rows)?;
    if need.share() >= 1.0 {
        return None;
    }
    Some(Step { node, gives: wanted.clone(), needs: vec![(0, need)], change: Change::GivesExcess })
}

fn pads_from_near(node: Node) -> bool {
    Pad::of(node).is_some_and(|pad| !matches!(pad.fill, Fill::Input(mode) if mode == "wrap"))
}

/// How many rows a `Slice` drops from both ends together, if that is all that it does at any length.
fn dropped_rows(node: Node, axis: usize) -> Option<i64> {
    let along = Slice::of(node)?.axes.into_iter().find(|along| along.axis == axis)?;
    match (along.start.known()?, along.end.known()?) {
        (start @ 0.., i64::MAX) => Some(start),
        (start @ 0.., end @ ..0) => start.checked_sub(end),
        _ => None,
    }
}
