//! Decides how one weight is stored, from its readers alone.
//!
//! ONNX Runtime runs a product from the codes only if they lie as `[summed, channels]`, in the product's own graph,
//! and nothing else reads them. Shared codes therefore lie the other way round, and each product transposes them,
//! which runtimes do once while loading:
//!
//! ```text
//! one product    codes [K,N] ---------------> DequantizeLinear --> MatMul
//!
//! tied           codes [N,K] --> Transpose --> DequantizeLinear --> MatMul
//!                           `--> Gather -----> Cast --> Mul
//! ```

use super::reads::{self, Read, Role};
use super::refusal::Refusal;
use super::rounding::BLOCK;
use super::{OPSET_WITH_BLOCKS, OPSET_WITH_CHANNELS, OPSET_WITH_HALVES};
use crate::analysis::exactness::Exactness;
use crate::edit::Editor;
use crate::ir::{ElementType, GraphId, Op, Tensor, Text, Type, ValueId};
use crate::ops::Target;
use crate::options::WeightType;

/// With fewer elements for each scale, little is saved.
const SHORTEST_CHANNEL: u64 = 8;

pub(super) struct Plan {
    pub name: Text,
    pub tensor: Tensor,
    pub reads: Vec<Read>,
    pub weight_type: WeightType,
    /// In `tensor`.
    pub channel_axis: usize,
    /// Whether the codes are stored as the transpose of `tensor`.
    pub is_flipped: bool,
    /// The graph that gets the codes.
    pub home: GraphId,
    /// The type of the scales, and of what they make of the codes.
    pub wide: ElementType,
    /// Whether products get a `DequantizeLinear`. Otherwise `Cast` and `Mul` do its work.
    pub dequantizes: bool,
}

impl Plan {
    pub fn of(
        editor: &Editor,
        id: ValueId,
        asked: WeightType,
        exactness: &Exactness,
    ) -> Result<Self, Refusal> {
        let model = editor.model();
        let weight = model.value(id);
        let tensor = weight.constant().ok_or(Refusal::Overridable)?;
        if reads::holds_codes(tensor.element()) {
            return Err(Refusal::Quantized);
        }
        if asked == WeightType::Float16 && tensor.element().bits() == Some(16) {
            return Err(Refusal::NoWider);
        }
        let reads = reads::all_of(weight)?;
        let first = reads.first().ok_or(Refusal::Output)?;
        if exactness.contains(id) {
            return Err(Refusal::Step);
        }
        for node in reads.iter().map(|read| model.node(read.node)).chain(weight.producer()) {
            editor.require_editable(node).map_err(|reason| Refusal::Forbidden(reason.to_string()))?;
        }

        let mut lookups = reads.iter().filter(|read| read.role == Role::Lookup).map(|read| read.channel_axis);
        let channel_axis = lookups.next().unwrap_or(first.channel_axis);
        if asked != WeightType::Float16 {
            if lookups.any(|axis| axis != channel_axis) {
                return Err(Refusal::CrossedLookups);
            }
            if tensor.count() / tensor.dims()[channel_axis] < SHORTEST_CHANNEL {
                return Err(Refusal::ShortChannels);
            }
        }
        let is_matrix =
            reads.iter().all(|read| read.role == Role::Product && read.channel_axis == channel_axis);
        let has_blocks = is_matrix && tensor.dims()[1 - channel_axis].is_multiple_of(BLOCK as u64);
        let weight_type = if asked == WeightType::Int4 && !has_blocks { WeightType::Int8 } else { asked };

        let is_local = reads.iter().all(|read| read.graph == first.graph);
        let home = if is_local { first.graph } else { weight.graph().id() };
        let target = Target::of(model.graph(home));
        let has_product = reads.iter().any(|read| read.role == Role::Product);
        let wide = if are_halves(&reads) { ElementType::Float16 } else { ElementType::Float };
        let dequantizes = has_product && weight_type != WeightType::Float16 && can_dequantize(&target, wide);
        Ok(Plan {
            name: weight.name().clone(),
            tensor: tensor.clone(),
            weight_type,
            channel_axis,
            is_flipped: dequantizes && is_matrix && channel_axis != usize::from(is_local),
            home,
            wide,
            dequantizes,
            reads,
        })
    }

    /// The opset in which the weight has its best form, if that is not any.
    pub fn opset_wanted(&self, will_be_half: bool) -> Option<i64> {
        let has_product = self.reads.iter().any(|read| read.role == Role::Product);
        match self.weight_type {
            WeightType::Int4 => Some(OPSET_WITH_BLOCKS),
            WeightType::Float16 => None,
            WeightType::Int8 if !has_product => None,
            WeightType::Int8 if will_be_half || are_halves(&self.reads) => Some(OPSET_WITH_HALVES),
            WeightType::Int8 => Some(OPSET_WITH_CHANNELS),
        }
    }

    /// Whether the read is a product that takes the channels as its own.
    pub fn is_dequantized_for(&self, read: &Read) -> bool {
        self.dequantizes && read.role == Role::Product && read.channel_axis == self.channel_axis
    }

    /// The channel axis of the codes.
    pub fn stored_axis(&self) -> usize {
        if self.is_flipped { 1 - self.channel_axis } else { self.channel_axis }
    }
}

pub(super) fn can_dequantize(target: &Target, scales: ElementType) -> bool {
    target.has_attribute(Op::DequantizeLinear, "axis")
        && target.takes_type(Op::DequantizeLinear, 1, &Type::fixed(scales, &[]))
}

fn are_halves(reads: &[Read]) -> bool {
    reads.iter().all(|read| read.element == ElementType::Float16)
}
