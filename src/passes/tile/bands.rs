//! Divides a region's work into bands: which rows each node computes in each.
//!
//! The outputs advance by equal steps, and each node computes just the new rows that this takes. Early
//! nodes must be ahead of late ones by the halos in between. They gain that lead in bands of their own,
//! as if the outputs began above row 0, so that no band is larger than the others.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::region::{Member, Region};
use crate::ir::{Node, Value};
use crate::ops::tiling::{Rows, Tiling, tiled_outputs};

/// How values flow through a region.
pub(super) struct Wiring<'s, 'm> {
    pub stations: Vec<Station<'s, 'm>>,
    pub streams: Vec<Stream<'m>>,
}

/// A node of the region.
pub(super) struct Station<'s, 'm> {
    pub member: Member,
    pub node: Node<'m>,
    pub tiling: &'s Tiling,
    /// For each input slot that is cut, its stream.
    pub inputs: SmallVec<[Option<usize>; 4]>,
    pub outputs: SmallVec<[usize; 1]>,
}

/// A value that the region reads or writes by rows.
pub(super) struct Stream<'m> {
    pub value: Value<'m>,
    pub axis: usize,
    pub rows: i64,
    pub row_bytes: u64,
    /// The station that computes it. `None` for a source, which exists whole before the region.
    pub producer: Option<usize>,
    /// Whether it must exist whole after the region.
    pub is_exit: bool,
    /// Whether splitting and joining it moves nothing.
    pub has_views: bool,
}

/// For each station, the rows that it computes. They may be none.
pub(super) type Band = Vec<Rows>;

impl<'s, 'm> Wiring<'s, 'm> {
    pub fn of(region: &Region<'s, 'm>) -> Self {
        let bounds = &region.sketch.graph.model().header.assumptions.max_dims;
        let (mut stations, mut streams, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (index, member) in region.members().enumerate() {
            let (node, tiling) = (region.sketch.steps[member.step].node, region.tiling(member));
            let mut stream = |value: Value<'m>, axis: usize, rows: i64, producer: Option<usize>| {
                *known.entry((value.id(), axis)).or_insert_with(|| {
                    let row_bytes = value.ty().max_bytes(bounds).unwrap_or(0) / rows as u64;
                    let is_exit = producer.is_some() && region.is_exit(value);
                    let has_views = region.sketch.has_views_along(value, axis);
                    streams.push(Stream { value, axis, rows, row_bytes, producer, is_exit, has_views });
                    streams.len() - 1
                })
            };
            let cut_inputs = node.inputs().zip(&tiling.cuts);
            let inputs =
                cut_inputs.map(|(input, cut)| Some(stream(input?, (*cut)?, tiling.input_rows, None)));
            let inputs = inputs.collect();
            let outputs = tiled_outputs(node).flatten();
            let outputs =
                outputs.map(|output| stream(output, member.axis, tiling.rows, Some(index))).collect();
            stations.push(Station { member, node, tiling, inputs, outputs });
        }
        Wiring { stations, streams }
    }

    /// The most pieces that the outputs can be cut into.
    pub fn most_pieces(&self) -> i64 {
        self.exits().map(|exit| exit.rows).max().unwrap_or(0)
    }

    /// The size of the largest value that the region computes.
    pub fn largest_bytes(&self) -> u64 {
        let computed = self.streams.iter().filter(|stream| stream.producer.is_some());
        computed.map(|stream| stream.row_bytes * stream.rows as u64).max().unwrap_or(0)
    }

    /// Bands that give the outputs in at most this many pieces.
    pub fn bands(&self, pieces: i64) -> Vec<Band> {
        // Whole rows of the coarsest node make every node's pieces equal, which runtimes reuse memory for.
        let lengths = self.stations.iter().map(|station| station.tiling.rows);
        let scale = lengths.filter(|&rows| rows >= pieces).min().unwrap_or(pieces);
        let step = (scale + pieces - 1) / pieces;
        let mut ends: Vec<Vec<i64>> = (-pieces..=(scale + step - 1) / step)
            .rev()
            .map(|band| self.ends(|rows| -(-band * step * rows).div_euclid(scale)))
            .take_while(|ends| ends.iter().any(|&end| end > 0))
            .collect();
        // A lead of a few rows is not worth a band of its own.
        if let [_, .., second, first] = &ends[..]
            && first.iter().zip(second).all(|(lead, end)| lead * 8 <= *end)
        {
            ends.pop();
        }
        ends.push(vec![0; self.stations.len()]);
        let band =
            |pair: &[Vec<i64>]| pair[1].iter().zip(&pair[0]).map(|(&start, &end)| start..end).collect();
        ends.windows(2).rev().map(band).collect()
    }

    fn exits(&self) -> impl Iterator<Item = &Stream<'m>> {
        self.streams.iter().filter(|stream| stream.is_exit)
    }

    /// How far each station must have come for each output to reach the row that `goal` gives for its length.
    fn ends(&self, goal: impl Fn(i64) -> i64) -> Vec<i64> {
        let mut wanted: Vec<Option<i64>> = vec![None; self.stations.len()];
        for exit in self.exits() {
            exit.producer.into_iter().for_each(|station| wanted[station] = Some(goal(exit.rows)));
        }
        let mut ends = vec![0; self.stations.len()];
        for (index, station) in self.stations.iter().enumerate().rev() {
            let Some(row) = wanted[index] else { continue };
            let end = if row > 0 { station.tiling.next_border(row) } else { row };
            ends[index] = end.max(0);
            for producer in station.inputs.iter().flatten().filter_map(|&input| self.streams[input].producer)
            {
                wanted[producer] = wanted[producer].max(Some(station.tiling.reach.end(end)));
            }
        }
        ends
    }
}
