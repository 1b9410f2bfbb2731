//! Searches the orders of one window, a step at a time. Partial orders that have run the same tasks
//! hold the same bytes, so only the best of them is kept; if no other is dropped, the search is exact.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::problem::{Effect, Loads};
use super::{Lists, Timeline};
use crate::solve::random::Random;

pub(super) struct Goal<'a> {
    /// The most bytes that each pool may hold.
    pub limits: &'a [u64],
    /// The pool to keep low.
    pub pool: usize,
    /// How many partial orders to keep.
    pub width: usize,
}

/// The window's tasks in an order that keeps the limits. The work done is taken from `steps`.
pub(super) fn search(
    timeline: &Timeline,
    followers: &Lists,
    window: Range<usize>,
    goal: &Goal,
    steps: &mut usize,
) -> Option<Vec<u32>> {
    let edges = |&task: &u32| 1 + followers[task].len() + timeline.problem().reads[task].len();
    spend(steps, timeline.order()[window.clone()].iter().map(edges).sum())?;
    let window = Window::new(timeline, followers, window);
    let mut states = vec![window.start()];
    let mut trail: Vec<Vec<(usize, u32)>> = Vec::new();
    for _ in window.tasks {
        let mut moves = Vec::new();
        for (index, state) in states.iter().enumerate() {
            spend(steps, window.add_moves(index, state, goal, &mut moves))?;
        }
        moves.sort_by_key(|next| (next.hash, next.peak));
        moves.dedup_by_key(|next| next.hash);
        moves.sort_by_key(|next| (next.live[goal.pool], next.peak, next.from, next.task));
        moves.truncate(goal.width);
        trail.push(moves.iter().map(|next| (next.from, next.task)).collect());
        states = moves.into_iter().map(|next| window.advance(&states[next.from], next)).collect();
        states.first()?;
    }
    let mut index = 0;
    let backwards = trail.iter().rev().map(|level| {
        let task;
        (index, task) = level[index];
        window.tasks[task as usize]
    });
    let mut order: Vec<u32> = backwards.collect();
    order.reverse();
    Some(order)
}

fn spend(steps: &mut usize, work: usize) -> Option<()> {
    *steps = steps.saturating_sub(work);
    (*steps > 0).then_some(())
}

/// Tasks are numbered by their present place in the window.
struct Window<'a> {
    timeline: &'a Timeline<'a>,
    first_step: usize,
    tasks: &'a [u32],
    after: Lists,
    followers: Lists,
    /// Of each buffer that nothing reads after the window.
    readers: FxHashMap<u32, SmallVec<[u32; 4]>>,
    hashes: Vec<u64>,
}

struct State {
    done: SmallVec<[u64; 2]>,
    ready: SmallVec<[u32; 8]>,
    live: Loads,
    peak: u64,
    hash: u64,
}

struct Move {
    from: usize,
    task: u32,
    live: Loads,
    peak: u64,
    hash: u64,
}

fn has(done: &[u64], task: u32) -> bool {
    done[task as usize / 64] >> (task % 64) & 1 == 1
}

impl<'a> Window<'a> {
    fn new(timeline: &'a Timeline, all_followers: &Lists, steps: Range<usize>) -> Self {
        let tasks = &timeline.order()[steps.clone()];
        let inside = |&task: &u32| {
            let step = timeline.step_of(task);
            steps.contains(&step).then(|| (step - steps.start) as u32)
        };
        let mut followers = Lists::default();
        let mut readers: FxHashMap<u32, SmallVec<[u32; 4]>> = FxHashMap::default();
        for (index, &task) in (0..).zip(tasks) {
            followers.push(all_followers[task].iter().filter_map(inside));
            for &read in &timeline.problem().reads[task] {
                if timeline.last_read(read).is_some_and(|last| last < steps.end) {
                    readers.entry(read).or_default().push(index);
                }
            }
        }
        let mut random = Random(0);
        let hashes = tasks.iter().map(|_| random.below(u64::MAX)).collect();
        let after = followers.inverted(tasks.len());
        Window { timeline, first_step: steps.start, tasks, after, followers, readers, hashes }
    }

    fn start(&self) -> State {
        State {
            done: smallvec![0; self.tasks.len().div_ceil(64)],
            ready: (0..self.tasks.len() as u32).filter(|&task| self.after[task].is_empty()).collect(),
            live: Loads::from_slice(self.timeline.before(self.first_step)),
            peak: 0,
            hash: 0,
        }
    }

    /// Gives the work done.
    fn add_moves(&self, from: usize, state: &State, goal: &Goal, moves: &mut Vec<Move>) -> usize {
        let problem = self.timeline.problem();
        let priority = |task: u32| problem.priorities[self.tasks[task as usize] as usize];
        let urgent = state.ready.iter().map(|&task| priority(task)).max();
        let is_within =
            |loads: &[u64], limits: &[u64]| loads.iter().zip(limits).all(|(load, limit)| load <= limit);
        let (first, mut work) = (moves.len(), 1);
        for &task in state.ready.iter().filter(|&&task| Some(priority(task)) == urgent) {
            let Effect { during, after } = self.effect(state, task);
            work += 1 + problem.reads[self.tasks[task as usize]].len() / 4;
            if !is_within(&during, goal.limits) {
                continue;
            }
            // A task that fits, and leaves no more alive than it found, never gains by waiting.
            let is_plainly_best = is_within(&after, &state.live);
            if is_plainly_best {
                moves.truncate(first);
            }
            let (peak, hash) = (state.peak.max(during[goal.pool]), state.hash ^ self.hashes[task as usize]);
            moves.push(Move { from, task, live: after, peak, hash });
            if is_plainly_best {
                break;
            }
        }
        work
    }

    fn effect(&self, state: &State, task: u32) -> Effect {
        let has_run = |&reader: &u32| reader == task || has(&state.done, reader);
        let is_last =
            |buffer| self.readers.get(&buffer).is_some_and(|readers| readers.iter().rev().all(has_run));
        let is_read = |buffer| self.timeline.last_read(buffer).is_some();
        self.timeline.problem().effect(self.tasks[task as usize], &state.live, is_last, is_read)
    }

    fn advance(&self, state: &State, Move { task, live, peak, hash, .. }: Move) -> State {
        let mut done = state.done.clone();
        done[task as usize / 64] |= 1 << (task % 64);
        let is_ready = |&&next: &&u32| self.after[next].iter().rev().all(|&first| has(&done, first));
        let others = state.ready.iter().filter(|&&other| other != task);
        let mut ready: SmallVec<_> =
            others.chain(self.followers[task].iter().filter(is_ready)).copied().collect();
        ready.sort_unstable();
        State { done, ready, live, peak, hash }
    }
}
