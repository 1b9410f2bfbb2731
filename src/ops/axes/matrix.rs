//! Axis maps of matrix products.

use super::{AxisMap, COMBINES, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ir::{Dim, Op};

/// A product of input 0 and input `RIGHT`. Any other input is a scale or a zero point.
pub fn product<const RIGHT: usize>(query: &Query) -> Result<AxisMap, Reason> {
    let call = &query.call;
    let (left_rank, right_rank) = (query.input(0)?.len(), query.input(RIGHT)?.len());
    let slots_of_right: &[usize] = if call.op == Op::MatMulInteger { &[3] } else { &[4, 5] };
    let mut per_column = Vec::new();
    for slot in (1..call.inputs.len()).filter(|&slot| slot != RIGHT && call.input(slot).is_some()) {
        match query.input(slot)? {
            shape if Dim::product(shape) == 1 => {}
            [_] if slots_of_right.contains(&slot) => per_column.push((slot, Follows::Same(0))),
            _ => return Err(UNKNOWN_OPERANDS),
        }
    }
    if left_rank < 2 {
        return Err(UNKNOWN_OPERANDS);
    }
    match query.output.len() - query.axis {
        _ if right_rank < 2 => query.only_first(Follows::Same(query.axis)),
        1 => Ok(query.map(per_column.into_iter().chain([(RIGHT, Follows::Same(right_rank - 1))]))),
        2 => query.only_first(Follows::Same(left_rank - 2)),
        _ => Ok(query.map([(0, query.right_aligned(0)?), (RIGHT, query.right_aligned(RIGHT)?)])),
    }
}

/// Rows come from input 0, and columns from input 1.
pub fn gemm(query: &Query) -> Result<AxisMap, Reason> {
    let factor = query.axis;
    let is_transposed = query.call.flag(if factor == 0 { "transA" } else { "transB" });
    let source = if is_transposed { usize::from(factor == 0) } else { factor };
    Ok(query.map([(factor, Follows::Same(source)), (2, query.right_aligned(2)?)]))
}

pub fn einsum(query: &Query) -> Result<AxisMap, Reason> {
    const IMPLICIT: Reason = "its equation does not spell out every axis";
    let equation = query.call.attributes.string("equation").unwrap_or_default().replace(' ', "");
    if !equation.is_ascii() || equation.contains('.') {
        return Err(IMPLICIT);
    }
    let (inputs, output) = equation.split_once("->").ok_or(IMPLICIT)?;
    let label = output.chars().nth(query.axis).ok_or(UNKNOWN_OPERANDS)?;
    let mut entries = Vec::new();
    for (slot, term) in inputs.split(',').enumerate() {
        let Some(axis) = term.find(label) else { continue };
        // A label that stands twice takes a diagonal.
        if term.rfind(label) != Some(axis) {
            return Err(COMBINES);
        }
        entries.push((slot, query.same_or_broadcast(slot, axis)?));
    }
    Ok(query.map(entries))
}
