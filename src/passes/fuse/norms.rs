//! Normalizations and reductions that were exported in parts.
//!
//! A square or an `Abs` before a `ReduceSum` stays: ONNX Runtime runs the two faster than the one
//! reduction that would stand for them.

use super::matching::{
    Product, fed_by, feeder, float_tensor, followed_by, fusing, giving, number_in, other_operand,
    require_opset, require_single_or_half, with_number,
};
use crate::edit::Patch;
use crate::ir::{Attributes, Dim, Node, NodeSpec, Op, Value};
use crate::ops::Call;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "layer-norm",
        summary: "The formulas of `LayerNormalization` and `RMSNormalization` become those operators",
        action: Action::Propose(&[Op::Div, Op::Mul], layer_norm),
    },
    Rule {
        name: "softmax",
        summary: "The formulas of `Softmax` and `LogSoftmax` over the last axis become those operators",
        action: Action::Propose(&[Op::Div, Op::Sub], softmax),
    },
    Rule {
        name: "reduce-l2",
        summary: "The root of a `ReduceSumSquare` becomes `ReduceL2`",
        action: Action::Propose(&[Op::Sqrt], reduce_l2),
    },
];

/// A default scale is written out, so its size is limited.
const MOST_ONES: u64 = 1 << 14;

/// The axes of a reduction that keeps them, if there are any.
fn kept_axes(reduction: Node) -> Option<Vec<usize>> {
    let keeps = reduction.attributes().int("keepdims").unwrap_or(1) != 0;
    Call::of(reduction).reduced_axes().filter(|axes| keeps && !axes.is_empty())
}

/// The `x` of `x - Reduce(x)`, and that reduction.
fn centering<'m>(difference: Node<'m>, op: Op) -> Option<(Value<'m>, Node<'m>)> {
    let reduction = fed_by(difference, 1, op).filter(|_| difference.op() == Op::Sub)?;
    difference.input(0).filter(|&x| reduction.input(0) == Some(x)).map(|x| (x, reduction))
}

/// For `x / Sqrt(sum)` in any spelling: the slot of `x`, and the nodes from the root's reader to the root.
fn over_root(node: Node<'_>) -> Option<(usize, Vec<Node<'_>>)> {
    if node.op() == Op::Div {
        return Some((0, vec![fed_by(node, 1, Op::Sqrt)?]));
    }
    (0..2).filter(|_| node.op() == Op::Mul).find_map(|slot| {
        let inverse = feeder(node, 1 - slot)?;
        let nodes = match inverse.op() {
            Op::Reciprocal => vec![inverse, fed_by(inverse, 0, Op::Sqrt)?],
            Op::Div if number_in(inverse, 0) == Some(1.0) => vec![inverse, fed_by(inverse, 1, Op::Sqrt)?],
            Op::Pow if number_in(inverse, 1) == Some(-0.5) => vec![inverse],
            _ => return None,
        };
        Some((slot, nodes))
    })
}

/// Whether the node gives a normalized value, whose scale runtimes fuse with it in any opset.
pub(super) fn ends_norm(node: Node) -> bool {
    over_root(node).is_some()
}

fn layer_norm(site: &Site) -> Option<Patch> {
    let (slot, mut nodes) = over_root(site.node)?;
    let sum = fed_by(*nodes.last()?, 0, Op::Add)?;
    let (variance_slot, epsilon) = with_number(sum)?;
    let variance = fed_by(sum, variance_slot, Op::ReduceMean)?;
    let (deviation, square) = (site.node.input(slot)?, Product::read_by(variance, 0)?);
    let axes =
        kept_axes(variance).filter(|_| square.is_power_of(deviation, 2) && square.coefficient == 1.0)?;
    nodes.extend([sum, variance].into_iter().chain(square.nodes));
    let centered = feeder(site.node, slot).and_then(|difference| {
        let (x, mean) = centering(difference, Op::ReduceMean)?;
        (kept_axes(mean)? == axes).then_some((x, [mean, difference]))
    });
    let (op, x) = centered.map_or((Op::RMSNormalization, deviation), |(x, _)| (Op::LayerNormalization, x));
    nodes.extend(centered.into_iter().flat_map(|(_, parts)| parts).chain([site.node]));
    require_opset(site, op)?;
    let element = require_single_or_half(site, x)?;
    let shape = &x.shape()?[axes[0]..];
    site.require(shape.len() == axes.len(), "it is not over the last axes")?;

    let scale = take_parameter(&mut nodes, Op::Mul, shape);
    let bias = (op == Op::LayerNormalization).then(|| take_parameter(&mut nodes, Op::Add, shape)).flatten();
    let mut patch = fusing(site, &nodes)?;
    let scale = match scale {
        Some(scale) => scale.into(),
        None => {
            let dims: Option<Vec<u64>> = shape.iter().map(Dim::size).collect();
            let count = Dim::product(shape).size().filter(|count| (1..=MOST_ONES).contains(count));
            let (dims, count) =
                site.need(dims.zip(count), "it has no scale, and no small fixed size for one")?;
            patch.add_constant(float_tensor(element, &dims, &vec![1.0; count as usize])?)
        }
    };
    let attributes = Attributes::default().with("axis", -(axes.len() as i64)).with("epsilon", epsilon as f32);
    let result = patch.add(op, [x.into(), scale].into_iter().chain(bias.map(Into::into)), attributes);
    giving(patch, *nodes.last()?, result)
}

/// Extends `nodes` by an `op` that follows them, if its other operand has this shape, and gives that operand.
fn take_parameter<'m>(nodes: &mut Vec<Node<'m>>, op: Op, shape: &[Dim]) -> Option<Value<'m>> {
    let last = *nodes.last()?;
    let next = followed_by(last, op)?;
    let parameter =
        other_operand(next, last.output(0)?).filter(|parameter| parameter.shape() == Some(shape))?;
    nodes.push(next);
    Some(parameter)
}

/// Without the subtraction of the maximum, the formula overflows where the operator does not.
fn softmax(site: &Site) -> Option<Patch> {
    let is_log = site.node.op() == Op::Sub;
    let log = if is_log { Some(fed_by(site.node, 1, Op::Log)?) } else { None };
    let sum = log.map_or(fed_by(site.node, 1, Op::ReduceSum), |log| fed_by(log, 0, Op::ReduceSum))?;
    let exp = fed_by(sum, 0, Op::Exp)?;
    let numerator = if is_log { exp.input(0) } else { exp.output(0) };
    let difference = feeder(exp, 0).filter(|_| site.node.input(0) == numerator)?;
    let (x, peak) = centering(difference, Op::ReduceMax)?;
    let axes = kept_axes(sum).filter(|axes| kept_axes(peak).as_ref() == Some(axes))?;
    site.require(
        axes == [x.rank()? - 1],
        "the operator is slower than its parts on other axes than the last",
    )?;
    require_single_or_half(site, x)?;
    let nodes: Vec<Node> = [peak, difference, exp, sum].into_iter().chain(log).chain([site.node]).collect();
    let mut patch = fusing(site, &nodes)?;
    let op = if is_log { Op::LogSoftmax } else { Op::Softmax };
    let result = patch.add(op, [x.into()], Attributes::default().with("axis", axes[0] as i64));
    giving(patch, site.node, result)
}

fn reduce_l2(site: &Site) -> Option<Patch> {
    let sum = fed_by(site.node, 0, Op::ReduceSumSquare)?;
    Call::of(sum).reduced_axes().filter(|axes| !axes.is_empty())?;
    require_single_or_half(site, sum.input(0)?)?;
    let mut patch = fusing(site, &[sum, site.node])?;
    let spec = NodeSpec::new(Op::ReduceL2, sum.attributes().clone());
    let result = patch.add_spec(spec, sum.inputs().map(|input| input.map(Into::into))).output(0);
    giving(patch, site.node, result)
}
