//! Kernels that make a tensor from a description.

use super::number::Number;
use super::{Operand, Wanted, around, finite};
use crate::ir::{Attribute, ElementType, Op, Tensor, TensorData, Text};
use crate::ops::{Call, axis_in};

/// The value of a `Constant`, unless it is sparse.
pub fn stated_value(call: &Call) -> Option<Tensor> {
    let strings = |dims: &[u64], texts: &[Text]| {
        Tensor::from_data(ElementType::String, dims, TensorData::Strings(texts.into()))
    };
    let stated = call.attributes.iter().find(|attribute| attribute.name.as_bytes().starts_with(b"value"))?;
    match &stated.value {
        Attribute::Tensor(tensor) => Some(tensor.clone()),
        Attribute::Int(value) => Some(Tensor::scalar(*value)),
        Attribute::Ints(values) => Some(Tensor::vector(values.clone())),
        Attribute::Float(value) => Some(Tensor::scalar(*value)),
        Attribute::Floats(values) => Some(Tensor::vector(values.clone())),
        Attribute::String(text) => strings(&[], std::slice::from_ref(text)),
        Attribute::Strings(texts) => strings(&[texts.len() as u64], texts),
        _ => None,
    }
}

pub fn constant(call: &Call, _: &Wanted) -> Option<Tensor> {
    stated_value(call)
}

pub fn fill(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let value = match call.attributes.tensor("value") {
        Some(value) => value.bytes().filter(|bytes| Some(bytes.len()) == value.element().width())?,
        None => &[0; 4],
    };
    wanted.of_bytes(value.repeat(wanted.count()))
}

pub fn eye(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let &[_, columns] = wanted.dims.as_slice() else { return None };
    let mut one = Vec::new();
    i128::write(&[1], wanted.element, &mut one)?;
    let mut bytes = vec![0; wanted.count() * one.len()];
    for (row, index) in bytes.chunks_exact_mut(columns as usize * one.len()).zip(0i64..) {
        let column = usize::try_from(index.saturating_add(call.int("k", 0))).unwrap_or(usize::MAX);
        if let Some(element) = row.chunks_exact_mut(one.len()).nth(column) {
            element.copy_from_slice(&one);
        }
    }
    wanted.of_bytes(bytes)
}

pub fn range(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    if let (Some(start), Some(delta)) = (call.float_scalar(0), call.float_scalar(2)) {
        return wanted
            .of_numbers(&(0..wanted.count()).map(|step| start + step as f64 * delta).collect::<Vec<_>>());
    }
    let (start, delta) = (i128::from(call.scalar(0).known()?), i128::from(call.scalar(2).known()?));
    wanted.of_numbers(&(0..wanted.count()).map(|step| start + step as i128 * delta).collect::<Vec<_>>())
}

pub fn one_hot(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    /// The first opset in which a negative index counts from the end, as it always does in ONNX Runtime.
    const WRAPS_INDICES: i64 = 11;
    let values = Operand::of(call.constant(2).filter(|values| values.dims() == [2])?)?;
    let (_, depth, inner) = around(&wanted.dims, axis_in(call.int("axis", -1), wanted.dims.len())?);
    let mut bytes = values.run(0, 1).repeat(wanted.count());
    for (number, index) in finite(call.constant(0)?)?.into_iter().enumerate() {
        if index.fract() != 0.0 || index < 0.0 && call.opset < WRAPS_INDICES {
            return None;
        }
        if let Some(index) = axis_in(index as i64, depth) {
            let place = (number / inner * depth + index) * inner + number % inner;
            bytes[place * values.width..][..values.width].copy_from_slice(values.run(1, 1));
        }
    }
    wanted.of_bytes(bytes)
}

/// `HannWindow`, `HammingWindow` and `BlackmanWindow`.
pub fn cosine_window(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    /// The first opset in which a `HammingWindow` has `alpha` and `beta`, with other defaults than before.
    const STATES_COEFFICIENTS: i64 = 29;
    let stated = |name: &str, default: f32| f64::from(call.attributes.float(name).unwrap_or(default));
    let period = wanted.count() - usize::from(call.int("periodic", 1) == 0);
    if period == 0 || !wanted.element.is_float() {
        return None;
    }
    let [level, first, second] = match call.op {
        Op::HannWindow => [0.5, 0.5, 0.0],
        Op::HammingWindow if call.opset < STATES_COEFFICIENTS => [25.0 / 46.0, 21.0 / 46.0, 0.0],
        Op::HammingWindow => [stated("alpha", 0.54), stated("beta", 0.46), 0.0],
        _ => [0.42, 0.5, 0.08],
    };
    let at = |index: usize| {
        let angle = std::f64::consts::TAU * index as f64 / period as f64;
        level - first * libm::cos(angle) + second * libm::cos(2.0 * angle)
    };
    wanted.of_numbers(&(0..wanted.count()).map(at).collect::<Vec<_>>())
}
