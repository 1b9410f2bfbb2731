//! Proves that a mask lets each query see the keys up to its own place, and no others.

use super::masks::{HIDING, MOST_ELEMENTS};
use super::sizes::usual_shape;
use crate::analysis::filled::filling_number;
use crate::edit::{Editor, Patch, Wire};
use crate::error::Result;
use crate::ir::{Dim, ElementType, Node, Op, Tensor, Value};
use crate::ops::forms::{Form, Slice};
use crate::passes::context::Context;
use crate::passes::rules::moves::is_reshaping;
use crate::passes::rules::neighbours::number_in;
use crate::passes::rules::{self, Action, Rule, Site};

/// How many nodes a mask is followed back through.
const MOST_STEPS: usize = 16;

pub(in crate::passes::fuse) const CAUSAL_MASK: Rule = Rule {
    name: "causal-mask",
    summary: "A mask that hides just the later keys becomes `is_causal`",
    action: Action::Exact(&[Op::Attention], causal_mask),
};

/// This runs after slicing and tiling. They can take some queries with their rows of a mask, but under `is_causal`
/// a query must keep its place.
pub(in crate::passes::fuse) fn drop_causal_masks(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let pass = cx.log.pass;
    let has_attention = editor.model().all_nodes().any(|node| node.op() == Op::Attention);
    if has_attention && cx.options.runs_rule(pass, CAUSAL_MASK.name) {
        rules::run(editor, &[(pass, &CAUSAL_MASK)], cx);
    }
    Ok(())
}

fn causal_mask(site: &Site) -> Option<Patch> {
    let (node, mask) = (site.node, site.node.input(3)?);
    // A cache inside the operator shifts the places, and the scores that it may give show the mask.
    if node.inputs().skip(4).flatten().next().is_some() || node.output(3).is_some() || !is_causal(mask) {
        return None;
    }
    let tokens = |slot| usual_shape(node.input(slot)?)?.into_iter().nth_back(1);
    if last_two(mask)? != [tokens(0)?, tokens(1)?] {
        return None;
    }
    let mut patch = Patch::new(node.graph());
    let causal = patch.rebuild(node, node.inputs().take(3).map(|input| input.map(Wire::from)));
    patch.set_attribute(causal, "is_causal", 1);
    for (slot, output) in node.outputs().enumerate() {
        output.into_iter().for_each(|output| patch.redirect(output, causal.output(slot)));
    }
    Some(patch)
}

/// For a boolean mask, or one that is added.
pub(super) fn is_causal(mask: Value) -> bool {
    let Some(Triangle { seen, later }) = triangle(mask, MOST_STEPS) else { return false };
    match mask.element() {
        Some(ElementType::Bool) => seen == 1.0 && later == 0.0,
        _ => seen == 0.0 && later <= HIDING,
    }
}

/// Matrices that hold one number on and below the diagonal, and another above it. True is 1.
#[derive(Clone, Copy)]
struct Triangle {
    seen: f64,
    later: f64,
}

impl Triangle {
    const SEEN_IS_TRUE: Triangle = Triangle { seen: 1.0, later: 0.0 };
    const LATER_IS_TRUE: Triangle = Triangle { seen: 0.0, later: 1.0 };

    fn map(self, function: impl Fn(f64) -> f64) -> Triangle {
        Triangle { seen: function(self.seen), later: function(self.later) }
    }
}

fn last_two(value: Value) -> Option<[Dim; 2]> {
    usual_shape(value)?.last_chunk().cloned()
}

fn triangle(value: Value, steps_left: usize) -> Option<Triangle> {
    if let Some(tensor) = value.constant() {
        return stored_triangle(tensor);
    }
    let (node, steps_left) = (value.producer()?, steps_left.checked_sub(1)?);
    // A row or a column that is broadcast makes no triangle.
    let input = |slot| {
        let input = node.input(slot)?;
        if last_two(input)? == last_two(value)? { triangle(input, steps_left) } else { None }
    };
    match node.op() {
        Op::Greater | Op::GreaterOrEqual | Op::Less | Op::LessOrEqual => compared_places(node),
        Op::Trilu => cut_triangle(node),
        Op::Slice => {
            let keeps_corner = Slice::of(node)?.axes.iter().all(|axis| axis.start == 0 && axis.step == 1);
            if keeps_corner { triangle(node.input(0)?, steps_left) } else { None }
        }
        Op::Cast if value.element()? == ElementType::Bool => Some(input(0)?.map(|x| f64::from(x != 0.0))),
        Op::Cast if node.input(0)?.element()? == ElementType::Bool => input(0),
        Op::Not => Some(input(0)?.map(|x| 1.0 - x)),
        Op::Equal => {
            let number = number_in(node, 1)?;
            Some(input(0)?.map(|x| f64::from(x == number)))
        }
        Op::Where => {
            let (yes, no) = (filling_number(node.input(1)?)?, filling_number(node.input(2)?)?);
            Some(input(0)?.map(|condition| if condition == 0.0 { no } else { yes }))
        }
        Op::Mul if value.element()?.is_float() => {
            let number = number_in(node, 1)?;
            Some(input(0)?.map(|x| x * number))
        }
        Op::Expand => input(0),
        _ if is_reshaping(node) => input(0),
        _ => None,
    }
}

fn stored_triangle(tensor: &Tensor) -> Option<Triangle> {
    let &[rows @ 1..=u64::MAX, columns @ 2..=u64::MAX] = tensor.dims().last_chunk()? else { return None };
    if !(1..=MOST_ELEMENTS).contains(&tensor.count()) {
        return None;
    }
    let numbers = match tensor.element().is_float() {
        true => tensor.floats()?,
        false => tensor.ints()?.into_iter().map(|integer| integer as f64).collect(),
    };
    let (seen, later) = (numbers[0], numbers[1]);
    let expected = |index: u64| if index % columns <= index / columns % rows { seen } else { later };
    (0..).zip(numbers).all(|(index, number)| number == expected(index)).then_some(Triangle { seen, later })
}

/// A `Trilu` of a tensor that is filled with one number.
fn cut_triangle(trilu: Node) -> Option<Triangle> {
    let number = filling_number(trilu.input(0)?)?;
    let diagonal = trilu.input(1).map_or(Some(0.0), filling_number)?;
    match (trilu.attributes().int("upper") != Some(0), diagonal) {
        (true, 1.0) => Some(Triangle { seen: 0.0, later: number }),
        (false, 0.0) => Some(Triangle { seen: number, later: 0.0 }),
        _ => None,
    }
}

/// A comparison of each key's place with each query's.
fn compared_places(comparison: Node) -> Option<Triangle> {
    const KEYS: usize = 0;
    const QUERIES: usize = 1;
    let (left, right) = (counted_axis(comparison.input(0)?)?, counted_axis(comparison.input(1)?)?);
    match (left, comparison.op(), right) {
        (KEYS, Op::LessOrEqual, QUERIES) | (QUERIES, Op::GreaterOrEqual, KEYS) => {
            Some(Triangle::SEEN_IS_TRUE)
        }
        (KEYS, Op::Greater, QUERIES) | (QUERIES, Op::Less, KEYS) => Some(Triangle::LATER_IS_TRUE),
        _ => None,
    }
}

/// The axis, counted from the last, along which the value is 0, 1, 2 and so on. All its others have the size 1.
fn counted_axis(value: Value) -> Option<usize> {
    let mut long_axes = value.shape()?.iter().rev().enumerate().filter(|(_, size)| **size != 1);
    let (Some((axis, _)), None) = (long_axes.next(), long_axes.next()) else { return None };
    let reshaped = |value: &Value<'_>| value.producer().is_some_and(is_reshaping);
    let mut source = value;
    for _ in 0..MOST_STEPS {
        if !reshaped(&source) {
            break;
        }
        source = source.producer()?.input(0)?;
    }
    let counts = match source.produced_by(Op::Range) {
        Some(range) => range.input(0)?.ints()? == [0] && range.input(2)?.ints()? == [1],
        None => (0..).zip(source.ints()?).all(|(place, number)| place == number),
    };
    counts.then_some(axis)
}
