//! Reads a block of a computed tensor that has been reshaped since.
//!
//! A reshape only merges and splits axes, so both shapes fall into groups with equal numbers of elements:
//!
//! ```text
//! computed as   [  6  | 4, 5 ]
//! read as       [ 2, 3 |  20  ]
//! ```
//!
//! In each group, the block lies between a first and a last element. The smallest block of the computed shape
//! that holds those spans is its cover. The cover is computed, and the block is picked from it.
//! A block whose cover is far larger than itself is read in halves.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::block::Block;
use super::recipe::Computed;
use super::strided::{self, Axis, row_major};

/// Rows that lie further apart than so many elements are computed one by one, without what is between them.
const LARGEST_GAP: usize = 1024;

pub(super) fn read(source: &Computed, dims: &[u64], block: &Block) -> io::Result<Bytes> {
    let computed = &*source.dims;
    if computed == dims {
        return source.compute(block);
    }
    let by_halves = |axis| block.by_halves(axis, |half| read(source, dims, half));
    let (mut cover, mut first, mut walk) = (Block(Vec::new()), 0, Vec::<Axis>::new());
    let (mut most_waste, mut wasteful_axis) = (1.0, None);
    for (computed_axes, axes) in groups(computed, dims) {
        let part = Block(block.0[axes.clone()].to_vec());
        let (start, steps) = part.walk(&dims[axes.clone()]);
        let last = start + steps.iter().map(|axis| (axis.length - 1) * axis.stride as usize).sum::<usize>();
        let held = holding(&computed[computed_axes.clone()], start, last);
        let (held_start, _) = held.walk(&computed[computed_axes]);

        // In the cover, this group is one more axis, inside those before it.
        first = first * held.count() + start - held_start;
        walk.iter_mut().for_each(|axis| axis.stride *= held.count() as isize);
        walk.extend(steps);

        if let Some(outermost) = axes.into_iter().find(|&axis| block.0[axis].len() > 1) {
            let gap = (held.count() - part.count()) / block.0[outermost].len();
            if gap > LARGEST_GAP && !source.is_transposed {
                return by_halves(outermost);
            }
            let waste = held.count() as f64 / part.count() as f64;
            if waste > most_waste {
                (most_waste, wasteful_axis) = (waste, Some(outermost));
            }
        }
        cover.0.extend(held.0);
    }
    match wasteful_axis {
        Some(axis) if block.is_dwarfed_by(&cover) => by_halves(axis),
        _ => Ok(strided::view(&source.compute(&cover)?, source.width, first, &walk)),
    }
}

/// The axes of each group, in two shapes with the same number of elements, which is not 0.
fn groups(left: &[u64], right: &[u64]) -> Vec<(Range<usize>, Range<usize>)> {
    let (mut groups, mut starts) = (Vec::new(), (0, 0));
    let (mut i, mut j, mut left_count, mut right_count) = (0, 0, 1, 1);
    while i < left.len() || j < right.len() {
        if i < left.len() && left_count <= right_count {
            left_count *= left[i];
            i += 1;
        } else {
            right_count *= right[j];
            j += 1;
        }
        if left_count == right_count {
            groups.push((starts.0..i, starts.1..j));
            starts = (i, j);
        }
    }
    groups
}

/// The smallest block that holds all the elements from number `first` to number `last`.
fn holding(dims: &[u64], first: usize, last: usize) -> Block {
    let range = |axis: Axis| {
        let (first, last) = (first / axis.stride as usize, last / axis.stride as usize);
        let is_one_row = first / axis.length == last / axis.length;
        if is_one_row { first % axis.length..last % axis.length + 1 } else { 0..axis.length }
    };
    Block(row_major(dims).into_iter().map(range).collect())
}
