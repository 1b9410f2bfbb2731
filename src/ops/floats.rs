//! Whole blocks of floats at a time: conversions, and the largest magnitude in each channel.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use half::{bf16, f16};

use crate::ir::{Block, ElementType, Recipe, Tensor};
use crate::parallel;

/// The elements of a tensor of 16- or 32-bit floats, exactly.
pub(crate) fn singles(tensor: &Tensor) -> Option<Cow<'_, [f32]>> {
    match tensor.element() {
        ElementType::Float16 => Some(tensor.values::<f16>()?.to_f32_vec().into()),
        ElementType::Bfloat16 => Some(tensor.values::<bf16>()?.to_f32_vec().into()),
        _ => tensor.values::<f32>(),
    }
}

/// The numbers, rounded to a type of 16- or 32-bit floats.
pub(crate) fn of_singles(element: ElementType, dims: &[u64], numbers: Cow<[f32]>) -> Option<Tensor> {
    match element {
        ElementType::Float => Tensor::new(dims, numbers.into_owned()),
        ElementType::Float16 => Tensor::new(dims, Vec::<f16>::from_f32_slice(&numbers)),
        ElementType::Bfloat16 => Tensor::new(dims, Vec::<bf16>::from_f32_slice(&numbers)),
        _ => None,
    }
}

/// The tensor in another type of floats. With a `limit`, no magnitude is larger.
pub(crate) fn rounded(tensor: &Tensor, element: ElementType, limit: Option<f32>) -> Option<Tensor> {
    let rounded = match tensor.count() {
        0 => Tensor::from_bytes(element, tensor.dims(), Bytes::new())?,
        _ => Tensor::from_recipe(element, tensor.dims(), vec![tensor.clone()], Rounded { element, limit })?,
    };
    Some(match tensor.label() {
        Some((name, notes)) => rounded.labelled(name.clone(), notes.clone()),
        None => rounded,
    })
}

struct Rounded {
    element: ElementType,
    limit: Option<f32>,
}

impl Recipe for Rounded {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let part = sources[0].part(block)?;
        let mut numbers = singles(&part).ok_or(io::ErrorKind::Unsupported)?;
        if let Some(limit) = self.limit {
            numbers.to_mut().iter_mut().for_each(|number| *number = number.clamp(-limit, limit));
        }
        let rounded = of_singles(self.element, part.dims(), numbers).ok_or(io::ErrorKind::Unsupported)?;
        rounded.read(&Block::whole(part.dims()))
    }
}

/// Where the finite numbers of a tensor lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    pub low: f64,
    pub high: f64,
    /// The smallest magnitude but zero, or infinity.
    pub least: f64,
}

impl Extent {
    pub fn peak(&self) -> f64 {
        self.low.abs().max(self.high.abs())
    }
}

/// `None` unless the tensor holds 16- or 32-bit floats that can be read.
pub(crate) fn extent(tensor: &Tensor) -> Option<Extent> {
    let (mut low, mut high, mut least) = (f32::INFINITY, f32::NEG_INFINITY, f32::INFINITY);
    if tensor.count() > 0 {
        let blocks = tensor.blocks();
        let of_block = |number| Some(block_extent(&singles(&tensor.part(&blocks.get(number)).ok()?)?));
        let take = |[block_low, block_high, block_least]: [f32; 3]| {
            (low, high, least) = (low.min(block_low), high.max(block_high), least.min(block_least));
            Ok(())
        };
        parallel::in_order(blocks.count(), |number| of_block(number).ok_or(()), take).ok()?;
    }
    if low > high {
        (low, high) = (0.0, 0.0);
    }
    Some(Extent { low: low.into(), high: high.into(), least: least.into() })
}

/// Each lane has extremes of its own, and each test is a plain comparison, so that the compiler vectorizes this.
fn block_extent(numbers: &[f32]) -> [f32; 3] {
    const LANES: usize = 16;
    const INFINITY: f32 = f32::INFINITY;
    let (mut low, mut high, mut least) = ([INFINITY; LANES], [-INFINITY; LANES], [INFINITY; LANES]);
    let (whole, rest) = numbers.as_chunks::<LANES>();
    let padded = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f32::NAN));
    for chunk in whole.iter().chain([&padded]) {
        for lane in 0..LANES {
            let number = if chunk[lane].abs() < INFINITY { chunk[lane] } else { f32::NAN };
            let size = if number == 0.0 { INFINITY } else { number.abs() };
            low[lane] = if number < low[lane] { number } else { low[lane] };
            high[lane] = if number > high[lane] { number } else { high[lane] };
            least[lane] = if size < least[lane] { size } else { least[lane] };
        }
    }
    let smallest = |lanes: [f32; LANES]| lanes.into_iter().fold(INFINITY, f32::min);
    [smallest(low), high.into_iter().fold(-INFINITY, f32::max), smallest(least)]
}

/// The largest magnitude in each channel, or a NaN if it has one. The floats lie as
/// `[groups, rows, channels / groups, run]`, and the first and third of these axes give the channel.
pub(crate) fn channel_peaks(striped: &Tensor) -> io::Result<Vec<f64>> {
    let (blocks, columns) = (striped.blocks(), striped.dims()[2] as usize);
    let mut peaks = vec![0f64; striped.dims()[0] as usize * columns];
    let of_block = |number| {
        let block = blocks.get(number);
        let found = block_peaks(&striped.part(&block)?).ok_or(io::ErrorKind::Unsupported)?;
        Ok((block, found))
    };
    parallel::in_order(blocks.count(), of_block, |(Block(ranges), found)| {
        let channels =
            ranges[0].clone().flat_map(|group| ranges[2].clone().map(move |at| group * columns + at));
        for (channel, peak) in channels.zip(found) {
            peaks[channel] = f64::from_bits(peaks[channel].to_bits().max(peak.to_bits()));
        }
        Ok::<(), io::Error>(())
    })?;
    Ok(peaks)
}

/// Without the sign, the bits of floats are in the order of their sizes, with NaN above all.
fn block_peaks(block: &Tensor) -> Option<Vec<f64>> {
    if block.element() == ElementType::Double {
        let peaks = largest(block.dims(), &block.values::<f64>()?, |x| x.abs().to_bits());
        return Some(peaks.into_iter().map(f64::from_bits).collect());
    }
    // Older processors compare vectors of signed integers only.
    let peaks = largest(block.dims(), &singles(block)?, |x| x.abs().to_bits().cast_signed());
    Some(peaks.into_iter().map(|bits| f32::from_bits(bits.cast_unsigned()).into()).collect())
}

fn largest<T, Bits: Copy + Default + Ord>(
    dims: &[u64],
    values: &[T],
    size: impl Fn(&T) -> Bits,
) -> Vec<Bits> {
    let [groups, rows, columns, run] = std::array::from_fn(|axis| dims[axis] as usize);
    let mut peaks = vec![Bits::default(); groups * columns];
    for (peaks, group) in peaks.chunks_exact_mut(columns).zip(values.chunks_exact(rows * columns * run)) {
        for row in group.chunks_exact(columns * run) {
            // Runs of one element get a loop of their own, which the compiler vectorizes.
            if run == 1 {
                peaks.iter_mut().zip(row).for_each(|(peak, x)| *peak = size(x).max(*peak));
                continue;
            }
            for (peak, run) in peaks.iter_mut().zip(row.chunks_exact(run)) {
                *peak = run.iter().map(&size).fold(*peak, Bits::max);
            }
        }
    }
    peaks
}
