//! Merges the numbers of two arithmetic steps, where that changes only the last rounding.

use super::activations::ends_gelu;
use super::matching::{
    feeder, float_tensor, fusing, giving, is_index, number_in, precision, require_smooth_readers,
    require_unquantized, with_number,
};
use crate::edit::Patch;
use crate::ir::{Attributes, ElementType, Node, Op, Tensor};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "constants",
        summary: "Two multiplications or divisions, or two additions, by numbers become one",
        action: Action::Propose(&[Op::Add, Op::Mul, Op::Div], merge_constants),
    },
    Rule {
        name: "product-scales",
        summary: "Numbers that scale both operands of a `MatMul` become one",
        action: Action::Propose(&[Op::MatMul], merge_operand_scales),
    },
];

const UNLIKE: &str = "one step would round or overflow unlike the two";

/// A node's variable input, and the number that it adds, multiplies by or divides by.
fn operation(node: Node) -> Option<(usize, f64)> {
    match node.op() {
        Op::Add | Op::Mul => with_number(node),
        Op::Div => Some((0, number_in(node, 1)?)),
        _ => None,
    }
}

fn merge_constants(site: &Site) -> Option<Patch> {
    let (outer, (slot, second)) = (site.node, operation(site.node)?);
    let inner = feeder(outer, slot).filter(|inner| (inner.op() == Op::Add) == (outer.op() == Op::Add))?;
    let (slot, first) = operation(inner)?;
    let x = inner.input(slot)?;
    let steps = [(inner.op(), first), (outer.op(), second)];
    let (op, constant) = match x.element()? {
        element if is_index(element) => merge_integers(steps, element)?,
        element => {
            site.require(!ends_gelu(inner), "the first is part of a formula that runtimes fuse")?;
            require_smooth_readers(site)?;
            site.need(merge_floats(steps, element), UNLIKE)?
        }
    };
    let mut patch = fusing(site, &[inner, outer])?;
    let constant = patch.add_constant(constant);
    let result = patch.add(op, [x.into(), constant], Attributes::default());
    giving(patch, outer, result)
}

fn merge_integers(steps: [(Op, f64); 2], element: ElementType) -> Option<(Op, Tensor)> {
    let (op, merged) = match steps.map(|(op, number)| (op, number as i64)) {
        [(Op::Add, a), (Op::Add, b)] => (Op::Add, a.checked_add(b)?),
        [(Op::Mul, a), (Op::Mul, b)] => (Op::Mul, a.checked_mul(b)?),
        _ => return None,
    };
    let is_long = element == ElementType::Int64;
    Some((op, if is_long { Tensor::scalar(merged) } else { Tensor::scalar(i32::try_from(merged).ok()?) }))
}

fn merge_floats(
    [(first_op, a), (second_op, b)]: [(Op, f64); 2],
    element: ElementType,
) -> Option<(Op, Tensor)> {
    let limits = precision(element)?;
    if first_op == Op::Add {
        // Adding and taking away a large number is a way to round, and a tiny addend must not vanish.
        let sum = float_tensor(element, &[], &[a + b])?;
        let stored = *sum.floats()?.first()?;
        return (a * b > 0.0 && stored - a == b && stored - b == a).then_some((Op::Add, sum));
    }
    let [a_factor, b_factor] =
        [(first_op, a), (second_op, b)].map(|(op, by)| if op == Op::Div { by.recip() } else { by });
    let (op, merged) = match (first_op, second_op) {
        (Op::Div, Op::Div) => (Op::Div, a * b),
        _ => (Op::Mul, a_factor * b_factor),
    };
    // Steps in opposite directions may overflow in between, unless both are far from the limits.
    let reach = limits.largest.powf(0.125);
    let is_mild = |factor: f64| (reach.recip()..=reach).contains(&factor.abs());
    let is_safe =
        (a_factor.abs() >= 1.0) == (b_factor.abs() >= 1.0) || is_mild(a_factor) && is_mild(b_factor);
    let is_normal = (limits.least_normal..=limits.largest).contains(&merged.abs());
    (is_safe && is_normal).then(|| Some((op, float_tensor(element, &[], &[merged])?)))?
}

/// Attention is exported so to keep half floats in range, which wider ones do not need.
fn merge_operand_scales(site: &Site) -> Option<Patch> {
    let [left, right] = [0, 1].map(|slot| {
        let node = feeder(site.node, slot).filter(|node| node.op() != Op::Add && !ends_gelu(*node))?;
        let (slot, by) = operation(node)?;
        Some((node, node.input(slot)?, (node.op(), by)))
    });
    let ((first, a, first_step), (second, b, second_step)) = left.zip(right).filter(|(a, b)| a.0 != b.0)?;
    let element = a.element().filter(|&element| element.is_float())?;
    let is_mild = |(_, by): (Op, f64)| (1.0 / 256.0..=256.0).contains(&by.abs());
    let is_safe = element.bits() >= Some(32) && is_mild(first_step) && is_mild(second_step);
    let (op, constant) =
        site.need(merge_floats([first_step, second_step], element).filter(|_| is_safe), UNLIKE)?;
    require_unquantized(site, second)?;
    let mut patch = fusing(site, &[first, second, site.node])?;
    let constant = patch.add_constant(constant);
    let scaled = patch.add(op, [a.into(), constant], Attributes::default());
    let result = patch.rebuild(site.node, [Some(scaled), Some(b.into())]).output(0);
    giving(patch, site.node, result)
}
