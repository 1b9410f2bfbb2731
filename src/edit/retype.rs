//! Stores inferred facts in the model.

use crate::analysis::shapes;
use crate::ir::{Contents, Def, Dim, Facts, Model, NodeId, Symbol, Type, ValueId};

/// Infers every value's facts afresh, from the declared inputs and the weights.
pub(crate) fn infer_types(model: &mut Model) {
    for root in model.roots().map(|graph| graph.id()).collect::<Vec<_>>() {
        let inputs = model.graph(root).inputs().filter(|input| !matches!(input.def(), Def::Weight(_)));
        for (value, facts) in inputs.map(|input| (input.id(), shapes::input_facts(input))).collect::<Vec<_>>()
        {
            model.set_facts(value, facts);
        }
        for node in model.graph(root).node_ids() {
            infer_afresh(model, node);
        }
    }
}

/// Replaces the facts of what the node gives and holds. Returns the values whose facts changed.
pub(super) fn infer_afresh(model: &mut Model, node: NodeId) -> Vec<ValueId> {
    store(model, node, |_, _, new| new)
}

/// Adds to the facts of what the node gives and holds, after edits that kept every value as it was.
pub(super) fn infer_more(model: &mut Model, node: NodeId) -> Vec<ValueId> {
    store(model, node, refined)
}

fn store(model: &mut Model, node: NodeId, merge: fn(ValueId, &Facts, Facts) -> Facts) -> Vec<ValueId> {
    let mut changed = Vec::new();
    for (value, new) in shapes::infer_node(model.node(node)) {
        let old = model.value(value).facts();
        let merged = merge(value, old, new);
        if !is_same(old, &merged) {
            model.set_facts(value, merged);
            changed.push(value);
        }
    }
    changed
}

/// As `==`, but a dimension that is unknown in both is no difference.
fn is_same(old: &Facts, new: &Facts) -> bool {
    let same_contents = match (&old.contents, &new.contents) {
        (Contents::Symbolic(a), Contents::Symbolic(b)) => {
            a.len() == b.len()
                && a.iter().zip(b.iter()).all(|(a, b)| a == b || a.is_unknown() && b.is_unknown())
        }
        (a, b) => a == b,
    };
    same_contents
        && (old.ty == new.ty || old.ty.shape().is_none() && old.ty.to_declared() == new.ty.to_declared())
}

/// Both are true of the value. Keeps what says more, and on a tie the new.
pub(super) fn refined(value: ValueId, old: &Facts, mut new: Facts) -> Facts {
    match (&old.ty, &mut new.ty) {
        (Type::Tensor { shape: Some(known), .. }, Type::Tensor { shape: Some(shape), .. }) => {
            for (was, dim) in known.iter().zip(shape) {
                let says_nothing = matches!(dim.symbol(), Some(Symbol::Axis(own, _)) if *own == value);
                if says_nothing || vagueness(was) < vagueness(dim) {
                    *dim = was.clone();
                }
            }
        }
        (Type::Tensor { .. }, Type::Tensor { shape: None, .. }) | (_, Type::Unknown) => {
            new.ty = old.ty.clone()
        }
        _ => {}
    }
    if matches!(new.contents, Contents::Unknown) || matches!(old.contents, Contents::Constant(_)) {
        new.contents = old.contents.clone();
    }
    new
}

/// 0 for a number, then a name, an expression over names, and one over sizes that only a run reveals.
fn vagueness(dim: &Dim) -> u8 {
    match dim {
        _ if dim.known().is_some() => 0,
        _ if dim.name().is_some() => 1,
        _ if dim.symbols().iter().all(|symbol| matches!(symbol, Symbol::Named(_))) => 2,
        _ => 3,
    }
}
