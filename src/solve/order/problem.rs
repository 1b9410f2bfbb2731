//! Tasks that make and read buffers, and what one task does to the bytes that are alive.

use std::ops::Range;

use smallvec::SmallVec;

use super::Lists;

/// A number of bytes for each pool.
pub(super) type Loads = SmallVec<[u64; 2]>;

/// It lives from the task that makes it, or from the start if none does, to its last reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    /// At most [`Buffer::LARGEST`].
    pub bytes: u64,
    pub pool: usize,
    /// Whether it lives to the end.
    pub is_kept: bool,
}

impl Buffer {
    /// Sums of buffers of this size do not overflow.
    pub const LARGEST: u64 = 1 << 38;
}

/// Tasks are numbered in the given order, which respects `after`. Each list has an entry per task.
#[derive(Clone, Debug, Default)]
pub(crate) struct Problem {
    /// Memories whose peaks count apart.
    pub pools: usize,
    pub buffers: Vec<Buffer>,
    /// The distinct tasks that must run first. They lead back to the maker of each buffer that is read.
    pub after: Lists,
    /// Distinct buffers.
    pub reads: Lists,
    pub makes: Lists,
    /// Runs of buffers that the task reads. If it is the last to read all of a run, it needs that
    /// many bytes less while it runs: its result takes their place.
    pub reuses: Lists<Range<u32>>,
    /// Of the tasks that are ready, one with the highest priority runs.
    pub priorities: Vec<i64>,
}

/// The bytes alive while a task runs, and after it.
pub(super) struct Effect {
    pub during: Loads,
    pub after: Loads,
}

impl Problem {
    pub fn len(&self) -> usize {
        self.after.len()
    }

    pub(super) fn has_priorities(&self) -> bool {
        self.priorities.windows(2).any(|pair| pair[0] != pair[1])
    }

    pub(super) fn buffer(&self, buffer: u32) -> Buffer {
        self.buffers[buffer as usize]
    }

    /// `is_last` tells whether the task is the last to read a buffer, and `is_read` whether any does.
    pub(super) fn effect(
        &self,
        task: u32,
        before: &[u64],
        is_last: impl Fn(u32) -> bool,
        is_read: impl Fn(u32) -> bool,
    ) -> Effect {
        let dies = |buffer: u32| !self.buffer(buffer).is_kept && is_last(buffer);
        let (mut during, mut after) = (Loads::from_slice(before), Loads::from_slice(before));
        for &made in &self.makes[task] {
            let Buffer { bytes, pool, is_kept } = self.buffer(made);
            during[pool] += bytes;
            after[pool] += if is_kept || is_read(made) { bytes } else { 0 };
        }
        for read in self.reads[task].iter().filter(|&&read| dies(read)).map(|&read| self.buffer(read)) {
            after[read.pool] = after[read.pool].saturating_sub(read.bytes);
        }
        if let Some(run) = self.reuses[task].iter().find(|&run| run.clone().all(dies)) {
            for reused in run.clone().map(|reused| self.buffer(reused)) {
                during[reused.pool] = during[reused.pool].saturating_sub(reused.bytes);
            }
        }
        Effect { during, after }
    }
}
