//! Shapes of the operators that pick elements by index or by value.

use smallvec::smallvec;

use super::{Inferred, OrStop, joined, open, with_size};
use crate::ir::{Dim, Shape};
use crate::ops::contents::LARGEST_OPERAND;
use crate::ops::{Call, kernels};

pub fn gather(call: &Call) -> Inferred<Shape> {
    let data = call.dims(0)?;
    let axis = call.checked_axis(0, data.len())?;
    Ok(joined(&[&data[..axis], call.dims(1)?, &data[axis + 1..]]))
}

pub fn gather_elements(call: &Call) -> Inferred<Shape> {
    call.ranked(1, call.dims(0).or_else(|_| call.dims(1))?.len())
}

pub fn gather_nd(call: &Call) -> Inferred<Shape> {
    let (depth, outer) = call.dims(1)?.split_last().or_invalid("its indices must not be a scalar")?;
    let indexed =
        usize::try_from((depth + call.int("batch_dims", 0)).size().or_unknown()?).ok().or_unknown()?;
    Ok(joined(&[outer, call.dims(0)?.get(indexed..).or_invalid("its indices name too many axes")?]))
}

/// How many elements of a small constant are not zero.
fn true_count(call: &Call, slot: usize) -> Dim {
    let small = call.constant(slot).filter(|tensor| tensor.count() <= LARGEST_OPERAND);
    small
        .and_then(kernels::index::non_zero_places)
        .map_or(Dim::UNKNOWN, |places| (places.len() as i64).into())
}

pub fn compress(call: &Call) -> Inferred<Shape> {
    if call.attributes.int("axis").is_none() {
        return Ok(open(1));
    }
    let input = call.dims(0)?;
    Ok(with_size(input, call.checked_axis(0, input.len())?, Dim::UNKNOWN))
}

pub fn non_zero(call: &Call) -> Inferred<Shape> {
    // For a scalar, the standard gives no row and ONNX Runtime gives one.
    let rank = call.shape(0).map(<[Dim]>::len).filter(|&rank| rank > 0);
    Ok(smallvec![rank.map_or(Dim::UNKNOWN, |rank| (rank as i64).into()), true_count(call, 0)])
}

pub fn selected_boxes(_: &Call) -> Inferred<Shape> {
    Ok(smallvec![Dim::UNKNOWN, 3.into()])
}

pub fn top_k(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    let kept = call.list("k").flatten().and_then(|mut list| list.pop()).unwrap_or(Dim::UNKNOWN);
    Ok(with_size(input, call.checked_axis(-1, input.len())?, kept))
}

pub fn unique(call: &Call) -> Inferred<Vec<Shape>> {
    let (values, candidates) = match call.attributes.int("axis") {
        None => (open(1), call.shape(0).map_or(Dim::UNKNOWN, Dim::product)),
        Some(_) => {
            let input = call.dims(0)?;
            let axis = call.checked_axis(0, input.len())?;
            (with_size(input, axis, Dim::UNKNOWN), input[axis].clone())
        }
    };
    Ok(vec![values, open(1), smallvec![candidates], open(1)])
}
