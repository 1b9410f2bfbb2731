//! Reads a tensor in another order: a start, and a length and a stride for each axis.

use bytes::Bytes;

/// The side of the squares in which a transposition is copied, so that both tensors stay in the cache.
const TILE: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub length: usize,
    /// In elements. 0 repeats an element.
    pub stride: isize,
}

/// The axes of a tensor as it is stored.
pub(crate) fn row_major(dims: &[u64]) -> Vec<Axis> {
    let mut stride = 1;
    let axis = |&length: &u64| {
        let axis = Axis { length: length as usize, stride };
        stride *= length as isize;
        axis
    };
    let mut axes: Vec<Axis> = dims.iter().rev().map(axis).collect();
    axes.reverse();
    axes
}

/// The axes that read a tensor of the dimensions `from` as one of the dimensions `to`.
pub(crate) fn broadcast(from: &[u64], to: &[u64]) -> Option<Vec<Axis>> {
    let added = std::iter::repeat_n(Axis { length: 1, stride: 0 }, to.len().checked_sub(from.len())?);
    let stretch = |(axis, &length): (Axis, &u64)| match axis.length {
        1 => Some(Axis { length: length as usize, stride: 0 }),
        own => (own as u64 == length).then_some(axis),
    };
    added.chain(row_major(from)).zip(to).map(stretch).collect()
}

/// For each element of a broadcast tensor, the number of the element that it repeats.
pub(crate) fn broadcast_places(from: &[u64], to: &[u64]) -> Option<Vec<usize>> {
    Some(places(0, &broadcast(from, to)?).collect())
}

/// The element numbers that the axes visit, the last axis running fastest.
pub(crate) fn places(first: usize, axes: &[Axis]) -> impl Iterator<Item = usize> + '_ {
    let (mut index, mut next) = (vec![0; axes.len()], first as isize);
    (0..axes.iter().map(|axis| axis.length).product()).map(move |_: usize| {
        let place = next as usize;
        for (axis, index) in axes.iter().zip(&mut index).rev() {
            *index += 1;
            if *index < axis.length {
                next += axis.stride;
                break;
            }
            next -= axis.stride * (axis.length as isize - 1);
            *index = 0;
        }
        place
    })
}

/// The same walk in as few axes as possible, and at least one.
pub(crate) fn merged(axes: &[Axis]) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for &axis in axes.iter().filter(|axis| axis.length != 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == axis.stride * axis.length as isize => {
                *outer = Axis { length: outer.length * axis.length, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    if merged.is_empty() { vec![Axis { length: 1, stride: 1 }] } else { merged }
}

/// [`copy`], but without a copy where the elements follow each other.
pub(crate) fn view(source: &Bytes, width: usize, first: usize, axes: &[Axis]) -> Bytes {
    match *merged(axes) {
        [Axis { length, stride: 1 }] => source.slice(first * width..(first + length) * width),
        _ => copy(source, width, first, axes).into(),
    }
}

/// The bytes of the elements that the axes visit. Each element has `width` of them.
pub(crate) fn copy(source: &[u8], width: usize, first: usize, axes: &[Axis]) -> Vec<u8> {
    let axes = merged(axes);
    let (outer, row) = (&axes[..axes.len() - 1], axes[axes.len() - 1]);
    let mut bytes = vec![0; axes.iter().map(|axis| axis.length).product::<usize>() * width];
    match width {
        _ if bytes.is_empty() => {}
        _ if row.stride == 1 => {
            for (target, place) in bytes.chunks_exact_mut(row.length * width).zip(places(first, outer)) {
                target.copy_from_slice(&source[place * width..][..target.len()]);
            }
        }
        1 => copy_tiles::<1>(source, first, outer, row, &mut bytes),
        2 => copy_tiles::<2>(source, first, outer, row, &mut bytes),
        4 => copy_tiles::<4>(source, first, outer, row, &mut bytes),
        8 => copy_tiles::<8>(source, first, outer, row, &mut bytes),
        _ => {
            for (target, place) in bytes.chunks_exact_mut(width).zip(places(first, &axes)) {
                target.copy_from_slice(&source[place * width..][..width]);
            }
        }
    }
    bytes
}

fn copy_tiles<const WIDTH: usize>(source: &[u8], first: usize, outer: &[Axis], row: Axis, target: &mut [u8]) {
    let (source, target) = (source.as_chunks::<WIDTH>().0, target.as_chunks_mut::<WIDTH>().0);
    let mut row_starts = places(first, outer);
    for band in target.chunks_mut(TILE * row.length) {
        let starts: Vec<usize> = row_starts.by_ref().take(TILE).collect();
        for left in (0..row.length).step_by(TILE) {
            for (target_row, &start) in band.chunks_exact_mut(row.length).zip(&starts) {
                let mut place = start.wrapping_add_signed(left as isize * row.stride);
                for element in &mut target_row[left..row.length.min(left + TILE)] {
                    *element = source[place];
                    place = place.wrapping_add_signed(row.stride);
                }
            }
        }
    }
}
