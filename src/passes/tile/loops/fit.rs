//! Chooses the loops of a region: how they get their halos, and how far each trip advances.

use smallvec::smallvec;

use super::body::node_on_a_part;
use super::carry::Carry;
use super::geometry::{Geometry, units_for};
use super::overlap::Windows;
use super::{Level, Nest, whole_shapes};
use crate::ir::Op;
use crate::ops::tiling::{Padding, Part};
use crate::passes::tile::dataflow::{Dataflow, Stage};
use crate::passes::tile::estimate::{Accesses, BackwardWalk, Buffer, Reuse};
use crate::passes::tile::integer::Int;
use crate::passes::tile::region::Region;
use crate::passes::tile::search::{BYTE_COST, Estimate, Goal, NODE_COST};

/// How many plain copies of a stream take as long as giving it carried rows and padding, and as joining it.
/// Runtimes also change its layout for those, and back.
const COPIES_PER_CARRY: f64 = 10.0;
const COPIES_PER_JOIN: f64 = 4.0;
/// The small nodes that each trip adds, and each stream with carried rows.
const NODES_PER_TRIP: usize = 12;
const NODES_PER_CARRY: usize = 7;
/// The nodes that sum a statistic, and how many copies of its stream they hold and make.
const NODES_PER_SUM: usize = 24;
const COPIES_PER_SUM: f64 = 3.0;
/// How many trips below the largest that fits are tried.
const SMALLER_TRIES: i64 = 3;
/// Each size that is tried for the outer loop is this many times the one before.
const OUTER_GROWTH: f64 = 1.2;

struct Costs<'a, 'p, 'm> {
    region: &'a Region<'p, 'm>,
    flow: &'a Dataflow<'p, 'm>,
    geometries: Vec<Geometry>,
    /// For the first axis.
    carry: Option<Carry>,
    /// For each stream, the last stage that reads it.
    last_reads: Vec<usize>,
    /// The live bytes while the loop runs, without its own. The exits count in full.
    during: u64,
    /// The most bytes that are live at any other step of the span, the joins included.
    around: u64,
}

/// What one loop does to the work inside it.
struct Trips {
    count: f64,
    /// The rows that all trips compute, as a share of those of the whole.
    coverage: f64,
}

/// The loops that meet the goal at the least cost.
pub(in crate::passes::tile) fn fit(
    region: &Region,
    flow: &Dataflow,
    goal: &Goal,
) -> Option<(Nest, Estimate)> {
    let costs = Costs::of(region, flow)?;
    if costs.around.max(costs.during) > goal.target {
        return None;
    }
    let level = |axis, units, carries| Level { axis, units, carries };
    let ways = [false, true].into_iter().filter(|&carries| !carries || costs.carry.is_some());
    let mut fitting: Vec<(Nest, Estimate)> = Vec::new();
    for carries in ways {
        if costs.geometries.len() == 1 {
            fitting.extend(costs.widest(smallvec![level(0, 1, carries)], goal));
            continue;
        }
        // Rows are carried along the first axis, where they are whole lines of an image.
        let (outer, inner) = if carries { (1, 0) } else { (0, 1) };
        let mut units = costs.most_units(level(outer, 1, false));
        while units > 0 {
            let balanced = costs.balanced(level(outer, units, false));
            // Narrower strips only repeat more work.
            let repeated = (costs.arithmetic() * (costs.trips(balanced)?.coverage - 1.0)) as u64;
            if repeated > goal.spare_arithmetic || fitting.iter().any(|(_, found)| found.cost() < repeated) {
                break;
            }
            fitting.extend(costs.widest(smallvec![balanced, level(inner, 1, carries)], goal));
            units = (balanced.units as f64 / OUTER_GROWTH) as i64;
        }
    }
    fitting.into_iter().min_by_key(|(_, estimate)| estimate.cost())
}

impl<'a, 'p, 'm> Costs<'a, 'p, 'm> {
    fn of(region: &'a Region<'p, 'm>, flow: &'a Dataflow<'p, 'm>) -> Option<Self> {
        let levels = 0..flow.stages.first()?.axes.len();
        let geometries: Vec<Geometry> =
            levels.map(|level| Geometry::of(region, flow, level)).collect::<Option<_>>()?;
        whole_shapes(region, flow)?;
        let mut cropping = flow.stages.iter().filter(|stage| stage.step.node.op() == Op::Slice);
        cropping.try_for_each(|stage| node_on_a_part(stage).map(drop))?;
        let carry = if geometries[0].halo() > 0 { Carry::of(flow, &geometries[0]) } else { None };
        let mut last_reads = vec![0; flow.streams.len()];
        for (index, stage) in flow.stages.iter().enumerate() {
            stage.streams_read().for_each(|stream| last_reads[stream] = index);
        }
        flow.results().for_each(|exit| last_reads[exit] = usize::MAX);
        let (during, around) = live_outside(region, flow);
        Some(Costs { region, flow, geometries, carry, last_reads, during, around })
    }

    /// The nest with its innermost loop advancing as far as the target allows, if that meets the goal.
    fn widest(&self, mut nest: Nest, goal: &Goal) -> Option<(Nest, Estimate)> {
        let last = nest.len() - 1;
        let (mut fits, mut too_far) = (0, self.most_units(nest[last]) + 1);
        while too_far - fits > 1 {
            nest[last].units = if fits == 0 { 1 } else { (fits + too_far) / 2 };
            if self.peak(&nest) <= goal.target { fits = nest[last].units } else { too_far = nest[last].units }
        }
        if fits == 0 {
            return None;
        }
        let affordable = |units: i64| {
            let mut nest = nest.clone();
            nest[last] = self.balanced(Level { units, ..nest[last] });
            let estimate = self.estimate(&nest, goal)?;
            (estimate.extra_arithmetic <= goal.spare_arithmetic).then_some((nest, estimate))
        };
        let geometry = &self.geometries[nest[last].axis];
        match nest[last].carries {
            false if fits * geometry.rates[geometry.lead] < goal.least_rows => None,
            false => affordable(fits),
            // Runtimes hold a body's values beside the join's, so small trips save memory that no plan shows.
            true if goal.is_thrifty => {
                let growing = std::iter::successors(Some(1), |units| Some(units + 1 + units / 8));
                growing.take_while(|&units| units < fits).chain([fits]).find_map(affordable)
            }
            // Where the last trip would be mostly idle, slightly smaller ones cost less.
            true => {
                ((fits - SMALLER_TRIES).max(1)..=fits).filter_map(affordable).min_by_key(|it| it.1.cost())
            }
        }
    }

    fn arithmetic(&self) -> f64 {
        self.flow.stages.iter().map(|stage| stage.step.arithmetic as f64).sum()
    }

    /// How far a loop advances if it takes the whole axis in one trip.
    fn most_units(&self, level: Level) -> i64 {
        let geometry = &self.geometries[level.axis];
        (geometry.units() - if level.carries { 0 } else { geometry.halo() }).max(1)
    }

    /// The smallest trips that are as few. That holds only where the longest axis is known.
    fn balanced(&self, level: Level) -> Level {
        if level.carries || self.geometries[level.axis].is_unbounded {
            return level;
        }
        let all = self.most_units(level);
        Level { units: units_for(all, units_for(all, level.units)), ..level }
    }

    fn trips(&self, level: Level) -> Option<Trips> {
        let geometry = &self.geometries[level.axis];
        let (length, all) = (Int::Fixed(geometry.rows), geometry.units().max(1) as f64);
        let (count, units) = match &self.carry {
            Some(carry) if level.carries => {
                let lengths = geometry.lengths(self.flow, &length);
                (carry.trips(self.flow, geometry, level.units, &lengths).fixed()?, level.units)
            }
            _ => {
                let windows = Windows::over(geometry, level.units, &length);
                (windows.trips.fixed()?, windows.size.fixed()?)
            }
        };
        Some(Trips { count: count as f64, coverage: (count as f64 * units as f64 / all).max(1.0) })
    }

    /// `None` if the goal is thrifty, and the trips are so small that starting them costs more than it allows.
    fn estimate(&self, nest: &[Level], goal: &Goal) -> Option<Estimate> {
        let (mut count, mut coverage) = (1.0, 1.0);
        for &level in nest {
            let trips = self.trips(level)?;
            (count, coverage) = (count * trips.count, coverage * trips.coverage);
        }
        let arithmetic = self.arithmetic();
        let mut nodes = self.flow.stages.len() + NODES_PER_TRIP + NODES_PER_SUM * self.flow.sums.len();
        // The bytes that are copied in each trip, however far it advances, and those that are copied once.
        let (mut handed_on, mut copied) = (0.0, 0.0);
        for stream in 0..self.flow.streams.len() {
            let carried = self.carried_bytes(nest, stream);
            if carried > 0.0 {
                nodes += NODES_PER_CARRY;
                handed_on += 2.0 * carried;
                copied += COPIES_PER_CARRY * coverage * self.flow.streams[stream].bytes as f64;
            }
        }
        // An output must be joined in any case, so a region does well to go on until it has one.
        let exits =
            self.flow.exits().map(|exit| &self.flow.streams[exit]).filter(|exit| !exit.value.is_output());
        copied += exits.map(|exit| COPIES_PER_JOIN * exit.bytes as f64).sum::<f64>();
        let for_trips = count * (nodes as f64 * NODE_COST + handed_on * BYTE_COST);
        if !goal.allows_trips(count, for_trips, arithmetic) {
            return None;
        }
        Some(Estimate {
            peak: self.peak(nest),
            extra_arithmetic: (arithmetic * (coverage - 1.0)) as u64,
            overhead: (for_trips + copied * BYTE_COST) as u64,
            nodes,
            hands_rows_on: nest.iter().any(|level| level.carries),
        })
    }

    /// The share of a stream's rows that one trip has.
    fn share(&self, level: Level, stream: usize) -> f64 {
        let geometry = &self.geometries[level.axis];
        let (rate, lead_rate) = (geometry.rates[stream], geometry.rates[geometry.lead]);
        if rate == 0 {
            return 1.0;
        }
        let leftover = if geometry.is_fixed { geometry.rows % lead_rate } else { lead_rate - 1 };
        let beyond_units = geometry.surplus[stream] + leftover * rate / lead_rate;
        let whole = (geometry.units() * rate + beyond_units).max(1);
        let piece = match level.carries {
            true => level.units * rate,
            false => ((level.units + geometry.halo()) * rate + beyond_units).min(whole),
        };
        piece as f64 / whole as f64
    }

    fn piece_bytes(&self, nest: &[Level], stream: usize) -> f64 {
        nest.iter()
            .fold(self.flow.streams[stream].bytes as f64, |bytes, &level| bytes * self.share(level, stream))
    }

    fn carried_bytes(&self, nest: &[Level], stream: usize) -> f64 {
        match (nest.last(), &self.carry) {
            (Some(level), Some(carry)) if level.carries && carry.carried[stream] > 0 => {
                let rows = level.units * self.geometries[level.axis].rates[stream];
                self.piece_bytes(nest, stream) * carry.carried[stream] as f64 / rows as f64
            }
            _ => 0.0,
        }
    }

    fn peak(&self, nest: &[Level]) -> u64 {
        let counts = |stream: &usize| self.region.profile.counted_bytes(self.flow.streams[*stream].value) > 0;
        let mut inside = self.body_peak(nest);
        if let [outer, _] = nest {
            // The outer loop's window, and its result twice while that is joined.
            let strips = self.flow.sources().chain(self.flow.exits()).chain(self.flow.exits());
            inside += strips.filter(counts).map(|stream| self.piece_bytes(&[*outer], stream)).sum::<f64>();
        }
        // Stacked pieces still have their halos.
        let exits: f64 =
            self.flow.exits().filter(counts).map(|exit| self.flow.streams[exit].bytes as f64).sum();
        let stacks = !self.geometries[nest[0].axis].is_unbounded;
        let trips = if stacks && !nest[0].carries { self.trips(nest[0]) } else { None };
        let halos = exits * trips.map_or(0.0, |trips| trips.coverage - 1.0);
        (self.around as f64).max(self.during as f64 + inside + halos) as u64
    }

    fn body_peak(&self, nest: &[Level]) -> f64 {
        let streams = 0..self.flow.streams.len();
        let bytes: Vec<f64> = streams.clone().map(|stream| self.piece_bytes(nest, stream)).collect();
        let carried: Vec<f64> = streams.map(|stream| self.carried_bytes(nest, stream)).collect();
        let mut live =
            self.flow.sources().map(|source| bytes[source]).sum::<f64>() + carried.iter().sum::<f64>();
        let mut peak = live;
        for (index, stage) in self.flow.stages.iter().enumerate() {
            let mut dying: Vec<usize> =
                stage.streams_read().filter(|&it| self.last_reads[it] == index).collect();
            dying.sort_unstable();
            dying.dedup();
            let written: f64 = stage.outputs.iter().map(|&output| bytes[output]).sum();
            let is_in_place =
                stage.step.accesses.reuse != Reuse::None && dying.iter().any(|&it| bytes[it] == written);
            let mut copies = self.flow.scratch(stage, bytes[stage.outputs[0]]);
            if stage.has_part(Part::Resampled) {
                copies += 2.0 * written;
            }
            for (slot, stream) in
                stage.inputs.iter().enumerate().filter_map(|(slot, it)| Some((slot, (*it)?)))
            {
                copies += bytes[stream] * self.flow.widening(stage, slot) as f64;
                if carried[stream] > 0.0 || self.is_padded(nest, stage) {
                    copies += bytes[stream] + 2.0 * carried[stream];
                }
            }
            peak = peak.max(live + copies + if is_in_place { 0.0 } else { written });
            live += written - dying.iter().map(|&stream| bytes[stream]).sum::<f64>();
        }
        let summed = self.flow.sums.iter().map(|sum| bytes[sum.stream]).fold(0.0, f64::max);
        peak.max(live + COPIES_PER_SUM * summed)
    }

    fn is_padded(&self, nest: &[Level], stage: &Stage) -> bool {
        nest.iter()
            .any(|level| level.carries && self.geometries[level.axis].sliding(stage).padding != Padding::None)
    }
}

/// The live bytes while the loop runs, without its own, and the most at any other step of the span.
fn live_outside(region: &Region, flow: &Dataflow) -> (u64, u64) {
    let profile = region.profile;
    let info = |buffer| profile.info(buffer, region.span.end);
    let mut walk = BackwardWalk::ending_with(profile.between[region.span.end]);
    let after = region.after().rev().map(|step| walk.step(&profile.steps[step].accesses, info)).max();

    let exits = flow.exits().map(|exit| flow.streams[exit].value);
    let largest_exit = exits.clone().map(|exit| profile.counted_bytes(exit)).max();
    let joining = walk.live.saturating_add(largest_exit.unwrap_or(0));
    let members = region.members().map(|member| profile.steps[member.step].node);
    let outside = members
        .flat_map(|node| node.inputs().flatten())
        .filter(|input| input.producer().is_none_or(|it| !region.has(it)));
    let statistics =
        flow.sums.iter().flat_map(|sum| sum.statistic.variance.into_iter().chain([sum.statistic.result]));
    let the_loop = Accesses {
        reads: outside.map(|input| Buffer::Value(input.id())).collect(),
        writes: exits.map(|exit| exit.id()).chain(statistics).map(Buffer::Value).collect(),
        ..Accesses::default()
    };
    let during = walk.step(&the_loop, info);

    let before = region.before().rev().map(|step| walk.step(&profile.steps[step].accesses, info)).max();
    (during, joining.max(after.unwrap_or(0)).max(before.unwrap_or(0)))
}
