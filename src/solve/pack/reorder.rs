//! Squeaky-wheel search: items that end too high move forward in the first-fit order.
//!
//! Unlike `search`, this can thread an item through the holes of another, and it scales to any size.

use super::first_fit::FirstFit;
use super::greedy::sorted_by;
use super::problem::{Layout, Problem};
use crate::solve::random::Random;

/// What a first-fit step costs in the steps of `search`, which budgets are counted in.
const STEP_COST: u64 = 9;

/// Lowers `best` towards `target`. Returns the steps spent, which pass `budget` by less than one pass.
pub(super) fn reorder(
    problem: &Problem,
    best: &mut Layout,
    target: u64,
    budget: u64,
    random: &mut Random,
) -> u64 {
    let mut first_fit = FirstFit::new(problem);
    // First fit in the order of a layout's offsets gives about that layout again.
    let mut keys = best.offsets.clone();
    while best.height > target && first_fit.work * STEP_COST < budget {
        let layout = first_fit.place_all(&sorted_by(problem, |item| keys[item]));
        // Short hops disturb little, which large problems need; long ones get out of ruts.
        let is_gentle = random.below(2) == 0;
        for (item, key) in keys.iter_mut().enumerate() {
            let offset = layout.offsets[item];
            let is_too_high = offset.saturating_add(problem.extent(item)) > target;
            let reach = if is_gentle { 2 * problem.extent(item) } else { offset + offset / 2 };
            *key = if is_too_high { offset.saturating_sub(random.below(reach)) } else { offset + 1 };
        }
        if layout.height < best.height {
            *best = layout;
        }
    }
    first_fit.work * STEP_COST
}
