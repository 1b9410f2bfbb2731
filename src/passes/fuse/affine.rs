//! Reads a node as a scale and a shift for each channel.

use crate::ir::{ElementType, Node, Op, Tensor, Value};
use crate::ops::numbers::tensor_of;
use crate::passes::rules::neighbours::feeder;

/// Where a value's channels lie.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub count: usize,
    /// The number of axes after that of the channels.
    pub trailing: usize,
    /// The value's rank, or a number that it is known to reach.
    pub rank: usize,
}

/// `x * scale + shift`. A part that is `None` does nothing.
#[derive(PartialEq)]
pub(super) struct Affine {
    pub scale: Option<Vec<f64>>,
    pub shift: Option<Vec<f64>>,
}

impl Channels {
    /// The constant's number for each channel, if broadcasting it varies along no other axis and adds none.
    pub fn spread(self, constant: Value) -> Option<Vec<f64>> {
        let tensor = constant.constant()?;
        let fits =
            |(back, &size): (usize, &u64)| size == 1 || back == self.trailing && size == self.count as u64;
        if tensor.dims().len() > self.rank || !tensor.dims().iter().rev().enumerate().all(fits) {
            return None;
        }
        Some(tensor.floats()?.into_iter().cycle().take(self.count).collect())
    }

    /// A vector with one number for each channel.
    pub fn vector(self, constant: Value) -> Option<Vec<f64>> {
        Channels { trailing: 0, rank: 1, ..self }.spread(constant)
    }
}

/// The slot of the input that the node may be an affine function of, and the node that computes it.
pub(super) fn variable_of(node: Node<'_>) -> Option<(usize, Node<'_>)> {
    let is_constant = |slot| node.input(slot).is_some_and(|input| input.constant().is_some());
    let slot = match node.op() {
        Op::BatchNormalization => 0,
        Op::Mul | Op::Add | Op::Sub | Op::Div if is_constant(1) => 0,
        Op::Mul | Op::Add | Op::Sub if is_constant(0) => 1,
        _ => return None,
    };
    Some((slot, feeder(node, slot)?))
}

/// Whether a `BatchNormalization` uses its stored statistics, one for each channel.
pub(super) fn is_inference(norm: Node) -> bool {
    let attribute = |name, default| norm.attributes().int(name).unwrap_or(default);
    attribute("training_mode", 0) == 0
        && attribute("spatial", 1) == 1
        && norm.outputs().flatten().count() == 1
}

impl Affine {
    /// What the node does to its input in `slot`.
    pub fn of(node: Node, slot: usize, channels: Channels) -> Option<Self> {
        if node.op() == Op::BatchNormalization {
            return if slot == 0 { Self::of_batch_norm(node, channels) } else { None };
        }
        let numbers = channels.spread(node.input(1 - slot)?)?;
        let mapped = |change: fn(f64) -> f64| Some(numbers.iter().copied().map(change).collect());
        let (scale, shift) = match (node.op(), slot) {
            (Op::Mul, _) => (Some(numbers), None),
            (Op::Div, 0) => (mapped(f64::recip), None),
            (Op::Add, _) => (None, Some(numbers)),
            (Op::Sub, 0) => (None, mapped(|number| -number)),
            (Op::Sub, _) => (mapped(|_| -1.0), Some(numbers)),
            _ => return None,
        };
        Some(Affine { scale, shift })
    }

    fn of_batch_norm(norm: Node, channels: Channels) -> Option<Self> {
        let rank = norm.input(0)?.rank().unwrap_or(channels.rank);
        if !is_inference(norm) || rank != channels.trailing + 2 {
            return None;
        }
        let [gain, bias, mean, variance] = [1, 2, 3, 4].map(|slot| channels.vector(norm.input(slot)?));
        let epsilon = f64::from(norm.attributes().float("epsilon").unwrap_or(1e-5));
        let scale: Vec<f64> =
            gain?.iter().zip(variance?).map(|(gain, variance)| gain / (variance + epsilon).sqrt()).collect();
        let shift =
            bias?.iter().zip(mean?).zip(&scale).map(|((bias, mean), scale)| bias - mean * scale).collect();
        Some(Affine { scale: Some(scale), shift: Some(shift) })
    }

    /// The function's value at `bias`, unless it is not finite in this type.
    pub fn apply(&self, mut bias: Vec<f64>, element: ElementType) -> Option<Tensor> {
        bias.iter_mut().zip(self.scale.iter().flatten()).for_each(|(bias, scale)| *bias *= scale);
        bias.iter_mut().zip(self.shift.iter().flatten()).for_each(|(bias, shift)| *bias += shift);
        let tensor = tensor_of(element, &[bias.len() as u64], &bias)?;
        tensor.floats()?.iter().all(|number| number.is_finite()).then_some(tensor)
    }
}
