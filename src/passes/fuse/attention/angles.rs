//! Finds one cosine or sine for each pair of features, where a formula has one for each feature.

use super::lanes::{Element, Rows, Tracer};
use crate::edit::{Cut, Patch, Wire};
use crate::ir::{Graph, Node, Op, Value};
use crate::ops::forms::{Form, Slice};
use crate::ops::{self, Call};
use crate::passes::rules::neighbours::with_number;

/// A larger table is not read.
const MOST_ELEMENTS: u64 = 1 << 22;
/// How many nodes a table is followed back through.
const MOST_STEPS: usize = 8;

/// For each pair, the factor of its first feature and that of its second.
pub(super) type Factors<'m> = [Vec<Element<'m>>; 2];

/// The tensor that holds all of these factors.
pub(super) fn source_of<'m>(factors: &Factors<'m>) -> Option<Rows<'m>> {
    let source = factors[0].first()?.source;
    factors.iter().flatten().all(|element| element.source == source).then_some(source)
}

/// The source's leading axes and one for the pairs, if both features of each pair are proved to have one factor.
pub(super) fn emit_per_pair(patch: &mut Patch, graph: Graph, factors: &Factors) -> Option<Wire> {
    per_pair(patch, graph, factors, MOST_STEPS)
}

/// Exporters repeat the angles first, as in `Cos(Concat(a, a))`. So the nodes after that are made again for `a`.
fn per_pair(patch: &mut Patch, graph: Graph, factors: &Factors, steps_left: usize) -> Option<Wire> {
    let source = source_of(factors)?;
    if factors[0] == factors[1] || has_equal_numbers(source, factors) == Some(true) {
        return pick(patch, source, &factors[0]);
    }
    let node = source.value.producer().filter(|node| node.graph() == graph)?;
    let slot = lanewise_slot(node)?;
    if Some(source) != Rows::along_last(source.value) {
        return None;
    }
    let earlier = Tracer::new(graph).elements(Rows::along_last(node.input(slot)?)?)?;
    if earlier.len() != source.width()? {
        return None;
    }
    let earlier = factors.each_ref().map(|side| side.iter().map(|element| earlier[element.index]).collect());
    let mut inputs: Vec<Option<Wire>> = node.inputs().map(|input| input.map(Wire::from)).collect();
    inputs[slot] = Some(per_pair(patch, graph, &earlier, steps_left.checked_sub(1)?)?);
    Some(patch.rebuild(node, inputs).output(0))
}

fn has_equal_numbers(source: Rows, factors: &Factors) -> Option<bool> {
    let table = source.value.constant().filter(|table| table.count() <= MOST_ELEMENTS)?;
    let size = table.element().width()?;
    let mut rows = table.bytes()?.chunks_exact(source.width()? * size);
    Some(rows.all(|row| {
        let number = |element: &Element| &row[element.index * size..][..size];
        factors[0].iter().map(number).eq(factors[1].iter().map(number))
    }))
}

/// The input whose last axis the node leaves in place, treating all of its lanes alike.
fn lanewise_slot(node: Node) -> Option<usize> {
    let last = node.input(0).and_then(Value::rank)?.checked_sub(1);
    let is_lanewise = match node.op() {
        Op::Mul => return Some(with_number(node)?.0),
        // Had they moved the last axis, the width of a row would differ.
        Op::Squeeze | Op::Unsqueeze => node.input(1).is_some(),
        Op::Gather => Call::of(node).axis(0)? < last?,
        Op::Slice => Slice::of(node)?.axes.iter().all(|slice| Some(slice.axis) < last),
        Op::Transpose => Call::of(node).permutation()?.last().copied() == last,
        op => ops::is_elementwise(op) && node.inputs().len() == 1 && ops::is_pure(node),
    };
    is_lanewise.then_some(0)
}

/// These lanes of the source, if they are evenly spaced.
fn pick(patch: &mut Patch, source: Rows, lanes: &[Element]) -> Option<Wire> {
    let start = lanes.first()?.index;
    let step = lanes.get(1).map_or(Some(1), |second| second.index.checked_sub(start))?;
    if step == 0 || (0..).zip(lanes).any(|(number, lane)| lane.index != start + number * step) {
        return None;
    }
    let whole = source.emit_flat(patch)?;
    if lanes.len() == source.width()? {
        return Some(whole);
    }
    let end = lanes.last()?.index + 1;
    Some(patch.slice(
        whole,
        &[Cut { axis: source.leading, start: start as i64, end: end as i64, step: step as i64 }],
    ))
}
