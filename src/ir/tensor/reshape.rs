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

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::block::Block;
use super::strided::{self, Axis, row_major};

pub(super) fn read(
    computed: &[u64],
    dims: &[u64],
    width: usize,
    block: &Block,
    compute: &dyn Fn(&Block) -> io::Result<Bytes>,
) -> io::Result<Bytes> {
    if computed == dims {
        return compute(block);
    }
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

        let waste = held.count() as f64 / part.count() as f64;
        if waste > most_waste {
            (most_waste, wasteful_axis) = (waste, axes.into_iter().find(|&axis| block.0[axis].len() > 1));
        }
        cover.0.extend(held.0);
    }
    match wasteful_axis {
        Some(axis) if block.is_dwarfed_by(&cover) => {
            block.by_halves(axis, |half| read(computed, dims, width, half, compute))
        }
        _ => Ok(strided::view(&compute(&cover)?, width, first, &walk)),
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
