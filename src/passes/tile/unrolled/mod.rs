//! Splits a region into copies of its nodes, one for each piece.
//!
//! `bands` says which rows each node computes when, `program` lists the resulting actions, and `emit` turns
//! those into a patch.

mod bands;
mod emit;
mod program;

pub(super) use emit::emit;

use super::dataflow::{Dataflow, Stage, Stream};
use super::region::Region;
use super::search::{BYTE_COST, Estimate, Goal, NODE_COST};
use crate::ops::tiling::Tiling;
use program::Program;

const PIECES: &[i64] = &[2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64];
/// A limit on a region's nodes times its pieces, which keeps files small and quick to load.
const MOST_NODES: usize = 4096;
/// Where halos are handed on, stock runtimes copy each piece several times and hold about a dozen at once.
/// So such a region is cut into pieces that stay in a core's cache, even if fewer would fit the plan.
const CACHED_BYTES: u64 = 768 << 10;
const MOST_CACHED_PIECES: i64 = 40;

/// The fewest pieces with which the region meets the goal. `estimate` is [`estimate`], perhaps remembered.
pub(super) fn fit(
    flow: &Dataflow,
    goal: &Goal,
    mut estimate: impl FnMut(i64) -> Estimate,
) -> Option<(i64, Estimate)> {
    let rows =
        flow.exits().filter_map(|exit| flow.streams[exit].producer).map(|it| tiling(&flow.stages[it]).rows);
    let most = rows.max()?.min((MOST_NODES / flow.stages.len()) as i64).min(goal.most_pieces);
    let most = most.min(PIECES[PIECES.len() - 1]);
    if most < 2 || estimate(most).peak > goal.target {
        return None;
    }
    let counts: Vec<i64> = PIECES.iter().copied().filter(|&count| count < most).chain([most]).collect();
    let fewest = *counts.get(counts.partition_point(|&pieces| estimate(pieces).peak > goal.target))?;
    let coarse = estimate(fewest);

    let computed = flow.streams.iter().filter(|stream| stream.producer.is_some());
    let largest = computed.map(|stream| stream.bytes).max()?;
    let cached = (largest.div_ceil(CACHED_BYTES) as i64).min(MOST_CACHED_PIECES).min(most);
    if coarse.hands_rows_on && cached > fewest {
        let fine = estimate(cached);
        let is_free =
            fine.extra_arithmetic <= coarse.extra_arithmetic.saturating_add(goal.negligible_arithmetic);
        if fine.peak <= goal.target && is_free {
            return Some((cached, fine));
        }
    }
    (coarse.peak <= goal.target).then_some((fewest, coarse))
}

pub(super) fn estimate(region: &Region, flow: &Dataflow, pieces: i64) -> Estimate {
    let program = Program::write(region, flow, pieces);
    // Each source and each exit is copied, and runtimes often hold it a second time in a layout of their own.
    let copied: f64 =
        flow.sources().chain(flow.exits()).map(|stream| 2.0 * flow.streams[stream].bytes as f64).sum();
    Estimate {
        peak: program.peak(region, flow),
        extra_arithmetic: program.extra_arithmetic(flow),
        overhead: (program.actions.len() as f64 * NODE_COST + copied * BYTE_COST) as u64,
        nodes: program.actions.len(),
        hands_rows_on: program.hands_rows_on,
    }
}

fn tiling<'p>(stage: &Stage<'p, '_>) -> &'p Tiling {
    stage.step.tiling(stage.axes[0]).expect("a member can be split along its axis")
}

fn axis(stream: &Stream) -> usize {
    stream.axes[0].expect("a stream is cut along the region's only axis")
}
