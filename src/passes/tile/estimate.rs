//! Estimates live bytes, to compare thousands of ways to split without building them.
//!
//! `analysis::liveness` measures a graph that exists. This only steers the search towards one, and whether
//! the result fits is decided by its real plan.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::ir::ValueId;

/// A value of the model, or a numbered piece that a split would add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Buffer {
    Value(ValueId),
    Piece(usize),
}

/// How a step's results can take the place of what it reads for the last time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Reuse {
    #[default]
    None,
    /// Over one operand of the same size.
    Overwrite,
    /// As a view, of or over all operands.
    View,
}

/// What one step does to memory.
#[derive(Clone, Debug, Default)]
pub(super) struct Accesses {
    pub reads: SmallVec<[Buffer; 3]>,
    pub writes: SmallVec<[Buffer; 2]>,
    pub reuse: Reuse,
    /// What the step holds only while it runs, such as the values of its subgraphs.
    pub scratch: u64,
}

/// What the estimate needs to know about a buffer.
#[derive(Clone, Copy)]
pub(super) struct BufferInfo {
    pub bytes: u64,
    /// Whether it is still needed after the last step.
    pub is_live_out: bool,
    pub may_be_overwritten: bool,
}

/// Follows steps from the last to the first, so that the first read it meets ends a buffer's life.
pub(super) struct BackwardWalk {
    /// The bytes that are live before the step that was last taken.
    pub live: u64,
    read_later: FxHashSet<Buffer>,
}

impl BackwardWalk {
    pub fn ending_with(live: u64) -> Self {
        BackwardWalk { live, read_later: FxHashSet::default() }
    }

    /// Takes the step before those taken so far, and gives the bytes that are live while it runs.
    pub fn step(&mut self, accesses: &Accesses, info_of: impl Fn(Buffer) -> BufferInfo) -> u64 {
        let mut written = 0u64;
        for &buffer in &accesses.writes {
            let info = info_of(buffer);
            written = written.saturating_add(info.bytes);
            if self.read_later.remove(&buffer) || info.is_live_out {
                self.live = self.live.saturating_sub(info.bytes);
            }
        }
        let mut reused = 0u64;
        for &buffer in &accesses.reads {
            let info = info_of(buffer);
            if info.is_live_out || !self.read_later.insert(buffer) {
                continue;
            }
            self.live = self.live.saturating_add(info.bytes);
            let is_reused = match accesses.reuse {
                Reuse::None => false,
                Reuse::Overwrite => info.may_be_overwritten && info.bytes == written,
                Reuse::View => true,
            };
            if is_reused {
                reused = reused.saturating_add(info.bytes);
            }
        }
        self.live.saturating_add(written.saturating_sub(reused)).saturating_add(accesses.scratch)
    }
}
