//! What is live when: a buffer's ranges as disjoint blocks, and the load that blocks add up to.

use std::collections::BTreeMap;

use super::{Buffer, LiveRange};

/// Addresses `low..high` of a buffer, taken during `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Block {
    pub start: usize,
    pub end: usize,
    pub low: u64,
    pub high: u64,
}

impl Block {
    pub fn size(&self) -> u64 {
        self.high - self.low
    }

    pub fn coexists_with(&self, other: &Block) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// The bytes live at each step, up to the last step that any range names.
pub(crate) fn live_bytes_by_step(buffers: &[Buffer]) -> Vec<u64> {
    let mut blocks = Vec::new();
    for buffer in buffers {
        push_disjoint_blocks(buffer, 1, &mut blocks);
    }
    let steps = buffers.iter().flat_map(|buffer| &buffer.ranges).map(end_of).max();
    loads(&blocks, steps.unwrap_or(0))
}

/// The summed size of the blocks at each time in `0..times`.
pub(super) fn loads(blocks: &[Block], times: usize) -> Vec<u64> {
    let mut changes = vec![0i128; times + 1];
    for block in blocks {
        changes[block.start] += i128::from(block.size());
        changes[block.end] -= i128::from(block.size());
    }
    let mut load = 0;
    let after = |change: &i128| {
        load += change;
        u64::try_from(load).unwrap_or(u64::MAX)
    };
    changes[..times].iter().map(after).collect()
}

/// Appends blocks that cover the buffer's ranges exactly once, rounded outwards to whole `unit`s.
pub(super) fn push_disjoint_blocks(buffer: &Buffer, unit: u64, out: &mut Vec<Block>) {
    let blocks = buffer.ranges.iter().map(|range| Block {
        start: range.first as usize,
        end: end_of(range),
        low: range.offset / unit,
        high: if range.bytes == 0 { 0 } else { range.offset.saturating_add(range.bytes).div_ceil(unit) },
    });
    let blocks = blocks.filter(|block| block.start < block.end && block.low < block.high);
    if buffer.ranges.len() == 1 {
        out.extend(blocks);
        return;
    }
    let mut blocks: Vec<Block> = blocks.collect();
    blocks.sort_by_key(|block| (block.start, !block.end, !block.size()));

    // From each key to the next, addresses are covered until the given time.
    let mut covered = BTreeMap::from([(0, 0)]);
    let first_new = out.len();
    for block in blocks {
        for edge in [block.low, block.high] {
            let until = covered.range(..=edge).next_back().map_or(0, |(_, &until)| until);
            covered.insert(edge, until);
        }
        let bands: Vec<(u64, usize)> =
            covered.range(block.low..=block.high).map(|(&at, &t)| (at, t)).collect();
        let mut until_below = None;
        for (&(low, until), &(high, _)) in bands.iter().zip(&bands[1..]) {
            if until < block.end {
                push_merged(
                    out,
                    first_new,
                    Block { start: block.start.max(until), end: block.end, low, high },
                );
            }
            let until = until.max(block.end);
            if until_below.replace(until) == Some(until) {
                covered.remove(&low);
            } else {
                covered.insert(low, until);
            }
        }
    }
}

/// Appends the block, or grows the last of `out[first..]` if the two form a rectangle.
fn push_merged(out: &mut Vec<Block>, first: usize, block: Block) {
    match out[first..].last_mut() {
        Some(last) if (last.start, last.end, last.high) == (block.start, block.end, block.low) => {
            last.high = block.high;
        }
        Some(last) if (last.low, last.high, last.end) == (block.low, block.high, block.start) => {
            last.end = block.end;
        }
        _ => out.push(block),
    }
}

fn end_of(range: &LiveRange) -> usize {
    (range.last as usize).saturating_add(1)
}
