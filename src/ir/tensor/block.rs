//! Blocks: the parts in which a large tensor is read and computed.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::strided::{Axis, merged, places, row_major};

/// So many elements may be read to keep only a few of them.
const SPARE_ELEMENTS: usize = 1 << 20;

/// A range of indices for each axis of a tensor, none of them empty. Its elements are in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block(pub Vec<Range<usize>>);

impl Block {
    pub fn whole(dims: &[u64]) -> Self {
        Block(dims.iter().map(|&size| 0..size as usize).collect())
    }

    pub fn dims(&self) -> Vec<u64> {
        self.0.iter().map(|range| range.len() as u64).collect()
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    /// The same block, but for its range on one axis.
    pub fn with(&self, axis: usize, range: Range<usize>) -> Block {
        let mut block = self.clone();
        block.0[axis] = range;
        block
    }

    /// The number of its first element in a tensor of these dimensions, and the walk over all of them.
    pub(super) fn walk(&self, dims: &[u64]) -> (usize, Vec<Axis>) {
        let (mut first, mut axes) = (0, row_major(dims));
        for (axis, range) in axes.iter_mut().zip(&self.0) {
            first += range.start * axis.stride as usize;
            axis.length = range.len();
        }
        (first, axes)
    }

    /// The same walk over runs of adjacent elements, and the number of elements in a run.
    pub(super) fn runs(&self, dims: &[u64]) -> (usize, Vec<Axis>, usize) {
        let (first, axes) = self.walk(dims);
        let mut axes = merged(&axes);
        let run = axes.pop_if(|axis| axis.stride == 1).map_or(1, |axis| axis.length);
        (first, axes, run)
    }

    /// Writes its bytes to their places in a tensor of these dimensions.
    pub fn paste(&self, bytes: &[u8], width: usize, dims: &[u64], target: &mut [u8]) {
        let (first, axes, run) = self.runs(dims);
        for (place, run) in places(first, &axes).zip(bytes.chunks_exact(run * width)) {
            target[place * width..][..run.len()].copy_from_slice(run);
        }
    }

    /// The block that `part` is, if its indices count from this one's first.
    pub(super) fn within(&self, part: &Block) -> Block {
        Block(
            self.0
                .iter()
                .zip(&part.0)
                .map(|(own, part)| own.start + part.start..own.start + part.end)
                .collect(),
        )
    }

    /// Its bytes, from those of the parts that lie side by side along an axis.
    pub fn join(&self, axis: usize, mut parts: Vec<Bytes>) -> Bytes {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let rows: usize = self.0[..axis].iter().map(Range::len).product();
        let mut bytes = Vec::with_capacity(parts.iter().map(Bytes::len).sum());
        for row in 0..rows {
            for part in &parts {
                let length = part.len() / rows;
                bytes.extend_from_slice(&part[row * length..][..length]);
            }
        }
        bytes.into()
    }

    /// Whether `cover` is too much to hold in memory for the sake of this block.
    pub fn is_dwarfed_by(&self, cover: &Block) -> bool {
        cover.count() > self.count() + SPARE_ELEMENTS
    }

    /// Its bytes, from those of its two halves along an axis that has two indices or more.
    pub fn by_halves(&self, axis: usize, read: impl Fn(&Block) -> io::Result<Bytes>) -> io::Result<Bytes> {
        let Range { start, end } = self.0[axis];
        let middle = start.midpoint(end);
        Ok(self
            .join(axis, vec![read(&self.with(axis, start..middle))?, read(&self.with(axis, middle..end))?]))
    }
}

/// A tensor cut into blocks of one shape, which are smaller only at its ends.
pub(crate) struct Blocks {
    /// The size of each axis, and how much of it a block takes.
    axes: Vec<(usize, usize)>,
}

impl Blocks {
    /// Blocks that follow each other in the tensor's bytes. One axis is cut into steps: those before it are
    /// taken an index at a time, and those after it whole.
    pub fn rows(dims: &[u64], most_elements: usize) -> Self {
        let (mut axes, mut room) = (Vec::new(), most_elements);
        for &size in dims.iter().rev() {
            let step = room.min(size as usize).max(1);
            room /= step;
            axes.push((size as usize, step));
        }
        axes.reverse();
        Blocks { axes }
    }

    /// Blocks that are about as long on every axis, so that they have long rows however they are transposed.
    pub fn tiles(dims: &[u64], most_elements: usize) -> Self {
        let mut axes: Vec<_> = dims.iter().map(|&size| (size as usize, size.max(1) as usize)).collect();
        while axes.iter().map(|(_, step)| step).product::<usize>() > most_elements
            && let Some((_, longest)) = axes.iter_mut().max_by_key(|(_, step)| *step)
        {
            *longest = longest.div_ceil(2);
        }
        Blocks { axes }
    }

    /// Blocks that are this long on each axis.
    pub fn of_size(dims: &[u64], steps: &[usize]) -> Self {
        Blocks { axes: dims.iter().zip(steps).map(|(&size, &step)| (size as usize, step)).collect() }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|(size, step)| size.div_ceil(*step)).product()
    }

    pub fn get(&self, mut number: usize) -> Block {
        let mut ranges = vec![0..0; self.axes.len()];
        for (range, &(size, step)) in ranges.iter_mut().zip(&self.axes).rev() {
            let start = number % size.div_ceil(step) * step;
            number /= size.div_ceil(step);
            *range = start..size.min(start + step);
        }
        Block(ranges)
    }

    pub fn iter(&self) -> impl Iterator<Item = Block> {
        (0..self.count()).map(|number| self.get(number))
    }
}
