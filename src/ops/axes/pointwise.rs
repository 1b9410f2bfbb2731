//! Axis maps of operators that leave axes in place: elementwise ones, normalizations and reductions.

use super::{AxisMap, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ops::axis_in;
use crate::ops::forms::{Form, Reduce, Softmax};

pub fn broadcast(query: &Query) -> Result<AxisMap, Reason> {
    (0..query.call.inputs.len()).map(|slot| query.right_aligned(slot)).collect()
}

/// Elementwise in input 0. The other inputs are settings.
pub fn first_input(query: &Query) -> Result<AxisMap, Reason> {
    same_unless(query, false)
}

fn same_unless(query: &Query, is_combined: bool) -> Result<AxisMap, Reason> {
    query.only_first(if is_combined { Follows::combining(query.axis) } else { Follows::Same(query.axis) })
}

/// The items of the batch are independent, and nothing else is.
pub fn per_item(query: &Query) -> Result<AxisMap, Reason> {
    same_unless(query, query.axis > 0)
}

pub fn global_pool(query: &Query) -> Result<AxisMap, Reason> {
    same_unless(query, query.axis > 1)
}

pub fn local_response(query: &Query) -> Result<AxisMap, Reason> {
    same_unless(query, query.axis == 1)
}

pub fn lp_normalization(query: &Query) -> Result<AxisMap, Reason> {
    same_unless(query, query.axis == query.call.axis(-1).ok_or(UNKNOWN_OPERANDS)?)
}

pub fn cumulative(query: &Query) -> Result<AxisMap, Reason> {
    let given = query.call.constant(1).and_then(|axis| axis.ints()?.pop()).ok_or(UNKNOWN_OPERANDS)?;
    let summed = axis_in(given, query.output.len()).ok_or(UNKNOWN_OPERANDS)?;
    same_unless(query, query.axis == summed)
}

pub fn softmax(query: &Query) -> Result<AxisMap, Reason> {
    let softmax = Softmax::read(&query.call).ok_or(UNKNOWN_OPERANDS)?;
    same_unless(query, softmax.axes.contains(&query.axis))
}

pub fn layer_normalization(query: &Query) -> Result<AxisMap, Reason> {
    let mut map = broadcast(query)?;
    if query.axis >= query.call.axis(-1).ok_or(UNKNOWN_OPERANDS)? {
        *map.first_mut().ok_or(UNKNOWN_OPERANDS)? = Follows::combining(query.axis);
    }
    Ok(map)
}

pub fn batch_normalization(query: &Query) -> Result<AxisMap, Reason> {
    let call = &query.call;
    let is_training = call.output_count > 1 || call.flag("training_mode");
    match query.axis {
        _ if is_training || call.int("spatial", 1) == 0 => same_unless(query, true),
        1 => Ok(per_channel(query)),
        _ => first_input(query),
    }
}

pub fn instance_normalization(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis == 1 { Ok(per_channel(query)) } else { per_item(query) }
}

/// Each input after the first is a vector with an element for each position.
fn per_channel(query: &Query) -> AxisMap {
    let vectors = (1..query.call.inputs.len()).map(|slot| (slot, Follows::Same(0)));
    query.map(vectors.chain([(0, Follows::Same(query.axis))]))
}

/// The scale and the zero point are for the whole tensor, for each position of one axis, or for blocks of it.
pub fn quantization(query: &Query) -> Result<AxisMap, Reason> {
    if query.input(1)?.iter().all(|size| *size == 1) {
        return first_input(query);
    }
    let is_quantized_axis = query.axis == query.call.axis(1).ok_or(UNKNOWN_OPERANDS)?;
    match (query.call.flag("block_size"), is_quantized_axis) {
        (false, false) => first_input(query),
        (false, true) => Ok(per_channel(query)),
        (true, false) => broadcast(query),
        (true, true) => Ok(query.map((0..3).map(|slot| (slot, Follows::combining(query.axis))))),
    }
}

pub fn reduce(query: &Query) -> Result<AxisMap, Reason> {
    reducing(query, &Reduce::read(&query.call).ok_or(UNKNOWN_OPERANDS)?.axes)
}

pub fn arg_extreme(query: &Query) -> Result<AxisMap, Reason> {
    reducing(query, &[query.call.axis(0).ok_or(UNKNOWN_OPERANDS)?])
}

fn reducing(query: &Query, reduced: &[usize]) -> Result<AxisMap, Reason> {
    let rank = query.input(0)?.len();
    if rank == query.output.len() {
        return same_unless(query, reduced.contains(&query.axis));
    }
    let mut kept = (0..rank).filter(|axis| !reduced.contains(axis));
    query.only_first(Follows::Same(kept.nth(query.axis).ok_or(UNKNOWN_OPERANDS)?))
}
