//! Infers the facts of values from those of graph inputs and weights.

mod control;
mod function;
#[cfg(test)]
mod tests;
mod walk;

use crate::ir::{Dim, Facts, Node, Symbol, Type, Value, ValueId};
use walk::Walk;

/// The facts of a node's outputs, and of every value inside its subgraphs, given the facts that the
/// model has for what the node reads. It never fails: what cannot be inferred is unknown.
pub(crate) fn infer_node(node: Node) -> Vec<(ValueId, Facts)> {
    let mut walk = Walk::default();
    let outputs = walk.outputs_of(node);
    let mut found = walk.into_found();
    found.extend(outputs);
    found
}

/// The facts of an input of the main graph or of a function.
pub(crate) fn input_facts(input: Value) -> Facts {
    // Each call of a function may pass other shapes.
    let ty = if input.graph().is_main() { declared_type(input) } else { declared_type(input).shapeless() };
    with_named_axes(input.id(), ty.into())
}

/// Gives each unknown dimension a symbol of its own, so that it equals itself downstream.
pub(crate) fn with_named_axes(value: ValueId, mut facts: Facts) -> Facts {
    if let Type::Tensor { shape: Some(shape), .. } = &mut facts.ty {
        for (axis, dim) in shape.iter_mut().enumerate().filter(|(_, dim)| dim.is_unknown()) {
            *dim = Dim::from(Symbol::Axis(value, axis as u32));
        }
    }
    facts
}

fn declared_type(value: Value) -> Type {
    match value
        .declared()
        .and_then(|declared| declared.ty.as_ref())
        .map_or(Type::Unknown, Type::from_declared)
    {
        tensor @ Type::Tensor { .. } => tensor,
        // The items of a sequence differ in size though the declaration gives them one name.
        container => container.keeping(|dim| dim.known().is_some()),
    }
}
