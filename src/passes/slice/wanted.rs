//! The rows that a `Slice` or a `Gather` keeps, and the node that takes them from a part of its input.

use super::demand::{Demand, Rows};
use crate::edit::{Cut, Patch, Wire};
use crate::ir::{Contents, Node, Op, Tensor};
use crate::ops::forms::{Form, Slice};
use crate::ops::{Call, SliceAxis, axis_in};

/// No more rows are listed one by one.
const MOST_PICKED: i64 = 1 << 16;
/// An end from here on stands for the end of the axis.
const FAR: i64 = i32::MAX as i64;

/// The axes along which the node selects from data.
pub(super) fn axes(node: Node) -> Vec<usize> {
    let Some(source) = node.input(0) else { return Vec::new() };
    if source.producer().is_none() || source.facts().contents != Contents::Unknown {
        return Vec::new();
    }
    match node.op() {
        Op::Slice => Slice::of(node).iter().flat_map(|slice| &slice.axes).map(|along| along.axis).collect(),
        _ => Vec::from_iter(Call::of(node).axis(0)),
    }
}

/// What the node needs of this axis of its input.
pub(super) fn demand(node: Node, axis: usize) -> Option<Demand> {
    let source = node.input(0)?;
    let size = source.shape()?.get(axis)?.known();
    let rows = match node.op() {
        Op::Slice => sliced(cuts(node)?.into_iter().find(|cut| cut.axis == axis)?, size)?,
        Op::Gather if Call::of(node).axis(0) == Some(axis) => gathered(node, size)?,
        _ => return None,
    };
    Demand::plain(source, axis, rows)
}

fn cuts(node: Node) -> Option<Vec<Cut>> {
    Slice::of(node)?.axes.iter().map(Cut::of).collect()
}

/// The first row and the number of rows, on an axis of fixed size.
fn fixed_range(cut: Cut, size: i64) -> Option<(i64, i64)> {
    let range = SliceAxis::from(cut).range(&size.into());
    range.first.known().zip(range.count.known())
}

fn sliced(cut: Cut, size: Option<i64>) -> Option<Rows> {
    let Some(size) = size else {
        return match (cut.start, cut.end) {
            _ if cut.step < 0 => None,
            (0.., 1..FAR) => Some(Rows::First(cut.end)),
            (..0, ..0 | FAR..) if cut.start > -FAR => Some(Rows::Last(-cut.start)),
            _ => None,
        };
    };
    match (fixed_range(cut, size)?, cut.step) {
        ((_, ..1), _) => None,
        ((first, count @ 1), _) | ((first, count), 1) => Some(Rows::Range(first..first + count)),
        ((_, MOST_PICKED..), _) => None,
        ((first, count), step) => Some(Rows::Picked((0..count).map(|row| first + row * step).collect())),
    }
}

fn gathered(node: Node, size: Option<i64>) -> Option<Rows> {
    let indices = node.input(1)?.constant()?;
    if indices.dims().len() > 1 || indices.count() >= MOST_PICKED as u64 {
        return None;
    }
    let indices = indices.ints()?;
    let (least, most) = (*indices.iter().min()?, *indices.iter().max()?);
    let Some(size) = size else {
        return match (least, most) {
            (0.., ..FAR) => Some(Rows::First(most + 1)),
            (_, ..0) if least > -FAR => Some(Rows::Last(-least)),
            _ => None,
        };
    };
    let row = |&index: &i64| Some(axis_in(index, size as usize)? as i64);
    Some(match *indices.iter().map(row).collect::<Option<Vec<_>>>()? {
        [only] => Rows::Range(only..only + 1),
        ref several => Rows::Picked(several.into()),
    })
}

/// The node's result, from a `part` of its input that holds the rows `held`.
pub(super) fn take(patch: &mut Patch, node: Node, part: Wire, held: &Demand) -> Option<Wire> {
    let wanted = demand(node, held.axis)?;
    patch.replace(node);
    // The offset of the wanted rows. On an open axis, the node's own indices still hold.
    let shifted = match (&wanted.rows, &held.rows) {
        (Rows::Range(wanted), Rows::Range(held)) => Some(wanted.start - held.start..wanted.end - held.start),
        _ => None,
    };
    let is_picked = matches!(held.rows, Rows::Picked(_));
    if node.op() == Op::Gather {
        let indices = match shifted {
            _ if is_picked => return Some(part),
            Some(rows) => {
                patch.add_constant(Tensor::new(node.input(1)?.constant()?.dims(), vec![rows.start])?)
            }
            None => node.input(1)?.into(),
        };
        return Some(patch.rebuild(node, [Some(part), Some(indices)]).output(0));
    }
    let mut cuts = cuts(node)?;
    let index = cuts.iter().position(|cut| cut.axis == held.axis)?;
    let Cut { axis, start, end, step } = cuts[index];
    let takes_all = is_picked || shifted.is_some() || step == 1 && (start == 0 || end >= FAR);
    if takes_all && wanted == *held {
        cuts.remove(index);
    } else if let Some(rows) = shifted {
        cuts[index] = Cut { axis, start: rows.start, end: rows.end, step: 1 };
    }
    Some(if cuts.is_empty() { part } else { patch.slice(part, &cuts) })
}
