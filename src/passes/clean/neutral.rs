//! Removes arithmetic with a neutral operand, choices that are none, and needless broadcasts.

use crate::analysis::filled::{filler, is_filled_with};
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Use, Value};
use crate::ops;
use crate::passes::rules::{Action, Rule, Site};

const BROADCASTS: &str = "the other operand may broadcast it";

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "neutral",
        summary: "Adding 0, multiplying by 1 and the like goes, unless it broadcasts",
        action: Action::Exact(
            &[
                Op::Add,
                Op::Sum,
                Op::Sub,
                Op::Mul,
                Op::Div,
                Op::Pow,
                Op::And,
                Op::Or,
                Op::Xor,
                Op::Min,
                Op::Max,
            ],
            neutral,
        ),
    },
    Rule {
        name: "no-choice",
        summary: "A `Where` that always takes the same value goes, unless it broadcasts",
        action: Action::Exact(&[Op::Where], no_choice),
    },
    Rule {
        name: "implied-expand",
        summary: "An `Expand` or a `ConstantOfShape` goes if each of its readers would broadcast anyway",
        action: Action::Exact(&[Op::Expand, Op::ConstantOfShape], implied_expand),
    },
];

fn neutral(site: &Site) -> Option<Patch> {
    let node = site.node;
    let (number, is_symmetric) = match node.op() {
        Op::Add | Op::Sum | Op::Or | Op::Xor => (0.0, true),
        Op::Sub => (0.0, false),
        Op::Mul | Op::And => (1.0, true),
        Op::Min => (f64::INFINITY, true),
        Op::Max => (f64::NEG_INFINITY, true),
        _ => (1.0, false),
    };
    let (2, Some(left), Some(right)) = (node.inputs().len(), node.input(0), node.input(1)) else {
        return None;
    };
    let orders = [(left, right), (right, left)];
    let mut neutral =
        orders[..1 + usize::from(is_symmetric)].iter().filter(|(_, other)| is_filled_with(*other, number));
    let (kept, _) =
        neutral.find(|(kept, other)| site.require(covers(*kept, *other), BROADCASTS).is_some())?;
    site.forwarding(*kept)
}

fn no_choice(site: &Site) -> Option<Patch> {
    let (condition, yes, no) = (site.node.input(0)?, site.node.input(1)?, site.node.input(2)?);
    let taken = if yes == no || is_filled_with(condition, 1.0) {
        yes
    } else {
        is_filled_with(condition, 0.0).then_some(no)?
    };
    site.require([condition, yes, no].into_iter().all(|other| covers(taken, other)), BROADCASTS)?;
    site.forwarding(taken)
}

fn implied_expand(site: &Site) -> Option<Patch> {
    const MOST_READERS: usize = 16;
    let (input, expanded) = (site.node.input(0)?, site.node.output(0)?);
    let is_fill = site.node.op() == Op::ConstantOfShape;
    let own = if is_fill { &[] } else { input.shape()? };
    let full = expanded.shape()?;
    if expanded.is_output() || expanded.uses().len() > MOST_READERS {
        return None;
    }
    let restores = |reader: Node| {
        let others = reader.inputs().take(MOST_READERS).flatten().filter(|other| *other != expanded);
        let shapes: Vec<&[Dim]> = others.filter_map(Value::shape).chain([own]).collect();
        let is_given = |(from_end, size): (usize, &Dim)| {
            let mut given = shapes.iter().filter_map(|shape| shape.iter().rev().nth(from_end)).cloned();
            let joined =
                given.next().and_then(|first| given.try_fold(first, |all, next| all.broadcast_apart(&next)));
            joined.is_some_and(|joined| absorbs(&joined, size))
        };
        ops::broadcasts(reader.op()) && full.iter().rev().enumerate().all(is_given)
    };
    if !expanded.readers().all(restores) {
        return None;
    }
    let mut patch = Patch::replacing(site.node);
    let small = if is_fill { patch.add_constant(filler(expanded)?) } else { Wire::from(input) };
    for &place in expanded.uses() {
        if let Use::Input(reader, slot) = place {
            patch.reconnect(small, site.node.model().node(reader), slot as usize);
        }
    }
    // Runtimes have other formulas for a single exponent.
    if expanded.readers().any(|reader| reader.op() == Op::Pow) {
        patch.change_rounding();
    }
    Some(patch)
}

/// Whether broadcasting `value` with `other` provably leaves its shape as it is.
fn covers(value: Value, other: Value) -> bool {
    value == other
        || other.rank() == Some(0)
        || value.shape().zip(other.shape()).is_some_and(|(own, other)| {
            other.len() <= own.len()
                && own.iter().rev().zip(other.iter().rev()).all(|(own, other)| absorbs(own, other))
        })
}

fn absorbs(size: &Dim, other: &Dim) -> bool {
    size.broadcast_apart(other).as_ref() == Some(size)
}
