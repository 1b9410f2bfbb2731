//! Spells an operation for another version of its own operator.
//!
//! Most changes follow from the schemas: an operand that moved between attributes and inputs, or an attribute that
//! is new. `meanings` has the rest. Whatever is left over that the version lacks, the target refuses.

pub(super) mod control;
pub(super) mod legacy;
mod meanings;
pub(super) mod resize;

pub(super) use meanings::copying_zeros_is_harmless;

use super::obstacle::{Obstacle, Outcome};
use super::operation::Operation;
use crate::ir::{Attribute, Op, Tensor};
use crate::ops::{Schema, axis_in};

/// Before this opset, axes count only from the front.
pub(super) const HAS_NEGATIVE_AXES: i64 = 11;

/// Changes the operation so that in `opset` it means what it meant in its own.
pub(super) fn respell(operation: &mut Operation, opset: i64) -> Outcome<()> {
    let schema = |opset| Schema::of(operation.op, opset).ok_or_else(Obstacle::malformed);
    let (old, new) = (schema(operation.opset)?, schema(opset)?);
    if old.since != new.since {
        if let Some(keep_meaning) = meanings::of(operation.op) {
            keep_meaning(operation, Change { from: operation.opset, to: opset })?;
        }
        move_operands(operation, old, new)?;
        operation.attributes.0.retain(|each| {
            let name = each.name.to_string_lossy();
            new.has_attribute(&name) || !does_nothing(&name, &each.value)
        });
        if opset < HAS_NEGATIVE_AXES {
            count_axes_from_the_front(operation)?;
        }
        while let Some(None) = operation.inputs.last() {
            operation.inputs.pop();
        }
    }
    operation.opset = opset;
    Ok(())
}

/// Whether any node of the operator means the same in both opsets, whatever its attributes are.
pub(super) fn is_alike(op: Op, from: i64, to: i64) -> bool {
    let Some((old, new)) = Schema::of(op, from).zip(Schema::of(op, to)) else { return false };
    let loses_negative_axes = Change { from, to }.falls_below(HAS_NEGATIVE_AXES);
    meanings::of(op).is_none() && !loses_negative_axes && old.has_operands_of(new) && new.has_operands_of(old)
}

/// From one opset to another.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub from: i64,
    pub to: i64,
}

impl Change {
    pub fn reaches(self, opset: i64) -> bool {
        self.from < opset && opset <= self.to
    }

    pub fn falls_below(self, opset: i64) -> bool {
        self.to < opset && opset <= self.from
    }

    pub fn crosses(self, opset: i64) -> bool {
        self.reaches(opset) || self.falls_below(opset)
    }
}

/// Moves lists between attributes and inputs of the same name. An empty list counts as left out.
fn move_operands(operation: &mut Operation, old: &'static Schema, new: &'static Schema) -> Outcome<()> {
    for (slot, input) in new.inputs.iter().enumerate().filter(|(_, input)| old.has_attribute(input.name)) {
        let tensor = match operation.attributes.remove(input.name) {
            None => continue,
            Some(Attribute::Ints(list)) if list.is_empty() && input.is_optional => continue,
            Some(Attribute::Ints(list)) => Tensor::vector(list),
            Some(Attribute::Floats(list)) => Tensor::vector(list),
            Some(_) => return Err(Obstacle::malformed()),
        };
        operation.set_input(slot, operation.builder.constant(tensor));
    }
    for (slot, input) in old.inputs.iter().enumerate().filter(|(_, input)| new.has_attribute(input.name)) {
        if operation.optional(slot).is_none() {
            continue;
        }
        let list = operation.ints(input.name)?.unwrap_or_default();
        operation.take_input(slot);
        if !list.is_empty() {
            operation.attributes.set(input.name, list);
        }
    }
    Ok(())
}

/// Whether an attribute says what the versions without it do anyway.
fn does_nothing(name: &str, value: &Attribute) -> bool {
    match (name, value) {
        // These matter only for types that came with them.
        ("saturate" | "round_mode" | "stash_type", _) => true,
        ("largest" | "spatial" | "dilation", Attribute::Int(number)) => *number == 1,
        ("left_window_size" | "right_window_size", Attribute::Int(size)) => *size == -1,
        ("dilations", Attribute::Ints(dilations)) => dilations.iter().all(|&dilation| dilation == 1),
        (
            "allowzero"
            | "antialias"
            | "batch_dims"
            | "block_size"
            | "ceil_mode"
            | "layout"
            | "noop_with_empty_axes"
            | "output_dtype"
            | "precision"
            | "select_last_index"
            | "start"
            | "storage_order"
            | "training_mode",
            Attribute::Int(number),
        ) => *number == 0,
        ("mode", Attribute::String(mode)) => *mode == "DCR",
        ("reduction", Attribute::String(reduction)) => *reduction == "none",
        ("keep_aspect_ratio_policy", Attribute::String(policy)) => *policy == "stretch",
        ("epsilon", Attribute::Float(epsilon)) => *epsilon == 1e-9,
        _ => false,
    }
}

fn count_axes_from_the_front(operation: &mut Operation) -> Outcome<()> {
    let axes = operation.attributes.ints("axes").unwrap_or_default().to_vec();
    let axis = operation.attributes.int("axis");
    if axes.iter().chain(&axis).all(|&axis| axis >= 0) {
        return Ok(());
    }
    let added = match operation.op {
        Op::Unsqueeze => axes.len(),
        Op::OneHot => 1,
        _ => 0,
    };
    let rank = operation.input(0)?.rank()? + added;
    let from_front = |axis| axis_in(axis, rank).map(|axis| axis as i64).ok_or_else(Obstacle::malformed);
    if let Some(axis) = axis {
        operation.attributes.set("axis", from_front(axis)?);
    } else {
        operation.attributes.set("axes", axes.into_iter().map(from_front).collect::<Outcome<Vec<_>>>()?);
    }
    Ok(())
}
