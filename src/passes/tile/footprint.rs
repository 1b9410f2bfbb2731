//! A quick estimate of live bytes, for comparing thousands of ways to split without building them.
//!
//! It only steers the search. Whether a result fits is decided by its real plan.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::ir::ValueId;

/// A value of the model, or a piece by its index in a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Whole(ValueId),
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
pub(super) struct Traffic {
    pub reads: SmallVec<[Part; 3]>,
    pub writes: SmallVec<[Part; 2]>,
    pub reuse: Reuse,
    /// What the step's subgraphs hold at most.
    pub inner: u64,
}

/// What a walk needs to know about a part.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub bytes: u64,
    pub outlives_walk: bool,
    pub may_be_overwritten: bool,
}

/// Follows steps from the last to the first, so that the first read it meets ends a part's life.
pub(super) struct Walk {
    /// The bytes that are live before the step that was last taken.
    pub live: u64,
    read_later: FxHashSet<Part>,
}

impl Walk {
    pub fn ending_with(live: u64) -> Self {
        Walk { live, read_later: FxHashSet::default() }
    }

    /// Takes the step before those taken so far, and gives the bytes that are live while it runs.
    pub fn step(&mut self, traffic: &Traffic, room_of: impl Fn(Part) -> Room) -> u64 {
        let mut written = 0u64;
        for &part in &traffic.writes {
            let room = room_of(part);
            written = written.saturating_add(room.bytes);
            if self.read_later.remove(&part) || room.outlives_walk {
                self.live = self.live.saturating_sub(room.bytes);
            }
        }
        let mut reused = 0u64;
        for &part in &traffic.reads {
            let room = room_of(part);
            if !room.outlives_walk && self.read_later.insert(part) {
                self.live = self.live.saturating_add(room.bytes);
                let is_overwritten = room.may_be_overwritten && room.bytes == written;
                if traffic.reuse == Reuse::View || traffic.reuse == Reuse::Overwrite && is_overwritten {
                    reused = reused.saturating_add(room.bytes);
                }
            }
        }
        self.live.saturating_add(written.saturating_sub(reused)).saturating_add(traffic.inner)
    }
}
