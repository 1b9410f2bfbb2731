//! The `fuse` pass: replaces several standard operators by fewer, within the model's opset.
//!
//! The result must not be slower on ONNX Runtime. So no rule emits an operator that it runs more slowly
//! than the parts, and none takes apart a pattern that it fuses itself.

mod activations;
mod affine;
mod canvas;
mod casts;
mod constants;
mod gemm;
mod joins;
mod layers;
mod matching;
mod norms;
mod pads;
mod pairs;
mod reshapes;
mod scatter;
mod slices;
mod transposes;
mod weights;

use super::rules::Rule;

/// At one node the first rule that matches wins, so the larger patterns come first.
pub(super) const RULES: &[&[Rule]] = &[
    activations::RULES,
    norms::RULES,
    layers::RULES,
    gemm::RULES,
    pads::RULES,
    transposes::RULES,
    reshapes::RULES,
    slices::RULES,
    joins::RULES,
    scatter::RULES,
    casts::RULES,
    pairs::RULES,
    constants::RULES,
];
