//! The search's branching heuristic: which section to decide next, and which item to place there.
//!
//! Each restart ranks the items anew, with some noise. Sections that overflowed and the items that were left
//! over there gain weight, which decays at each restart. So the search turns first to where it has failed.
//!
//! Only exactly rounded float operations are used, so every machine makes the same choices.

use super::problem::Problem;
use crate::solve::random::Random;

/// No one ranking suits all problems, so each restart draws one of these many.
const RANKINGS: usize = 4;

pub(super) struct Heuristic {
    /// Per item, its merit in each ranking.
    merits: Vec<[f64; RANKINGS]>,
    /// Per item, its priority in this restart.
    priority: Vec<f64>,
    /// Per item, how often it was left too high of late.
    stranded: Vec<f64>,
    /// Per section, how often it overflowed of late.
    failures: Vec<f64>,
}

impl Heuristic {
    pub fn new(problem: &Problem) -> Self {
        let (items, loads) = (problem.item_count(), problem.loads());
        let peak = problem.peak_load().max(1) as f64;
        let merits = |item| {
            let (size, length) = (problem.extent(item) as f64, problem.span(item).len() as f64);
            let fullness = loads[problem.span(item)].iter().max().map_or(0.0, |&load| load as f64 / peak);
            // The 64th power singles out the items that pass through the very fullest sections.
            let tightness = (0..6).fold(fullness, |power, _| power * power);
            [size * length, length, tightness * length, 1.0]
        };
        Self {
            merits: (0..items).map(merits).collect(),
            priority: vec![0.0; items],
            stranded: vec![0.0; items],
            failures: vec![0.0; problem.sections],
        }
    }

    pub fn redraw(&mut self, random: &mut Random) {
        self.failures.iter_mut().for_each(|count| *count *= 0.7);
        self.stranded.iter_mut().for_each(|count| *count *= 0.9);
        let ranking = random.below(RANKINGS as u64) as usize;
        for (item, priority) in self.priority.iter_mut().enumerate() {
            *priority = self.merits[item][ranking] * (2.0 + random.fraction()) * (10.0 + self.stranded[item]);
        }
    }

    pub fn note_failure(&mut self, section: usize, stranded: impl Iterator<Item = usize>) {
        self.failures[section] += 1.0;
        stranded.for_each(|item| self.stranded[item] += 1.0);
    }

    pub fn failure_weight(&self, section: usize) -> f64 {
        1.0 + self.failures[section]
    }

    /// How good the item is to place next, given which of its two ends would meet a wall.
    pub fn score(&self, item: usize, walls: [bool; 2]) -> f64 {
        walls.iter().fold(self.priority[item], |score, &is_wall| if is_wall { 4.0 * score } else { score })
    }
}
