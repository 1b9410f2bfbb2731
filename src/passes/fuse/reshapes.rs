//! Merges operators that change only a tensor's shape with their neighbours.

use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Tensor, Value};
use crate::ops::Call;
use crate::ops::forms::{Form, Reduce};
use crate::passes::rules::moves::{Move, RESHAPING, is_reshaping};
use crate::passes::rules::neighbours::{fed_by, feeder};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "reshapes",
        summary: "Two of `Reshape`, `Flatten`, `Squeeze`, `Unsqueeze` and a `Transpose` that moves only \
                  axes of size 1 become one, or none",
        action: Action::Exact(RESHAPING, merge_reshapes),
    },
    Rule {
        name: "keep-dims",
        summary: "A reshape that restores or drops the axes of a reduction becomes its `keepdims`",
        action: Action::Exact(RESHAPING, keep_dims),
    },
    Rule {
        name: "gather-axis",
        summary: "A reshape that restores or drops the axis of a `Gather` of one index goes into the \
                  index",
        action: Action::Exact(RESHAPING, gather_axis),
    },
];

/// Whether a `Reshape` gives the same shape when it reads a tensor of the shape `from` instead. Only a 0
/// in its target looks at the input's axes, or with `allowzero` a -1 beside it.
fn target_suits(reshape: Node, from: Option<&[Dim]>) -> Option<bool> {
    let between = reshape.input(0)?.shape();
    if Call::of(reshape).flag("allowzero") {
        let has_same_empty_axes = from.zip(between).is_some_and(|(a, b)| maybe_empty(a).eq(maybe_empty(b)));
        return Some(
            has_same_empty_axes || !may_have_rest_beside_zero(&reshape.input(1)?.facts().elements()?),
        );
    }
    let is_shared =
        |axis| from.zip(between).is_some_and(|(a, b)| a.get(axis).is_some() && a.get(axis) == b.get(axis));
    let target = reshape.input(1)?.facts().elements()?;
    Some(
        target
            .iter()
            .enumerate()
            .all(|(axis, entry)| *entry == -1 || entry.is_at_least(1) || is_shared(axis)),
    )
}

fn maybe_empty(shape: &[Dim]) -> impl Iterator<Item = &Dim> {
    shape.iter().filter(|size| !size.is_at_least(1))
}

/// ONNX Runtime then finds the -1 from those of the input's axes that are not empty.
fn may_have_rest_beside_zero(target: &[Dim]) -> bool {
    target.iter().any(|entry| !entry.is_at_least(0)) && maybe_empty(target).count() > 1
}

/// Whether a node that reshapes could merge with another that reshapes a tensor of the shape `from` for it.
pub(super) fn could_merge(node: Node, from: &[Dim]) -> bool {
    let result = node.output(0).and_then(Value::shape);
    let is_direct = result.is_some_and(|to| Move::reshaping(Some(from), to).is_some());
    is_direct || node.op() == Op::Reshape && target_suits(node, Some(from)) == Some(true)
}

fn merge_reshapes(site: &Site) -> Option<Patch> {
    let inner = feeder(site.node, 0)?;
    if !is_reshaping(inner) || !is_reshaping(site.node) {
        return None;
    }
    let x = inner.input(0)?;
    let mut patch = site.replacing(&[site.node, inner]);
    if let Some(direct) = site.node.output(0)?.shape().and_then(|to| Move::reshaping_value(x, to)) {
        let result = direct.emit(&mut patch, x);
        return site.giving(patch, result);
    }
    let suits = site.node.op() == Op::Reshape && target_suits(site.node, x.shape()) == Some(true);
    site.require(suits, "no one target gives that shape for every size")?;
    let result = patch.rebuild(site.node, [Some(x.into()), site.node.input(1).map(Wire::from)]);
    site.giving(patch, result.output(0))
}

/// Whether the site does no more than give what `reduce` would give on `x`.
fn reshapes_like(site: &Site, reduce: &Reduce, x: &[Dim]) -> bool {
    is_reshaping(site.node)
        && site.node.output(0).and_then(|result| result.shape()) == Some(&reduce.shape_from(x))
}

fn keep_dims(site: &Site) -> Option<Patch> {
    let reduction = feeder(site.node, 0)?;
    let call = Call::of(reduction);
    let axes = match call.op {
        Op::ArgMax | Op::ArgMin => vec![call.axis(0)?],
        _ => Reduce::read(&call)?.axes,
    };
    let flipped = Reduce { op: call.op, axes, keeps_axes: call.int("keepdims", 1) == 0 };
    if !reshapes_like(site, &flipped, call.shape(0)?) {
        return None;
    }
    let mut patch = site.fusing(&[reduction, site.node])?;
    let node = patch.rebuild(reduction, reduction.inputs().map(|input| input.map(Wire::from)));
    patch.set_attribute(node, "keepdims", i64::from(flipped.keeps_axes));
    site.giving(patch, node.output(0))
}

fn gather_axis(site: &Site) -> Option<Patch> {
    let gather = fed_by(site.node, 0, Op::Gather)?;
    let (x, index) = (gather.input(0)?, gather.input(1)?.constant().filter(|index| index.count() == 1)?);
    // Runtimes recognise computed shapes by their `Gather` and `Unsqueeze`.
    if x.produced_by(Op::Shape).is_some() {
        return None;
    }
    let keeps_axes = index.dims().is_empty();
    if !reshapes_like(
        site,
        &Reduce { op: Op::Gather, axes: vec![Call::of(gather).axis(0)?], keeps_axes },
        x.shape()?,
    ) {
        return None;
    }
    let index: Tensor = index.reshaped(if keeps_axes { &[1] } else { &[] })?;
    let mut patch = site.fusing(&[gather, site.node])?;
    let index = patch.add_constant(index);
    let result = patch.rebuild(gather, [Some(x.into()), Some(index)]);
    site.giving(patch, result.output(0))
}
