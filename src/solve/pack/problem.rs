//! The problem as the packers see it: addresses in units of the alignment, and time in sections.

use std::ops::Range;

use super::Buffer;
use super::live::{Block, loads, push_disjoint_blocks};

/// Items (the buffers), each made of disjoint blocks.
///
/// A section is a run of births followed by a run of deaths. That is the coarsest time in which the same
/// blocks coexist.
pub(super) struct Problem {
    blocks: Vec<Block>,
    /// Item `i` owns `blocks[edges[i]..edges[i + 1]]`.
    edges: Vec<usize>,
    pub sections: usize,
}

/// An offset for each item, and the highest end.
pub(super) struct Layout {
    pub offsets: Vec<u64>,
    pub height: u64,
}

impl Problem {
    pub fn new(buffers: &[Buffer], unit: u64) -> Self {
        Self::build(buffers, |buffer, blocks| push_disjoint_blocks(buffer, unit, blocks))
    }

    /// The problem of packing only these items, numbered in the order given.
    pub fn subset(&self, items: &[usize]) -> Self {
        Self::build(items, |&item, blocks| blocks.extend_from_slice(self.blocks_of(item)))
    }

    fn build<T>(items: &[T], push_blocks: impl Fn(&T, &mut Vec<Block>)) -> Self {
        let (mut blocks, mut edges) = (Vec::with_capacity(items.len()), vec![0]);
        for item in items {
            push_blocks(item, &mut blocks);
            edges.push(blocks.len());
        }
        let sections = compress_time(&mut blocks);
        Self { blocks, edges, sections }
    }

    pub fn item_count(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn blocks_of(&self, item: usize) -> &[Block] {
        &self.blocks[self.edges[item]..self.edges[item + 1]]
    }

    /// From the item's first section to its last.
    pub fn span(&self, item: usize) -> Range<usize> {
        let blocks = self.blocks_of(item).iter();
        blocks.clone().map(|b| b.start).min().unwrap_or(0)..blocks.map(|b| b.end).max().unwrap_or(0)
    }

    /// The item's highest end when it is at offset 0.
    pub fn extent(&self, item: usize) -> u64 {
        self.blocks_of(item).iter().map(|block| block.high).max().unwrap_or(0)
    }

    /// The item's lowest and highest address over time, in order of time.
    pub fn outline(&self, item: usize) -> Vec<Block> {
        let span = self.span(item);
        let mut hulls = vec![(u64::MAX, 0); span.len()];
        for block in self.blocks_of(item) {
            for (low, high) in &mut hulls[block.start - span.start..block.end - span.start] {
                (*low, *high) = (block.low.min(*low), block.high.max(*high));
            }
        }
        let mut end = span.start;
        let runs = hulls.chunk_by(|a, b| a == b).map(|run| {
            end += run.len();
            Block { start: end - run.len(), end, low: run[0].0, high: run[0].1 }
        });
        runs.filter(|block| block.low < block.high).collect()
    }

    pub fn loads(&self) -> Vec<u64> {
        loads(&self.blocks, self.sections)
    }

    pub fn peak_load(&self) -> u64 {
        self.loads().into_iter().max().unwrap_or(0)
    }

    /// No layout is lower than this.
    pub fn bound(&self) -> u64 {
        self.blocks.iter().map(|block| block.high).fold(self.peak_load(), u64::max)
    }

    pub fn layout(&self, offsets: Vec<u64>) -> Layout {
        let ends = offsets.iter().enumerate().map(|(item, at)| at.saturating_add(self.extent(item)));
        Layout { height: ends.max().unwrap_or(0), offsets }
    }
}

/// Renumbers the blocks' times as sections, and returns how many there are.
fn compress_time(blocks: &mut [Block]) -> usize {
    let sorted = |time: fn(&Block) -> usize| {
        let mut events: Vec<(usize, usize)> = blocks.iter().map(time).zip(0..).collect();
        events.sort_unstable();
        events
    };
    let mut births = sorted(|block| block.start).into_iter().peekable();
    let mut sections = 0;
    for (end, dying) in sorted(|block| block.end) {
        let section = sections;
        while let Some((_, born)) = births.next_if(|&(start, _)| start < end) {
            blocks[born].start = section;
            sections = section + 1;
        }
        blocks[dying].end = sections;
    }
    sections
}
