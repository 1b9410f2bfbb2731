//! Activation functions that were exported in parts.
//!
//! `x * Sigmoid(x)` stays: ONNX Runtime fuses it, and runs `Swish` as a slower function.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, ElementType, Op};
use crate::ops::forms::{Clip, Form};
use crate::ops::numbers::is_rounded;
use crate::passes::rules::formulas::{GELU, TANH_GELU, X};
use crate::passes::rules::pattern::{Capture, Match, Pattern, clip, hard_sigmoid, number, softplus, tanh};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "gelu",
        summary: "The `Erf` and `Tanh` formulas of `Gelu` become that operator",
        action: Action::Rounds(&[Op::Mul, Op::Div], gelu),
    },
    Rule {
        name: "hard-sigmoid",
        summary: "A `Clip` from 0 that is scaled to end at 1 becomes `HardSigmoid`",
        action: Action::Rounds(&[Op::Mul, Op::Div, Op::Clip], ramp),
    },
    Rule {
        name: "hard-swish",
        summary: "`x * HardSigmoid(x)` with a slope of 1/6 becomes `HardSwish`",
        action: Action::Rounds(&[Op::Mul], hard_swish),
    },
    Rule {
        name: "mish",
        summary: "`x * Tanh(Softplus(x))` becomes `Mish`",
        action: Action::Rounds(&[Op::Mul], mish),
    },
];

const GATE: Capture = Capture("gate");
const GATED: Capture = Capture("gated");
const SLOPE: Capture = Capture("slope");
const OFFSET: Capture = Capture("offset");
const STRETCH: Capture = Capture("stretch");
const SCALE: Capture = Capture("scale");

static MISH: LazyLock<Pattern> = LazyLock::new(|| X * tanh(softplus(X)));

static HARD_SWISH: LazyLock<Pattern> = LazyLock::new(|| X * hard_sigmoid(X).named(GATE));

static RAMP: LazyLock<Pattern> = LazyLock::new(|| {
    let line = ((X * number(SLOPE) + number(OFFSET)) * number(STRETCH)) | (X * number(SLOPE));
    let gate = || clip(line.clone()).named(GATE);
    gate() | (gate() * number(SCALE)) | (GATED * gate() * number(SCALE))
});

/// Replaces the match by one node that reads `X`.
fn activation(site: &Site, found: &Match, op: Op, attributes: Attributes) -> Option<Patch> {
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.add(op, [found[X].into()], attributes);
    site.giving(patch, result)
}

fn gelu(site: &Site) -> Option<Patch> {
    if let Some(found) = site.matches(&GELU) {
        return activation(site, &found, Op::Gelu, Attributes::default());
    }
    activation(site, &site.matches(&TANH_GELU)?, Op::Gelu, Attributes::default().with("approximate", "tanh"))
}

fn mish(site: &Site) -> Option<Patch> {
    activation(site, &site.matches(&MISH)?, Op::Mish, Attributes::default())
}

fn hard_swish(site: &Site) -> Option<Patch> {
    let found = site.matches(&HARD_SWISH)?;
    let gate = found.node(GATE)?.attributes();
    let (alpha, beta) = (gate.float("alpha").unwrap_or(0.2), gate.float("beta").unwrap_or(0.5));
    let is_standard = is_rounded(alpha.into(), 1.0 / 6.0, ElementType::Float) && beta == 0.5;
    site.require(is_standard, "a constant differs from the formula's by more than rounding")?;
    activation(site, &found, Op::HardSwish, Attributes::default())
}

fn ramp(site: &Site) -> Option<Patch> {
    let found = site.matches(&RAMP)?;
    let Clip { element, low, high } = Clip::of(found.node(GATE)?)?;
    let number = |name, default| found.number(name).unwrap_or(default);
    let ends_at_one = is_rounded(high * number(SCALE, 1.0), 1.0, element);
    let added_nodes = 1 + usize::from(found.get(GATED).is_some());
    if !element.is_float() || low != 0.0 || high <= 0.0 || !ends_at_one || found.nodes.len() <= added_nodes {
        return None;
    }
    let stretch = number(STRETCH, 1.0) / high;
    let (alpha, beta) = ((number(SLOPE, 1.0) * stretch) as f32, (number(OFFSET, 0.0) * stretch) as f32);
    // A large offset would cancel with less precision once it is scaled.
    if !alpha.is_normal() || beta.abs() > 1.0 {
        return None;
    }
    let mut patch = site.fusing(&found.nodes)?;
    let attributes = Attributes::default().with("alpha", alpha).with("beta", beta);
    let mut result = patch.add(Op::HardSigmoid, [found[X].into()], attributes);
    if let Some(gated) = found.get(GATED) {
        result = patch.add(Op::Mul, [Wire::from(gated), result], Attributes::default());
    }
    site.giving(patch, result)
}
