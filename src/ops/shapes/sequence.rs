//! Types of the operators that take or give sequences and optionals. An item type holds for every item.

use super::{Inferred, OrStop, Stop, with_size};
use crate::ir::{Attribute, Dim, ElementType, Rare, Shape, Type};
use crate::ops::Call;

fn type_of<'a>(call: &Call<'a>, slot: usize) -> Inferred<&'a Type> {
    Ok(&call.input(slot).or_unknown()?.ty)
}

fn item_of<'a>(call: &Call<'a>) -> Inferred<&'a Type> {
    match type_of(call, 0)? {
        Type::Sequence(item) => Ok(item),
        Type::Tensor { .. } => Err(Stop::Invalid("input 0 must be a sequence".into())),
        _ => Err(Stop::Unknown),
    }
}

fn sequence_of(item: Type) -> Inferred<Vec<Type>> {
    Ok(vec![Type::Sequence(Box::new(item))])
}

pub fn same(call: &Call) -> Inferred<Vec<Type>> {
    Ok(vec![type_of(call, 0)?.clone()])
}

pub fn copies(call: &Call) -> Inferred<Vec<Type>> {
    (0..call.inputs.len()).map(|slot| type_of(call, slot).cloned()).collect()
}

pub fn empty(call: &Call) -> Inferred<Vec<Type>> {
    let element = ElementType::from_code(call.int("dtype", ElementType::Float.code())).or_unknown()?;
    sequence_of(Type::Tensor { element, shape: None })
}

pub fn construct(call: &Call) -> Inferred<Vec<Type>> {
    sequence_of(copies(call)?.into_iter().reduce(|all, item| all.either(&item)).or_unknown()?)
}

pub fn insert(call: &Call) -> Inferred<Vec<Type>> {
    sequence_of(item_of(call)?.either(type_of(call, 1)?))
}

pub fn item(call: &Call) -> Inferred<Vec<Type>> {
    Ok(vec![item_of(call)?.clone()])
}

pub fn present(call: &Call) -> Inferred<Vec<Type>> {
    match type_of(call, 0)? {
        Type::Optional(item) => Ok(vec![Type::clone(item)]),
        _ => same(call),
    }
}

pub fn optional(call: &Call) -> Inferred<Vec<Type>> {
    let item = match (call.input(0), call.attributes.get("type").and_then(Attribute::rare)) {
        (Some(present), _) => present.ty.clone(),
        (None, Some(Rare::Type(declared))) => {
            Type::from_declared(declared).keeping(|size| size.known().is_some())
        }
        _ => return Err(Stop::Invalid("it must have an input or a type".into())),
    };
    Ok(vec![Type::Optional(Box::new(item))])
}

pub fn split(call: &Call) -> Inferred<Vec<Type>> {
    let element = call.element(0).or_unknown()?;
    let Some(input) = call.shape(0) else { return sequence_of(Type::Tensor { element, shape: None }) };
    let axis = call.checked_axis(0, input.len())?;
    let size = match (call.input(1), call.shape(1)) {
        (None, _) => 1.into(),
        (_, Some([])) => Some(call.scalar(1))
            .filter(|size| input[axis].floor_div(size) * size == input[axis])
            .unwrap_or(Dim::UNKNOWN),
        _ => match call.vector(1).as_deref() {
            Ok([first, rest @ ..]) if rest.iter().all(|size| size == first) => first.clone(),
            _ => Dim::UNKNOWN,
        },
    };
    let mut shape = with_size(input, axis, size);
    if call.int("keepdims", 1) == 0 {
        // The standard ignores `keepdims` beside a `split`, and ONNX Runtime not always.
        if call.input(1).is_some() && call.shape(1).is_none_or(<[Dim]>::is_empty) {
            return sequence_of(Type::Tensor { element, shape: None });
        } else if call.input(1).is_none() {
            shape.remove(axis);
        }
    }
    sequence_of(Type::tensor(element, shape))
}

pub fn concat(call: &Call) -> Inferred<Vec<Type>> {
    let item = item_of(call)?;
    let Some(mut shape) = item.shape().map(Shape::from) else { return Ok(vec![item.clone()]) };
    if call.flag("new_axis") {
        shape.insert(call.checked_axis(0, shape.len() + 1)?, Dim::UNKNOWN);
    } else {
        shape = with_size(&shape, call.checked_axis(0, shape.len())?, Dim::UNKNOWN);
    }
    Ok(vec![Type::tensor(item.element().or_unknown()?, shape)])
}
