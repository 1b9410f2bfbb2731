//! Merges the constants of two arithmetic steps, where that changes only the last rounding.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, ElementType, Node, Op, Tensor, Value};
use crate::ops;
use crate::ops::numbers::{Precision, tensor_of};
use crate::passes::rules::formulas::X;
use crate::passes::rules::neighbours::feeder;
use crate::passes::rules::pattern::{Capture, Pattern, neg};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "negated-operand",
        summary: "A `Neg` before an `Add` or a `Sub` becomes the other of these",
        action: Action::Exact(&[Op::Add, Op::Sub], negated_operand),
    },
    Rule {
        name: "constants",
        summary: "Two multiplications or divisions, or two additions or subtractions, by constants become one",
        action: Action::Rounds(&[Op::Add, Op::Sub, Op::Mul, Op::Div], merge_constants),
    },
    Rule {
        name: "product-scales",
        summary: "Numbers that scale both operands of a `MatMul` become one",
        action: Action::Rounds(&[Op::MatMul], merge_operand_scales),
    },
];

/// Larger constants are not merged, nor made.
const MOST_ELEMENTS: u64 = 1 << 14;
const UNLIKE: &str = "one step would round or overflow unlike the two";

const Y: Capture = Capture("y");

static NEGATED_OPERAND: LazyLock<Pattern> = LazyLock::new(|| (X + neg(Y)) | (X - neg(Y)));

fn negated_operand(site: &Site) -> Option<Patch> {
    let found = site.matches(&NEGATED_OPERAND)?;
    if found[X].producer() == Some(found.nodes[1]) {
        return None;
    }
    let op = if site.node.op() == Op::Add { Op::Sub } else { Op::Add };
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.add(op, [found[X].into(), found[Y].into()], Attributes::default());
    site.giving(patch, result)
}

/// Arithmetic on a value and a constant.
struct Step<'m> {
    node: Node<'m>,
    /// Where the value is.
    slot: usize,
    constant: &'m Tensor,
}

impl<'m> Step<'m> {
    fn of(node: Node<'m>) -> Option<Self> {
        let slots: &[usize] = match node.op() {
            Op::Add | Op::Sub | Op::Mul => &[0, 1],
            Op::Div => &[0],
            _ => return None,
        };
        let with_value_in =
            |&slot: &usize| Some(Step { node, slot, constant: node.input(1 - slot)?.constant()? });
        slots.iter().find_map(with_value_in).filter(|step| step.constant.count() <= MOST_ELEMENTS)
    }

    fn value(&self) -> Option<Value<'m>> {
        self.node.input(self.slot)
    }

    fn adds(&self) -> bool {
        matches!(self.node.op(), Op::Add | Op::Sub)
    }

    /// Whether it subtracts or divides by the constant.
    fn inverts_constant(&self) -> bool {
        matches!(self.node.op(), Op::Sub | Op::Div) && self.slot == 0
    }

    fn negates_value(&self) -> bool {
        self.node.op() == Op::Sub && self.slot == 1
    }
}

fn merge_constants(site: &Site) -> Option<Patch> {
    let outer = Step::of(site.node)?;
    let inner = Step::of(feeder(site.node, outer.slot)?).filter(|inner| inner.adds() == outer.adds())?;
    let x = inner.value()?;
    let (op, constant) = if inner.adds() {
        merged_terms(site, &inner, &outer)?
    } else {
        merged_factors(site, &inner, &outer)?
    };
    let mut patch = site.fusing(&[inner.node, outer.node])?;
    let constant = patch.add_constant(constant);
    let result = match inner.negates_value() != outer.negates_value() {
        true => patch.add(Op::Sub, [constant, x.into()], Attributes::default()),
        false => patch.add(op, [x.into(), constant], Attributes::default()),
    };
    site.giving(patch, result)
}

/// Integers wrap, so their sums and products are the same in any order.
fn merged_terms(site: &Site, inner: &Step, outer: &Step) -> Option<(Op, Tensor)> {
    let (a, b) = (inner.constant, outer.constant);
    let subtracts = [inner.inverts_constant() != outer.negates_value(), outer.inverts_constant()];
    let combined = |op, operands: [&Tensor; 2]| ops::compute(op, &operands, MOST_ELEMENTS);
    let (op, sum) = match subtracts {
        [false, false] => (Op::Add, combined(Op::Add, [a, b])?),
        [false, true] => (Op::Add, combined(Op::Sub, [a, b])?),
        [true, false] => (Op::Add, combined(Op::Sub, [b, a])?),
        [true, true] => (Op::Sub, combined(Op::Add, [a, b])?),
    };
    if a.element().is_float() {
        // Adding and taking away a large number is a way to round, and a tiny addend must not vanish.
        let sign = if subtracts[0] == subtracts[1] { 1.0 } else { -1.0 };
        let is_faithful = |((a, b), sum): ((f64, f64), f64)| {
            a * b * sign >= 0.0 && sum.abs() - a.abs() == b.abs() && sum.abs() - b.abs() == a.abs()
        };
        site.require(pairs(a, b)?.numbers.into_iter().zip(sum.floats()?).all(is_faithful), UNLIKE)?;
    }
    Some((op, sum))
}

fn merged_factors(site: &Site, inner: &Step, outer: &Step) -> Option<(Op, Tensor)> {
    let element = inner.constant.element();
    let divides = [inner.inverts_constant(), outer.inverts_constant()];
    if !element.is_float() {
        if divides.contains(&true) {
            return None;
        }
        return Some((Op::Mul, ops::compute(Op::Mul, &[inner.constant, outer.constant], MOST_ELEMENTS)?));
    }
    let Pairs { dims, numbers } = pairs(inner.constant, outer.constant)?;
    let products = numbers.into_iter().map(|(a, b)| product([a, b], divides, element));
    let products: Vec<f64> = site.need(products.collect(), UNLIKE)?;
    Some((if divides == [true; 2] { Op::Div } else { Op::Mul }, tensor_of(element, &dims, &products)?))
}

/// One number in place of two that multiply or divide. It divides only if both do.
fn product(numbers: [f64; 2], divides: [bool; 2], element: ElementType) -> Option<f64> {
    let limits = Precision::of(element)?;
    let [a, b] = [0, 1].map(|step| if divides[step] { numbers[step].recip() } else { numbers[step] });
    let merged = if divides == [true; 2] { numbers[0] * numbers[1] } else { a * b };
    // Steps in opposite directions may overflow in between, unless both are far from the limits.
    let reach = limits.largest.powf(0.125);
    let is_mild = |factor: f64| (reach.recip()..=reach).contains(&factor.abs());
    let is_safe = (a.abs() >= 1.0) == (b.abs() >= 1.0) || is_mild(a) && is_mild(b);
    let is_normal = (limits.least_normal..=limits.largest).contains(&merged.abs());
    (is_safe && is_normal).then_some(merged)
}

/// The elements of two float tensors side by side.
struct Pairs {
    /// The dimensions to which both broadcast.
    dims: Vec<u64>,
    numbers: Vec<(f64, f64)>,
}

fn pairs(a: &Tensor, b: &Tensor) -> Option<Pairs> {
    let spread = |own: &Tensor, other: &Tensor| {
        let shape = Tensor::vector(other.dims().iter().map(|&size| size as i64).collect());
        ops::compute(Op::Expand, &[own, &shape], MOST_ELEMENTS)
    };
    let (a, b) = (spread(a, b)?, spread(b, a)?);
    Some(Pairs { dims: a.dims().to_vec(), numbers: a.floats()?.into_iter().zip(b.floats()?).collect() })
}

/// Attention is exported so to keep half floats in range, which wider ones do not need.
fn merge_operand_scales(site: &Site) -> Option<Patch> {
    let scale = |slot| {
        let step = Step::of(feeder(site.node, slot)?)?;
        let is_scalar = step.constant.count() == 1
            && Some(step.constant.dims().len()) <= step.value()?.rank().or(Some(0));
        (!step.adds() && is_scalar && step.constant.element().is_float()).then_some(step)
    };
    let (left, right) = (scale(0)?, scale(1)?);
    if left.node == right.node {
        return None;
    }
    let element = left.constant.element();
    let numbers = [left.constant.floats()?.pop()?, right.constant.floats()?.pop()?];
    let is_mild = numbers.iter().all(|number| (1.0 / 256.0..=256.0).contains(&number.abs()));
    site.require(element.bits() >= Some(32) && is_mild, UNLIKE)?;
    let divides = [left.inverts_constant(), right.inverts_constant()];
    let merged = site.need(product(numbers, divides, element), UNLIKE)?;
    site.require_unquantized(right.node)?;

    let mut patch = site.fusing(&[left.node, right.node, site.node])?;
    let constant = patch.add_constant(tensor_of(element, &[], &[merged])?);
    let op = if divides == [true; 2] { Op::Div } else { Op::Mul };
    let scaled = patch.add(op, [left.value()?.into(), constant], Attributes::default());
    let result = patch.rebuild(site.node, [Some(scaled), right.value().map(Wire::from)]);
    site.giving(patch, result.output(0))
}
