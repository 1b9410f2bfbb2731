//! Orders tasks so that the most bytes alive at once is low.
//!
//! A *cut* is a task that has the same step in every order: all before it lead to it, and it leads to all after.
//! The *segments* between cuts can be ordered each by itself.
//!
//! ```text
//!     +-> b -> c -+       +-> f -+
//! a --+           +-> e --+      +-> h        cuts: a, e, h
//!     +-> d ------+       +-> g -+            segments: b c d, and f g
//! ```
//!
//! A few list schedules give a start (`greedy`). Then a window of the segment around the peak is searched
//! (`beam`), and a wider one if that fails. The bytes alive at a window's ends do not depend on its order, so a
//! lower peak inside it raises nothing outside. This repeats until the peak is proved to be the least, or the
//! count of steps is used up.

mod beam;
mod cuts;
mod greedy;
mod lists;
mod problem;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BinaryHeap;
use std::ops::Range;

pub(crate) use lists::Lists;
pub(crate) use problem::{Buffer, Problem};
pub(crate) use timeline::Timeline;

/// The length of a window, and how many partial orders the search keeps in it. The first keeps so many
/// that it is exact in practice.
const WINDOWS: [(usize, usize); 4] = [(24, 4096), (96, 32), (384, 8), (1536, 2)];
const BASE_STEPS: usize = 200_000;
const STEPS_PER_TASK: usize = 48;

/// An order of the tasks that respects their edges, and then their priorities.
pub(crate) struct Solution {
    /// The given order, changed only as far as priorities demand.
    pub plain: Vec<u32>,
    /// An order that lowers the peak of a pool below that of `plain` and raises none, if one was found.
    pub better: Option<Vec<u32>>,
}

pub(crate) fn solve(problem: &Problem) -> Solution {
    let given: Vec<u32> = (0..problem.len() as u32).collect();
    let followers = problem.after.inverted(problem.len());
    let by_priority = |order: Vec<u32>| {
        if problem.has_priorities() {
            greedy::list_schedule(problem, &followers, &order, false)
        } else {
            order
        }
    };
    let plain = by_priority(given);
    let mut timeline = Timeline::new(problem, plain.clone());
    let plain_peaks = timeline.peaks();
    if !(0..problem.pools).all(|pool| cuts::is_peak_forced(&timeline, timeline.peak_step(pool), pool)) {
        for ranked in [&plain, &greedy::depth_first(problem, &followers)] {
            let other = Timeline::new(problem, greedy::list_schedule(problem, &followers, ranked, true));
            if is_lower(&other.peaks(), &timeline.peaks()) {
                timeline = other;
            }
        }
        timeline = refine(timeline, &followers);
        if problem.has_priorities() {
            timeline = Timeline::new(problem, by_priority(timeline.order().to_vec()));
        }
    }
    let better = is_lower(&timeline.peaks(), &plain_peaks).then(|| timeline.order().to_vec());
    Solution { plain, better }
}

/// Whether one peak is lower and none higher.
pub(crate) fn is_lower(peaks: &[u64], than: &[u64]) -> bool {
    peaks != than && peaks.iter().zip(than).all(|(new, old)| new <= old)
}

/// Lowers each pool's peak in turn, the highest first, without raising that of another.
fn refine<'p>(mut timeline: Timeline<'p>, followers: &Lists) -> Timeline<'p> {
    let problem = timeline.problem();
    let cuts = cuts::find(&timeline);
    let peaks = timeline.peaks();
    let mut pools: Vec<usize> = (0..problem.pools).collect();
    pools.sort_by_key(|&pool| std::cmp::Reverse(peaks[pool]));
    for pool in pools {
        let steps = (BASE_STEPS + STEPS_PER_TASK * problem.len()) / problem.pools;
        let mut search = Search { followers, cuts: &cuts, pool, limits: timeline.peaks(), steps };
        let mut trial = timeline.clone();
        search.lower_peaks(&mut trial);
        if is_lower(&trial.peaks(), &timeline.peaks()) {
            timeline = trial;
        }
    }
    timeline
}

struct Search<'a> {
    followers: &'a Lists,
    cuts: &'a [usize],
    pool: usize,
    /// The most bytes that each pool may hold.
    limits: Vec<u64>,
    steps: usize,
}

impl Search<'_> {
    fn lower_peaks(&mut self, timeline: &mut Timeline) {
        let pool = self.pool;
        let loads = |timeline: &Timeline, steps: Range<usize>| -> Vec<(u64, usize)> {
            steps.map(|step| (timeline.during(step)[pool], step)).collect()
        };
        let mut highest = BinaryHeap::from(loads(timeline, 0..timeline.order().len()));
        while let Some((load, step)) = highest.pop() {
            if load == timeline.during(step)[pool] {
                let Some(changed) = self.lower_step(timeline, step) else { return };
                highest.extend(loads(timeline, changed));
            }
        }
    }

    /// Gives the window that it rearranged.
    fn lower_step(&mut self, timeline: &mut Timeline, step: usize) -> Option<Range<usize>> {
        self.limits[self.pool] = timeline.during(step)[self.pool].checked_sub(1)?;
        let segment = cuts::segment_around(self.cuts, step, timeline.order().len())?;
        for (attempt, (length, width)) in WINDOWS.into_iter().enumerate() {
            if attempt == 1 {
                self.steps = self.steps.checked_sub(timeline.order().len())?;
                if cuts::is_peak_forced(timeline, step, self.pool) {
                    return None;
                }
            }
            let window = cuts::window_around(timeline, step, self.pool, length, &segment);
            let goal = beam::Goal { limits: &self.limits, pool: self.pool, width };
            if let Some(tasks) =
                beam::search(timeline, self.followers, window.clone(), &goal, &mut self.steps)
            {
                timeline.rearrange(window.start, &tasks);
                return Some(window);
            }
            if window == segment {
                break;
            }
        }
        None
    }
}
