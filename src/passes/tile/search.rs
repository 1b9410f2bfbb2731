//! Chooses regions and numbers of pieces that bring every step of a graph under a target.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::bands::Wiring;
use super::region::{Member, Region};
use super::script::Script;
use super::sketch::Sketch;
use crate::ir::GraphId;

const PIECES: &[i64] = &[2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64];
/// How far a region may reach to each side of the step that is over the target.
const REACH: usize = 512;
/// A limit on a region's nodes times its pieces, which keeps files small and quick to load.
const MOST_NODES: usize = 4096;
/// Where halos are handed on, stock runtimes copy each piece several times and hold about a dozen at once.
/// So such a region is cut into pieces that stay in a core's cache: of these bytes, up to this many, even if
/// fewer would fit the plan.
const HANDY_PIECES: (u64, i64) = (768 << 10, 40);
const MOST_STARTS: usize = 4;
const MOST_ENDS: usize = 12;
/// The steps that all estimates together may take: a fixed part, and a part for each node of the model.
const FUEL: (usize, usize) = (12_000_000, 1_000);

/// One region, and how to split it.
#[derive(Clone)]
pub(super) struct Choice<'s, 'm> {
    pub sketch: &'s Sketch<'m>,
    pub seed: Member,
    pub span: Range<usize>,
    pub pieces: i64,
    pub estimate: Estimate,
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    peak: u64,
    pub extra_arithmetic: u64,
    nodes: usize,
    hands_on: bool,
}

/// Choices whose spans do not overlap, in order within each graph.
#[derive(Clone, Default)]
pub(super) struct Cover<'s, 'm> {
    pub choices: Vec<Choice<'s, 'm>>,
    /// The estimated peak of the model with all of them made.
    pub peak: u64,
}

impl Cover<'_, '_> {
    pub fn extra_arithmetic(&self) -> u64 {
        self.choices.iter().fold(0, |sum, choice| choice.estimate.extra_arithmetic.saturating_add(sum))
    }
}

pub(super) struct Search<'s, 'm> {
    pub main: &'s Sketch<'m>,
    /// The arithmetic of the whole model.
    pub arithmetic: u64,
    most_extra: u64,
    estimates: FxHashMap<(GraphId, Member, Range<usize>, i64), Estimate>,
    fuel: usize,
}

/// What a region is sought for.
#[derive(Clone, Copy)]
struct Need {
    /// The first step that is over the target.
    hot: usize,
    /// The first step that no earlier region has taken.
    floor: usize,
    target: u64,
    spare_arithmetic: u64,
}

impl<'s, 'm> Search<'s, 'm> {
    /// `extra_percent` limits the arithmetic that a cover may add.
    pub fn new(main: &'s Sketch<'m>, extra_percent: Option<u64>) -> Self {
        let arithmetic = main.arithmetic();
        let most_extra = extra_percent.map_or(u64::MAX, |percent| arithmetic / 100 * percent);
        let fuel = FUEL.0 + FUEL.1 * main.graph.model().node_capacity();
        Search { main, arithmetic, most_extra, estimates: FxHashMap::default(), fuel }
    }

    pub fn cover(&mut self, target: u64) -> Option<Cover<'s, 'm>> {
        let mut cover = Cover::default();
        cover.peak = self.cover_graph(self.main, target, &mut cover)?;
        Some(cover)
    }

    /// Covers for ever lower targets, by bisection. The last is within 2% of the least that is found.
    pub fn descent(&mut self) -> Vec<Cover<'s, 'm>> {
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
    fn cover_graph(&mut self, sketch: &'s Sketch<'m>, target: u64, cover: &mut Cover<'s, 'm>) -> Option<u64> {
        let (mut index, mut floor) = (0, 0);
        let mut peak = Some(sketch.between[0]).filter(|&bytes| bytes <= target)?;
        while let Some(step) = sketch.steps.get(index) {
            let hot = index;
            index += 1;
            if step.live <= target {
                peak = peak.max(step.live);
                continue;
            }
            let spare_arithmetic = self.most_extra.saturating_sub(cover.extra_arithmetic());
            if let Some(choice) = self.choose(sketch, Need { hot, floor, target, spare_arithmetic }) {
                (index, peak) = (choice.span.end, peak.max(choice.estimate.peak));
                cover.choices.push(choice);
            } else {
                let around = step.live - step.traffic.inner;
                let inside = target.checked_sub(around)?;
                for body in &step.bodies {
                    peak = peak.max(around + self.cover_graph(body, inside, cover)?);
                }
            }
            floor = index;
        }
        Some(peak)
    }

    /// The region that relieves the most steps, then with the least extra arithmetic and the fewest nodes.
    fn choose(&mut self, sketch: &'s Sketch<'m>, need: Need) -> Option<Choice<'s, 'm>> {
        let widest = need.floor.max(need.hot.saturating_sub(REACH))..sketch.steps.len().min(need.hot + REACH);
        let mut spans = Vec::new();
        let mut seen: Vec<Member> = Vec::new();
        for step in [need.hot].into_iter().chain(sketch.largest_held(widest.start..need.hot)) {
            for seed in sketch.steps[step].axes().map(|axis| Member { step, axis }) {
                if !seen.contains(&seed) {
                    self.fuel = self.fuel.checked_sub(widest.len())?;
                    let region = Region::grow(sketch, seed, widest.clone());
                    seen.extend(region.members());
                    spans.extend(candidate_spans(&region, seed, need));
                }
            }
        }
        spans.sort_by_key(|&(last_hot, ..)| Reverse(last_hot));
        let grain = self.grain();
        spans.chunk_by(|a, b| a.0 == b.0).find_map(|equals| {
            let fitting = equals.iter().filter_map(|(_, seed, span)| self.fit(sketch, *seed, span, need));
            fitting.min_by_key(|choice| (choice.estimate.extra_arithmetic / grain, choice.estimate.nodes))
        })
    }

    /// A difference in arithmetic that is too small to decide anything.
    fn grain(&self) -> u64 {
        self.arithmetic / 1000 + 1
    }

    /// The fewest pieces with which the region meets the need.
    fn fit(
        &mut self,
        sketch: &'s Sketch<'m>,
        seed: Member,
        span: &Range<usize>,
        need: Need,
    ) -> Option<Choice<'s, 'm>> {
        self.fuel = self.fuel.checked_sub(span.len())?;
        let region = Region::grow(sketch, seed, span.clone());
        let wiring = Wiring::of(&region);
        let most = wiring.most_pieces().min((MOST_NODES / wiring.stations.len()) as i64);
        let most = Some(most.min(PIECES[PIECES.len() - 1])).filter(|&most| most > 1)?;
        let counts: Vec<i64> = PIECES.iter().copied().filter(|&count| count < most).chain([most]).collect();
        let mut estimate = |pieces: i64| {
            *self.estimates.entry((sketch.graph.id(), seed, span.clone(), pieces)).or_insert_with(|| {
                let script = Script::write(&wiring, pieces);
                self.fuel = self.fuel.saturating_sub(script.actions.len());
                let (peak, nodes) = (script.peak(&region, &wiring), script.actions.len());
                let extra_arithmetic = script.extra_arithmetic(&region, &wiring);
                Estimate { peak, extra_arithmetic, nodes, hands_on: script.hands_on }
            })
        };
        if estimate(most).peak > need.target {
            return None;
        }
        let fewest = *counts.get(counts.partition_point(|&pieces| estimate(pieces).peak > need.target))?;
        let handy =
            wiring.largest_bytes().div_ceil(HANDY_PIECES.0).min(HANDY_PIECES.1.min(most) as u64) as i64;
        let (coarse, fine) = (estimate(fewest), estimate(handy.max(fewest)));
        let is_free = fine.peak <= need.target
            && fine.extra_arithmetic <= coarse.extra_arithmetic.saturating_add(self.grain());
        let (pieces, estimate) =
            if coarse.hands_on && is_free { (handy.max(fewest), fine) } else { (fewest, coarse) };
        (estimate.peak <= need.target && estimate.extra_arithmetic <= need.spare_arithmetic).then(|| Choice {
            sketch,
            seed,
            span: span.clone(),
            pieces,
            estimate,
        })
    }
}

/// Spans within the region that start and end where the graph is narrow, each after its last hot step.
fn candidate_spans(region: &Region, seed: Member, need: Need) -> Vec<(usize, Member, Range<usize>)> {
    let sketch = region.sketch;
    let members: Vec<usize> = region.members().map(|member| member.step).collect();
    let is_narrower = |place: usize, narrowest: &mut u64| {
        let is_narrower = sketch.between[place] < *narrowest;
        *narrowest = sketch.between[place].min(*narrowest);
        is_narrower
    };
    let widest = need.target.saturating_add(1);

    let mut narrowest = widest;
    let earlier = members.iter().rev().copied().filter(|&step| step <= seed.step);
    let starts = thinned(earlier.filter(|&step| is_narrower(step, &mut narrowest)).collect(), MOST_STARTS);

    let (mut ends, mut last_hot) = (Vec::new(), need.hot);
    for step in need.hot..=members.last().map_or(0, |&last| last) {
        if sketch.steps[step].live > need.target {
            (last_hot, narrowest) = (step, widest);
        }
        if members.binary_search(&step).is_ok() && is_narrower(step + 1, &mut narrowest) {
            ends.push((last_hot, step + 1));
        }
    }
    let spans = |(last_hot, end)| starts.iter().map(move |&start| (last_hot, seed, start..end));
    thinned(ends, MOST_ENDS).into_iter().flat_map(spans).collect()
}

/// At most this many, evenly spread from the first to the last.
fn thinned<T: Copy>(all: Vec<T>, most: usize) -> Vec<T> {
    if all.len() <= most {
        return all;
    }
    (0..most).map(|index| all[index * (all.len() - 1) / (most - 1)]).collect()
}
