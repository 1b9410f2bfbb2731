//! Multiplies weights by a factor for each channel.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use crate::ir::{Block, ElementType, Recipe, Tensor};
use crate::ops::floats::channel_peaks;
use crate::ops::numbers::{Precision, tensor_of};

/// How a weight's elements belong to channels. They lie as `[groups, rows, channels / groups, run]`,
/// and the first and third of these axes give the channel.
#[derive(Clone, Copy)]
pub(super) struct Striping {
    pub groups: usize,
    pub rows: usize,
    pub run: usize,
}

impl Striping {
    /// The channel of the element with this number, among so many channels.
    pub fn channel(self, element: usize, channels: usize) -> usize {
        let (run, columns) = (element / self.run, channels / self.groups);
        run / columns / self.rows * columns + run % columns
    }

    /// `None` if a product is not finite, or if the products are too small to keep their precision.
    pub fn scale(self, weights: &Tensor, factors: &[f64]) -> Option<Tensor> {
        if factors.is_empty() || !factors.len().is_multiple_of(self.groups) || weights.count() == 0 {
            return None;
        }
        let dims = [self.groups, self.rows, factors.len() / self.groups, self.run].map(|size| size as u64);
        let striped = weights.reshaped(&dims)?;
        if !stays_in_range(weights.element(), &channel_peaks(&striped).ok()?, factors) {
            return None;
        }
        Tensor::from_recipe(weights.element(), &dims, vec![striped], Scaled(factors.into()))?
            .reshaped(weights.dims())
    }
}

/// The channels that each row of a block of striped weights has, and the number of elements in a run.
fn rows_of(striped: &Tensor, block: &Block) -> (impl Iterator<Item = Range<usize>> + use<>, usize) {
    let [groups, rows, columns, run] = std::array::from_fn(|axis| block.0[axis].clone());
    let group_channels = striped.dims()[2] as usize;
    let channels =
        move |group: usize| group * group_channels + columns.start..group * group_channels + columns.end;
    (groups.flat_map(move |group| std::iter::repeat_n(channels(group), rows.len())), run.len())
}

fn stays_in_range(element: ElementType, peaks: &[f64], factors: &[f64]) -> bool {
    let mut scaled = peaks.iter().zip(factors).map(|(peak, factor)| ((peak * factor).abs(), factor.abs()));
    if element == ElementType::Float {
        // Trained models have dead channels of any smallness, so only the tensor as a whole must stay in range.
        let largest = f32::from_bits(scaled.fold(0, |bits, (peak, _)| bits.max((peak as f32).to_bits())));
        let is_zero = [peaks, factors].iter().any(|numbers| numbers.iter().all(|&number| number == 0.0));
        return largest.is_normal() || largest == 0.0 && is_zero;
    }
    let Some(limits) = Precision::of(element) else { return false };
    scaled.all(|(peak, factor)| {
        peak <= limits.largest && (peak >= limits.least_normal || peak == 0.0 || factor >= 1.0)
    })
}

/// Striped weights, times a factor for each channel.
struct Scaled(Vec<f64>);

impl Scaled {
    fn multiply<T>(&self, striped: &Tensor, block: &Block, values: &mut [T], times: impl Fn(&mut T, f64)) {
        let (rows, run) = rows_of(striped, block);
        for (channels, row) in rows.zip(values.chunks_exact_mut(block.0[2].len() * run)) {
            if run == 1 {
                row.iter_mut().zip(&self.0[channels]).for_each(|(x, &factor)| times(x, factor));
                continue;
            }
            for (run, &factor) in row.chunks_exact_mut(run).zip(&self.0[channels]) {
                run.iter_mut().for_each(|x| times(x, factor));
            }
        }
    }
}

impl Recipe for Scaled {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let striped = &sources[0];
        if striped.element() == ElementType::Float {
            let mut bytes = Vec::from(striped.read(block)?);
            let times = |x: &mut [u8; 4], factor| {
                *x = ((f64::from(f32::from_le_bytes(*x)) * factor) as f32).to_le_bytes()
            };
            self.multiply(striped, block, bytes.as_chunks_mut().0, times);
            return Ok(bytes.into());
        }
        let mut values = striped.part(block)?.floats().ok_or(io::ErrorKind::Unsupported)?;
        self.multiply(striped, block, &mut values, |x, factor| *x *= factor);
        let scaled =
            tensor_of(striped.element(), &block.dims(), &values).ok_or(io::ErrorKind::Unsupported)?;
        scaled.read(&Block::whole(scaled.dims()))
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    const PLAIN: Striping = Striping { groups: 1, rows: 1, run: 1 };

    #[test]
    fn each_group_has_its_own_factors() {
        let striping = Striping { groups: 2, rows: 2, run: 2 };
        let expected = [1., 1., 2., 2., 1., 1., 2., 2., 3., 3., 4., 4., 3., 3., 4., 4.];
        for element in [ElementType::Float, ElementType::Float16, ElementType::Double] {
            let ones = tensor_of(element, &[4, 2, 2], &[1.0; 16]).unwrap();
            assert_eq!(striping.scale(&ones, &[1., 2., 3., 4.]).unwrap().floats().unwrap(), expected);
        }
    }

    #[test]
    fn every_block_of_a_large_weight_is_checked_and_scaled() {
        let (striping, factors) = (Striping { groups: 2, rows: 3, run: 40_000 }, [1., 2., 3., 4.]);
        for element in [ElementType::Float, ElementType::Float16] {
            let mut values = vec![1.0; 480_000];
            let scaled = striping.scale(&tensor_of(element, &[480_000], &values).unwrap(), &factors).unwrap();
            let expected = (0..480_000).map(|place| factors[place / 240_000 * 2 + place / 40_000 % 2]);
            assert!(scaled.floats().unwrap().into_iter().eq(expected));
            values[479_999] = Precision::of(element).unwrap().largest / 2.0;
            assert!(striping.scale(&tensor_of(element, &[480_000], &values).unwrap(), &factors).is_none());
        }
    }

    #[test]
    fn products_must_stay_in_range() {
        let singles = Tensor::vector(vec![1e-20f32, 1e20]);
        assert!(PLAIN.scale(&singles, &[1.0, 1e20]).is_none());
        assert!(PLAIN.scale(&singles, &[f64::NAN, 1.0]).is_none());
        assert!(PLAIN.scale(&singles, &[1e-40, 1e-70]).is_none());
        assert!(PLAIN.scale(&singles, &[1e-40, 1.0]).is_some());
        let halves = Tensor::vector(vec![f16::from_f32(0.01), f16::from_f32(100.0)]);
        assert!(PLAIN.scale(&halves, &[1.0, 1000.0]).is_none());
        assert!(PLAIN.scale(&halves, &[0.001, 1.0]).is_none());
        assert!(PLAIN.scale(&halves, &[0.0, 600.0]).is_some());
    }
}
