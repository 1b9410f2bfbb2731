//! Batches matrix products in which no axis is left for the items, by giving them one of their own.

use super::builder::{Builder, Results};
use crate::analysis::items::Items;
use crate::edit::Wire;
use crate::ir::{Op, Value};
use crate::ops::Call;
use crate::ops::numbers::tensor_of;

pub(super) fn stacked(builder: &mut Builder) -> Option<Results> {
    let result = match builder.node().op() {
        Op::MatMul => matmul(builder)?,
        Op::Einsum => einsum(builder)?,
        _ => return None,
    };
    Some(vec![(result, Items::Stacked)])
}

/// Stacked vectors would count as a matrix. So a vector becomes a row or a column, whose axis goes again after.
fn matmul(builder: &mut Builder) -> Option<Wire> {
    let node = builder.node();
    let (left, right) = (node.input(0)?, node.input(1)?);
    let (left_rank, right_rank) = (left.rank()?, right.rank()?);
    let rank = left_rank.max(right_rank).max(2);
    let rows = if builder.state.is_batched(left) {
        builder.stacked_at_rank(left, rank)?
    } else if left_rank == 1 {
        builder.patch.unsqueeze(left.into(), &[0])
    } else {
        left.into()
    };
    let columns = match (builder.state.is_batched(right), right_rank) {
        (true, 1) => {
            let vectors = builder.stacked_at_rank(right, rank - 1)?;
            builder.patch.unsqueeze(vectors, &[rank])
        }
        (true, _) => builder.stacked_at_rank(right, rank)?,
        (false, 1) => builder.patch.unsqueeze(right.into(), &[1]),
        (false, _) => right.into(),
    };
    let product = builder.patch.rebuild(node, [Some(rows), Some(columns)]).output(0);
    let added: Vec<usize> =
        [(left_rank, rank - 1), (right_rank, rank)].iter().filter(|it| it.0 == 1).map(|it| it.1).collect();
    Some(if added.is_empty() { product } else { builder.patch.squeeze(product, &added) })
}

/// The items get a label of their own.
fn einsum(builder: &mut Builder) -> Option<Wire> {
    let (node, state) = (builder.node(), builder.state);
    let equation = node.attributes().string("equation")?.replace(' ', "");
    let label = ('a'..='z').rev().find(|&letter| !equation.contains(letter))?;
    let (terms, result) = equation.split_once("->")?;
    let labelled = |(term, input): (&str, Option<Value>)| match state.is_batched(input?) {
        true => Some(format!("{label}{term}")),
        false => Some(term.to_owned()),
    };
    let terms: Vec<String> = terms.split(',').zip(node.inputs()).map(labelled).collect::<Option<_>>()?;
    let copy =
        builder.rebuild(|_, input| if state.is_batched(input) { Items::Stacked } else { Items::Shared })?;
    builder.patch.set_attribute(copy, "equation", format!("{}->{label}{result}", terms.join(",")).as_str());
    Some(copy.output(0))
}

/// A `Gemm` has only two axes, so it cannot have items in both factors.
pub(super) fn gemm_as_matmul(builder: &mut Builder) -> Option<Results> {
    let node = builder.node();
    if node.op() != Op::Gemm {
        return None;
    }
    let mut factors = Vec::new();
    for (slot, flag) in ["transA", "transB"].into_iter().enumerate() {
        let factor = node.input(slot)?;
        let first = usize::from(builder.state.is_batched(factor));
        let matrix = operand(builder, factor)?;
        let is_transposed = usize::from(Call::of(node).flag(flag));
        factors.push(builder.with_axis_moved(matrix, first + 2, first, first + is_transposed));
    }
    let product = builder.op(Op::MatMul, factors);
    let mut result = scaled(builder, product, "alpha")?;
    if let Some(bias) = node.input(2) {
        let bias = operand(builder, bias)?;
        let bias = scaled(builder, bias, "beta")?;
        result = builder.op(Op::Add, [result, bias]);
    }
    Some(vec![(result, Items::Stacked)])
}

fn operand(builder: &mut Builder, value: Value) -> Option<Wire> {
    if builder.state.is_batched(value) { builder.stacked_at_rank(value, 2) } else { Some(value.into()) }
}

fn scaled(builder: &mut Builder, data: Wire, attribute: &str) -> Option<Wire> {
    let node = builder.node();
    let Some(factor) = node.attributes().float(attribute).filter(|&factor| factor != 1.0) else {
        return Some(data);
    };
    let element = node.input(0)?.element().filter(|element| element.is_float())?;
    let factor = builder.patch.add_constant(tensor_of(element, &[], &[factor.into()])?);
    Some(builder.op(Op::Mul, [data, factor]))
}
