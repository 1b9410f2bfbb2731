//! Multiplies weights by a factor for each channel.

use super::matching::{float_tensor, precision};
use crate::ir::{ElementType, Tensor};

/// How a weight's elements belong to channels. They lie as `[groups, rows, channels / groups, run]`,
/// and the first and third of these axes give the channel.
#[derive(Clone, Copy)]
pub(super) struct Striping {
    pub groups: usize,
    pub rows: usize,
    pub run: usize,
}

impl Striping {
    /// Calls `visit` with the index of a group's first channel, and each of the group's rows.
    fn each_row<T>(self, values: &mut [T], channels: usize, mut visit: impl FnMut(usize, &mut [T])) {
        let columns = channels / self.groups;
        for (index, row) in values.chunks_exact_mut(columns * self.run).enumerate() {
            visit(index / self.rows * columns, row);
        }
    }

    fn fits(self, weights: &Tensor, channels: usize) -> bool {
        let count = self.rows.checked_mul(channels).and_then(|count| count.checked_mul(self.run));
        let is_whole = count.is_some_and(|count| count > 0 && count as u64 == weights.count());
        is_whole && channels.checked_rem(self.groups) == Some(0)
    }

    /// `None` if a product is not finite, or if the products are too small to keep their precision.
    pub fn scale(self, weights: &Tensor, factors: &[f64]) -> Option<Tensor> {
        if !self.fits(weights, factors.len()) {
            return None;
        }
        match weights.element() {
            ElementType::Float => self.scale_singles(weights, factors),
            _ => self.scale_any(weights, factors),
        }
    }

    /// The usual case, in loops that the compiler vectorizes. Trained models have dead channels of any
    /// smallness, so only the tensor as a whole must stay in range.
    fn scale_singles(self, weights: &Tensor, factors: &[f64]) -> Option<Tensor> {
        let mut values = weights.values::<f32>()?.into_owned();
        // Without the sign, the bits of floats are in the order of their sizes, with NaN above all.
        let peak =
            |values: &[f32]| f32::from_bits(values.iter().fold(0, |peak, x| peak.max(x.abs().to_bits())));
        let times = |value: &mut f32, factor: f64| *value = (f64::from(*value) * factor) as f32;
        self.each_row(&mut values, factors.len(), |first, row| {
            if self.run == 1 {
                row.iter_mut().zip(&factors[first..]).for_each(|(value, &factor)| times(value, factor));
            } else {
                for (run, &factor) in row.chunks_exact_mut(self.run).zip(&factors[first..]) {
                    run.iter_mut().for_each(|value| times(value, factor));
                }
            }
        });
        let largest = peak(&values);
        let is_zero = || {
            factors.iter().all(|&factor| factor == 0.0)
                || weights.values().is_some_and(|old| peak(&old) == 0.0)
        };
        (largest.is_normal() || largest == 0.0 && is_zero()).then(|| Tensor::new(weights.dims(), values))?
    }

    fn scale_any(self, weights: &Tensor, factors: &[f64]) -> Option<Tensor> {
        let limits = precision(weights.element())?;
        let (mut values, mut peaks) = (weights.floats()?, vec![0.0f64; factors.len()]);
        self.each_row(&mut values, factors.len(), |first, row| {
            for (channel, run) in (first..).zip(row.chunks_exact_mut(self.run)) {
                for value in run {
                    *value *= factors[channel];
                    peaks[channel] =
                        peaks[channel].max(if value.is_nan() { f64::INFINITY } else { value.abs() });
                }
            }
        });
        let is_in_range = |(&peak, factor): (&f64, &f64)| {
            peak <= limits.largest && (peak >= limits.least_normal || peak == 0.0 || factor.abs() >= 1.0)
        };
        peaks
            .iter()
            .zip(factors)
            .all(is_in_range)
            .then(|| float_tensor(weights.element(), weights.dims(), &values))?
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
            let ones = float_tensor(element, &[4, 2, 2], &[1.0; 16]).unwrap();
            assert_eq!(striping.scale(&ones, &[1., 2., 3., 4.]).unwrap().floats().unwrap(), expected);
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
