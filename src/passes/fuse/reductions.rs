//! Merges reductions with what follows them.
//!
//! A square or an `Abs` before a `ReduceSum` stays: ONNX Runtime runs the two faster than the one
//! reduction that would stand for them.

use std::sync::LazyLock;

use crate::edit::Patch;
use crate::ir::Op;
use crate::ops;
use crate::ops::forms::{Form, Reduce};
use crate::passes::rules::formulas::X;
use crate::passes::rules::neighbours::feeder;
use crate::passes::rules::pattern::{Capture, Pattern, reduce_sum_square, sqrt};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "reduce-l2",
        summary: "The root of a `ReduceSumSquare` becomes `ReduceL2`",
        action: Action::Rounds(&[Op::Sqrt], reduce_l2),
    },
    Rule {
        name: "reductions",
        summary: "A reduction of a reduction becomes one over the axes of both",
        action: Action::Exact(Reduce::OPS, merge_reductions),
    },
];

const SUM: Capture = Capture("sum");

static L2: LazyLock<Pattern> = LazyLock::new(|| sqrt(reduce_sum_square(X).named(SUM)));

fn reduce_l2(site: &Site) -> Option<Patch> {
    let found = site.matches(&L2)?;
    let sum = Reduce::of(found.node(SUM)?).filter(|sum| !sum.axes.is_empty())?;
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.spell(&Reduce { op: Op::ReduceL2, ..sum }, found[X]);
    site.giving(patch, result.output(0))
}

fn merge_reductions(site: &Site) -> Option<Patch> {
    use Op::*;
    let first = feeder(site.node, 0)?;
    let (inner, outer) = (Reduce::of(first)?, Reduce::of(site.node)?);
    let x = first.input(0)?;
    let is_float = x.element()?.is_float();
    let composes = match (inner.op, outer.op) {
        (ReduceSum | ReduceL1 | ReduceSumSquare, ReduceSum) => true,
        (ReduceMax | ReduceMin | ReduceProd | ReduceL1, op) => op == inner.op,
        // Integers would be rounded twice.
        (ReduceMean | ReduceL2 | ReduceLogSumExp, op) => op == inner.op && is_float,
        _ => false,
    };
    if !composes || inner.axes.is_empty() {
        return None;
    }
    site.require(inner.keeps_axes == outer.keeps_axes, "only one of the two keeps its axes")?;
    let left: Vec<usize> =
        (0..x.rank()?).filter(|axis| inner.keeps_axes || !inner.axes.contains(axis)).collect();
    let mut axes: Vec<usize> = outer.axes.iter().map(|&axis| left[axis]).chain(inner.axes).collect();
    axes.sort_unstable();
    axes.dedup();
    let mut patch = site.fusing(&[site.node, first])?;
    if ops::sums(first) {
        patch.change_rounding();
    }
    let result = patch.spell(&Reduce { axes, ..inner }, x);
    site.giving(patch, result.output(0))
}
