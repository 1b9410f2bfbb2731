//! Activation functions that were exported in parts.
//!
//! `x * Sigmoid(x)` stays: ONNX Runtime fuses it, and runs `Swish` as a slower function.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::matching::{
    Product, fed_by, feeder, fusing, giving, is_rounded, number_in, require_opset, require_single_or_half,
    with_number,
};
use super::pairs::clamp_of;
use crate::edit::Patch;
use crate::ir::{Attributes, ElementType, Node, Op, Value};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "gelu",
        summary: "The `Erf` and `Tanh` formulas of `Gelu` become that operator",
        action: Action::Propose(&[Op::Mul, Op::Div], gelu),
    },
    Rule {
        name: "hard-sigmoid",
        summary: "A `Clip` from 0 that is scaled to end at 1 becomes `HardSigmoid`",
        action: Action::Propose(&[Op::Mul, Op::Div, Op::Clip], hard_sigmoid),
    },
    Rule {
        name: "hard-swish",
        summary: "`x * HardSigmoid(x)` with a slope of 1/6 becomes `HardSwish`",
        action: Action::Propose(&[Op::Mul], hard_swish),
    },
    Rule {
        name: "mish",
        summary: "`x * Tanh(Softplus(x))` becomes `Mish`",
        action: Action::Propose(&[Op::Mul], mish),
    },
];

const INEXACT: &str = "a constant differs from the formula's by more than rounding";

/// Tries `matches` on both orders of a product of two factors, as an input and the node that gates it.
fn gated<'m, T>(product: &Product<'m>, matches: impl Fn(Value<'m>, Node<'m>) -> Option<T>) -> Option<T> {
    let &[a, b] = product.factors.as_slice() else { return None };
    let home = product.nodes.first()?.graph();
    let gate = |value: Value<'m>| value.producer().filter(|node| node.graph() == home);
    [(a, b), (b, a)].into_iter().find_map(|(x, other)| matches(x, gate(other)?))
}

/// Replaces `parts` and the site by one node that reads `x`.
fn unary(site: &Site, op: Op, x: Value, attributes: Attributes, parts: &[Node]) -> Option<Patch> {
    require_opset(site, op)?;
    require_single_or_half(site, x)?;
    let mut patch = fusing(site, &[parts, &[site.node]].concat())?;
    let result = patch.add(op, [x.into()], attributes);
    giving(patch, site.node, result)
}

/// A formula with the shape of a Gelu.
struct Gelu<'m> {
    x: Value<'m>,
    uses_tanh: bool,
    /// Each constant that was found, and what it should be.
    constants: Vec<(f64, f64)>,
    nodes: Vec<Node<'m>>,
}

impl<'m> Gelu<'m> {
    fn ending_in(root: Node<'m>) -> Option<Self> {
        let product = Product::ending_in(root).filter(|product| product.coefficient != 1.0)?;
        gated(&product, |x, sum| {
            let (slot, one) = with_number(sum).filter(|_| sum.op() == Op::Add)?;
            let curve = feeder(sum, slot).filter(|curve| matches!(curve.op(), Op::Erf | Op::Tanh))?;
            let argument = Product::read_by(curve, 0)?;
            let mut gelu = Gelu {
                x,
                uses_tanh: curve.op() == Op::Tanh,
                constants: vec![(product.coefficient, 0.5), (one, 1.0)],
                nodes: [&product.nodes[..], &[sum, curve], &argument.nodes].concat(),
            };
            if gelu.uses_tanh {
                gelu.constants.push((argument.coefficient, FRAC_2_PI.sqrt()));
                gelu.take_cubic(&argument)?;
            } else {
                gelu.constants
                    .push((argument.is_power_of(x, 1).then_some(argument.coefficient)?, FRAC_1_SQRT_2));
            }
            Some(gelu)
        })
    }

    /// `x + k x³`, or `x (1 + k x²)`.
    fn take_cubic(&mut self, argument: &Product<'m>) -> Option<()> {
        let x = self.x;
        let (sum, power) = match *argument.factors.as_slice() {
            [sum] => (sum, 3),
            [sum, other] | [other, sum] if other == x => (sum, 2),
            _ => return None,
        };
        let sum = sum.produced_by(Op::Add)?;
        let is_first_term =
            |slot| if power == 3 { sum.input(slot) == Some(x) } else { number_in(sum, slot) == Some(1.0) };
        let term = Product::read_by(sum, 1 - (0..2).find(|&slot| is_first_term(slot))?)?;
        term.is_power_of(x, power).then(|| {
            self.constants.push((term.coefficient, 0.044715));
            self.nodes.push(sum);
            self.nodes.extend(term.nodes);
        })
    }
}

/// Whether the node completes a Gelu, which runtimes fuse themselves in the opsets that have none.
pub(super) fn ends_gelu(node: Node) -> bool {
    Gelu::ending_in(node).is_some()
}

fn gelu(site: &Site) -> Option<Patch> {
    let Gelu { x, uses_tanh, constants, nodes } = Gelu::ending_in(site.node)?;
    let element = x.element()?;
    site.require(constants.iter().all(|&(found, exact)| is_rounded(found, exact, element)), INEXACT)?;
    let attributes = Attributes::default();
    unary(
        site,
        Op::Gelu,
        x,
        if uses_tanh { attributes.with("approximate", "tanh") } else { attributes },
        &nodes,
    )
}

/// `Clip(slope * x + offset, 0, top)`.
struct Ramp<'m> {
    x: Value<'m>,
    slope: f64,
    offset: f64,
    top: f64,
    nodes: Vec<Node<'m>>,
}

impl<'m> Ramp<'m> {
    fn ending_in(clip: Node<'m>) -> Option<Self> {
        let clamp =
            clamp_of(clip).filter(|clamp| clip.op() == Op::Clip && clamp.low == 0.0 && clamp.high > 0.0)?;
        let mut ramp =
            Ramp { x: clip.input(0)?, slope: 1.0, offset: 0.0, top: clamp.high, nodes: vec![clip] };
        for _ in 0..2 {
            let inner = ramp.x.producer().filter(|node| node.graph() == clip.graph());
            if inner.filter(|_| ramp.x.uses().len() == 1).and_then(|node| ramp.take(node)).is_none() {
                break;
            }
        }
        Some(ramp)
    }

    fn take(&mut self, node: Node<'m>) -> Option<()> {
        let (slot, by) = match node.op() {
            Op::Add | Op::Mul => with_number(node)?,
            Op::Div => (0, number_in(node, 1)?.recip()),
            _ => return None,
        };
        self.x = node.input(slot)?;
        match node.op() {
            Op::Add => self.offset += self.slope * by,
            _ => self.slope *= by,
        }
        self.nodes.push(node);
        Some(())
    }

    /// A large offset would cancel with less precision once it is scaled.
    fn attributes(&self) -> Option<Attributes> {
        let (alpha, beta) = ((self.slope / self.top) as f32, (self.offset / self.top) as f32);
        (alpha.is_normal() && beta.abs() <= 1.0)
            .then(|| Attributes::default().with("alpha", alpha).with("beta", beta))
    }
}

fn hard_sigmoid(site: &Site) -> Option<Patch> {
    if site.node.op() == Op::Clip {
        let ramp = Ramp::ending_in(site.node).filter(|ramp| ramp.top == 1.0 && ramp.nodes.len() > 1)?;
        return unary(site, Op::HardSigmoid, ramp.x, ramp.attributes()?, &ramp.nodes);
    }
    let product = Product::ending_in(site.node).filter(|product| product.coefficient != 1.0)?;
    let (gate, ramp) = product.factors.iter().enumerate().find_map(|(index, factor)| {
        let clip = factor.producer().filter(|node| node.graph() == site.node.graph())?;
        let ramp = Ramp::ending_in(clip)?;
        is_rounded(product.coefficient * ramp.top, 1.0, factor.element()?).then_some((index, ramp))
    })?;
    require_single_or_half(site, ramp.x)?;
    let mut patch = fusing(site, &[&ramp.nodes[..], &product.nodes, &[site.node]].concat())?;
    let mut result = patch.add(Op::HardSigmoid, [ramp.x.into()], ramp.attributes()?);
    match *product.factors.as_slice() {
        [_] => {}
        [_, _] => {
            result = patch.add(Op::Mul, [product.factors[1 - gate].into(), result], Attributes::default())
        }
        _ => return None,
    }
    giving(patch, site.node, result)
}

/// The node that gates `x` in the site's `x * gate`.
fn self_gate<'m>(site: &Site<'m>, op: Op) -> Option<(Value<'m>, Node<'m>)> {
    (0..2).find_map(|slot| Some((site.node.input(1 - slot)?, fed_by(site.node, slot, op)?)))
}

fn hard_swish(site: &Site) -> Option<Patch> {
    let (x, gate) = self_gate(site, Op::HardSigmoid).filter(|(x, gate)| gate.input(0) == Some(*x))?;
    let alpha = f64::from(gate.attributes().float("alpha").unwrap_or(0.2));
    let beta = gate.attributes().float("beta").unwrap_or(0.5);
    site.require(is_rounded(alpha, 1.0 / 6.0, ElementType::Float) && beta == 0.5, INEXACT)?;
    unary(site, Op::HardSwish, x, Attributes::default(), &[gate])
}

fn mish(site: &Site) -> Option<Patch> {
    let (x, gate) = self_gate(site, Op::Tanh)?;
    let softplus = fed_by(gate, 0, Op::Softplus).filter(|softplus| softplus.input(0) == Some(x))?;
    unary(site, Op::Mish, x, Attributes::default(), &[softplus, gate])
}
