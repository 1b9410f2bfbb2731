//! Pairs of elementwise operators that do the work of one.

use super::activations::ends_gelu;
use super::matching::{
    fed_by, feeder, float_tensor, fusing, giving, is_read_only_by, number, number_in, precision, replacing,
    require_single_or_half, with_number,
};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, ElementType, Node, Op, Tensor, Value};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "absorbed",
        summary: "An operator goes where the one before leaves it nothing to do, or where it undoes that one",
        action: Action::Propose(
            &[Op::Relu, Op::Abs, Op::Floor, Op::Ceil, Op::Round, Op::Sign, Op::Neg, Op::Not],
            absorbed,
        ),
    },
    Rule {
        name: "clips",
        summary: "Two of `Clip`, `Relu`, and `Min` or `Max` with a number become one `Clip`",
        action: Action::Propose(&[Op::Clip, Op::Relu, Op::Min, Op::Max], merge_clamps),
    },
    Rule {
        name: "not-where",
        summary: "A `Not` before a `Where` swaps its choices",
        action: Action::Propose(&[Op::Where], not_where),
    },
    Rule {
        name: "comparison",
        summary: "A negated comparison of integers becomes the opposite one",
        action: Action::Propose(&[Op::Not], opposite_comparison),
    },
    Rule {
        name: "negated-operand",
        summary: "A `Neg` before an `Add` or a `Sub` becomes the other of these",
        action: Action::Propose(&[Op::Add, Op::Sub], negated_operand),
    },
    Rule {
        name: "constants",
        summary: "Two multiplications or divisions, or two additions, by numbers become one",
        action: Action::Propose(&[Op::Add, Op::Mul, Op::Div], merge_constants),
    },
];

pub(super) fn is_never_negative(value: Value) -> bool {
    value.producer().is_some_and(|node| match node.op() {
        Op::Relu | Op::Sigmoid | Op::HardSigmoid | Op::Exp | Op::Softmax => true,
        // The least integer is its own absolute value.
        Op::Abs => value.element().is_some_and(ElementType::is_float),
        _ => clamp_of(node).is_some_and(|clamp| clamp.low >= 0.0),
    })
}

fn absorbed(site: &Site) -> Option<Patch> {
    let (x, inner) = (site.node.input(0)?, feeder(site.node, 0)?);
    let is_idle = match (site.node.op(), inner.op()) {
        (Op::Neg, Op::Neg) | (Op::Not, Op::Not) => {
            return giving(replacing(&[site.node, inner], site.node), site.node, inner.input(0)?);
        }
        (Op::Floor | Op::Ceil | Op::Round, Op::Floor | Op::Ceil | Op::Round) => true,
        (Op::Abs, Op::Abs) | (Op::Sign, Op::Sign) => true,
        // Not `Abs`, which would change a -0.0 that these can give.
        (Op::Relu, _) => is_never_negative(x),
        _ => false,
    };
    giving(is_idle.then(|| Patch::replacing(site.node))?, site.node, x)
}

/// A node that keeps its floating-point input in `slot` between two numbers.
pub(super) struct Clamp {
    pub slot: usize,
    pub low: f64,
    pub high: f64,
}

pub(super) fn clamp_of(node: Node) -> Option<Clamp> {
    let largest = precision(node.output(0)?.element()?)?.largest;
    let (slot, low, high) = match node.op() {
        Op::Relu => (0, 0.0, f64::INFINITY),
        Op::Max => with_number(node).map(|(slot, low)| (slot, low, f64::INFINITY))?,
        Op::Min => with_number(node).map(|(slot, high)| (slot, f64::NEG_INFINITY, high))?,
        Op::Clip => {
            // A limit that is left out is the type's largest number, not infinity.
            let limit = |name, slot, default| match node.input(slot) {
                Some(limit) => number(limit),
                None => Some(node.attributes().float(name).map_or(default, f64::from)),
            };
            (0, limit("min", 1, -largest)?, limit("max", 2, largest)?)
        }
        _ => return None,
    };
    (low <= high).then_some(Clamp { slot, low, high })
}

fn merge_clamps(site: &Site) -> Option<Patch> {
    let outer = clamp_of(site.node)?;
    let node = feeder(site.node, outer.slot)?;
    let inner = clamp_of(node)?;
    let x = node.input(inner.slot)?;
    let element = require_single_or_half(site, x)?;
    let [low, high] = [inner.low, inner.high].map(|limit| limit.clamp(outer.low, outer.high));
    let mut patch = fusing(site, &[node, site.node])?;
    let result = if site.node.opset() < 11 {
        patch.add(
            Op::Clip,
            [x.into()],
            Attributes::default().with("min", low as f32).with("max", high as f32),
        )
    } else {
        let low = patch.add_constant(float_tensor(element, &[], &[low])?);
        let high = patch.add_constant(float_tensor(element, &[], &[high])?);
        patch.add(Op::Clip, [x.into(), low, high], Attributes::default())
    };
    giving(patch, site.node, result)
}

fn not_where(site: &Site) -> Option<Patch> {
    let not = fed_by(site.node, 0, Op::Not)?;
    let negated = not.output(0)?;
    let is_freed = is_read_only_by(negated, |reader| reader.op() == Op::Where);
    site.require(is_freed, format_args!("{negated} is needed elsewhere"))?;
    let mut patch = replacing(&[site.node, not], site.node);
    let inputs = [not.input(0)?, site.node.input(2)?, site.node.input(1)?];
    let result = patch.rebuild(site.node, inputs.map(|input| Some(input.into()))).output(0);
    giving(patch, site.node, result)
}

fn opposite_comparison(site: &Site) -> Option<Patch> {
    let comparison = feeder(site.node, 0)?;
    let opposite = match comparison.op() {
        Op::Less => Op::GreaterOrEqual,
        Op::Greater => Op::LessOrEqual,
        Op::LessOrEqual => Op::Greater,
        Op::GreaterOrEqual => Op::Less,
        _ => return None,
    };
    let (left, right) = (comparison.input(0)?, comparison.input(1)?);
    let element = left.element().filter(|_| opposite.since() <= site.node.opset())?;
    site.require(!element.is_float(), "a NaN fails both comparisons")?;
    let mut patch = fusing(site, &[comparison, site.node]).filter(|_| is_index(element))?;
    let result = patch.add(opposite, [left.into(), right.into()], Attributes::default());
    giving(patch, site.node, result)
}

/// The integer types that runtimes have all arithmetic for.
fn is_index(element: ElementType) -> bool {
    matches!(element, ElementType::Int32 | ElementType::Int64)
}

fn negated_operand(site: &Site) -> Option<Patch> {
    let (op, slots): (Op, &[usize]) =
        if site.node.op() == Op::Add { (Op::Sub, &[1, 0]) } else { (Op::Add, &[1]) };
    let (slot, neg) = slots.iter().find_map(|&slot| Some((slot, fed_by(site.node, slot, Op::Neg)?)))?;
    let other = site.node.input(1 - slot).filter(|&other| Some(other) != neg.output(0))?;
    let mut patch = fusing(site, &[neg, site.node])?;
    let result = patch.add(op, [other.into(), neg.input(0)?.into()], Attributes::default());
    giving(patch, site.node, result)
}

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
            let jumps =
                |reader: Node| matches!(reader.op(), Op::Floor | Op::Ceil | Op::Round | Op::Cast | Op::Equal);
            site.require(
                !outer.output(0)?.readers().any(jumps),
                "a reader would magnify a change in rounding",
            )?;
            site.need(merge_floats(steps, element), "one step would round or overflow unlike the two")?
        }
    };
    let mut patch = fusing(site, &[inner, outer])?;
    let constant: Wire = patch.add_constant(constant);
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
    // Steps in opposite directions may overflow in between, which matters unless they are far from the limits.
    let reach = limits.largest.powf(0.125);
    let is_mild = |factor: f64| (reach.recip()..=reach).contains(&factor.abs());
    let is_safe =
        (a_factor.abs() >= 1.0) == (b_factor.abs() >= 1.0) || is_mild(a_factor) && is_mild(b_factor);
    let is_normal = (limits.least_normal..=limits.largest).contains(&merged.abs());
    (is_safe && is_normal).then(|| Some((op, float_tensor(element, &[], &[merged])?)))?
}
