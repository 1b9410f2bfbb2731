//! The `fuse` pass: replaces several standard operators by fewer, within the model's opset.
//!
//! The result must not be slower on ONNX Runtime. So no rule emits an operator that it runs more slowly
//! than the parts.

mod activations;
mod affine;
mod arithmetic;
mod attention;
mod blocks;
mod casts;
mod channel_order;
mod clamps;
mod gemm;
mod joins;
mod layers;
mod logic;
mod lookups;
mod norms;
mod pads;
mod reductions;
mod relayout;
mod reshapes;
mod scatter;
mod shuffles;
mod slices;
mod transposes;
mod weights;

use super::pass::{PassInfo, Phase};

pub(super) const PASS: PassInfo = PassInfo {
    // The larger patterns come first.
    rules: &[
        attention::RULES,
        activations::RULES,
        norms::RULES,
        reductions::RULES,
        layers::RULES,
        channel_order::RULES,
        gemm::RULES,
        pads::RULES,
        transposes::RULES,
        reshapes::RULES,
        shuffles::RULES,
        relayout::RULES,
        slices::RULES,
        joins::RULES,
        scatter::RULES,
        lookups::RULES,
        casts::RULES,
        clamps::RULES,
        logic::RULES,
        arithmetic::RULES,
    ],
    steps: &[(Phase::Arrange, attention::drop_causal_masks)],
    switches: &[attention::CAUSAL_MASK.name],
    ..PassInfo::new("fuse", "Replaces several standard operators by fewer")
};
