//! Types a patch's nodes before they exist, to find type errors while the model is still untouched.

use rustc_hash::FxHashMap;

use super::patch::{NodeKey, Source};
use super::resolve::Resolved;
use crate::error::EditError;
use crate::ir::{Facts, Model, NodeId, Op};
use crate::ops::{self, Call};

/// The facts of all that a patch reads and makes.
pub(super) struct Typing<'a> {
    model: &'a Model,
    constants: Vec<Facts>,
    outputs: Vec<Vec<Facts>>,
    unknown: Facts,
}

impl Typing<'_> {
    pub fn of(&self, source: Source) -> &Facts {
        match source {
            Source::Value(id) => self.model.value(id).facts(),
            Source::Constant(index) => &self.constants[index],
            Source::Output(NodeKey::New(node), slot) => self.outputs[node].get(slot).unwrap_or(&self.unknown),
            Source::Output(NodeKey::Existing(_), _) => &self.unknown,
        }
    }
}

/// `order` has each new node after those that it reads.
pub(super) fn typecheck<'m>(
    model: &'m Model,
    patch: &Resolved,
    order: &[NodeKey],
) -> Result<Typing<'m>, EditError> {
    let constants = patch.constants.iter().map(|(_, tensor)| tensor.clone().into()).collect();
    let mut typing =
        Typing { model, constants, outputs: vec![Vec::new(); patch.nodes.len()], unknown: Facts::default() };
    let failure = |node, cause| EditError::Type(format!("{}: {cause}", patch.label(model, node)));
    for &target in order {
        let NodeKey::New(index) = target else { continue };
        let node = &patch.nodes[index];
        if node.spec.op == Op::Other || node.spec.attributes.graphs().next().is_some() {
            continue;
        }
        let call = Call {
            op: node.spec.op,
            foreign: None,
            opset: model.graph(patch.graph).opset(),
            attributes: &node.spec.attributes,
            inputs: patch.inputs[index].iter().map(|source| source.map(|source| typing.of(source))).collect(),
            output_count: node.output_count,
        };
        let outputs = ops::infer(&call).map_err(|cause| failure(target, cause))?;
        drop(call);
        typing.outputs[index] = outputs;
    }
    for &(value, source) in patch.written.iter().chain(&patch.redirected) {
        let (value, new) = (model.value(value), &typing.of(source).ty);
        if value.ty().contradicts(new) {
            return Err(EditError::Type(format!("{value} is {}, and would become {new}", value.ty())));
        }
    }
    let mut retyped: FxHashMap<NodeId, Call> = FxHashMap::default();
    for &(id, slot, source) in &patch.rewired {
        let (node, facts) = (model.node(id), typing.of(source));
        if node.op() != Op::Other
            && !node.has_subgraphs()
            && node.input(slot).is_none_or(|old| old.facts() != facts)
        {
            let inputs = &mut retyped.entry(id).or_insert_with(|| Call::of(node)).inputs;
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[slot] = Some(facts);
        }
    }
    for (id, call) in patch.rewired.iter().filter_map(|edge| retyped.remove_entry(&edge.0)) {
        let outputs = ops::infer(&call).map_err(|cause| failure(NodeKey::Existing(id), cause))?;
        let mut pairs = model.node(id).outputs().zip(outputs).filter_map(|(old, new)| Some((old?, new.ty)));
        if let Some((old, new)) = pairs.find(|(old, new)| old.ty().contradicts(new)) {
            return Err(EditError::Type(format!("{old} is {}, and would become {new}", old.ty())));
        }
    }
    drop(retyped);
    Ok(typing)
}
