//! Merges `Slice`s that follow each other, and those that share out one axis.

use std::sync::LazyLock;

use super::reshapes::could_merge;
use crate::edit::{Cut, Patch};
use crate::ir::{Contents, Dim, Node, Op, Value};
use crate::ops::forms::{Form, Slice};
use crate::ops::{Call, SliceAxis};
use crate::passes::rules::formulas::X;
use crate::passes::rules::moves::is_reshaping;
use crate::passes::rules::pattern::{Capture, Pattern, slice};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "slices",
        summary: "Two `Slice`s become one",
        action: Action::Exact(&[Op::Slice], merge_slices),
    },
    Rule {
        name: "split",
        summary: "`Slice`s and `Gather`s that share out an axis become one `Split`",
        action: Action::Exact(&[Op::Slice, Op::Gather], split),
    },
];

/// The first of these indices, if each is one more than the last.
pub(super) fn range_start(indices: &[i64]) -> Option<i64> {
    let counts_up = indices.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    if counts_up { indices.first().copied() } else { None }
}

/// Each first part looks at all readers of its source, so their number is limited.
const MOST_PARTS: usize = 512;

/// Whether the slice takes all of an axis of this size, in order.
fn is_whole(slice: &SliceAxis, size: &Dim) -> bool {
    slice.step == 1 && slice.range(size).count == *size
}

const INNER: Capture = Capture("inner");

static SLICES: LazyLock<Pattern> = LazyLock::new(|| slice(slice(X).named(INNER)));

fn merge_slices(site: &Site) -> Option<Patch> {
    let found = site.matches(&SLICES)?;
    let (x, inner) = (found[X], found.node(INNER)?);
    let (first, second) = (Slice::of(inner)?.axes, Slice::of(site.node)?.axes);
    let mut cuts = Vec::new();
    for (axis, size) in x.shape()?.iter().enumerate() {
        let [a, b] = [&first, &second].map(|slices| slices.iter().find(|slice| slice.axis == axis));
        let cut = match (a, b) {
            (Some(a), Some(b)) => compose(a, b, size),
            (Some(only), None) | (None, Some(only)) => Cut::of(only),
            (None, None) => continue,
        };
        cuts.push(site.need(cut, "the range depends on sizes that are not fixed")?);
    }
    if cuts.is_empty() {
        return None;
    }
    let mut patch = site.fusing(&[inner, site.node])?;
    let result = patch.slice(x.into(), &cuts);
    site.giving(patch, result)
}

/// The one cut that does `first` and then `second` on an axis of this size.
fn compose(first: &SliceAxis, second: &SliceAxis, size: &Dim) -> Option<Cut> {
    let (a, b) = (Cut::of(first)?, Cut::of(second)?);
    let step = a.step.checked_mul(b.step)?;
    if size.known().is_none() {
        return compose_for_any_size(a, b);
    }
    let outer = first.range(size);
    let inner = second.range(&outer.count);
    let start = (outer.first + inner.first * a.step).known()?;
    Some(match inner.count.known()? {
        0 => Cut { axis: a.axis, start: 0, end: 0, step: 1 },
        count => {
            let end = start.checked_add((count - 1).checked_mul(step)?)?.checked_add(step.signum())?;
            Cut { axis: a.axis, start, end: if end < 0 { i64::MIN } else { end }, step }
        }
    })
}

fn compose_for_any_size(a: Cut, b: Cut) -> Option<Cut> {
    if a.start < 0 || b.start < 0 || a.step < 0 || b.step < 0 {
        return None;
    }
    let place = |index: i64| a.start.saturating_add(index.saturating_mul(a.step));
    let end = match (a.end, b.end) {
        (0.., 0..) => place(b.end).min(a.end),
        (_, i64::MAX) => a.end,
        (i64::MAX, _) if a.step == 1 => b.end,
        (..0, ..0) if a.step == 1 => a.end.saturating_add(b.end),
        _ => return None,
    };
    Some(Cut { axis: a.axis, start: place(b.start), end, step: a.step.checked_mul(b.step)? })
}

/// A node that takes one fixed range of one axis.
struct Part<'m> {
    node: Node<'m>,
    axis: usize,
    start: i64,
    count: i64,
    /// A `Gather` of a scalar index drops the axis.
    squeezes: bool,
}

impl<'m> Part<'m> {
    fn of(node: Node<'m>, source: Value<'m>) -> Option<Self> {
        if node.input(0) != Some(source) {
            return None;
        }
        let (shape, call) = (source.shape()?, Call::of(node));
        let part = match node.op() {
            Op::Slice => {
                let mut slices = Slice::read(&call)?.axes;
                slices.retain(|slice| !is_whole(slice, &shape[slice.axis]));
                let [slice @ SliceAxis { step: 1, .. }] = slices.as_slice() else { return None };
                let range = slice.range(&shape[slice.axis]);
                Part {
                    node,
                    axis: slice.axis,
                    start: range.first.known()?,
                    count: range.count.known()?,
                    squeezes: false,
                }
            }
            Op::Gather => {
                let (axis, indices) =
                    (call.axis(0)?, call.constant(1).filter(|indices| indices.dims().len() <= 1)?);
                let (size, squeezes) = (shape[axis].known()?, indices.dims().is_empty());
                let indices: Vec<i64> =
                    indices.ints()?.iter().map(|&i| if i < 0 { i + size } else { i }).collect();
                let start = range_start(&indices)?;
                let is_free = !squeezes || reader_absorbs_squeeze(node, shape, axis);
                is_free.then_some(Part { node, axis, start, count: indices.len() as i64, squeezes })?
            }
            _ => return None,
        };
        (part.count > 0).then_some(part)
    }
}

/// Whether a `Squeeze` of this axis, in place of the `Gather`, would merge with the node that reads it.
fn reader_absorbs_squeeze(gather: Node, whole: &[Dim], axis: usize) -> bool {
    let Some(reader) = gather.output(0).and_then(Value::sole_reader) else { return false };
    let mut part = whole.to_vec();
    part[axis] = 1.into();
    is_reshaping(reader) && could_merge(reader, &part)
}

fn split(site: &Site) -> Option<Patch> {
    let is_data = |source: &Value| matches!(source.facts().contents, Contents::Unknown);
    let source = site
        .node
        .input(0)
        .filter(is_data)
        .filter(|source| (2..=MOST_PARTS).contains(&source.uses().len()))?;
    let first = Part::of(site.node, source).filter(|part| part.start == 0)?;
    let (axis, mut reached) = (first.axis, first.count);
    let size = source.shape()?[axis].known()?;
    let readers = source.uses().iter().filter_map(|&read| site.node.graph().reader_of(read));
    let mut others: Vec<Part> =
        readers.filter_map(|node| Part::of(node, source)).filter(|part| part.axis == axis).collect();
    others.sort_by_key(|part| (part.start, part.node.position()));
    let mut parts = vec![first];
    for part in others {
        if part.start == reached {
            reached = reached.checked_add(part.count)?;
            parts.push(part);
        }
    }
    if parts.len() < 2 {
        return None;
    }
    site.require(reached == size, "the parts do not cover the axis")?;
    site.require_unquantized(site.node)?;
    let mut patch = site.replacing(&parts.iter().map(|part| part.node).collect::<Vec<_>>());
    let split = patch.split(source.into(), axis, &parts.iter().map(|part| part.count).collect::<Vec<_>>());
    for (slot, part) in parts.iter().enumerate() {
        let result =
            if part.squeezes { patch.squeeze(split.output(slot), &[axis]) } else { split.output(slot) };
        patch.redirect(part.node.output(0)?, result);
    }
    Some(patch)
}
