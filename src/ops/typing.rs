//! Applies an entry's rules to a call, and checks what all operators have in common.

use super::Call;
use super::info::{OpInfo, Types};
use super::shapes::{HIGHEST_RANK, Inferred, Stop};
use crate::ir::{Dim, ElementType, Shape, Type};

/// The type of each output slot, or why the inputs cannot be valid.
pub(super) fn output_types(info: &OpInfo, call: &Call) -> Result<Vec<Type>, String> {
    if let Some(slot) = (0..info.required).find(|&slot| call.input(slot).is_none()) {
        return Err(format!("input {slot} is missing"));
    }
    let common = common_element(info, call)?;
    let shapes = match info.types {
        Types::Shape(rule) => unless_unknown(rule(call))?.map(|shape| vec![shape; call.output_count]),
        Types::Shapes(rule) => unless_unknown(rule(call))?,
        Types::Any(rule) => {
            let mut types = unless_unknown(rule(call))?.unwrap_or_default();
            types.resize(call.output_count, Type::Unknown);
            return Ok(types);
        }
        Types::OfSubgraphs => None,
    };
    let mut shapes = shapes.into_iter().flatten();
    let output = |slot: usize| {
        let shape = shapes.next().filter(|shape| shape.len() <= HIGHEST_RANK).map(checked).transpose()?;
        let source = info.elements.get(slot).or(info.elements.last());
        let element = source.and_then(|source| source.resolve(call, common));
        Ok(element.map_or(Type::Unknown, |element| Type::Tensor { element, shape }))
    };
    (0..call.output_count).map(output).collect()
}

fn common_element(info: &OpInfo, call: &Call) -> Result<Option<ElementType>, String> {
    let alike = (0..call.inputs.len()).filter(|&slot| info.alike.contains(slot));
    let mut elements = alike.filter_map(|slot| call.element(slot));
    let Some(first) = elements.next() else { return Ok(None) };
    match elements.find(|&element| element != first) {
        Some(other) => {
            Err(format!("its inputs are of the types {first} and {other}, which must be the same"))
        }
        None => Ok(Some(first)),
    }
}

fn unless_unknown<T>(ruled: Inferred<T>) -> Result<Option<T>, String> {
    match ruled {
        Ok(found) => Ok(Some(found)),
        Err(Stop::Unknown) => Ok(None),
        Err(Stop::Invalid(cause)) => Err(cause),
    }
}

fn checked(shape: Shape) -> Result<Shape, String> {
    match shape.iter().find(|dim| dim.known().is_some_and(|size| size < 0)) {
        Some(size) => Err(format!("its output would have a size of {size}")),
        None => Ok(shape.iter().map(Dim::as_size).collect()),
    }
}
