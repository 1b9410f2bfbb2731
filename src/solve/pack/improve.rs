//! Spends the search budget: splits the problem into independent parts and keeps lowering the highest.

use std::collections::BinaryHeap;

use super::close_enough;
use super::first_fit::FirstFit;
use super::greedy::{best_layout, by_size, sorted_by};
use super::problem::{Layout, Problem};
use super::reorder::reorder;
use super::search::{Search, descent_cost};
use crate::solve::random::Random;

/// Steps for the whole problem, whatever its size. A step takes about a nanosecond.
const BUDGET: u64 = 2_000_000_000;
/// Small problems get less, by their pairs of blocks: what they do not find soon is not there.
const BUDGET_PER_PAIR: u64 = 60_000;
/// The fewest and most steps for each attempt in a part's first round. Later rounds grow.
const FIRST_ATTEMPT: (u64, u64) = (1_000_000, 150_000_000);
/// The searches add heights without checking, which is safe below this.
const MAX_HEIGHT: u64 = 1 << 56;
/// Splitting stops after visiting this many items, as nested lifetimes would make it quadratic.
const SPLIT_BUDGET: usize = 500_000;

/// Items that coexist with no others, except those that lie below `base`.
struct Part {
    items: Vec<usize>,
    base: u64,
    problem: Problem,
    best: Layout,
    attempt_budget: u64,
}

/// Offsets that are no higher than those of `best`, and as near to `bound` as the budget allows.
pub(super) fn improve(problem: &Problem, mut best: Layout, bound: u64) -> Vec<u64> {
    if best.height > MAX_HEIGHT {
        return best.offsets;
    }
    let mut budget =
        BUDGET.min(BUDGET_PER_PAIR.saturating_mul((problem.blocks().len() as u64).saturating_pow(2)));
    if descent_cost(problem) > BUDGET / 20
        && let Some(layout) = large_items_first(problem, bound, budget / 3)
    {
        budget -= budget / 3;
        if layout.height < best.height {
            best = layout;
        }
    }
    lower_parts(problem, best.offsets, bound, budget)
}

/// Searches among the large items alone, and then fills in the small ones, if there are many.
///
/// In a tiled network, the small halos end too high, but it is the tiles under them that waste the room.
fn large_items_first(problem: &Problem, bound: u64, budget: u64) -> Option<Layout> {
    let order = by_size(problem);
    let (large, small) = order.split_at(order.partition_point(|&item| problem.extent(item) > bound / 128));
    if large.is_empty() || small.len() < large.len() / 8 {
        return None;
    }
    let core = problem.subset(large);
    let offsets = lower_parts(&core, best_layout(&core, core.bound()).offsets, core.bound(), budget);
    let large = sorted_by(&core, |item| offsets[item]).into_iter().map(|item| large[item]);
    let order: Vec<usize> = large.chain(small.iter().copied()).collect();
    Some(FirstFit::new(problem).place_all(&order))
}

fn lower_parts(problem: &Problem, mut offsets: Vec<u64>, mut bound: u64, mut left: u64) -> Vec<u64> {
    let mut parts = split(problem, &mut offsets, close_enough(bound));
    let mut highest: BinaryHeap<(u64, usize)> = parts.iter().map(Part::top).zip(0..).collect();
    let mut random = Random(0);
    while let Some((top, index)) = highest.pop()
        && top > close_enough(bound)
        && left > 0
    {
        let part = &mut parts[index];
        bound = bound.max(part.base + part.problem.bound());
        part.run_round(bound - part.base, close_enough(bound) - part.base, &mut left, &mut random);
        highest.push((part.top(), index));
    }
    for part in parts {
        for (&item, offset) in part.items.iter().zip(part.best.offsets) {
            offsets[item] = part.base + offset;
        }
    }
    offsets
}

impl Part {
    fn top(&self) -> u64 {
        self.base + self.best.height
    }

    /// Aims at the bound first, where pruning is strongest, and then bisects what is left of the gap.
    fn run_round(&mut self, bound: u64, enough: u64, left: &mut u64, random: &mut Random) {
        let budget = self.attempt_budget;
        self.attempt_budget += budget / 2;
        let is_rectangles = self.problem.blocks().len() == self.items.len();
        let mut search = Search::new(&self.problem);
        let mut out_of_reach = bound;
        for attempt in 0..4 {
            if self.best.height <= enough.max(out_of_reach) || *left == 0 {
                return;
            }
            let gap = self.best.height - out_of_reach;
            let (target, budget) =
                if attempt == 0 { (bound, 3 * budget) } else { (out_of_reach + gap / 2, budget) };
            let share = if is_rectangles && search.is_some() { budget / 8 } else { budget };
            let mut spent =
                reorder(&self.problem, &mut self.best, target.max(enough), share.min(*left), random);
            if let Some(search) = &mut search
                && self.best.height > target.max(enough)
            {
                let (found, steps) = search.run(target, budget.min(*left), random);
                spent += steps;
                if let Some(offsets) = found {
                    self.best = self.problem.layout(offsets);
                }
            }
            *left = left.saturating_sub(spent.max(1));
            if self.best.height > target {
                out_of_reach = target;
            }
        }
    }
}

/// The independent parts that end above `enough`.
///
/// A plain item that lasts as long as its whole part loses nothing by lying at the bottom, and without it
/// the rest may fall apart. Such items are moved down in `offsets`, which stays a valid layout.
fn split(problem: &Problem, offsets: &mut [u64], enough: u64) -> Vec<Part> {
    let mut by_start = sorted_by(problem, |item| problem.span(item).start);
    by_start.retain(|&item| !problem.blocks_of(item).is_empty());
    let (mut parts, mut pending, mut visited) = (Vec::new(), vec![(by_start, 0)], 0);
    while let Some((items, base)) = pending.pop() {
        visited += items.len();
        let mut end = 0;
        let connected = items.chunk_by(|&before, &next| {
            end = end.max(problem.span(before).end);
            problem.span(next).start < end
        });
        for group in connected {
            if group.iter().all(|&item| offsets[item] + problem.extent(item) <= enough) {
                continue;
            }
            let start = problem.span(group[0]).start;
            let end = group.iter().map(|&item| problem.span(item).end).max().unwrap_or(0);
            let is_plain = |&item: &usize| matches!(problem.blocks_of(item), [block] if block.low == 0);
            let may_sink = visited < SPLIT_BUDGET;
            let (mut lasting, rest): (Vec<usize>, Vec<usize>) = group
                .iter()
                .partition(|&item| may_sink && is_plain(item) && problem.span(*item) == (start..end));
            lasting.sort_by_key(|&item| offsets[item]);
            if !lasting.is_empty() && sink(problem, offsets, base, &lasting, &rest) {
                pending.push((rest, base + lasting.iter().map(|&item| problem.extent(item)).sum::<u64>()));
            } else {
                let problem = problem.subset(group);
                let best = problem.layout(group.iter().map(|&item| offsets[item] - base).collect());
                let attempt_budget = descent_cost(&problem).clamp(FIRST_ATTEMPT.0, FIRST_ATTEMPT.1);
                parts.push(Part { items: group.to_vec(), base, problem, best, attempt_budget });
            }
        }
    }
    parts
}

/// Stacks `lasting`, which is sorted by offset, on `base`, and lifts the items of `rest` that were below.
/// Refuses if one of those reaches around a lasting item, or has its offset inside one.
fn sink(problem: &Problem, offsets: &mut [u64], base: u64, lasting: &[usize], rest: &[usize]) -> bool {
    let old: Vec<u64> = lasting.iter().map(|&item| offsets[item]).collect();
    let count_below = |address: u64| old.partition_point(|&offset| offset < address);
    let is_entangled = |&item: &usize| {
        let last_below = count_below(offsets[item] + problem.extent(item)).checked_sub(1);
        last_below.is_some_and(|index| old[index] + problem.extent(lasting[index]) > offsets[item])
    };
    if rest.iter().any(is_entangled) {
        return false;
    }
    let mut top = base;
    for &item in lasting {
        offsets[item] = top;
        top += problem.extent(item);
    }
    for &item in rest {
        if let Some(&above) = lasting.get(count_below(offsets[item])) {
            offsets[item] += top - offsets[above];
        }
    }
    true
}
