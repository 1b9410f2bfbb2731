//! Chooses regions, and a split for each, that bring every step of a graph under a target.
//!
//! ```text
//! live bytes      ___        ____             It goes through the steps in order. At one that is over the
//! target  -------/---\------/----\------      target ("hot"), it grows regions, tries spans of them that start
//!         ______/     \____/      \_____      and end where little is live, takes the best that fits, and goes
//!              [region]   [ region ]          on after it. All the regions together are a cover.
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::dataflow::Dataflow;
use super::loops::{self, Nest};
use super::profile::Profile;
use super::region::{Axes, Member, Region};
use super::unrolled;
use crate::ir::{GraphId, Value};
use crate::options::Tiles;

/// How far an unrolled region may reach to each side of the hot step, and how far a loop's may.
const UNROLLED_REACH: usize = 512;
const LOOP_REACH: usize = 4096;
/// The least reach, once a cover has used up its allowance.
const SHORT_REACH: usize = 16;
const MOST_STARTS: usize = 4;
const MOST_ENDS: usize = 12;
/// The work that a cover may do with the full reach: a fixed part, and a part for each step that it has passed.
/// Beyond that, a region reaches only twice as far as the one before, which keeps the work linear.
const ALLOWANCE: (usize, usize) = (3_000_000, 100);
/// The work of choosing loops, for each step of their span.
const LOOP_WORK: usize = 16;
/// A thrifty search adds no more nodes than this, beside so many pieces of each node.
const THRIFTY_NODES: (usize, i64) = (4096, 8);
/// It takes more trips than this only while they add less than this share to the time.
const THRIFTY_TRIPS: (f64, f64) = (64.0, 0.1);
/// With so many rows, a matrix product spends its time on arithmetic, and not on reading its other operand.
const ROOMY_ROWS: i64 = 64;

/// What it costs a runtime to start a node, and to copy a byte, in multiplications that take as long.
pub(super) const NODE_COST: f64 = 60_000.0;
pub(super) const BYTE_COST: f64 = 2.5;

/// One region, and how to split it.
#[derive(Clone)]
pub(super) struct Choice<'p, 'm> {
    pub profile: &'p Profile<'m>,
    pub seed: Member,
    pub span: Range<usize>,
    pub split: Split,
    pub estimate: Estimate,
}

#[derive(Clone)]
pub(super) enum Split {
    /// Into this many pieces.
    Unrolled(i64),
    Loops(Nest),
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub peak: u64,
    pub extra_arithmetic: u64,
    /// The time for more nodes and for copies, as the arithmetic that would take as long.
    pub overhead: u64,
    pub nodes: usize,
    pub hands_rows_on: bool,
}

/// Choices whose spans do not overlap, in order within each graph.
#[derive(Clone, Default)]
pub(super) struct Cover<'p, 'm> {
    pub choices: Vec<Choice<'p, 'm>>,
    /// The estimated peak of the model with all of them made.
    pub peak: u64,
    pub extra_arithmetic: u64,
}

/// What a split must achieve, and may cost.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub target: u64,
    pub spare_arithmetic: u64,
    /// A difference in arithmetic that is too small to decide anything.
    pub negligible_arithmetic: u64,
    pub most_pieces: i64,
    pub is_thrifty: bool,
    /// By which a loop that carries nothing advances in a trip.
    pub least_rows: i64,
}

/// What a search may spend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spending {
    /// Any arithmetic, and this percentage of the pieces that a thrifty search takes.
    Pieces(i64),
    /// At most this percentage of arithmetic, and not many nodes or trips.
    Thrifty(u64),
    /// The same, in trips so long that inputs far smaller than the assumed one lose no time.
    Roomy(u64),
}

pub(super) struct Search<'p, 'm> {
    pub main: &'p Profile<'m>,
    /// The arithmetic of the whole model, and what was added to that before the search.
    arithmetic: u64,
    repeated: u64,
    /// Whether it may have passed over a split for its price.
    pub was_held_back: bool,
    pub spending: Spending,
    estimates: FxHashMap<(GraphId, Member, Range<usize>, i64), Estimate>,
    /// For the present cover. A remembered estimate counts too, so that a cover does not depend on earlier ones.
    work: usize,
}

impl Spending {
    pub fn most_percent(self) -> Option<u64> {
        match self {
            Spending::Pieces(_) => None,
            Spending::Thrifty(percent) | Spending::Roomy(percent) => Some(percent),
        }
    }
}

impl Estimate {
    pub fn cost(&self) -> u64 {
        self.extra_arithmetic.saturating_add(self.overhead)
    }
}

impl Goal {
    /// Whether this many trips are acceptable, if they cost this much beside the region's own arithmetic.
    pub fn allows_trips(&self, count: f64, cost: f64, arithmetic: f64) -> bool {
        !self.is_thrifty || count <= THRIFTY_TRIPS.0 || cost <= arithmetic * THRIFTY_TRIPS.1
    }
}

impl<'p, 'm> Search<'p, 'm> {
    pub fn new(main: &'p Profile<'m>, repeated: u64, spending: Spending) -> Self {
        Search {
            main,
            arithmetic: main.arithmetic().saturating_sub(repeated),
            repeated,
            was_held_back: false,
            spending,
            estimates: FxHashMap::default(),
            work: 0,
        }
    }

    pub fn cover(&mut self, target: u64) -> Option<Cover<'p, 'm>> {
        let mut cover = Cover { extra_arithmetic: self.repeated, ..Cover::default() };
        self.work = 0;
        cover.peak = self.cover_graph(self.main, target, &mut cover)?;
        Some(cover)
    }

    /// What the cover adds to the arithmetic, as a share of the model's own.
    pub fn extra_share(&self, cover: &Cover) -> f64 {
        cover.extra_arithmetic as f64 / self.arithmetic.max(1) as f64
    }

    /// Covers for ever lower targets, by bisection. The last is within 2% of the least that is found.
    pub fn descent(&mut self) -> Vec<Cover<'p, 'm>> {
        let (mut missed, mut reached) = (0, self.main.peak());
        let mut covers = Vec::new();
        while reached.saturating_sub(missed) > (reached / 50).max(1) {
            let target = missed + (reached - missed) / 2;
            match self.cover(target) {
                Some(cover) => {
                    reached = cover.peak;
                    covers.push(cover);
                }
                None => missed = target,
            }
        }
        covers
    }

    /// Adds the graph's choices, and gives its new peak.
    fn cover_graph(
        &mut self,
        profile: &'p Profile<'m>,
        target: u64,
        cover: &mut Cover<'p, 'm>,
    ) -> Option<u64> {
        let mut peak = profile.between[0];
        if peak > target {
            return None;
        }
        let full_reach = if profile.setting.tiles == Tiles::Unrolled { UNROLLED_REACH } else { LOOP_REACH };
        let hot_steps = profile.steps.iter().filter(|step| step.live > target).count();
        // The next step to look at, the first that no region has taken, and the length of the last region.
        let (mut next, mut free, mut last_length) = (0, 0, 0);
        while let Some(step) = profile.steps.get(next) {
            let hot = next;
            next += 1;
            if step.live <= target {
                peak = peak.max(step.live);
                continue;
            }
            let has_allowance = self.work <= ALLOWANCE.0 + ALLOWANCE.1 * hot;
            let reach =
                if has_allowance { full_reach } else { (2 * last_length).clamp(SHORT_REACH, full_reach) };
            let within = free.max(hot.saturating_sub(reach))..profile.steps.len().min(hot + reach);
            if let Some(choice) = self.choose(profile, hot, within, &self.goal(target, hot_steps, cover)) {
                (next, last_length) = (choice.span.end, choice.span.len());
                peak = peak.max(choice.estimate.peak);
                cover.extra_arithmetic =
                    cover.extra_arithmetic.saturating_add(choice.estimate.extra_arithmetic);
                cover.choices.push(choice);
            } else if step.bodies.is_empty() {
                return None;
            } else {
                let around = step.live - step.accesses.scratch;
                let inside = target.checked_sub(around)?;
                for body in &step.bodies {
                    peak = peak.max(around + self.cover_graph(body, inside, cover)?);
                }
            }
            free = next;
        }
        Some(peak)
    }

    fn goal(&self, target: u64, hot_steps: usize, cover: &Cover) -> Goal {
        let few_pieces = THRIFTY_NODES.1 + (THRIFTY_NODES.0 / hot_steps) as i64;
        let (most_extra, most_pieces) = match self.spending {
            Spending::Pieces(percent) => (u64::MAX, few_pieces * percent / 100),
            Spending::Thrifty(percent) | Spending::Roomy(percent) => {
                (self.arithmetic / 100 * percent, few_pieces)
            }
        };
        Goal {
            target,
            spare_arithmetic: most_extra.saturating_sub(cover.extra_arithmetic),
            negligible_arithmetic: self.arithmetic / 1000 + 1,
            most_pieces,
            is_thrifty: self.spending.most_percent().is_some(),
            least_rows: if matches!(self.spending, Spending::Roomy(_)) { ROOMY_ROWS } else { 1 },
        }
    }

    /// The region that relieves the most steps. Then it cuts the most axes without a bound, costs the least,
    /// and has the fewest nodes.
    fn choose(
        &mut self,
        profile: &'p Profile<'m>,
        hot: usize,
        within: Range<usize>,
        goal: &Goal,
    ) -> Option<Choice<'p, 'm>> {
        let mut spans = Vec::new();
        let mut seen: FxHashSet<Member> = FxHashSet::default();
        for step in [hot].into_iter().chain(profile.largest_held(within.start..hot)) {
            for seed in seeds(profile, step) {
                if seen.contains(&seed) {
                    continue;
                }
                self.work += within.len();
                let Some(region) = Region::grow(profile, &seed, within.clone()) else { continue };
                seen.extend(region.members());
                let found = candidate_spans(&region, seed.step, hot, goal.target);
                spans.extend(found.into_iter().map(|(last_hot, span)| (last_hot, seed.clone(), span)));
            }
        }
        spans.sort_by_key(|&(last_hot, ..)| Reverse(last_hot));
        spans.chunk_by(|a, b| a.0 == b.0).find_map(|equals| {
            let fitting = equals.iter().filter_map(|(_, seed, span)| self.fit(profile, seed, span, goal));
            fitting.min_by_key(|choice| {
                let cost = choice.estimate.cost() / goal.negligible_arithmetic;
                (Reverse(unbounded_axes(profile, &choice.seed)), cost, choice.estimate.nodes)
            })
        })
    }

    fn fit(
        &mut self,
        profile: &'p Profile<'m>,
        seed: &Member,
        span: &Range<usize>,
        goal: &Goal,
    ) -> Option<Choice<'p, 'm>> {
        self.work += span.len();
        let region = Region::grow(profile, seed, span.clone())?;
        let flow = Dataflow::of(&region)?;
        let (split, estimate) = if profile.setting.tiles == Tiles::Unrolled {
            let (pieces, estimate) = unrolled::fit(&flow, goal, |pieces| {
                let key = (profile.graph.id(), seed.clone(), span.clone(), pieces);
                let estimate =
                    *self.estimates.entry(key).or_insert_with(|| unrolled::estimate(&region, &flow, pieces));
                self.work += estimate.nodes;
                estimate
            })?;
            (Split::Unrolled(pieces), estimate)
        } else {
            self.work += LOOP_WORK * span.len();
            self.was_held_back = true;
            let (nest, estimate) = loops::fit(&region, &flow, goal)?;
            (Split::Loops(nest), estimate)
        };
        let is_affordable = estimate.extra_arithmetic <= goal.spare_arithmetic;
        self.was_held_back |= !is_affordable;
        is_affordable.then(|| Choice { profile, seed: seed.clone(), span: span.clone(), split, estimate })
    }
}

/// The ways to start a region at a step: along one axis, and for loops along two.
fn seeds(profile: &Profile, step: usize) -> Vec<Member> {
    let axes = profile.steps[step].axes();
    let mut all: Vec<Axes> = axes.clone().map(|axis| smallvec![axis]).collect();
    if profile.setting.tiles != Tiles::Unrolled {
        let shape = profile.steps[step].node.output(0).and_then(Value::shape).unwrap_or_default();
        let is_open = |axis: usize| shape[axis].known().is_none();
        let is_spatial = |axis: usize| axis >= 2 && shape.len() >= 4;
        for first in axes.clone() {
            let pairs_up =
                |&second: &usize| second > first && (is_open(first) && is_open(second) || is_spatial(first));
            all.extend(axes.clone().filter(pairs_up).map(|second| smallvec![first, second]));
        }
        // A loop over a fixed axis would take all its trips for the smallest input too.
        all.retain(|axes| profile.setting.loops_over_fixed_axes || axes.iter().any(|&axis| is_open(axis)));
    }
    all.into_iter().map(|axes| Member { step, axes }).collect()
}

fn unbounded_axes(profile: &Profile, seed: &Member) -> usize {
    let shape = profile.steps[seed.step].node.output(0).and_then(Value::shape).unwrap_or_default();
    let bounds = &profile.graph.model().header.assumptions.max_dims;
    seed.axes.iter().filter(|&&axis| shape[axis].upper_bound(bounds).is_none()).count()
}

/// Spans within the region that start and end where little is live, each with its last hot step.
fn candidate_spans(region: &Region, seed: usize, hot: usize, target: u64) -> Vec<(usize, Range<usize>)> {
    let profile = region.profile;
    let members: Vec<usize> = region.replaced().collect();
    let is_narrower = |place: usize, narrowest: &mut u64| {
        let is_narrower = profile.between[place] < *narrowest;
        *narrowest = profile.between[place].min(*narrowest);
        is_narrower
    };
    let widest = target.saturating_add(1);

    let mut narrowest = widest;
    let earlier = members.iter().rev().copied().filter(|&step| step <= seed);
    let starts = thinned(earlier.filter(|&step| is_narrower(step, &mut narrowest)).collect(), MOST_STARTS);

    let (mut ends, mut last_hot) = (Vec::new(), hot);
    for step in hot..=members.last().map_or(0, |&last| last) {
        if profile.steps[step].live > target {
            (last_hot, narrowest) = (step, widest);
        }
        let ends_the_graph = step + 1 == profile.steps.len() && profile.between[step + 1] <= target;
        if members.binary_search(&step).is_ok() && (is_narrower(step + 1, &mut narrowest) || ends_the_graph) {
            ends.push((last_hot, step + 1));
        }
    }
    let spans = |(last_hot, end)| starts.iter().map(move |&start| (last_hot, start..end));
    thinned(ends, MOST_ENDS).into_iter().flat_map(spans).collect()
}

/// At most this many, evenly spread from the first to the last.
fn thinned<T: Copy>(all: Vec<T>, most: usize) -> Vec<T> {
    if all.len() <= most {
        return all;
    }
    (0..most).map(|index| all[index * (all.len() - 1) / (most - 1)]).collect()
}
