//! Divides a region's work into bands: which rows each node computes in each.
//!
//! ```text
//! rows      0     4     8    12     Two convolutions of 3 rows. The last advances by equal steps, and the
//! Conv 1    aaaaaaa bbbbb ccccc     first stays ahead of it by the halo. So in band b, Conv 2 finds the rows
//! Conv 2    aaaaa bbbbb ccccccc     that it needs, some from band a, and no row is computed twice.
//! ```
//!
//! In a deep region that lead is large. The early nodes gain it in bands of their own, as if the outputs began
//! above row 0, so that no band is larger than the others.

use super::tiling;
use crate::ops::tiling::Rows;
use crate::passes::tile::dataflow::Dataflow;

/// For each stage, the rows that it computes. They may be none.
pub(super) type Band = Vec<Rows>;

/// The bands of one phase, which give its results in at most this many pieces.
pub(super) fn bands(flow: &Dataflow, phase: usize, pieces: i64) -> Vec<Band> {
    let results = results(flow, phase);
    // Whole rows of the coarsest node make every node's pieces equal, which runtimes reuse memory for.
    let lengths = flow.stages.iter().filter(|stage| stage.phase == phase).map(|stage| tiling(stage).rows);
    let coarsest = lengths.filter(|&rows| rows >= pieces).min().unwrap_or(pieces);
    let step = (coarsest + pieces - 1) / pieces;
    let last = (coarsest + step - 1) / step;

    // From the last band back to the first in which any stage has work.
    let mut all_ends: Vec<Vec<i64>> = Vec::new();
    for band in (-pieces..=last).rev() {
        let ends = ends(flow, phase, &results, |rows| -(-band * step * rows).div_euclid(coarsest));
        if ends.iter().all(|&end| end == 0) {
            break;
        }
        all_ends.push(ends);
    }
    // A lead of a few rows is not worth a band of its own.
    if let [_, .., second, first] = &all_ends[..]
        && first.iter().zip(second).all(|(lead, end)| lead * 8 <= *end)
    {
        all_ends.pop();
    }
    all_ends.push(vec![0; flow.stages.len()]);
    let band = |pair: &[Vec<i64>]| pair[1].iter().zip(&pair[0]).map(|(&start, &end)| start..end).collect();
    all_ends.windows(2).rev().map(band).collect()
}

/// The stages of the phase whose outputs are needed after it.
fn results(flow: &Dataflow, phase: usize) -> Vec<usize> {
    let later = flow.stages.iter().filter(|stage| stage.phase > phase);
    let needed = flow.exits().chain(later.flat_map(|stage| stage.streams_read()));
    let producers = needed.filter_map(|stream| flow.streams[stream].producer);
    producers.filter(|&stage| flow.stages[stage].phase == phase).collect()
}

/// How far each stage must have come for each result to reach the row that `goal` gives for its length.
fn ends(flow: &Dataflow, phase: usize, results: &[usize], goal: impl Fn(i64) -> i64) -> Vec<i64> {
    let mut wanted: Vec<Option<i64>> = vec![None; flow.stages.len()];
    for &stage in results {
        wanted[stage] = Some(goal(tiling(&flow.stages[stage]).rows));
    }
    let mut ends = vec![0; flow.stages.len()];
    for (index, stage) in flow.stages.iter().enumerate().rev().filter(|(_, stage)| stage.phase == phase) {
        let Some(row) = wanted[index] else { continue };
        let end = if row > 0 { tiling(stage).next_border(row) } else { row };
        ends[index] = end.max(0);
        for producer in stage.streams_read().filter_map(|stream| flow.streams[stream].producer) {
            wanted[producer] = wanted[producer].max(Some(tiling(stage).reach.end(end)));
        }
    }
    ends
}
