//! Merges operators that keep a value within limits.

use crate::edit::Patch;
use crate::ir::{Attributes, ElementType, Node, Op, Tensor, Value};
use crate::ops;
use crate::ops::forms::{Clip, Form};
use crate::passes::rules::neighbours::{fed_by, feeder, with_number};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "absorbed",
        summary: "A `Relu` of what is never negative goes, and so does a rounding of what is whole",
        action: Action::Exact(&[Op::Relu, Op::Floor, Op::Ceil, Op::Round], absorbed),
    },
    Rule {
        name: "extremes",
        summary: "Two `Max` or two `Min` with constants become one",
        action: Action::Exact(&[Op::Max, Op::Min], merge_extremes),
    },
    Rule {
        name: "clips",
        summary: "Two of `Clip`, `Relu`, and `Min` or `Max` with a number become one `Clip`",
        action: Action::Exact(&[Op::Clip, Op::Relu, Op::Min, Op::Max], merge_clamps),
    },
];

/// Two constants may broadcast to this many elements, or else to as many as the larger has.
const MOST_NEW_ELEMENTS: u64 = 1 << 12;

pub(super) fn is_never_negative(value: Value) -> bool {
    value.producer().is_some_and(|node| match node.op() {
        Op::Relu | Op::Sigmoid | Op::HardSigmoid | Op::Exp | Op::Softmax => true,
        // The least integer is its own absolute value.
        Op::Abs => value.element().is_some_and(ElementType::is_float),
        _ => clamp_of(node).is_some_and(|(_, clip)| clip.low >= 0.0),
    })
}

fn absorbed(site: &Site) -> Option<Patch> {
    let x = site.node.input(0)?;
    let is_idle = match site.node.op() {
        Op::Relu => is_never_negative(x),
        _ => matches!(x.producer()?.op(), Op::Floor | Op::Ceil | Op::Round),
    };
    if is_idle { site.forwarding(x) } else { None }
}

/// The node as a `Clip` of the input in this slot.
fn clamp_of(node: Node) -> Option<(usize, Clip)> {
    let element = node.output(0)?.element()?;
    let open = Clip { element, low: f64::NEG_INFINITY, high: f64::INFINITY };
    let (slot, clip) = match node.op() {
        Op::Relu => (0, Clip { low: 0.0, ..open }),
        Op::Max => with_number(node).map(|(slot, low)| (slot, Clip { low, ..open }))?,
        Op::Min => with_number(node).map(|(slot, high)| (slot, Clip { high, ..open }))?,
        _ => (0, Clip::of(node)?),
    };
    (clip.low <= clip.high).then_some((slot, clip))
}

fn merge_clamps(site: &Site) -> Option<Patch> {
    let (slot, outer) = clamp_of(site.node)?;
    let first = feeder(site.node, slot)?;
    let (slot, inner) = clamp_of(first)?;
    let [low, high] = [inner.low, inner.high].map(|limit| limit.clamp(outer.low, outer.high));
    let mut patch = site.fusing(&[first, site.node])?;
    let result = patch.spell(&Clip { low, high, ..outer }, first.input(slot)?);
    site.giving(patch, result.output(0))
}

/// A binary node as the slot of its variable operand, and the constant in the other.
fn with_constant(node: Node<'_>) -> Option<(usize, &Tensor)> {
    if node.inputs().len() != 2 {
        return None;
    }
    [0, 1].into_iter().find_map(|slot| Some((slot, node.input(1 - slot)?.constant()?)))
}

fn merge_extremes(site: &Site) -> Option<Patch> {
    let op = site.node.op();
    let (slot, outer) = with_constant(site.node)?;
    let first = fed_by(site.node, slot, op)?;
    let (slot, inner) = with_constant(first)?;
    let most_elements = MOST_NEW_ELEMENTS.max(inner.count()).max(outer.count());
    let limit =
        site.need(ops::compute(op, &[inner, outer], most_elements), "the one constant would be too large")?;
    let mut patch = site.fusing(&[first, site.node])?;
    let limit = patch.add_constant(limit);
    let result = patch.add(op, [first.input(slot)?.into(), limit], Attributes::default());
    site.giving(patch, result)
}
