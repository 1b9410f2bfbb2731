//! Places items in a given order, each at the lowest offset where it fits, in near-linear time.

use smallvec::SmallVec;

use super::live::Block;
use super::problem::{Layout, Problem};

/// Probes that one pass shares out among its blocks. An item that runs out goes on top of its neighbours.
const PROBES_PER_PASS: usize = 20_000_000;
const MIN_PROBES_PER_BLOCK: usize = 64;
/// Beyond this many ranges a set gives up gaps, which keeps insertion cheap.
const MAX_RANGES: usize = 1024;

/// Taken addresses, as sorted ranges that do not touch.
#[derive(Clone, Default)]
struct Taken(SmallVec<[(u64, u64); 1]>);

impl Taken {
    fn insert(&mut self, low: u64, high: u64) {
        let ranges = &mut self.0;
        let from = ranges.partition_point(|range| range.1 < low);
        let to = from + ranges[from..].iter().take_while(|range| range.0 <= high).count();
        if from < to {
            ranges[from] = (low.min(ranges[from].0), high.max(ranges[to - 1].1));
            if from + 1 < to {
                ranges.drain(from + 1..to);
            }
        } else if ranges.len() < MAX_RANGES {
            ranges.insert(from, (low, high));
        } else {
            let neighbour = &mut ranges[from.saturating_sub(1)];
            *neighbour = (low.min(neighbour.0), high.max(neighbour.1));
        }
    }
}

/// The ranges that one block of the item being placed has yet to get past.
struct Obstacles<'a> {
    ranges: &'a [(u64, u64)],
    block: &'a Block,
}

/// A segment tree over sections, only as tall as the longest block needs.
pub(super) struct FirstFit<'a> {
    problem: &'a Problem,
    /// The index of each level's first node. A node of level `k` stands for `2^k` sections.
    levels: Vec<usize>,
    /// Per node, the blocks that last for all of it but not all of its parent.
    throughout: Vec<Taken>,
    /// Per node, the blocks that meet it and are not in an ancestor's `throughout`.
    sometime: Vec<Taken>,
    /// Steps spent so far, for the callers' budgets.
    pub work: u64,
}

impl<'a> FirstFit<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let longest = problem.blocks().iter().map(|block| block.end - block.start).max().unwrap_or(1);
        let (mut levels, mut nodes) = (Vec::new(), 0);
        for level in 0..=longest.ilog2() {
            levels.push(nodes);
            nodes += (problem.sections >> level) + 1;
        }
        let empty = vec![Taken::default(); nodes];
        Self { problem, levels, throughout: empty.clone(), sometime: empty, work: 0 }
    }

    pub fn place_all(&mut self, order: &[usize]) -> Layout {
        self.throughout.iter_mut().chain(&mut self.sometime).for_each(|taken| taken.0.clear());
        let mut offsets = vec![0; self.problem.item_count()];
        for &item in order {
            let blocks = self.problem.blocks_of(item);
            let (offset, probes) = self.lowest_fit(blocks);
            offsets[item] = offset;
            self.work += (probes + 4 * self.levels.len() * blocks.len()) as u64;
            for block in blocks {
                let (low, high) = (offset.saturating_add(block.low), offset.saturating_add(block.high));
                visit_nodes(&self.levels, block, |node, is_covered| {
                    self.sometime[node].insert(low, high);
                    // A leaf is never partly covered, so nothing reads its `throughout`.
                    if is_covered && node > self.problem.sections {
                        self.throughout[node].insert(low, high);
                    }
                });
            }
        }
        self.problem.layout(offsets)
    }

    /// The offset for an item of these blocks, and the probes it took to find.
    fn lowest_fit(&self, blocks: &[Block]) -> (u64, usize) {
        let mut all = SmallVec::<[Obstacles; 32]>::new();
        for block in blocks {
            visit_nodes(&self.levels, block, |node, is_covered| {
                let ranges = if is_covered { &self.sometime[node].0 } else { &self.throughout[node].0 };
                if !ranges.is_empty() {
                    all.push(Obstacles { ranges, block });
                }
            });
        }
        let allowed = (PROBES_PER_PASS / self.problem.blocks().len().max(1)).max(MIN_PROBES_PER_BLOCK);
        let (mut offset, mut probes) = (0u64, 0);
        while probes <= allowed * blocks.len() {
            let before = offset;
            for Obstacles { ranges, block } in &mut all {
                probes += 1;
                while let [(low, high), rest @ ..] = *ranges
                    && *low < offset.saturating_add(block.high)
                {
                    offset = offset.max(high.saturating_sub(block.low));
                    *ranges = rest;
                    probes += 1;
                }
            }
            if offset == before {
                return (offset, probes);
            }
        }
        let tops = all.iter().filter_map(|left| Some(left.ranges.last()?.1.saturating_sub(left.block.low)));
        (tops.fold(offset, u64::max), probes)
    }
}

/// Visits the largest nodes that the block covers (with `true`) and their ancestors (with `false`).
fn visit_nodes(levels: &[usize], block: &Block, mut visit: impl FnMut(usize, bool)) {
    for (level, &base) in levels.iter().enumerate() {
        let covers =
            |node: usize, level: usize| block.start <= node << level && (node + 1) << level <= block.end;
        let (first, last) = (block.start >> level, (block.end - 1) >> level);
        // Only the two nodes at each end can have a parent that is not covered.
        for node in
            (first..(first + 2).min(last + 1)).chain((first + 2).max(last.saturating_sub(1))..last + 1)
        {
            if !covers(node / 2, level + 1) {
                visit(base + node, covers(node, level));
            }
        }
    }
}
