//! The formulas that exporters write for operators which an opset lacks, and which runtimes fuse when they load.

use std::f64::consts::{FRAC_2_PI, SQRT_2};
use std::sync::LazyLock;

use super::pattern::{Capture, Match, Pattern, erf, number, reduce_mean, sqrt, tanh};
use crate::edit::Patch;
use crate::ir::{Model, Node, Op};

pub(crate) const X: Capture = Capture("x");
pub(crate) const EPSILON: Capture = Capture("epsilon");
pub(crate) const MEAN: Capture = Capture("mean");
pub(crate) const VARIANCE: Capture = Capture("variance");
/// What a normalization divides: `X` less its mean or, in an RMS normalization, `X` itself.
pub(crate) const DEVIATION: Capture = Capture("deviation");
const GAIN: Capture = Capture("gain");
const BIAS: Capture = Capture("bias");

pub(crate) static GELU: LazyLock<Pattern> = LazyLock::new(|| X * (erf(X / SQRT_2) + 1.0) * 0.5);

pub(crate) static TANH_GELU: LazyLock<Pattern> = LazyLock::new(|| {
    let (cubic, slope) = (0.044715, FRAC_2_PI.sqrt());
    let argument = ((X + X * X * X * cubic) * slope) | (X * (X * X * cubic + 1.0) * slope);
    X * (tanh(argument) + 1.0) * 0.5
});

pub(crate) fn deviation() -> Pattern {
    (X - reduce_mean(X).named(MEAN)).named(DEVIATION) | Pattern::from(X).named(DEVIATION)
}

pub(crate) fn safe_variance() -> Pattern {
    reduce_mean(DEVIATION * DEVIATION).named(VARIANCE) + number(EPSILON)
}

static FUSED_BY_RUNTIMES: LazyLock<Pattern> = LazyLock::new(|| {
    let norm = || deviation() / sqrt(safe_variance());
    GELU.clone() | TANH_GELU.clone() | norm() | (norm() * GAIN) | (norm() * GAIN + BIAS)
});

/// The last node of such a formula, if the patch would take it away from the rest.
pub(super) fn broken_by<'m>(patch: &Patch, model: &'m Model) -> Option<Node<'m>> {
    let replaced = patch.replaced().iter().filter_map(|&id| model.get_node(id));
    let mut candidates = replaced.filter(|node| matches!(node.op(), Op::Add | Op::Div | Op::Mul));
    candidates.find(|&last| {
        let Some(formula) = FUSED_BY_RUNTIMES.at(last) else { return false };
        has_parameters(&formula) && formula.nodes.iter().any(|node| !patch.replaced().contains(&node.id()))
    })
}

/// Runtimes take in a gain and a bias only if those are vectors, and a bias only with a mean.
fn has_parameters(formula: &Match) -> bool {
    let is_vector = |name| formula.get(name).is_none_or(|parameter| parameter.rank() == Some(1));
    is_vector(GAIN) && is_vector(BIAS) && (formula.get(BIAS).is_none() || formula.get(MEAN).is_some())
}
