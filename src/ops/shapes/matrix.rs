//! Shapes and costs of matrix products.

use std::collections::BTreeMap;

use smallvec::smallvec;

use super::{Inferred, OrStop, broadcast, joined, require, same_size};
use crate::ir::{Dim, Shape};
use crate::ops::Call;

const GEMM_TAKES_ANY_RANK: i64 = 29;

/// The product of input 0 and input `RIGHT`.
pub fn product<const RIGHT: usize>(call: &Call) -> Inferred<Shape> {
    product_of(call.at_least(0, 1)?, call.at_least(RIGHT, 1)?)
}

/// Both shapes have an axis at least.
pub(super) fn product_of(left: &[Dim], right: &[Dim]) -> Inferred<Shape> {
    let (left_batch, left) = left.split_at(left.len().saturating_sub(2));
    let (right_batch, right) = right.split_at(right.len().saturating_sub(2));
    let (rows, inner) = left.split_at(left.len() - 1);
    same_size(&inner[0], &right[0])?;
    Ok(joined(&[&broadcast(left_batch, right_batch)?, rows, &right[1..]]))
}

pub fn row_products(call: &Call, outputs: Dim) -> Option<Dim> {
    Some(outputs * call.shape(0)?.last()?)
}

pub fn gemm<const RIGHT: usize>(call: &Call) -> Inferred<Shape> {
    let is_matrix = call.opset < GEMM_TAKES_ANY_RANK || call.foreign.is_some();
    let left = if is_matrix { call.ranked(0, 2)? } else { call.at_least(0, 1)?.into() };
    product_of(
        &transposed_if(call.flag("transA"), left),
        &transposed_if(call.flag("transB"), call.ranked(RIGHT, 2)?),
    )
}

/// Swaps the last two axes, where there are two.
pub(super) fn transposed_if(is_transposed: bool, mut shape: Shape) -> Shape {
    if let (true, [.., rows, columns]) = (is_transposed, shape.as_mut_slice()) {
        std::mem::swap(rows, columns);
    }
    shape
}

pub fn gemm_products(call: &Call, outputs: Dim) -> Option<Dim> {
    Some(outputs * transposed_if(call.flag("transA"), call.shape(0)?.into()).last()?)
}

pub fn grouped(call: &Call) -> Inferred<Shape> {
    let ([tokens, _], [_, rows, columns], [same_tokens, selections]) =
        (call.sizes(0)?, call.sizes(1)?, call.sizes(2)?);
    Ok(smallvec![
        same_size(&tokens, &same_tokens)?,
        selections,
        if call.flag("transB") { rows } else { columns }
    ])
}

pub fn determinant(call: &Call) -> Inferred<Shape> {
    let input = call.at_least(0, 2)?;
    Ok(input[..input.len() - 2].into())
}

/// What the inputs of an `Einsum` say about the labels of its equation.
#[derive(Default)]
struct Labels {
    /// Each letter's size, and how often it occurs.
    letters: BTreeMap<char, (Dim, usize)>,
    ellipsis: Shape,
    /// Whether a size of 1 is broadcast to that of a later input.
    widens: bool,
    result: Option<String>,
}

fn labels(call: &Call) -> Inferred<Labels> {
    let equation = call.attributes.string("equation").or_invalid("it has no equation")?.replace(' ', "");
    let (terms, result) =
        equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    require(terms.split(',').count() == call.inputs.len(), "its equation must have a term for each input")?;
    let mut labels = Labels { result: result.map(String::from), ..Labels::default() };
    for (slot, term) in terms.split(',').enumerate() {
        let (front, back) = term.split_once("...").unwrap_or((term, ""));
        require(
            front.chars().chain(back.chars()).all(|c| c.is_ascii_alphabetic()),
            "its equation is malformed",
        )?;
        let named = front.len() + back.len();
        let shape =
            if term.len() == named { call.ranked(slot, named)? } else { call.at_least(slot, named)?.into() };
        let back_start = shape.len() - back.len();
        let ellipsis = broadcast(&labels.ellipsis, &shape[front.len()..back_start])?;
        labels.widens |= !labels.ellipsis.is_empty() && ellipsis != labels.ellipsis;
        labels.ellipsis = ellipsis;
        for (letter, size) in front.chars().zip(&shape).chain(back.chars().zip(&shape[back_start..])) {
            let (known, count) = labels.letters.entry(letter).or_insert((1.into(), 0));
            labels.widens |= *count > 0 && *known == 1 && *size != 1;
            *known = known.broadcast(size).or_invalid("a letter of its equation has two sizes")?;
            *count += 1;
        }
    }
    Ok(labels)
}

pub fn einsum(call: &Call) -> Inferred<Shape> {
    let Labels { letters, ellipsis, result, .. } = labels(call)?;
    let single = letters.iter().filter(|(_, (_, count))| *count == 1).map(|(&letter, _)| letter);
    let result = result.unwrap_or_else(|| "...".chars().chain(single).collect());
    let sizes = |part: &str| {
        let sizes = part.chars().map(|letter| Some(letters.get(&letter)?.0.clone()));
        sizes.collect::<Option<Shape>>().or_invalid("its result has a letter that no input has")
    };
    match result.split_once("...") {
        Some((front, back)) => Ok(joined(&[&sizes(front)?, &ellipsis, &sizes(back)?])),
        None => sizes(&result),
    }
}

pub fn einsum_widens(call: &Call) -> bool {
    labels(call).is_ok_and(|labels| labels.widens)
}

pub fn einsum_products(call: &Call, _: Dim) -> Option<Dim> {
    let labels = labels(call).ok()?;
    Some(Dim::product(labels.letters.values().map(|(size, _)| size).chain(&labels.ellipsis)))
}
