//! The greedy start: first fit in a few fixed orders.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::close_enough;
use super::first_fit::FirstFit;
use super::problem::{Layout, Problem};

/// No further order is tried after this many first-fit steps.
const BUDGET: u64 = 30_000_000;
/// From this many items on, the budget may allow only one order.
pub(super) const MANY_ITEMS: usize = 100_000;

pub(super) fn best_layout(problem: &Problem, bound: u64) -> Layout {
    let mut orders = [by_size, by_lane, by_area, by_lifetime];
    if problem.item_count() >= MANY_ITEMS {
        // Lanes run through memory in order, which makes them the fastest by far.
        orders.swap(0, 1);
    }
    let mut first_fit = FirstFit::new(problem);
    let mut best = first_fit.place_all(&orders[0](problem));
    for order in &orders[1..] {
        if best.height <= close_enough(bound) || first_fit.work > BUDGET {
            break;
        }
        let layout = first_fit.place_all(&order(problem));
        if layout.height < best.height {
            best = layout;
        }
    }
    best
}

/// The items by rising key, and by number where keys are equal.
pub(super) fn sorted_by<K: Ord>(problem: &Problem, key: impl Fn(usize) -> K) -> Vec<usize> {
    let mut items: Vec<usize> = (0..problem.item_count()).collect();
    items.sort_by_cached_key(|&item| key(item));
    items
}

pub(super) fn by_size(problem: &Problem) -> Vec<usize> {
    sorted_by(problem, |item| (Reverse(problem.extent(item)), problem.span(item).start))
}

fn by_area(problem: &Problem) -> Vec<usize> {
    sorted_by(problem, |item| Reverse(u128::from(problem.extent(item)) * problem.span(item).len() as u128))
}

fn by_lifetime(problem: &Problem) -> Vec<usize> {
    sorted_by(problem, |item| Reverse((problem.span(item).len(), problem.extent(item))))
}

/// Deals the items into lanes of items that never coexist, and goes lane by lane. That is optimal for a
/// chain, where the other orders stack three items though only two are live.
fn by_lane(problem: &Problem) -> Vec<usize> {
    let mut lanes: Vec<Vec<usize>> = Vec::new();
    let (mut busy, mut free) = (BinaryHeap::new(), BinaryHeap::new());
    for item in sorted_by(problem, |item| (problem.span(item).start, Reverse(problem.span(item).end))) {
        let span = problem.span(item);
        while let Some(&Reverse((end, lane))) = busy.peek()
            && end <= span.start
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(lanes.len(), |Reverse(lane)| lane);
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push(item);
        busy.push(Reverse((span.end, lane)));
    }
    lanes.concat()
}
