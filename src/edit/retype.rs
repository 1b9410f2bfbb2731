//! Stores inferred facts in the model.

use cranelift_entity::EntitySet;

use super::Editor;
use crate::analysis::shapes::{self, Strict};
use crate::ir::{Contents, Def, Facts, Model, NodeId, Symbol, Type, ValueId};

/// Infers every value's facts afresh, from the declared inputs and the weights.
pub(crate) fn infer_types(model: &mut Model) {
    for root in model.roots().map(|graph| graph.id()).collect::<Vec<_>>() {
        let inputs = model.graph(root).inputs().filter(|input| !matches!(input.def(), Def::Weight(_)));
        for (value, facts) in inputs.map(|input| (input.id(), shapes::input_facts(input))).collect::<Vec<_>>()
        {
            model.set_facts(value, facts);
        }
        for node in model.graph(root).node_ids() {
            infer_afresh(model, node, None);
        }
    }
}

impl Editor<'_> {
    /// Runs `work` on facts that hold on every run, however empty, short or long an axis is.
    ///
    /// With `parts_namesakes`, a size that is read from one input is not taken for that of another input
    /// which has the same name.
    pub(crate) fn strictly<T>(&mut self, parts_namesakes: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let strict = Strict::of(self.model);
        let mut changed = EntitySet::new();
        let parted = if parts_namesakes { shapes::with_namesakes_apart(self.model) } else { Vec::new() };
        let has_namesakes = !parted.is_empty();
        for (input, facts) in parted {
            self.model.set_facts(input, facts);
            changed.insert(input);
        }
        for root in self.model.roots().map(|graph| graph.id()).collect::<Vec<_>>() {
            for id in self.model.graph(root).node_ids() {
                let node = self.model.node(id);
                if node.inputs().flatten().any(|input| changed.contains(input.id())) || strict.doubts(node) {
                    changed.extend(infer_afresh(self.model, id, Some(&strict)));
                }
            }
        }
        self.strict = Some(strict);
        let result = work(self);
        let has_weakened = self.strict.take().is_some_and(|strict| strict.has_weakened());
        // A simpler body may say more about the calls of its function.
        if has_weakened || has_namesakes || !self.model.functions().is_empty() {
            infer_types(self.model);
        }
        result
    }
}

/// Replaces the facts of what the node gives and holds. Returns the values whose facts changed.
pub(super) fn infer_afresh(model: &mut Model, node: NodeId, strict: Option<&Strict>) -> Vec<ValueId> {
    store(model, node, strict, |_, _, new| new)
}

/// Adds to the facts of what the node gives and holds, after edits that kept every value as it was.
pub(super) fn infer_more(model: &mut Model, node: NodeId, strict: Option<&Strict>) -> Vec<ValueId> {
    store(model, node, strict, refined)
}

fn store(
    model: &mut Model,
    node: NodeId,
    strict: Option<&Strict>,
    merge: fn(ValueId, &Facts, Facts) -> Facts,
) -> Vec<ValueId> {
    let mut changed = Vec::new();
    for (value, new) in shapes::infer_node(model.node(node), strict) {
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
                if says_nothing || was.vagueness() < dim.vagueness() {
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
