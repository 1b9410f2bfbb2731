//! Merges operators that change only a tensor's shape with their neighbours.

use super::matching::{feeder, fusing, giving, replacing};
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Tensor};
use crate::ops::Call;
use crate::passes::rules::{Action, Rule, Site};

const RESHAPING: &[Op] = &[Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze, Op::Transpose];

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "reshapes",
        summary: "Two of `Reshape`, `Flatten`, `Squeeze`, `Unsqueeze` and a `Transpose` that moves only \
                  axes of size 1 become one, or none",
        action: Action::Propose(RESHAPING, merge_reshapes),
    },
    Rule {
        name: "keep-dims",
        summary: "A reshape that restores or drops the axes of a reduction becomes its `keepdims`",
        action: Action::Propose(RESHAPING, keep_dims),
    },
    Rule {
        name: "gather-axis",
        summary: "A reshape that restores or drops the axis of a `Gather` of one index goes into the \
                  index",
        action: Action::Propose(RESHAPING, gather_axis),
    },
];

/// Whether the node gives the elements of its input in their order.
pub(super) fn is_reshaping(node: Node) -> bool {
    let keeps_order = || {
        let (order, shape) = (Call::of(node).permutation()?, node.input(0)?.shape()?);
        Some(order.into_iter().filter(|&axis| shape[axis] != 1).is_sorted())
    };
    RESHAPING.contains(&node.op()) && (node.op() != Op::Transpose || keeps_order() == Some(true))
}

fn is_positive(dim: &Dim) -> bool {
    Dim::from(1).is_at_most(dim)
}

/// The axes of size 1 that `long` has more than `short`, if that is all that differs.
fn extra_axes(long: &[Dim], short: &[Dim]) -> Option<Vec<usize>> {
    let mut rest = short.iter().peekable();
    let extra: Vec<usize> = (0..long.len()).filter(|&axis| rest.next_if_eq(&&long[axis]).is_none()).collect();
    (rest.next().is_none() && extra.iter().all(|&axis| long[axis] == 1)).then_some(extra)
}

/// A constant target for `Reshape`. A -1 has no answer beside a size of 0, so no such size may be possible.
fn fixed_target(from: Option<&[Dim]>, to: &[Dim]) -> Option<Vec<i64>> {
    let entry = |(axis, dim): (usize, &Dim)| match dim.known() {
        Some(size @ 1..) => size,
        _ if from.and_then(|from| from.get(axis)) == Some(dim) => 0,
        _ => -1,
    };
    let target: Vec<i64> = to.iter().enumerate().map(entry).collect();
    let is_open = |entry: i64| entry == -1;
    let others_are_positive =
        || target.iter().zip(to).all(|(&entry, dim)| is_open(entry) || is_positive(dim));
    match target.iter().filter(|&&entry| is_open(entry)).count() {
        0 => Some(target),
        1 if others_are_positive() => Some(target),
        _ => None,
    }
}

/// Gives `data` the shape `to` with one node at most, and no operand that is computed at run time.
pub(super) fn reshape_to(patch: &mut Patch, data: Wire, from: Option<&[Dim]>, to: &[Dim]) -> Option<Wire> {
    if from == Some(to) {
        return Some(data);
    }
    if let Some(axes) = from.and_then(|from| extra_axes(to, from)) {
        return Some(patch.unsqueeze(data, &axes));
    }
    if let Some(axes) = from.and_then(|from| extra_axes(from, to)) {
        return Some(patch.squeeze(data, &axes));
    }
    Some(patch.reshape(data, &fixed_target(from, to)?))
}

/// Whether a `Reshape` gives the same shape when it reads a tensor of the shape `from` instead. Only a 0
/// in its target looks at the input's axes.
fn target_suits(reshape: Node, from: Option<&[Dim]>) -> Option<bool> {
    if reshape.attributes().int("allowzero").is_some_and(|allows| allows != 0) {
        return Some(true);
    }
    let between = reshape.input(0)?.shape();
    let is_shared =
        |axis| from.zip(between).is_some_and(|(a, b)| a.get(axis).is_some() && a.get(axis) == b.get(axis));
    let target = reshape.input(1)?.facts().elements()?;
    Some(target.iter().enumerate().all(|(axis, entry)| *entry == -1 || is_positive(entry) || is_shared(axis)))
}

fn merge_reshapes(site: &Site) -> Option<Patch> {
    let inner = feeder(site.node, 0).filter(|&inner| is_reshaping(inner) && is_reshaping(site.node))?;
    let x = inner.input(0)?;
    let mut patch = replacing(&[site.node, inner], site.node);
    let direct = site.node.output(0)?.shape().and_then(|to| reshape_to(&mut patch, x.into(), x.shape(), to));
    let result = direct.or_else(|| {
        let suits = site.node.op() == Op::Reshape && target_suits(site.node, x.shape())?;
        suits
            .then(|| patch.rebuild(site.node, [Some(x.into()), site.node.input(1).map(Wire::from)]).output(0))
    });
    let result = site.need(result, "no one target gives that shape for every size")?;
    giving(patch, site.node, result)
}

/// `shape` with each of `axes` kept with size 1, or dropped.
fn reduced(shape: &[Dim], axes: &[usize], keeps: bool) -> Vec<Dim> {
    let size = |(axis, dim): (usize, &Dim)| {
        if axes.contains(&axis) { keeps.then(|| 1.into()) } else { Some(dim.clone()) }
    };
    shape.iter().enumerate().filter_map(size).collect()
}

fn keep_dims(site: &Site) -> Option<Patch> {
    use Op::*;
    let reduction = feeder(site.node, 0)?;
    let axes = match reduction.op() {
        ArgMax | ArgMin => vec![Call::of(reduction).axis(0)?],
        ReduceL1 | ReduceL2 | ReduceLogSum | ReduceLogSumExp | ReduceMax | ReduceMean | ReduceMin
        | ReduceProd | ReduceSum | ReduceSumSquare => Call::of(reduction).reduced_axes()?,
        _ => return None,
    };
    let keeps = reduction.attributes().int("keepdims") == Some(0);
    let shape = reduced(reduction.input(0)?.shape()?, &axes, keeps);
    site.node.output(0)?.shape().filter(|&found| found == shape && is_reshaping(site.node))?;
    let mut patch = fusing(site, &[reduction, site.node])?;
    let node = patch.rebuild(reduction, reduction.inputs().map(|input| input.map(Wire::from)));
    patch.set_attribute(node, "keepdims", i64::from(keeps));
    giving(patch, site.node, node.output(0))
}

fn gather_axis(site: &Site) -> Option<Patch> {
    let gather = feeder(site.node, 0).filter(|node| node.op() == Op::Gather)?;
    let (x, index) = (gather.input(0)?, gather.input(1)?.constant().filter(|index| index.count() == 1)?);
    // Runtimes recognise computed shapes by their `Gather` and `Unsqueeze`.
    if x.produced_by(Op::Shape).is_some() || !is_reshaping(site.node) {
        return None;
    }
    let (axis, keeps) = (Call::of(gather).axis(0)?, index.dims().is_empty());
    let shape = reduced(x.shape()?, &[axis], keeps);
    site.node.output(0)?.shape().filter(|&found| found == shape)?;
    let index: Tensor = index.reshaped(if keeps { &[1] } else { &[] })?;
    let mut patch = fusing(site, &[gather, site.node])?;
    let index = patch.add_constant(index);
    let result = patch.rebuild(gather, [Some(x.into()), Some(index)]).output(0);
    giving(patch, site.node, result)
}
