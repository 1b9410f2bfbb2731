//! Infers the facts of values from those of graph inputs and weights.

use crate::ir::{Dim, Facts, Node, Symbol, Type, Value, ValueId};
use crate::ops::{self, Call};

/// The facts of a node's outputs, and of every value inside its subgraphs, given the facts that the
/// model has for what the node reads. It never fails: what cannot be inferred is unknown.
pub(crate) fn infer_node(node: Node) -> Vec<(ValueId, Facts)> {
    let inferred = ops::infer(&Call::of(node)).unwrap_or_default();
    let outputs = node.outputs().zip(inferred).filter_map(|(output, facts)| Some((output?.id(), facts)));
    outputs.map(|(value, facts)| (value, with_named_axes(value, facts))).collect()
}

/// The facts of an input of the main graph or of a function.
pub(crate) fn input_facts(input: Value) -> Facts {
    let declared = input.declared().and_then(|declared| declared.ty.as_ref());
    with_named_axes(input.id(), declared.map_or(Type::Unknown, Type::from_declared).into())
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
