//! Rounds a weight. It is read once now, for its range and its scales, and once more while the codes are saved.

mod blocks;
mod channels;
mod search;

use std::io;

use half::f16;

pub(super) use search::BLOCK;

use super::plan::Plan;
use super::refusal::Refusal;
use crate::ir::{ElementType, Tensor};
use crate::ops::numbers::Precision;
use crate::ops::{self, floats};
use crate::options::WeightType;

/// A code times its scale can be twice the largest weight, and must not overflow. This also leaves masks alone.
const HEADROOM: f64 = 4.0;
/// In a sum with this, a float below 2^22 loses its fraction. The last bits then hold it as an integer.
/// Unlike `round` and `as`, that vectorizes on every processor.
const ROUNDER: f32 = 12_582_912.0;

/// In the layout that the plan asks for.
pub(super) struct Rounded {
    pub codes: Tensor,
    pub scales: Option<Tensor>,
    pub zero_points: Option<Tensor>,
}

pub(super) fn round(plan: &Plan) -> io::Result<Result<Rounded, Refusal>> {
    let weight = match plan.tensor.element() {
        ElementType::Double => made(ops::cast(&plan.tensor, ElementType::Float))?,
        _ => plan.tensor.clone(),
    };
    if plan.weight_type == WeightType::Int4 {
        return round_blocks(plan, &weight);
    }
    let striped = made(channels::striped(&weight, plan.channel_axis))?;
    let peaks = floats::channel_peaks(&striped)?;
    let peak = f64::from_bits(peaks.iter().map(|peak| peak.to_bits()).max().unwrap_or(0));
    if let Some(refusal) = range_fault(plan, peak) {
        return Ok(Err(refusal));
    }
    if plan.weight_type == WeightType::Float16 {
        let codes = made(ops::cast(&weight, ElementType::Float16))?;
        return Ok(Ok(Rounded { codes, scales: None, zero_points: None }));
    }
    let scales = channels::scales(&peaks, plan.wide);
    let codes = made(channels::codes(striped, scales.clone()).and_then(|it| it.reshaped(weight.dims())))?;
    let scales = made(floats::of_singles(plan.wide, &[peaks.len() as u64], scales.into()))?;
    Ok(Ok(Rounded { codes: turned(codes, plan.is_flipped)?, scales: Some(scales), zero_points: None }))
}

fn round_blocks(plan: &Plan, weight: &Tensor) -> io::Result<Result<Rounded, Refusal>> {
    let matrix = turned(weight.clone(), plan.channel_axis == 0)?;
    let grids = blocks::Grids::fitting(&matrix, plan.wide)?;
    if let Some(refusal) = range_fault(plan, grids.peak.into()) {
        return Ok(Err(refusal));
    }
    let stored = |tensor| turned(tensor, plan.stored_axis() == 0);
    let packed = |tensor| made(stored(tensor)?.packed(ElementType::Uint4));
    Ok(Ok(Rounded {
        codes: packed(made(grids.codes(matrix))?)?,
        scales: Some(stored(grids.scales)?),
        zero_points: Some(packed(grids.zero_points)?),
    }))
}

fn range_fault(plan: &Plan, peak: f64) -> Option<Refusal> {
    if !peak.is_finite() {
        return Some(Refusal::NotFinite);
    }
    let fits = if plan.weight_type == WeightType::Float16 {
        let limits = Precision::of(ElementType::Float16)?;
        peak == 0.0 || (limits.least_normal..=limits.largest).contains(&peak)
    } else {
        let elements = plan.reads.iter().map(|read| read.element).chain([plan.wide]);
        elements.filter_map(Precision::of).all(|limits| peak * HEADROOM <= limits.largest)
    };
    (!fits).then_some(Refusal::OutOfRange)
}

/// The least scale from this one on that the type holds. Some runtimes take no scale of 0, which any other can replace.
fn storable(scale: f32, element: ElementType) -> f32 {
    if scale == 0.0 {
        return 1.0;
    }
    if element != ElementType::Float16 {
        return scale.max(f32::MIN_POSITIVE);
    }
    let nearest = f16::from_f32(scale);
    if nearest.to_f32() >= scale { nearest } else { f16::from_bits(nearest.to_bits() + 1) }.to_f32()
}

fn turned(matrix: Tensor, turns: bool) -> io::Result<Tensor> {
    if turns { made(ops::transposed(&matrix, &[1, 0])) } else { Ok(matrix) }
}

/// A small tensor is computed at once, which fails only if its source cannot be read.
fn made(tensor: Option<Tensor>) -> io::Result<Tensor> {
    tensor.ok_or_else(|| io::Error::other("a weight can no longer be read"))
}

/// Unlike `f32::clamp` and `f32::max`, these are single instructions, since they need not mind NaN.
fn at_least(number: f32, least: f32) -> f32 {
    if number > least { number } else { least }
}

fn at_most(number: f32, most: f32) -> f32 {
    if number < most { number } else { most }
}

fn nearest_integer(number: f32) -> f32 {
    number + ROUNDER - ROUNDER
}

/// The nearest integer, in two's complement.
fn nearest_byte(number: f32) -> u8 {
    (number + ROUNDER).to_bits() as u8
}
