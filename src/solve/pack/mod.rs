//! Offset packing: places buffers in one arena so that bytes live at the same step never meet.
//!
//! Each buffer is a rectangle whose steps are given and whose offset is free. The most bytes that are live at
//! one step are a lower bound of the arena.
//!
//! ```text
//! offset                                  offset
//!   ^         +-------+                     ^
//!   |         |   c   |                     | +-------+ +-----+ - - bound
//!   |     +---+---+---+                     | |   a   | |  c  |
//!   |     |   b   |           =>            | +---+---+-+-+---+
//!   | +---+---+---+                         |     |   b   |
//!   | |   a   |                             +-----+-------+-----> steps
//!   +-+-------+---------> steps
//! ```
//!
//! First fit in a few greedy orders comes first (`greedy`). If that leaves a gap to the bound, `improve` splits
//! the problem into independent parts and lowers the highest by reordering (`reorder`) and by backtracking
//! (`search`). Every layout on the way is valid, so stopping early only costs bytes. Budgets count steps, not
//! time, so the result is the same on every machine.

mod first_fit;
mod greedy;
mod heuristic;
mod improve;
mod live;
mod problem;
mod reorder;
mod search;
#[cfg(test)]
mod tests;

pub(crate) use live::live_bytes_by_step;
use problem::Problem;

/// Bytes `offset..offset + bytes` of a buffer, live in steps `first..=last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LiveRange {
    pub first: u32,
    pub last: u32,
    pub offset: u64,
    pub bytes: u64,
}

/// One allocation. Its ranges move together and may overlap each other; other buffers may use the room that
/// they leave free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Buffer {
    pub ranges: Vec<LiveRange>,
}

/// Where the buffers go. Figures that do not fit in 64 bits saturate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Packing {
    /// One per buffer, each a multiple of the alignment.
    pub offsets: Vec<u64>,
    /// The highest end of any range, empty ones included.
    pub bytes: u64,
    /// The most bytes live at one step, without padding.
    pub live_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// A few greedy orders, for callers that try many candidates.
    Quick,
    /// Also searches while a gap to the live bound is left. Never worse than `Quick`.
    Thorough,
}

pub(crate) fn pack(buffers: &[Buffer], alignment: u64, effort: Effort) -> Packing {
    let alignment = alignment.max(1);
    let problem = Problem::new(buffers, alignment);
    let bound = problem.bound();
    let live_bytes = Problem::new(buffers, 1).peak_load();
    let in_bytes = |units: &[u64]| {
        let offsets: Vec<u64> = units.iter().map(|&at| at.min(u64::MAX / alignment) * alignment).collect();
        let ends = buffers.iter().zip(&offsets).flat_map(|(buffer, &at)| {
            buffer.ranges.iter().map(move |range| at.saturating_add(range.offset).saturating_add(range.bytes))
        });
        Packing { bytes: ends.max().unwrap_or(0), offsets, live_bytes }
    };

    let greedy = greedy::best_layout(&problem, bound);
    let quick = in_bytes(&greedy.offsets);
    // On a huge problem, even setting up the search costs more than the last percent is worth.
    let is_huge = buffers.len() >= greedy::MANY_ITEMS;
    let enough = if is_huge { bound.saturating_add(bound / 100) } else { close_enough(bound) };
    if effort == Effort::Quick || greedy.height <= enough {
        return quick;
    }
    let thorough = in_bytes(&improve::improve(&problem, greedy, bound));
    if thorough.bytes < quick.bytes { thorough } else { quick }
}

/// The height at which more work is not worth its time: 0.2% above the bound.
fn close_enough(bound: u64) -> u64 {
    bound.saturating_add(bound / 512)
}
