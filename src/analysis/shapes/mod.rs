//! Infers the facts of values from those of graph inputs and weights.

mod control;
mod empty_axes;
mod function;
mod strict;
#[cfg(test)]
mod tests;
mod walk;

use rustc_hash::FxHashSet;

use crate::ir::{DeclaredKind, Dim, Facts, Model, Node, Symbol, Type, Value, ValueId};
pub(crate) use strict::Strict;
pub(crate) use walk::Failure;
use walk::Walk;

/// The facts of a node's outputs, and of every value inside its subgraphs, given the facts that the
/// model has for what the node reads. It never fails: what cannot be inferred is unknown.
pub(crate) fn infer_node(node: Node, strict: Option<&Strict>) -> Vec<(ValueId, Facts)> {
    let mut walk = Walk::new(strict);
    let outputs = walk.outputs_of(node);
    let mut found = walk.into_found();
    found.extend(outputs);
    found
}

/// The nodes that fail whenever they run, in the main graph and in all that it holds and calls.
pub(crate) fn failures(model: &Model) -> Vec<Failure> {
    failures_at(model.main().nodes())
}

/// Those of the [`failures`] that a subgraph guards.
pub(crate) fn guarded_failures(model: &Model) -> Vec<Failure> {
    let holders = model.main().nodes().filter(|node| node.has_subgraphs() || node.callee().is_some());
    failures_at(holders).into_iter().filter(|failure| failure.guard.is_some()).collect()
}

fn failures_at<'m>(nodes: impl Iterator<Item = Node<'m>>) -> Vec<Failure> {
    let at = |node| {
        let mut walk = Walk::new(None).finding_failures();
        walk.outputs_of(node);
        walk.take_failures()
    };
    nodes.flat_map(at).collect()
}

/// New facts for the model's inputs, in which only the first axis of each name goes by that name.
pub(crate) fn with_namesakes_apart(model: &Model) -> Vec<(ValueId, Facts)> {
    let mut seen = FxHashSet::default();
    let parted = |input: Value| {
        let mut facts = input.facts().clone();
        let Type::Tensor { shape: Some(shape), .. } = &mut facts.ty else { return None };
        for (axis, size) in (0..).zip(shape) {
            if let Some(name) = size.name().filter(|&name| !seen.insert(name.clone())) {
                *size = Symbol::Namesake(name.clone(), input.id(), axis).into();
            }
        }
        (facts.ty != *input.ty()).then_some((input.id(), facts))
    };
    model.main().inputs().filter_map(parted).collect()
}

/// The facts of an input of the main graph or of a function.
pub(crate) fn input_facts(input: Value) -> Facts {
    // Each call of a function may pass other shapes.
    let mut ty =
        if input.graph().is_main() { declared_type(input) } else { declared_type(input).shapeless() };
    // A placeholder ties an axis to no other, but an option may bound it.
    let declared = input.declared().and_then(|declared| declared.ty.as_ref()).map(|ty| &ty.kind);
    if let (Type::Tensor { shape: Some(shape), .. }, Some(DeclaredKind::Tensor { shape: Some(dims), .. })) =
        (&mut ty, declared)
    {
        for ((axis, size), dim) in (0..).zip(shape).zip(dims) {
            if size.is_unknown()
                && let Some(label) = dim.size.label()
            {
                *size = Symbol::Namesake(label.clone(), input.id(), axis).into();
            }
        }
    }
    let relations = &input.model().header.assumptions.relations;
    if let Type::Tensor { shape: Some(shape), .. } = &mut ty {
        shape.iter_mut().for_each(|size| *size = relations.resolve(size).as_size());
    }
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

/// The value's type as its shape rule gave it, before [`with_named_axes`].
fn without_own_axes(value: Value) -> Type {
    value
        .ty()
        .clone()
        .keeping(|size| !matches!(size.symbol(), Some(Symbol::Axis(own, _)) if *own == value.id()))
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
