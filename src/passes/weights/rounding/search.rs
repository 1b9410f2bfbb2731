//! Fits a grid of 16 points to each block, with less error than the textbook grid from its least to its largest.
//!
//! ```text
//! weights     x        x  x xx xxx x  x   x       x
//! textbook    |---|---|---|---0---|---|---|---|---|
//! finer        |--|--|--|--|--0--|--|--|--|--|--|       clips an outlier, and serves the rest better
//! ```
//!
//! A few grids are tried, the textbook's first. Each gives codes `q`, and the scale with the least squared error for
//! those is `Σqx / Σqq`, which leaves `Σxx - (Σqx)² / Σqq`. The best pair wins, so the error is never the larger.
//!
//! Neighbouring columns go through the same steps side by side. So the loops vectorize without any sum changing its
//! order, and every processor gives the same bits.

use std::array::from_fn;

use super::{at_least, at_most, nearest_byte, nearest_integer};

/// The elements that share a scale.
pub(in crate::passes::weights) const BLOCK: usize = 32;
pub(super) const LARGEST_CODE: f32 = 15.0;

/// How many steps each grid has from a block's least to its largest. More grids gain under a percent.
const STEPS: [f32; 4] = [LARGEST_CODE, 14.5, 15.5, 16.0];
const LANES: usize = 16;
/// A narrower block counts as this wide, so that the inverse is finite.
const LEAST_RANGE: f32 = 1e-36;

type Lanes = [f32; LANES];

/// One entry for each block, as `[blocks, columns]`.
pub(super) struct Fits {
    pub scales: Vec<f32>,
    pub zero_points: Vec<u8>,
    /// The largest magnitude, or NaN.
    pub peak: f32,
}

/// `weights` are rows of this many columns, and of whole blocks.
pub(super) fn fit(weights: &[f32], columns: usize) -> Fits {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been found to have AVX2.
        return unsafe { fit_with_avx2(weights, columns) };
    }
    fit_inline(weights, columns)
}

/// The same code with wider vectors, which takes half the time.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn fit_with_avx2(weights: &[f32], columns: usize) -> Fits {
    fit_inline(weights, columns)
}

#[inline(always)]
fn fit_inline(weights: &[f32], columns: usize) -> Fits {
    let (mut scales, mut zero_points) = (Vec::new(), Vec::new());
    for band in weights.chunks_exact(BLOCK * columns) {
        for left in (0..columns).step_by(LANES) {
            let (mut block, width) = ([[0.0; LANES]; BLOCK], LANES.min(columns - left));
            for (lanes, row) in block.iter_mut().zip(band.chunks_exact(columns)) {
                match row[left..].first_chunk() {
                    Some(whole) => *lanes = *whole,
                    None => lanes[..width].copy_from_slice(&row[left..]),
                }
            }
            let (best_scales, best_zero_points) = fit_lanes(&mut block);
            scales.extend(&best_scales[..width]);
            zero_points.extend(best_zero_points[..width].iter().map(|&point| nearest_byte(point)));
        }
    }
    // Without the sign, the bits of floats are in the order of their sizes, with NaN above all.
    let peak = weights.iter().map(|weight| weight.abs().to_bits().cast_signed()).fold(0, i32::max);
    Fits { scales, zero_points, peak: f32::from_bits(peak.cast_unsigned()) }
}

/// The scale and the zero point of each lane.
#[inline(always)]
fn fit_lanes(block: &mut [Lanes; BLOCK]) -> (Lanes, Lanes) {
    let (mut least, mut largest) = ([0.0; LANES], [0.0; LANES]);
    for row in &*block {
        least = from_fn(|lane| at_most(row[lane], least[lane]));
        largest = from_fn(|lane| at_least(row[lane], largest[lane]));
    }
    // In units of the range, no square overflows or vanishes.
    let range: Lanes = from_fn(|lane| at_least(largest[lane] - least[lane], LEAST_RANGE));
    let unit: Lanes = from_fn(|lane| range[lane].recip());
    for row in &mut *block {
        *row = from_fn(|lane| row[lane] * unit[lane]);
    }
    let middle: Lanes = from_fn(|lane| (least[lane] + largest[lane]) * unit[lane] / 2.0);

    let (mut best_gain, mut best_scale, mut best_zero_point) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
    for steps in STEPS {
        let centred = |lane: usize| nearest_integer(LARGEST_CODE / 2.0 - middle[lane] * steps);
        let zero_point = from_fn(|lane| at_most(at_least(centred(lane), 0.0), LARGEST_CODE));
        let (products, squares) = sums(block, steps, &zero_point);
        for lane in 0..LANES {
            // A sum of squares of integers is below 1 only if all are 0.
            let scale = products[lane] / at_least(squares[lane], 1.0);
            let gain = scale * products[lane];
            let is_better = gain > best_gain[lane];
            best_gain[lane] = if is_better { gain } else { best_gain[lane] };
            best_scale[lane] = if is_better { scale } else { best_scale[lane] };
            best_zero_point[lane] = if is_better { zero_point[lane] } else { best_zero_point[lane] };
        }
    }
    (from_fn(|lane| best_scale[lane] * range[lane]), best_zero_point)
}

/// `Σqx` and `Σqq`, where `q` is the code less the zero point.
#[inline(always)]
fn sums(block: &[Lanes; BLOCK], steps: f32, zero_point: &Lanes) -> (Lanes, Lanes) {
    let (mut products, mut squares) = ([0.0; LANES], [0.0; LANES]);
    for row in block {
        for lane in 0..LANES {
            let (lowest, highest) = (-zero_point[lane], LARGEST_CODE - zero_point[lane]);
            let code = at_most(at_least(nearest_integer(row[lane] * steps), lowest), highest);
            products[lane] += code * row[lane];
            squares[lane] += code * code;
        }
    }
    (products, squares)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_gives_the_same_grids() {
        let weights: Vec<f32> = (0..2 * BLOCK * 21).map(|number| libm::tanf(number as f32)).collect();
        let (best, plain) = (fit(&weights, 21), fit_inline(&weights, 21));
        assert_eq!(best.scales.len(), 2 * 21);
        assert_eq!((best.scales, best.zero_points, best.peak), (plain.scales, plain.zero_points, plain.peak));
    }
}
