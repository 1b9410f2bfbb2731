//! Normalizations that were exported in parts.

use std::sync::LazyLock;

use crate::analysis::filled::is_filled_with;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Node, Op, Value};
use crate::ops::forms::{Form, Reduce, Softmax};
use crate::ops::numbers::tensor_of;
use crate::passes::rules::formulas::{DEVIATION, EPSILON, MEAN, VARIANCE, X, deviation, safe_variance};
use crate::passes::rules::moves::is_reshaping;
use crate::passes::rules::neighbours::{fed_by, feeder, followed_by, other_operand};
use crate::passes::rules::pattern::{
    Capture, Pattern, binary, exp, log, reciprocal, reduce_max, reduce_sum, sqrt,
};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "layer-norm",
        summary: "The formulas of `LayerNormalization` and `RMSNormalization` become those operators",
        action: Action::Rounds(&[Op::Div, Op::Mul], layer_norm),
    },
    Rule {
        name: "norm-casts",
        summary: "An `RMSNormalization` without a scale needs no `Cast`s to single precision and back",
        action: Action::Rounds(&[Op::Cast], norm_casts),
    },
    Rule {
        name: "norm-division",
        summary: "A normalization that multiplies by an inverse root divides by the root, as runtimes fuse it",
        action: Action::Rounds(&[Op::Mul], norm_division),
    },
    Rule {
        name: "softmax",
        summary: "The formulas of `Softmax` and `LogSoftmax` over the last axis become those operators",
        action: Action::Rounds(&[Op::Div, Op::Sub], softmax),
    },
    Rule {
        name: "flat-softmax",
        summary: "A `Softmax` over the last axis needs no reshapes of the other axes around it",
        action: Action::Exact(&[Op::Reshape], flat_softmax),
    },
];

/// A default scale is written out, so its size is limited.
const MOST_ONES: u64 = 1 << 14;

const SQUARE: Capture = Capture("square");
const INVERSE: Capture = Capture("inverse");
const PEAK: Capture = Capture("peak");
const SHIFTED: Capture = Capture("shifted");
const POWERS: Capture = Capture("powers");
const TOTAL: Capture = Capture("total");

static TIMES_INVERSE_ROOT: LazyLock<Pattern> = LazyLock::new(|| {
    let square = || safe_variance().named(SQUARE);
    let inverse =
        reciprocal(sqrt(square())) | binary(Op::Div, 1.0, sqrt(square())) | binary(Op::Pow, square(), -0.5);
    deviation() * inverse.named(INVERSE)
});

static NORM: LazyLock<Pattern> =
    LazyLock::new(|| (deviation() / sqrt(safe_variance())) | TIMES_INVERSE_ROOT.clone());

/// Without the subtraction of the maximum, the formula overflows where the operator does not.
static SOFTMAX: LazyLock<Pattern> = LazyLock::new(|| {
    let shifted = || (X - reduce_max(X).named(PEAK)).named(SHIFTED);
    let softmax = exp(shifted()).named(POWERS) / reduce_sum(POWERS).named(TOTAL);
    let log_softmax = shifted() - log(reduce_sum(exp(SHIFTED)).named(TOTAL));
    softmax | log_softmax
});

/// The axes of a reduction that keeps them, if there are any.
fn kept_axes(reduction: Node) -> Option<Vec<usize>> {
    let Reduce { axes, keeps_axes, .. } = Reduce::of(reduction)?;
    (keeps_axes && !axes.is_empty()).then_some(axes)
}

/// The fused operators keep their statistics and their epsilon in single precision.
fn require_single_or_less(site: &Site, x: Value) -> Option<ElementType> {
    let element = x.element()?;
    site.require(element != ElementType::Double, "the operator computes in single precision")?;
    Some(element)
}

fn layer_norm(site: &Site) -> Option<Patch> {
    let found = site.matches(&NORM)?;
    let axes = kept_axes(found.node(VARIANCE)?)?;
    let op = match found.node(MEAN) {
        Some(mean) if kept_axes(mean)? == axes => Op::LayerNormalization,
        Some(_) => return None,
        None => Op::RMSNormalization,
    };
    let x = found[X];
    let element = require_single_or_less(site, x)?;
    let shape = &x.shape()?[axes[0]..];
    site.require(shape.len() == axes.len(), "it is not over the last axes")?;
    site.require(shape.iter().all(|size| size.is_at_least(1)), "the operator fails if an axis is empty")?;

    let (mut nodes, mut last) = (found.nodes.to_vec(), site.node);
    let mut take_parameter = |op| {
        let next = followed_by(last, op)?;
        let parameter = other_operand(next, last.output(0)?).filter(|other| other.shape() == Some(shape))?;
        last = next;
        nodes.push(next);
        Some(Wire::from(parameter))
    };
    let scale = take_parameter(Op::Mul);
    let bias = if op == Op::LayerNormalization { take_parameter(Op::Add) } else { None };
    let mut patch = site.fusing_up_to(last, &nodes)?;
    let scale = scale.or_else(|| ones(&mut patch, element, shape));
    let scale = site.need(scale, "it has no scale, and no small fixed size for one")?;
    let epsilon = found.number(EPSILON)? as f32;
    let attributes = Attributes::default().with("axis", -(axes.len() as i64)).with("epsilon", epsilon);
    let result = patch.add(op, [x.into(), scale].into_iter().chain(bias), attributes);
    patch.redirect(last.output(0)?, result);
    Some(patch)
}

fn ones(patch: &mut Patch, element: ElementType, shape: &[Dim]) -> Option<Wire> {
    let dims: Vec<u64> = shape.iter().map(Dim::size).collect::<Option<_>>()?;
    let count = Dim::product(shape).size().filter(|&count| count <= MOST_ONES)?;
    Some(patch.add_constant(tensor_of(element, &dims, &vec![1.0; count as usize])?))
}

/// The operator computes in single precision by itself. A weight after the `Cast` can then become its scale.
fn norm_casts(site: &Site) -> Option<Patch> {
    let norm = fed_by(site.node, 0, Op::RMSNormalization)?;
    let widening = fed_by(norm, 0, Op::Cast)?;
    let (x, scale) = (widening.input(0)?, norm.input(1)?);
    let element =
        x.element().filter(|element| matches!(element, ElementType::Float16 | ElementType::Bfloat16))?;
    let computes_in_single = norm.input(0)?.element()? == ElementType::Float
        && norm.attributes().int("stash_type").is_none_or(|code| code == ElementType::Float.code());
    if !computes_in_single || site.node.output(0)?.element()? != element || !is_filled_with(scale, 1.0) {
        return None;
    }
    let mut patch = site.fusing(&[norm, site.node])?;
    patch.replace(widening);
    let scale = ones(&mut patch, element, scale.shape()?)?;
    let result = patch.rebuild(norm, [Some(x.into()), Some(scale)]);
    site.giving(patch, result.output(0))
}

fn norm_division(site: &Site) -> Option<Patch> {
    let found = site.matches(&TIMES_INVERSE_ROOT)?;
    let inverse = found.node(INVERSE)?;
    let mut patch = site.fusing(&[site.node, inverse])?;
    let root = match inverse.op() {
        Op::Pow => patch.add(Op::Sqrt, [found[SQUARE].into()], Attributes::default()),
        _ => inverse.inputs().next_back()??.into(),
    };
    let result = patch.add(Op::Div, [found[DEVIATION].into(), root], Attributes::default());
    site.giving(patch, result)
}

fn softmax(site: &Site) -> Option<Patch> {
    let found = site.matches(&SOFTMAX)?;
    let (x, axes) = (found[X], kept_axes(found.node(TOTAL)?)?);
    if kept_axes(found.node(PEAK)?)? != axes {
        return None;
    }
    let rank = x.rank()?;
    site.require(axes == [rank - 1], "the operator is slower than its parts on other axes than the last")?;
    let op = if site.node.op() == Op::Sub { Op::LogSoftmax } else { Op::Softmax };
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.spell(&Softmax { op, axes: rank - 1..rank, rank }, x);
    site.giving(patch, result.output(0))
}

/// ONNX's version converter leaves these.
fn flat_softmax(site: &Site) -> Option<Patch> {
    let node = feeder(site.node, 0)?;
    let Softmax { op, axes, rank } = Softmax::of(node)?;
    let flatten = feeder(node, 0).filter(|&earlier| is_reshaping(earlier))?;
    let x = flatten.input(0)?;
    let shape = x.shape()?;
    let keeps_rows =
        axes == (rank.checked_sub(1)?..rank) && node.input(0)?.shape()?.last()? == shape.last()?;
    if !keeps_rows || site.node.output(0)?.shape()? != shape {
        return None;
    }
    let mut patch = site.fusing(&[node, flatten, site.node])?;
    let rank = shape.len();
    let result = patch.spell(&Softmax { op, axes: rank - 1..rank, rank }, x);
    site.giving(patch, result.output(0))
}
