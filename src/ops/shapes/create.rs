//! Shapes of the operators that make a tensor from a description.

use std::ops::Range;

use smallvec::smallvec;

use super::{Inferred, OrStop, agreed, joined, require};
use crate::ir::{Attribute, Dim, ElementType, Rare, Shape, Tensor, Type};
use crate::ops::{Call, kernels};

pub fn constant(call: &Call) -> Inferred<Vec<Type>> {
    if let Some(Rare::Sparse(sparse)) = call.attributes.get("sparse_value").and_then(Attribute::rare) {
        return Ok(vec![Type::fixed(sparse.values.element(), &sparse.dims)]);
    }
    let tensor = kernels::create::stated_value(call).or_invalid("it has no value")?;
    Ok(vec![Type::fixed(tensor.element(), tensor.dims())])
}

pub fn of_shape(call: &Call) -> Inferred<Shape> {
    call.vector(0)
}

pub fn fill_element(call: &Call) -> Option<ElementType> {
    Some(call.attributes.tensor("value").map_or(ElementType::Float, Tensor::element))
}

pub fn of_attribute(call: &Call) -> Inferred<Shape> {
    Ok(call.attributes.ints("shape").or_invalid("it has no shape")?.iter().map(|&size| size.into()).collect())
}

pub fn multinomial(call: &Call) -> Inferred<Shape> {
    let [batch, _] = call.sizes(0)?;
    Ok(smallvec![batch, call.int("sample_size", 1).into()])
}

/// The axes that a `Shape` reports.
pub fn shape_range(call: &Call, rank: usize) -> Range<usize> {
    let rank = rank as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = clamped(call.int("start", 0));
    start..clamped(call.int("end", rank)).max(start)
}

pub fn shape(call: &Call) -> Inferred<Shape> {
    let length = call.shape(0).map(|shape| shape_range(call, shape.len()).len() as i64);
    Ok(smallvec![length.map_or(Dim::UNKNOWN, Dim::from)])
}

pub fn range(call: &Call) -> Inferred<Shape> {
    if let [Some(start), Some(limit), Some(delta)] = [0, 1, 2].map(|slot| call.float_scalar(slot)) {
        require(delta != 0.0, "its delta is 0")?;
        let steps =
            |ratio: f64| if ratio < 1e18 { (ratio.ceil().max(0.0) as i64).into() } else { Dim::UNKNOWN };
        let exact = steps((limit - start) / delta);
        if call.element(0) == Some(ElementType::Double) {
            return Ok(smallvec![exact]);
        }
        // Runtimes differ in how much of this they compute in single precision.
        let span = (limit - start) as f32;
        let rounded = agreed(steps(f64::from(span) / delta), steps(f64::from(span / delta as f32)));
        return Ok(smallvec![agreed(exact, rounded)]);
    }
    let [start, limit, delta] = [0, 1, 2].map(|slot| call.scalar(slot));
    require(delta != 0, "its delta is 0")?;
    let span = if start == 0 { limit } else { limit - start };
    let steps = if delta == 1 { span } else { span.ceil_div(&delta) };
    Ok(smallvec![steps.max(&0.into())])
}

pub fn one_hot(call: &Call) -> Inferred<Shape> {
    let indices = call.dims(0)?;
    let (before, after) = indices.split_at(call.checked_axis(-1, indices.len() + 1)?);
    let depth = call.float_scalar(1).map_or_else(|| call.scalar(1), |depth| (depth as i64).into());
    Ok(joined(&[before, &[depth], after]))
}
