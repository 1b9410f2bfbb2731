//! Backtracking search for a layout under a target height, built from the bottom up.
//!
//! Each item has a floor: the lowest offset above the items placed so far. A decision takes an item with no
//! lower neighbour and places it on its floor; the alternative is that it waits until a neighbour has been
//! placed. A section fails once its items cannot be stacked from their floors within the target. Failures
//! jump back to the last decision that caused them, and steer later decisions (see `heuristic`).

use std::ops::Range;

use super::heuristic::Heuristic;
use super::live::Block;
use super::problem::Problem;
use crate::solve::random::Random;

/// Problems where one descent could take more steps than this are left to `reorder`.
const MAX_DESCENT: u64 = 300_000_000;
/// The steps that a slab costs per decision, besides those for its sections.
const SLAB_COST: usize = 24;
/// Failures before a restart, besides one for every two items.
const PATIENCE: usize = 50;
/// The floor of an item that waits for a neighbour that can never come.
const NEVER: u64 = 1 << 60;

/// An item's outline over some sections. The slabs of one item never coexist.
#[derive(Clone, Copy)]
struct Slab {
    item: usize,
    block: Block,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The lowest offset left, or the offset once placed.
    floor: u64,
    is_waiting: bool,
    is_placed: bool,
}

/// Items, each with a floor from which on they cannot all be packed.
type Conflict = Vec<(usize, u64)>;

struct Decision {
    item: usize,
    /// The sections connected to the item at the time.
    scope: Range<usize>,
    trail_len: usize,
    /// Why placing the item failed, once it waits instead.
    refuted: Option<Conflict>,
}

pub(super) struct Search<'a> {
    problem: &'a Problem,
    slabs: Vec<Slab>,
    /// Item `i` owns `slabs[edges[i]..edges[i + 1]]`.
    edges: Vec<usize>,
    spans: Vec<Range<usize>>,
    target: u64,
    work: u64,

    states: Vec<State>,
    /// Earlier states, for undoing.
    trail: Vec<(usize, State)>,
    decisions: Vec<Decision>,
    heuristic: Heuristic,

    /// The unplaced slabs in scope, each with its lowest address, highest first.
    open: Vec<(u64, usize)>,
    open_scope: Option<Range<usize>>,
    /// Per item, its floor, raised to the lowest neighbour's top if it waits.
    lowest: Vec<u64>,
    /// Per section, the target less the sizes of the open slabs.
    room: Vec<i64>,
    /// Per section, the lowest address of an open slab that does not wait.
    level: Vec<u64>,
    /// Per item, its floor in the conflict being traced.
    blamed: Vec<Option<u64>>,
}

impl<'a> Search<'a> {
    /// `None` if the problem is too large.
    pub fn new(problem: &'a Problem) -> Option<Self> {
        let (items, sections) = (problem.item_count(), problem.sections);
        let spans: Vec<Range<usize>> = (0..items).map(|item| problem.span(item)).collect();
        if descent_cost(problem) > MAX_DESCENT {
            return None;
        }
        let (mut slabs, mut edges) = (Vec::new(), vec![0]);
        for item in 0..items {
            slabs.extend(problem.outline(item).into_iter().map(|block| Slab { item, block }));
            edges.push(slabs.len());
        }
        Some(Self {
            problem,
            slabs,
            edges,
            spans,
            target: 0,
            work: 0,
            states: vec![State::default(); items],
            trail: Vec::new(),
            decisions: Vec::new(),
            heuristic: Heuristic::new(problem),
            open: Vec::new(),
            open_scope: None,
            lowest: vec![0; items],
            room: vec![0; sections],
            level: vec![0; sections],
            blamed: vec![None; items],
        })
    }

    /// Offsets that end at or below `target`, if found within `budget`, and the steps spent.
    pub fn run(&mut self, target: u64, budget: u64, random: &mut Random) -> (Option<Vec<u64>>, u64) {
        (self.target, self.work) = (target, 0);
        while self.work < budget {
            self.undo(0);
            self.decisions.clear();
            self.heuristic.redraw(random);
            if self.descend(budget) {
                return (Some(self.states.iter().map(|state| state.floor).collect()), self.work);
            }
        }
        (None, self.work)
    }

    /// Searches until every item is placed (`true`) or it is time to restart.
    fn descend(&mut self, budget: u64) -> bool {
        let everything = 0..self.problem.sections;
        let (mut scope, mut failures_left) = (everything.clone(), PATIENCE + self.states.len() / 2);
        while self.work < budget {
            self.gather(&scope);
            if self.open.is_empty() {
                // This scope is done; go on in the one that it split from.
                if scope == everything {
                    return true;
                }
                let mut scopes = self.decisions.iter().rev().map(|decision| &decision.scope);
                let wider = scopes
                    .find(|wider| wider.start <= scope.start && scope.end <= wider.end && **wider != scope);
                scope = wider.unwrap_or(&everything).clone();
            } else if let Some(conflict) = self.find_conflict(&scope) {
                match self.backjump(conflict) {
                    Some(resumed) if failures_left > 0 => scope = resumed,
                    _ => return false,
                }
                failures_left -= 1;
            } else {
                let Some(item) = self.choose(&scope) else { return false };
                scope = self.connected(item, &scope);
                let trail_len = self.trail.len();
                self.decisions.push(Decision { item, scope: scope.clone(), trail_len, refuted: None });
                self.place(item);
            }
        }
        false
    }

    fn slabs_of(&self, item: usize) -> &[Slab] {
        &self.slabs[self.edges[item]..self.edges[item + 1]]
    }

    fn set(&mut self, item: usize, state: State) {
        self.trail.push((item, std::mem::replace(&mut self.states[item], state)));
    }

    fn undo(&mut self, trail_len: usize) {
        for (item, state) in self.trail.drain(trail_len..).rev() {
            self.states[item] = state;
        }
        self.open_scope = None;
    }

    /// How far above `under`'s offset that of `over` must be, if they coexist and `over` is on top.
    fn clearance(&self, under: usize, over: usize) -> Option<i64> {
        let (a, b) = (&self.spans[under], &self.spans[over]);
        if under == over || a.end <= b.start || b.end <= a.start {
            return None;
        }
        let (mut lower, mut upper, mut most) = (self.slabs_of(under), self.slabs_of(over), None);
        while let ([a, lower_rest @ ..], [b, upper_rest @ ..]) = (lower, upper) {
            if a.block.coexists_with(&b.block) {
                most = most.max(Some(a.block.high as i64 - b.block.low as i64));
            }
            if a.block.end < b.block.end { lower = lower_rest } else { upper = upper_rest }
        }
        most
    }

    /// The unplaced items in scope, once each.
    fn open_items(&self) -> impl Iterator<Item = usize> {
        self.open
            .iter()
            .filter_map(|&(_, slab)| Some(self.slabs[slab].item).filter(|&item| self.edges[item] == slab))
    }

    /// Brings `open` and `lowest` up to date.
    fn gather(&mut self, scope: &Range<usize>) {
        let is_open = |slab: usize| {
            let Slab { item, block } = &self.slabs[slab];
            !self.states[*item].is_placed && scope.contains(&block.start)
        };
        // Keeping the last order makes the sort below cheap.
        if self.open_scope.as_ref().is_some_and(|last| last.start <= scope.start && scope.end <= last.end) {
            self.open.retain(|&(_, slab)| is_open(slab));
        } else {
            self.open.clear();
            self.open.extend((0..self.slabs.len()).filter(|&slab| is_open(slab)).map(|slab| (0, slab)));
            self.work += (self.slabs.len() + SLAB_COST * self.open.len()) as u64;
        }
        self.open_scope = Some(scope.clone());

        let (mut waiting, free): (Vec<usize>, Vec<usize>) =
            self.open_items().partition(|&item| self.states[item].is_waiting);
        for &item in &free {
            self.lowest[item] = self.states[item].floor;
        }
        for &item in &waiting {
            self.lowest[item] =
                free.iter().filter_map(|&under| self.resting_on(under, item)).min().unwrap_or(NEVER);
        }
        self.work += (3 * waiting.len() * (free.len() + waiting.len())) as u64;
        // A waiting item may also rest on another one, so settle them from the lowest up.
        while let Some(next) = (0..waiting.len()).min_by_key(|&index| self.lowest[waiting[index]]) {
            let under = waiting.swap_remove(next);
            for &item in &waiting {
                self.lowest[item] = self.lowest[item].min(self.resting_on(under, item).unwrap_or(NEVER));
            }
        }
        for (address, slab) in &mut self.open {
            let Slab { item, block } = &self.slabs[*slab];
            *address = self.lowest[*item] + block.low;
        }
        self.open.sort_by_key(|&(address, _)| !address);
    }

    fn resting_on(&self, under: usize, item: usize) -> Option<u64> {
        Some(
            self.lowest[under]
                .saturating_add_signed(self.clearance(under, item)?)
                .max(self.states[item].floor),
        )
    }

    /// Checks that in each section, the slabs that start at or above any address fit above it.
    fn find_conflict(&mut self, scope: &Range<usize>) -> Option<Conflict> {
        self.room[scope.clone()].fill(self.target as i64);
        self.level[scope.clone()].fill(NEVER);
        for (index, &(address, slab)) in self.open.iter().enumerate() {
            let Slab { item, block } = self.slabs[slab];
            self.work += (block.end - block.start + SLAB_COST) as u64;
            // Collecting sign bits, without a branch, lets the loop vectorise.
            let mut signs = 0;
            for room in &mut self.room[block.start..block.end] {
                *room -= block.size() as i64;
                signs |= *room - address as i64;
            }
            if signs < 0 {
                let section = (block.start..block.end).min_by_key(|&section| self.room[section])?;
                return Some(self.explain(section, index + 1));
            }
            if !self.states[item].is_waiting {
                self.level[block.start..block.end].fill(address);
            }
        }
        None
    }

    /// The floors that make the first `count` open slabs overflow the section.
    fn explain(&mut self, section: usize, count: usize) -> Conflict {
        let too_high = (self.room[section] + 1).max(0) as u64;
        let slabs = self.open[..count].iter().map(|&(_, slab)| &self.slabs[slab]);
        let mut pending: Conflict = slabs
            .filter(|slab| (slab.block.start..slab.block.end).contains(&section))
            .map(|slab| (slab.item, too_high.saturating_sub(slab.block.low)))
            .collect();
        self.heuristic.note_failure(section, pending.iter().map(|&(item, _)| item));
        let mut conflict = Vec::new();
        while let Some((item, floor)) = pending.pop() {
            let is_known = self.blamed[item].is_some();
            self.blamed[item] = self.blamed[item].max(Some(floor));
            if !is_known {
                conflict.push(item);
            }
            if !is_known && floor > self.states[item].floor && self.states[item].is_waiting {
                // It is that high only because all that it could rest on is.
                let supports =
                    self.open_items().filter_map(|under| Some((under, self.clearance(under, item)?)));
                pending.extend(
                    supports.map(|(under, clearance)| (under, floor.saturating_add_signed(-clearance))),
                );
                self.work += 4 * self.open.len() as u64;
            }
        }
        conflict.into_iter().filter_map(|item| Some((item, self.blamed[item].take()?))).collect()
    }

    /// Undoes decisions up to the last placement that the conflict depends on, and makes that item wait.
    /// Returns the scope to go on in, or `None` if no decision is left.
    fn backjump(&mut self, conflict: Conflict) -> Option<Range<usize>> {
        self.blame(conflict);
        while let Some(Decision { item, scope, trail_len, refuted }) = self.decisions.pop() {
            let mut is_cause = false;
            for &(changed, old) in self.trail[trail_len..].iter().rev() {
                if let Some(floor) = &mut self.blamed[changed]
                    && *floor > old.floor
                {
                    is_cause = true;
                    if !old.is_waiting {
                        *floor = old.floor;
                    }
                }
            }
            self.work += 4 * (self.trail.len() - trail_len) as u64;
            self.undo(trail_len);
            match refuted {
                _ if !is_cause => {}
                Some(earlier) => self.blame(earlier),
                None => {
                    self.blame(vec![(item, self.states[item].floor)]);
                    let floors = self.blamed.iter_mut().enumerate();
                    let refuted =
                        Some(floors.filter_map(|(item, floor)| Some((item, floor.take()?))).collect());
                    self.decisions.push(Decision { item, scope: scope.clone(), trail_len, refuted });
                    self.set(item, State { is_waiting: true, ..self.states[item] });
                    return Some(scope);
                }
            }
        }
        self.blamed.fill(None);
        None
    }

    fn blame(&mut self, conflict: Conflict) {
        for (item, floor) in conflict {
            self.blamed[item] = self.blamed[item].max(Some(floor));
        }
    }

    /// The next item to place: the favourite of those at the bottom of the lowest, most troubled section.
    fn choose(&mut self, scope: &Range<usize>) -> Option<usize> {
        let is_at_bottom = |item: usize| {
            self.slabs_of(item).iter().all(|Slab { block, .. }| {
                self.level[block.start..block.end].iter().all(|&level| level == self.lowest[item] + block.low)
            })
        };
        let free = || self.open_items().filter(|&item| !self.states[item].is_waiting);
        let candidates: Vec<usize> = free().filter(|&item| is_at_bottom(item)).collect();
        let mut choices = vec![0u32; scope.len()];
        for &item in &candidates {
            let span = &self.spans[item];
            choices[span.start - scope.start..span.end - scope.start]
                .iter_mut()
                .for_each(|count| *count += 1);
        }
        let urgency = |section: usize| {
            self.heuristic.failure_weight(section) / f64::from(choices[section - scope.start])
        };
        // An item that reaches a wall of its valley leaves no sliver there.
        let score = |item: usize| {
            let span = &self.spans[item];
            let is_wall =
                |section: usize| !scope.contains(&section) || self.level[section] != self.lowest[item];
            self.heuristic.score(item, [span.start.wrapping_sub(1), span.end].map(is_wall))
        };
        let sections = scope.clone().filter(|section| choices[section - scope.start] > 0);
        let lowest = sections.min_by(|&a, &b| {
            self.level[a].cmp(&self.level[b]).then_with(|| urgency(b).total_cmp(&urgency(a)))
        });
        let chosen = match lowest {
            Some(section) => candidates
                .into_iter()
                .filter(|&item| self.spans[item].contains(&section))
                .max_by(|&a, &b| score(a).total_cmp(&score(b))),
            // Uneven outlines can each be under the other somewhere.
            None => free().min_by_key(|&item| self.lowest[item]),
        };
        self.work += 8 * scope.len() as u64;
        chosen
    }

    /// The sections around the item that unplaced items tie to it.
    fn connected(&self, item: usize, scope: &Range<usize>) -> Range<usize> {
        let mut reach = vec![0; scope.len()];
        for span in self.open_items().map(|item| &self.spans[item]) {
            reach[span.start - scope.start] = reach[span.start - scope.start].max(span.end);
        }
        let mut run = scope.start..scope.start;
        for (section, end) in scope.clone().zip(reach) {
            if section >= run.end {
                if section > self.spans[item].start {
                    break;
                }
                run.start = section;
            }
            run.end = run.end.max(end);
        }
        run
    }

    fn place(&mut self, item: usize) {
        let offset = self.states[item].floor;
        let neighbours: Vec<(usize, i64)> =
            self.open_items().filter_map(|over| Some((over, self.clearance(item, over)?))).collect();
        self.set(item, State { floor: offset, is_waiting: false, is_placed: true });
        for (over, clearance) in neighbours {
            let old = self.states[over];
            // Two rectangles of one lifetime can swap places, and the other order has failed already.
            let is_swap = self.spans[item] == self.spans[over]
                && self.slabs_of(item).len() + self.slabs_of(over).len() == 2;
            let floor = old.floor.max(offset.saturating_add_signed(clearance));
            if floor > old.floor || old.is_waiting {
                self.set(over, State { floor, is_waiting: old.is_waiting && is_swap, is_placed: false });
            }
        }
    }
}

/// About how many steps it takes to place every item once.
pub(super) fn descent_cost(problem: &Problem) -> u64 {
    let area: usize = (0..problem.item_count()).map(|item| problem.span(item).len()).sum();
    ((area + SLAB_COST * problem.blocks().len()) as u64).saturating_mul(problem.item_count() as u64) / 2
}
