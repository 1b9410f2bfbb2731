//! Asks the target about each node and weight that a built-in pass adds.

use super::patch::{NodeKey, Source};
use super::resolve::Resolved;
use super::typecheck::Typing;
use crate::error::EditError;
use crate::ir::{ElementType, Model};
use crate::ops::{self, Lack, Signature, Target, TypeSet};

/// What a replaced node lacked too is no new fault: the model was for another runtime, or not valid.
pub(super) fn require_writable(model: &Model, patch: &Resolved, typing: &Typing) -> Result<(), EditError> {
    let target = Target::of(model.graph(patch.graph));
    let replaced = || patch.replaced.iter().map(|&id| model.node(id));
    let refusal = |lack: Lack| Err(EditError::Forbidden(lack.to_string()));
    let mut inherited: Option<Vec<Lack>> = None;
    for (index, node) in patch.nodes.iter().enumerate() {
        let inputs = patch.inputs[index].iter();
        let outputs = (0..node.output_count).map(|slot| Source::Output(NodeKey::New(index), slot));
        let signature = Signature {
            op: node.spec.op,
            attributes: &node.spec.attributes,
            inputs: inputs.map(|input| input.map(|source| types_of(source, model, patch, typing))).collect(),
            outputs: outputs.map(|source| TypeSet::of(&typing.of(source).ty)).collect(),
        };
        for lack in target.lacks(&signature) {
            let of_replaced = || replaced().flat_map(|old| target.lacks(&Signature::of(old))).collect();
            if !inherited.get_or_insert_with(of_replaced).contains(&lack) {
                return refusal(lack);
            }
        }
    }
    let was_stored = |element: ElementType| {
        let mut values = replaced().flat_map(|old| old.inputs().chain(old.outputs()).flatten());
        values.any(|value| {
            value.is_weight() && value.graph().id() == patch.graph && value.element() == Some(element)
        })
    };
    for (_, tensor) in &patch.constants {
        match target.weight_lack(tensor.element()) {
            Some(lack) if !was_stored(tensor.element()) => return refusal(lack),
            _ => {}
        }
    }
    Ok(())
}

/// A new node's result of unknown type has the type of its first input of unknown type.
fn types_of(mut source: Source, model: &Model, patch: &Resolved, typing: &Typing) -> TypeSet {
    let known = |source: Source| TypeSet::of(&typing.of(source).ty);
    loop {
        match (source, known(source)) {
            (_, Some(known)) => return known,
            (Source::Value(id), _) => return ops::possible_types(model.value(id)),
            (Source::Output(NodeKey::New(index), _), _) => {
                let mut inputs = patch.inputs[index].iter().flatten();
                let Some(&input) = inputs.find(|&&input| known(input).is_none()) else {
                    return TypeSet::NONE;
                };
                source = input;
            }
            _ => return TypeSet::NONE,
        }
    }
}
