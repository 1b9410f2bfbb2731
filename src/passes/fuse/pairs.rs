//! Pairs of elementwise operators that do the work of one.

use super::matching::{
    fed_by, feeder, float_tensor, fusing, giving, is_index, is_read_only_by, number, precision, replacing,
    require_single_or_half, with_number,
};
use crate::edit::Patch;
use crate::ir::{Attributes, ElementType, Node, Op, Value};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "absorbed",
        summary: "A `Relu` of what is never negative goes, and so does a rounding of what is whole",
        action: Action::Propose(&[Op::Relu, Op::Floor, Op::Ceil, Op::Round], absorbed),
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
    let x = site.node.input(0)?;
    let is_idle = match site.node.op() {
        Op::Relu => is_never_negative(x),
        _ => matches!(x.producer()?.op(), Op::Floor | Op::Ceil | Op::Round),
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

fn negated_operand(site: &Site) -> Option<Patch> {
    let (op, slots): (Op, &[usize]) =
        if site.node.op() == Op::Add { (Op::Sub, &[1, 0]) } else { (Op::Add, &[1]) };
    let (slot, neg) = slots.iter().find_map(|&slot| Some((slot, fed_by(site.node, slot, Op::Neg)?)))?;
    let other = site.node.input(1 - slot).filter(|&other| Some(other) != neg.output(0))?;
    let mut patch = fusing(site, &[neg, site.node])?;
    let result = patch.add(op, [other.into(), neg.input(0)?.into()], Attributes::default());
    giving(patch, site.node, result)
}
