//! Which of a node's slots change their type if the node is narrowed, and whether its operator allows that.

use smallvec::SmallVec;

use super::Reason;
use super::ranges::is_float;
use crate::ir::{ElementType, Node, Op, Type, Value};
use crate::ops::{Schema, TypeSet};

/// What a narrow node needs of an input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    /// The type that it has now.
    Unchanged,
    /// Either type.
    Any,
    Narrow,
    /// Narrow, and within this magnitude.
    Limited(f32),
}

#[derive(Clone, Default)]
pub(crate) struct Slots {
    pub inputs: SmallVec<[Reading; 3]>,
    /// Whether each output becomes narrow.
    pub outputs: SmallVec<[bool; 2]>,
}

impl Slots {
    pub(super) fn of(node: Node) -> Self {
        let schema = Schema::of(node.op(), node.opset());
        let variable = |slot: usize| Some(schema?.input(slot)?.variable);
        // An input of unknown type has the type of those that share its variable.
        let is_deduced = |slot: usize| {
            let is_witness =
                |other: usize| variable(other) == variable(slot) && node.input(other).is_some_and(is_float);
            variable(slot).is_some() && (0..node.inputs().len()).any(is_witness)
        };
        let copies_float = node.input(0).is_some_and(is_float) && node.output(0).is_some_and(is_float);
        let reading = |(slot, input): (usize, Option<Value>)| match (node.op(), slot, input) {
            (Op::Cast, 0, _) if copies_float => Reading::Narrow,
            (Op::Shape | Op::Size | Op::Cast | Op::CastLike, 0, _) => Reading::Any,
            (Op::Resize | Op::Upsample | Op::Dropout, 1.., _) | (Op::OneHot, ..2, _) => Reading::Unchanged,
            (_, _, Some(input)) if is_float(input) || *input.ty() == Type::Unknown && is_deduced(slot) => {
                Reading::Narrow
            }
            _ => Reading::Unchanged,
        };
        // The statistics have the type that `stash_type` names.
        let changes = |(slot, output): (usize, Option<Value>)| {
            output.is_some_and(is_float) && (slot == 0 || node.op() != Op::LayerNormalization)
        };
        Slots {
            inputs: node.inputs().enumerate().map(reading).collect(),
            outputs: node.outputs().enumerate().map(changes).collect(),
        }
    }

    pub fn narrow_inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.inputs.len())
            .filter(|&slot| matches!(self.inputs[slot], Reading::Narrow | Reading::Limited(_)))
    }

    pub fn narrow_outputs(&self) -> impl Iterator<Item = usize> {
        (0..self.outputs.len()).filter(|&slot| self.outputs[slot])
    }

    /// Whether the node has nothing to do with `float`.
    pub fn is_idle(&self) -> bool {
        self.narrow_inputs().chain(self.narrow_outputs()).next().is_none()
    }

    /// Why the node cannot have these slots narrow, whatever its values are.
    pub(super) fn obstacle(&self, node: Node, element: ElementType) -> Option<Reason> {
        let op = node.op();
        if op == Op::Other {
            return Some(Reason::Opaque);
        }
        let unchanged =
            node.inputs().zip(&self.inputs).filter(|(_, reading)| **reading == Reading::Unchanged);
        for value in unchanged.map(|(input, _)| input).chain(node.outputs()).flatten() {
            match value.ty() {
                Type::Tensor { .. } => {}
                Type::Unknown => return Some(Reason::Untyped),
                Type::Sequence(_) | Type::Optional(_) => return Some(Reason::Container),
            }
        }
        if op == Op::SequenceAt || op == Op::ConcatFromSequence || node.has_subgraphs() {
            return Some(Reason::Container);
        }
        let narrow = TypeSet::from(element);
        let allows = |schema: &Schema| {
            let inputs = self.narrow_inputs().map(|slot| schema.input(slot));
            let mut slots = inputs.chain(self.narrow_outputs().map(|slot| schema.output(slot)));
            slots.all(|slot| slot.is_some_and(|slot| slot.allowed.contains(narrow)))
        };
        if let Some(reason) = opset_obstacle(op, node.opset(), allows) {
            return Some(reason);
        }
        // Any other result has the type that an attribute names.
        let schema = Schema::of(op, node.opset())?;
        let follows_input = |output: usize| {
            let variable = schema.output(output).map(|slot| slot.variable);
            self.narrow_inputs().any(|input| schema.input(input).map(|slot| slot.variable) == variable)
        };
        match op {
            Op::Cast | Op::ConstantOfShape | Op::DequantizeLinear => None,
            Op::EyeLike if element == ElementType::Bfloat16 => None,
            _ if self.narrow_outputs().all(follows_input) => None,
            _ => Some(Reason::Runtime(op)),
        }
    }
}

/// Why the operator's version in this opset does not pass the test, with the first later one that does.
pub(crate) fn opset_obstacle(op: Op, opset: i64, allows: impl Fn(&Schema) -> bool) -> Option<Reason> {
    if Schema::of(op, opset).is_some_and(&allows) {
        return None;
    }
    let later = Schema::versions(op).iter().find(|schema| schema.since > opset && allows(schema));
    Some(Reason::Opset(op, later.map(|schema| schema.since)))
}
