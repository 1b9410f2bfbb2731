//! Axis maps of the operators that rearrange, cut and join tensors.

use super::{AxisMap, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ir::Dim;
use crate::ops::forms::{Form, Pad, Slice};

pub fn transpose(query: &Query) -> Result<AxisMap, Reason> {
    let permutation = query.call.permutation().ok_or(UNKNOWN_OPERANDS)?;
    query.only_first(Follows::Same(*permutation.get(query.axis).ok_or(UNKNOWN_OPERANDS)?))
}

/// An axis follows the axis of the input that has as many elements before it.
pub fn reshape(query: &Query) -> Result<AxisMap, Reason> {
    let input = query.input(0)?;
    let (earlier, outer) = (&query.output[..query.axis], Dim::product(&query.output[..query.axis]));
    let aligned = (0..input.len()).filter(|&axis| Dim::product(&input[..axis]) == outer);
    if *query.size() == 1 {
        // Neighbouring axes of size 1 pair up in order, and any that are left over are new.
        let place = earlier.iter().rev().take_while(|size| **size == 1).count();
        let source = aligned.filter(|&axis| input[axis] == 1).nth(place);
        return query.only_first(source.map_or(Follows::Whole, Follows::Same));
    }
    match aligned.into_iter().find(|&axis| input[axis] != 1) {
        Some(axis) if input[axis] == *query.size() => query.only_first(Follows::Same(axis)),
        Some(axis) => query.only_first(Follows::Outermost(axis)),
        None => Err("it scatters the positions along the axis"),
    }
}

pub fn expand(query: &Query) -> Result<AxisMap, Reason> {
    query.only_first(query.right_aligned(0)?)
}

pub fn gather(query: &Query) -> Result<AxisMap, Reason> {
    let gathered = query.call.axis(0).ok_or(UNKNOWN_OPERANDS)?;
    let index_rank = query.input(1)?.len();
    match query.axis.checked_sub(gathered) {
        None => query.only_first(Follows::Same(query.axis)),
        Some(axis) if axis < index_rank => Ok(query.map([(1, Follows::Same(axis))])),
        Some(_) => query.only_first(Follows::Same(query.axis + 1 - index_rank)),
    }
}

pub fn concat(query: &Query) -> Result<AxisMap, Reason> {
    let (axis, slots) = (query.axis, 0..query.call.inputs.len());
    if axis != query.call.axis(0).ok_or(UNKNOWN_OPERANDS)? {
        return Ok(query.map(slots.map(|slot| (slot, Follows::Same(axis)))));
    }
    let (mut map, mut first) = (AxisMap::new(), Dim::from(0));
    for slot in slots {
        map.push(Follows::Offset { axis, first: first.clone(), step: 1 });
        first = first - query.input(slot)?.get(axis).ok_or(UNKNOWN_OPERANDS)?;
    }
    Ok(map)
}

pub fn split(query: &Query) -> Result<AxisMap, Reason> {
    let axis = query.axis;
    if axis != query.call.axis(0).ok_or(UNKNOWN_OPERANDS)? {
        return query.only_first(Follows::Same(axis));
    }
    let sizes: Option<Vec<&Dim>> = query.earlier_outputs.iter().map(|shape| (*shape)?.get(axis)).collect();
    query.only_first(Follows::Offset { axis, first: Dim::sum(sizes.ok_or(UNKNOWN_OPERANDS)?), step: 1 })
}

pub fn slice(query: &Query) -> Result<AxisMap, Reason> {
    let axis = query.axis;
    let slices = Slice::read(&query.call).ok_or(UNKNOWN_OPERANDS)?.axes;
    let Some(slice) = slices.iter().find(|slice| slice.axis == axis) else {
        return query.only_first(Follows::Same(axis));
    };
    let first = slice.range(&query.input(0)?[axis]).first;
    if first.is_unknown() {
        return query.only_first(Follows::Mixed { axis, reason: UNKNOWN_OPERANDS });
    }
    query.only_first(Follows::Offset { axis, first, step: slice.step })
}

pub fn pad(query: &Query) -> Result<AxisMap, Reason> {
    let axis = query.axis;
    let amounts = Pad::read(&query.call).ok_or(UNKNOWN_OPERANDS)?.amounts;
    let (before, after) = amounts.get(axis).cloned().ok_or(UNKNOWN_OPERANDS)?;
    if before == 0 && after == 0 {
        return query.only_first(Follows::Same(axis));
    }
    query.only_first(Follows::Padded { axis, before, after })
}
