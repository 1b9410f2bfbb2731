//! Shapes of the operators for classical machine learning, and of optimizers.

use smallvec::smallvec;

use super::{Inferred, OrStop, with_size};
use crate::ir::{Attribute, ElementType, Shape};
use crate::ops::Call;

pub fn label_element(call: &Call) -> Option<ElementType> {
    let values =
        call.attributes.iter().find(|attribute| attribute.name.as_bytes().starts_with(b"values_"))?;
    match &values.value {
        Attribute::Tensor(tensor) => Some(tensor.element()),
        Attribute::Ints(_) => Some(ElementType::Int64),
        Attribute::Floats(_) => Some(ElementType::Float),
        Attribute::Strings(_) => Some(ElementType::String),
        _ => None,
    }
}

pub fn features(call: &Call) -> Inferred<Shape> {
    // ONNX Runtime makes a matrix of a vector, and the standard does not.
    let input = call.shape(0).filter(|input| input.len() > 1).or_unknown()?;
    Ok(with_size(input, input.len() - 1, call.input(1).and_then(|indices| indices.ty.count()).or_unknown()?))
}

pub fn targets(call: &Call) -> Inferred<Shape> {
    let [rows, _] = call.dims(0).and(call.sizes(0))?;
    Ok(smallvec![rows, call.size("n_targets")])
}

/// After the rate and the step come the weights, their gradients and their state. All but the gradients go out.
pub fn updated(call: &Call) -> Inferred<Vec<Shape>> {
    let weights =
        call.inputs.len().checked_sub(2 + call.output_count).filter(|&count| count > 0).or_unknown()?;
    (0..call.output_count).map(|slot| Ok(call.dims(2 + slot % weights)?.into())).collect()
}
