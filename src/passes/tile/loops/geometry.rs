//! How the streams of a region line up along one axis.
//!
//! ```text
//! x       |....|....|....|..     A unit is the least distance by which all streams can move together: here
//! pooled  |. . |. . |. . |.      4 rows of x, 2 of the first pool's result and 1 of the second's. Those are
//! again   |.   |.   |.   |       their rates. Drop whole units from both ends of the sources, and every stream
//!                                loses just as many, whatever was left over at the end.
//! ```

use crate::ir::Dim;
use crate::ops::tiling::{Padding, Part, Rows, Sliding};
use crate::passes::tile::dataflow::{Dataflow, Stage};
use crate::passes::tile::integer::Int;
use crate::passes::tile::region::Region;

/// No stream has more rows in a unit.
const HIGHEST_RATE: i64 = 1 << 16;
/// So many units that every stream has rows, however much is cropped.
const MANY_UNITS: i64 = 1 << 32;

pub(super) struct Geometry {
    /// Which of the region's axes this is.
    pub level: usize,
    /// For each stream, its rows in a unit. 0 for a source that lacks the axis.
    pub rates: Vec<i64>,
    /// The source whose length all others follow from.
    pub lead: usize,
    /// For each source, `its length * the lead's rate - the lead's length * its rate`, which is fixed.
    offsets: Vec<i64>,
    /// For each stream, by how many rows it is longer than its units if the lead is not.
    pub surplus: Vec<i64>,
    /// For each stage, the rows that its result has beyond the least. That is the same for a window as for the whole.
    excess: Vec<Int>,
    /// Where a node wraps around, how many units of the axis' start and end each window must have.
    pub ends: Option<(i64, i64)>,
    /// The units that a unit of the exits needs before it, and after it.
    pub before: i64,
    pub after: i64,
    /// The most rows that the lead has, or is taken to have.
    pub rows: i64,
    pub is_fixed: bool,
    pub is_unbounded: bool,
}

impl Geometry {
    /// `None` unless the streams keep in step at every length.
    pub fn of(region: &Region, flow: &Dataflow, level: usize) -> Option<Geometry> {
        let size = |stream: usize| flow.streams[stream].value.shape()?.get(flow.streams[stream].axes[level]?);
        let lead = flow.sources().find(|&source| size(source).is_some())?;
        let (lead_size, rates): (&Dim, _) = (size(lead)?, rates(flow, level, lead)?);
        let mut offsets = vec![0; flow.streams.len()];
        for source in flow.sources() {
            if let Some(size) = size(source) {
                offsets[source] = (size * rates[lead] - lead_size * rates[source]).known()?;
            }
        }
        let bounds = &region.profile.graph.model().header.assumptions.max_dims;
        let mut geometry = Geometry {
            level,
            rates,
            lead,
            offsets,
            surplus: Vec::new(),
            excess: flow.stages.iter().map(|stage| excess(region, stage, level)).collect::<Option<_>>()?,
            ends: None,
            before: 0,
            after: 0,
            rows: region.profile.setting.sizes.largest(lead_size)?,
            is_fixed: lead_size.known().is_some(),
            is_unbounded: lead_size.upper_bound(bounds).is_none(),
        };
        let lengths = geometry.lengths(flow, &Int::Fixed(MANY_UNITS * geometry.rates[lead]));
        let surplus = lengths
            .iter()
            .zip(&geometry.rates)
            .map(|(length, rate)| Some(length.fixed()? - MANY_UNITS * rate));
        geometry.surplus = surplus.collect::<Option<_>>()?;
        geometry.find_halo(flow);
        geometry.find_ends(flow);
        // A window with the axis' ends in it has no one place on the axis.
        let resamples = flow.stages.iter().any(|stage| geometry.sliding(stage).part == Part::Resampled);
        if resamples && geometry.ends.is_some() {
            return None;
        }
        Some(geometry)
    }

    pub fn halo(&self) -> i64 {
        self.before + self.after
    }

    /// The most whole units that the lead has.
    pub fn units(&self) -> i64 {
        self.rows / self.rates[self.lead]
    }

    pub fn sliding<'p>(&self, stage: &Stage<'p, '_>) -> &'p Sliding {
        sliding(stage, self.level)
    }

    /// The streams that a stage reads and that have the axis.
    pub fn inputs_of(&self, stage: &Stage) -> impl Iterator<Item = usize> {
        stage.streams_read().filter(|&stream| self.rates[stream] > 0)
    }

    /// The length of each stream, if this is the lead's. For a number on an axis that is not fixed, the least.
    pub fn lengths(&self, flow: &Dataflow, lead: &Int) -> Vec<Int> {
        let lead_rate = self.rates[self.lead];
        let mut lengths = vec![Int::Fixed(0); flow.streams.len()];
        for source in flow.sources() {
            lengths[source] = match (self.rates[source], self.offsets[source]) {
                (rate, offset) if rate == lead_rate => lead + offset / rate,
                (rate, offset) => (lead * rate + offset) / lead_rate,
            };
        }
        for (stage, excess) in flow.stages.iter().zip(&self.excess) {
            let sliding = self.sliding(stage);
            let excess =
                if lead.fixed().is_some() { &Int::Fixed(excess.fixed().unwrap_or(0)) } else { excess };
            let inputs = self.inputs_of(stage).map(|input| lengths[input].clone());
            let input = inputs.reduce(|a, b| if sliding.may_broadcast { a.max(b) } else { a });
            let length = input.map_or(Int::Fixed(0), |input| input.through(sliding.length) + excess);
            // Inference cannot see that such a sum is a size.
            let length = if excess.fixed().is_none() { length.max(0) } else { length };
            stage.outputs.iter().for_each(|&output| lengths[output] = length.clone());
        }
        lengths
    }

    /// Adds to the rows that are needed of some streams all that those are computed from.
    fn follow_back(&self, flow: &Dataflow, mut needs: Vec<Option<Rows>>) -> Vec<Option<Rows>> {
        for stage in flow.stages.iter().rev() {
            let of_outputs = stage.outputs.iter().filter_map(|&output| needs[output].as_ref());
            let Some(rows) = of_outputs.fold(None, union) else { continue };
            let mut read = self.sliding(stage).reach.of(&rows);
            if let Padding::Reflect(distance) = self.sliding(stage).padding {
                read.end = read.end.max(read.start + distance / 2 + 1);
            }
            for input in self.inputs_of(stage) {
                needs[input] = union(needs[input].take(), &read);
            }
        }
        needs
    }

    /// Makes room for the rows that one unit of the exits needs.
    fn find_halo(&mut self, flow: &Dataflow) {
        let mut needs: Vec<Option<Rows>> = vec![None; flow.streams.len()];
        flow.results().for_each(|exit| needs[exit] = Some(0..self.rates[exit]));
        let needs = self.follow_back(flow, needs);
        let (mut before, mut after) = (0, 0);
        for (stream, rows) in needs.iter().enumerate().filter(|&(stream, _)| self.rates[stream] > 0) {
            let rate = self.rates[stream];
            let rows = rows.clone().unwrap_or(0..1);
            before = before.max(units_for(-rows.start, rate));
            after = after.max(units_for(rows.end - self.surplus[stream], rate) - 1);
        }
        // A piece of one row would be broadcast where the whole is not, or the reverse.
        for stage in flow.stages.iter().filter(|stage| self.sliding(stage).may_broadcast) {
            for input in self.inputs_of(stage) {
                after = after.max(units_for(2 - self.surplus[input], self.rates[input]) - 1 - before);
            }
        }
        (self.before, self.after) = (before, after);
    }

    /// Makes room for the rows that nodes wrap around, with all that those need. The cuts beside them spoil no more.
    fn find_ends(&mut self, flow: &Dataflow) {
        // The rows at the end are counted from the end of the last whole unit.
        let mut heads: Vec<Option<Rows>> = vec![None; flow.streams.len()];
        let mut tails = heads.clone();
        for stage in &flow.stages {
            let Padding::Wrap(before, after) = self.sliding(stage).padding else { continue };
            for input in self.inputs_of(stage) {
                let end = self.surplus[input];
                heads[input] = union(heads[input].take(), &(0..after.max(1)));
                tails[input] = union(tails[input].take(), &(end - before.max(1)..end));
            }
        }
        let widest = |needs: Vec<Option<Rows>>, rows_of: &dyn Fn(usize, Rows) -> i64| {
            let all = self.follow_back(flow, needs).into_iter().enumerate();
            all.filter_map(|(stream, rows)| Some(units_for(rows_of(stream, rows?), self.rates[stream]))).max()
        };
        let head = widest(heads, &|stream, rows| rows.end - self.surplus[stream].min(0));
        let tail = widest(tails, &|_, rows| -rows.start);
        if let Some((head, tail)) = head.zip(tail).map(|(head, tail)| (head.max(1), tail.max(0))) {
            (self.before, self.after) = (self.before + head, self.after + tail);
            self.ends = Some((head, tail));
        }
    }
}

fn union(some: Option<Rows>, more: &Rows) -> Option<Rows> {
    Some(some.map_or(more.clone(), |some| some.start.min(more.start)..some.end.max(more.end)))
}

/// `None` if it is known only once the region has run.
fn excess(region: &Region, stage: &Stage, level: usize) -> Option<Int> {
    let (node, axis, sliding) = (stage.step.node, stage.axes[level], sliding(stage, level));
    if sliding.slack == 0 {
        return Some(Int::Fixed(0));
    }
    let least = region.length(node.input(0)?, axis)?.through(sliding.length);
    // The limit always holds. It is written out for the plan, which needs bounds.
    Some((region.length(node.output(0)?, axis)? - least).min(sliding.slack))
}

/// How many units hold this many rows.
pub(super) fn units_for(rows: i64, rate: i64) -> i64 {
    -(-rows).div_euclid(rate)
}

fn sliding<'p>(stage: &Stage<'p, '_>, level: usize) -> &'p Sliding {
    stage.step.sliding(stage.axes[level]).expect("a member can be split along its axes")
}

/// Spreads the rates from the lead, with the flow and against it. Where one would be a fraction, the unit grows.
fn rates(flow: &Dataflow, level: usize, lead: usize) -> Option<Vec<i64>> {
    let mut rates = vec![0; flow.streams.len()];
    rates[lead] = 1;
    let mut waiting: Vec<&Stage> = flow.stages.iter().collect();
    while !waiting.is_empty() {
        let mut unreached = Vec::new();
        for &stage in &waiting {
            let reach = sliding(stage, level).reach;
            // Each stream of the stage, with its rows in one of the stage's own blocks.
            let inputs = stage.streams_read().filter(|&input| flow.streams[input].axes[level].is_some());
            let outputs = stage.outputs.iter().map(|&output| (output, reach.over));
            let sides: Vec<(usize, i64)> = inputs.map(|input| (input, reach.times)).chain(outputs).collect();
            let Some(&(known, rows)) = sides.iter().find(|side| rates[side.0] > 0) else {
                unreached.push(stage);
                continue;
            };
            let growth = rows / crate::ir::gcd(rates[known], rows);
            if growth > 1 {
                rates.iter_mut().for_each(|rate| *rate *= growth);
            }
            let blocks = rates[known] / rows;
            for (stream, rows) in sides {
                let rate = blocks.saturating_mul(rows);
                if rate > HIGHEST_RATE || rates[lead] > HIGHEST_RATE || ![0, rate].contains(&rates[stream]) {
                    return None;
                }
                rates[stream] = rate;
            }
        }
        if unreached.len() == waiting.len() {
            return None;
        }
        unreached.reverse();
        waiting = unreached;
    }
    rates.iter().all(|&rate| rate <= HIGHEST_RATE).then_some(rates)
}
