//! int8 with a scale for each channel: the largest magnitude becomes 127.

use std::io;

use bytes::Bytes;

use super::{at_least, at_most, nearest_byte, storable};
use crate::ir::{Block, ElementType, Recipe, Tensor};
use crate::ops::floats::singles;

const LARGEST_CODE: f32 = 127.0;

/// The weight as `[1, before, channels, after]`.
pub(super) fn striped(weight: &Tensor, axis: usize) -> Option<Tensor> {
    let dims = weight.dims();
    weight.reshaped(&[1, dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()])
}

pub(super) fn scales(peaks: &[f64], element: ElementType) -> Vec<f32> {
    peaks.iter().map(|&peak| storable(peak as f32 / LARGEST_CODE, element)).collect()
}

pub(super) fn codes(striped: Tensor, scales: Vec<f32>) -> Option<Tensor> {
    Tensor::from_recipe(ElementType::Int8, striped.clone().dims(), vec![striped], Codes { scales })
}

struct Codes {
    scales: Vec<f32>,
}

impl Recipe for Codes {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let part = sources[0].part(block)?;
        let weights = singles(&part).ok_or(io::ErrorKind::Unsupported)?;
        let (scales, run) = (&self.scales[block.0[2].clone()], block.0[3].len());
        let mut codes = Vec::with_capacity(weights.len());
        for row in weights.chunks_exact(scales.len() * run) {
            // Runs of one element get a loop of their own, which the compiler vectorizes.
            if run == 1 {
                codes.extend(row.iter().zip(scales).map(|(&weight, &scale)| code(weight, scale)));
                continue;
            }
            for (run, &scale) in row.chunks_exact(run).zip(scales) {
                codes.extend(run.iter().map(|&weight| code(weight, scale)));
            }
        }
        Ok(codes.into())
    }
}

fn code(weight: f32, scale: f32) -> u8 {
    nearest_byte(at_most(at_least(weight / scale, -LARGEST_CODE), LARGEST_CODE))
}
