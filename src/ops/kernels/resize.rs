//! The kernel of `Resize` and `Upsample`.
//!
//! Each output index maps to a coordinate in the input, axis by axis. `nearest` takes the element there,
//! and the other modes weigh the elements around it:
//!
//! ```text
//! input     0       1       2       3
//! output      0   1   2   3   4   5        output 2 is at 1.25: 0.75 of input 1, and 0.25 of input 2
//! ```
//!
//! Runtimes compute coordinates in single precision. Where that could change a choice, the kernel declines.

use super::number::Number;
use super::{Operand, Wanted, around, finite};
use crate::ir::Tensor;
use crate::ops::Call;
use crate::ops::forms::{Extent, Form, Resize};

/// How far single precision may move a coordinate, for each element of the axis.
const SLACK: f64 = 4.0 * f32::EPSILON as f64;

/// How one axis is resized.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    axis: usize,
    input: usize,
    output: usize,
    scale: f64,
    /// The part of the input that `tf_crop_and_resize` takes, as fractions.
    region: [f64; 2],
    resize: &'a Resize,
}

/// A place in the input, by exact arithmetic and by a runtime's.
#[derive(Clone, Copy)]
struct Coordinate {
    exact: f64,
    single: f64,
    slack: f64,
}

impl Coordinate {
    /// Whether every runtime finds the coordinate on the same side of `edge`, or on it.
    fn is_clear_of(self, edge: f64) -> bool {
        (self.exact - edge).abs() > self.slack || self.exact == edge && self.single == edge
    }
}

impl<'a> Stretch<'a> {
    /// The axes that change.
    fn all_of(call: &Call, resize: &'a Resize, wanted: &Wanted) -> Option<Vec<Self>> {
        let dims = call.constant(0)?.dims();
        let (axes, transformation) = (&resize.axes, resize.coordinates());
        let is_cubic = call.attributes.string("mode") == Some("cubic");
        let regions = match transformation {
            // With these filters, ONNX Runtime extrapolates in other places for some layouts.
            "tf_crop_and_resize" if is_cubic || call.flag("antialias") => return None,
            "tf_crop_and_resize" => finite(call.constant(1)?)?,
            _ => [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat(),
        };
        let scales = scales(call, axes, wanted)?;
        if regions.len() != 2 * axes.len() || scales.len() != axes.len() {
            return None;
        }
        let mut stretches = Vec::new();
        for (index, (&axis, scale)) in axes.iter().zip(scales).enumerate() {
            let (input, output) = (dims[axis] as usize, wanted.dims[axis] as usize);
            let region = [regions[index], regions[axes.len() + index]];
            let stretch = Stretch { axis, input, output, scale, region, resize };
            if !stretch.is_agreed() {
                return None;
            }
            if scale != 1.0 {
                stretches.push(stretch);
            }
        }
        Some(stretches)
    }

    /// Whether the standard and ONNX Runtime map this axis alike.
    fn is_agreed(&self) -> bool {
        let is_whole = (self.scale * self.input as f64 / self.output as f64 - 1.0).abs() < SLACK;
        match self.resize.coordinates() {
            // ONNX Runtime leaves an axis with a scale of 1 alone.
            "tf_half_pixel_for_nn" if self.scale == 1.0 => self.input == 1,
            _ if self.scale == 1.0 => self.region == [0.0, 1.0],
            // Some of its kernels do the same to any axis that keeps its length.
            _ if self.input == self.output => false,
            // The standard's reference divides by the length before it is rounded down.
            "align_corners" | "tf_crop_and_resize" => is_whole,
            _ => true,
        }
    }

    fn coordinate(&self, index: usize) -> Option<Coordinate> {
        let exact = self.transformed(index as f64, |x| x)?;
        let single = self.transformed(index as f64, |x| f64::from(x as f32))?;
        Some(Coordinate { exact, single, slack: SLACK * self.input as f64 })
    }

    /// The standard's formulas, with `round` where ONNX Runtime rounds.
    fn transformed(&self, index: f64, round: fn(f64) -> f64) -> Option<f64> {
        let (input, output, scale) = (self.input as f64, self.output as f64, round(self.scale));
        let center = round((index + 0.5) / scale);
        let [start, end] = self.region;
        Some(round(match self.resize.coordinates() {
            "pytorch_half_pixel" | "align_corners" if self.output == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => center - 0.5,
            "half_pixel_symmetric" => {
                let adjustment = round(output / round(scale * input));
                round(input / 2.0 * round(1.0 - adjustment)) + (index + 0.5) / scale - 0.5
            }
            "tf_half_pixel_for_nn" => center,
            "asymmetric" => index / scale,
            "align_corners" => round(index * (input - 1.0)) / (output - 1.0),
            "tf_crop_and_resize" if self.output == 1 => 0.5 * round(start + end) * (input - 1.0),
            "tf_crop_and_resize" => {
                let offset = round(round(index * round(end - start)) * (input - 1.0));
                round(start * (input - 1.0)) + round(offset / (output - 1.0))
            }
            _ => return None,
        }))
    }

    /// Whether the output has `extrapolation_value` there.
    fn is_outside(&self, at: Coordinate) -> Option<bool> {
        let last = (self.input - 1) as f64;
        if self.resize.coordinates() != "tf_crop_and_resize" {
            return Some(false);
        }
        (at.is_clear_of(0.0) && at.is_clear_of(last)).then_some(at.exact < 0.0 || at.exact > last)
    }

    /// The index that `nearest` takes.
    fn nearest(&self, at: Coordinate) -> Option<usize> {
        let (edge, round): (f64, fn(f64) -> f64) = match self.resize.rounding() {
            "floor" => (at.exact.round(), f64::floor),
            "ceil" => (at.exact.round(), f64::ceil),
            "round_prefer_floor" => (at.exact.floor() + 0.5, |x| (x - 0.5).ceil()),
            "round_prefer_ceil" => (at.exact.floor() + 0.5, |x| (x + 0.5).floor()),
            _ => return None,
        };
        // In the old opsets, ONNX Runtime rounds up when it shrinks and others round down.
        if self.resize.is_upsample && self.scale < 1.0 && at.exact != edge {
            return None;
        }
        let index = |x: f64| (round(x) as usize).min(self.input - 1);
        let has_one_choice = index(at.exact - at.slack) == index(at.exact + at.slack);
        (has_one_choice || at.is_clear_of(edge)).then(|| index(at.exact))
    }

    /// The indices that `linear` or `cubic` reads, and their weights.
    fn weights(&self, call: &Call, at: Coordinate) -> Option<Vec<(usize, f64)>> {
        let is_cubic = call.attributes.string("mode") == Some("cubic");
        let a = f64::from(call.attributes.float("cubic_coeff_a").unwrap_or(-0.75));
        let filter = |distance: f64| match distance {
            x if !is_cubic => (1.0 - x).max(0.0),
            x if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            x if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 0.0,
        };
        // Against aliasing, the filter widens by as much as the axis shrinks.
        let width = if call.flag("antialias") { self.scale.recip().max(1.0) } else { 1.0 };
        let reach = if is_cubic { 2.0 * width } else { width };
        let (last, excludes_outside) = (self.input as i64 - 1, call.flag("exclude_outside"));
        let mut weights = Vec::new();
        for index in (at.exact - reach).ceil() as i64..=(at.exact + reach).floor() as i64 {
            if !excludes_outside || (0..=last).contains(&index) {
                weights
                    .push((index.clamp(0, last) as usize, filter((index as f64 - at.exact).abs() / width)));
            }
        }
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        weights.iter_mut().for_each(|(_, weight)| *weight /= total);
        (total > at.slack).then_some(weights)
    }
}

/// The scale of each of these axes, as stated or as the sizes imply.
fn scales(call: &Call, axes: &[usize], wanted: &Wanted) -> Option<Vec<f64>> {
    if let Extent::Scales(stated) = Extent::read(call) {
        return stated.iter().map(|&scale| scale.is_finite().then_some(scale.into())).collect();
    }
    let dims = call.constant(0)?.dims();
    let pick = match call.attributes.string("keep_aspect_ratio_policy") {
        Some("not_larger") => f64::min,
        Some("not_smaller") => f64::max,
        _ => return Some(axes.iter().map(|&axis| wanted.dims[axis] as f64 / dims[axis] as f64).collect()),
    };
    let sizes = call.constant(3)?.ints()?;
    let common = sizes.iter().zip(axes).map(|(&size, &axis)| size as f64 / dims[axis] as f64).reduce(pick)?;
    Some(vec![common; axes.len()])
}

pub fn resize(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = call.constant(0)?;
    let fill = f64::from(call.attributes.float("extrapolation_value").unwrap_or(0.0));
    if input.count() == 0 || !fill.is_finite() {
        return None;
    }
    let resize = Resize::read(call)?;
    let mut stretches = Stretch::all_of(call, &resize, wanted)?;
    // Shrinking first keeps each step no larger than the input or the output.
    stretches.sort_by_key(|stretch| stretch.output > stretch.input);
    match resize.mode() {
        "nearest" if !call.flag("antialias") => pick(call, &stretches, fill, wanted),
        // Runtimes round interpolated integers in different ways.
        "linear" | "cubic" if wanted.element.is_float() => interpolate(call, &stretches, fill, wanted),
        _ => None,
    }
}

fn pick(call: &Call, stretches: &[Stretch], fill: f64, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let (mut bytes, mut dims) = (input.bytes.to_vec(), input.dims.to_vec());
    for stretch in stretches {
        let (outer, _, inner) = around(&dims, stretch.axis);
        let run = inner * input.width;
        let (mut picked, mut filled) = (vec![0; outer * stretch.output * run], Vec::new());
        for index in 0..stretch.output {
            let at = stretch.coordinate(index)?;
            let targets = picked.chunks_exact_mut(run).skip(index).step_by(stretch.output);
            if stretch.is_outside(at)? {
                filled.clear();
                f64::write(&vec![fill; inner], wanted.element, &mut filled)?;
                targets.for_each(|target| target.copy_from_slice(&filled));
                continue;
            }
            let sources = bytes.chunks_exact(run).skip(stretch.nearest(at)?).step_by(stretch.input);
            targets.zip(sources).for_each(|(target, source)| target.copy_from_slice(source));
        }
        (bytes, dims[stretch.axis]) = (picked, stretch.output as u64);
    }
    wanted.of_bytes(bytes)
}

fn interpolate(call: &Call, stretches: &[Stretch], fill: f64, wanted: &Wanted) -> Option<Tensor> {
    let input = call.constant(0)?;
    let (mut values, mut dims) = (finite(input)?, input.dims().to_vec());
    for stretch in stretches {
        let (outer, _, inner) = around(&dims, stretch.axis);
        let mut resized = vec![0.0; outer * stretch.output * inner];
        for index in 0..stretch.output {
            let at = stretch.coordinate(index)?;
            let targets = resized.chunks_exact_mut(inner).skip(index).step_by(stretch.output);
            if stretch.is_outside(at)? {
                targets.for_each(|target| target.fill(fill));
                continue;
            }
            let weights = stretch.weights(call, at)?;
            for (target, block) in targets.zip(values.chunks_exact(stretch.input * inner)) {
                for &(source, weight) in &weights {
                    target.iter_mut().zip(&block[source * inner..]).for_each(|(sum, x)| *sum += weight * x);
                }
            }
        }
        (values, dims[stretch.axis]) = (resized, stretch.output as u64);
    }
    wanted.of_numbers(&values)
}
