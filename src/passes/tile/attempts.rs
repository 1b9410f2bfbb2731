//! Which searches are run, and which of their trials is taken.
//!
//! Each way to write pieces is tried on the model as it is, and then with its statistics taken row by row.

use super::profile::{Profile, Setting};
use super::search::{Cover, Search, Spending};
use super::statistics;
use super::trial::{Bench, Trial, Whole};
use crate::error::Result;
use crate::ir::{Model, NodeId};
use crate::options::Tiles;
use crate::solve::pack::Effort;

/// What [`MemoryBudget::Min`](crate::MemoryBudget::Min) may add to the arithmetic.
const MIN_EXTRA_PERCENT: u64 = 10;
/// How often the target is corrected by what a real plan showed.
const MOST_CORRECTIONS: usize = 5;
/// A large model gets more pieces only where fewer miss the target.
const MORE_PIECES: [i64; 3] = [1, 2, 8];
/// How many of the lowest estimates are tried when the least arena is sought, if they have so few nodes.
const FINALISTS: (usize, usize) = (3, 30_000);
/// So many more nodes are worth half the arena: a fixed number, and a number for each node of the model.
const NODES_FOR_HALF: (usize, usize) = (50_000, 25);

pub(super) struct Attempts<'a> {
    pub bench: Bench<'a>,
    pub whole: &'a Whole<'a>,
    pub will_alias: bool,
    /// In order of preference.
    pub ways: &'a [Tiles],
    pub loops_over_fixed_axes: bool,
    /// Whether a search might have come further by spending more.
    pub was_held_back: bool,
    /// Why a split that was found could not be written.
    pub refusal: Option<String>,
}

#[derive(Clone, Copy)]
enum Aim {
    /// The cheapest split within this many bytes.
    Within(u64),
    Least(Spending),
}

impl Attempts<'_> {
    pub fn unsplit(&self) -> Trial {
        let setting = self.setting(self.whole, self.ways[0]);
        self.bench.unsplit(self.whole, &Profile::of(self.whole.model.main(), &setting))
    }

    /// The first trial within the limit.
    pub fn within(&mut self, limit: u64) -> Result<Option<Trial>> {
        Ok(self.best(Aim::Within(limit))?.filter(|trial| trial.arena <= limit))
    }

    /// The least arena that is worth its nodes and its arithmetic.
    pub fn least(&mut self) -> Result<Trial> {
        let found = self.best(Aim::Least(Spending::Thrifty(MIN_EXTRA_PERCENT)))?;
        Ok(self.better(found, self.unsplit()))
    }

    /// The least arena at any price, or the first within the bench's limit. It tries all that [`Self::least`] does.
    pub fn least_at_any_price(&mut self) -> Result<Trial> {
        let mut best = self.least()?;
        if !self.is_done(&best) && self.was_held_back {
            let found = self.best(Aim::Least(Spending::Pieces(1)))?;
            best = self.better(found, best);
        }
        if self.is_done(&best) || self.bench.limit < Some(best.arena / 4 * 3) {
            return Ok(best);
        }
        // After a near miss, the plan of what `min` gives may still fit.
        let mut without_limit =
            Attempts { bench: Bench { limit: None, ..self.bench }, refusal: None, ..*self };
        let least = self.bench.packed_thoroughly(without_limit.least()?)?;
        Ok(if self.is_done(&least) { least } else { best })
    }

    fn best(&mut self, aim: Aim) -> Result<Option<Trial>> {
        let mut best: Option<Trial> = None;
        for &tiles in self.ways {
            for by_rows in [false, true] {
                if best.as_ref().is_some_and(|best| self.is_done(best)) {
                    return Ok(best);
                }
                let found = if by_rows {
                    self.with_statistics_by_rows(tiles, aim)?
                } else {
                    self.attempt(self.whole, tiles, aim)?
                };
                best = match best {
                    Some(best) => Some(self.better(found, best)),
                    None => found,
                };
            }
        }
        Ok(best)
    }

    fn is_done(&self, trial: &Trial) -> bool {
        self.bench.limit.is_some_and(|limit| trial.arena <= limit)
    }

    /// With a limit only the arena counts. Without one, each node must pay for itself.
    fn better(&self, challenger: Option<Trial>, holder: Trial) -> Trial {
        let nodes_for_half = NODES_FOR_HALF.0 + NODES_FOR_HALF.1 * self.whole.model.node_capacity();
        let score = |trial: &Trial| match self.bench.limit {
            Some(_) => trial.arena as f64,
            None => trial.arena as f64 * (1.0 + trial.nodes as f64 / nodes_for_half as f64),
        };
        challenger.filter(|challenger| score(challenger) < score(&holder)).unwrap_or(holder)
    }

    fn with_statistics_by_rows(&mut self, tiles: Tiles, aim: Aim) -> Result<Option<Trial>> {
        let all = statistics::large(self.whole.model, &self.bench.assumed.sizes(self.whole.model));
        let Some((trial, split)) = self.attempt_by_rows(&all, tiles, aim)? else { return Ok(None) };
        if split.len() == all.len() {
            return Ok(Some(trial));
        }
        // Those that stayed whole are faster as they were.
        Ok(match self.attempt_by_rows(&split, tiles, aim)? {
            Some((fewer, _))
                if self.is_done(&fewer) || !self.is_done(&trial) && fewer.arena <= trial.arena / 20 * 21 =>
            {
                Some(fewer)
            }
            _ => (!split.is_empty()).then_some(trial),
        })
    }

    /// The trial, and those of the statistics that it has split.
    fn attempt_by_rows(
        &mut self,
        nodes: &[NodeId],
        tiles: Tiles,
        aim: Aim,
    ) -> Result<Option<(Trial, Vec<NodeId>)>> {
        if nodes.is_empty() {
            return Ok(None);
        }
        let mut model: Model = self.whole.model.clone();
        let rewritten = statistics::take_by_rows(&mut model, nodes);
        let Some(trial) = self.attempt(&self.bench.whole(&model, Effort::Quick)?, tiles, aim)? else {
            return Ok(None);
        };
        let split =
            rewritten.into_iter().filter(|(_, new)| new.iter().any(|&node| !trial.model.has_node(node)));
        let split = split.map(|(old, _)| old).collect();
        Ok(Some((trial, split)))
    }

    fn setting<'w>(&self, whole: &'w Whole, tiles: Tiles) -> Setting<'w> {
        Setting {
            sizes: self.bench.assumed.sizes(whole.model),
            will_alias: self.will_alias,
            tiles,
            loops_over_fixed_axes: self.loops_over_fixed_axes,
            finished: &whole.finished,
        }
    }

    fn attempt(&mut self, whole: &Whole, tiles: Tiles, aim: Aim) -> Result<Option<Trial>> {
        let setting = self.setting(whole, tiles);
        let profile = Profile::of(whole.model.main(), &setting);
        match aim {
            Aim::Within(limit) => self.approach(whole, &profile, limit),
            Aim::Least(spending) => self.descend(whole, &profile, spending),
        }
    }

    /// An estimate is of one device and of perfect packing. Its ratio to the real arena carries over.
    fn approach(&mut self, whole: &Whole, profile: &Profile, limit: u64) -> Result<Option<Trial>> {
        let scaled = |bytes: u64, by: u64, over: u64| {
            (u128::from(bytes) * u128::from(by) / u128::from(over.max(1))) as u64
        };
        let mut search = Search::new(profile, Spending::Pieces(1));
        let mut target = scaled(profile.peak(), limit, whole.arena);
        for _ in 0..MOST_CORRECTIONS {
            let with_more_pieces = |times: i64| {
                search.spending = Spending::Pieces(times);
                search.cover(target)
            };
            let Some(cover) = MORE_PIECES.into_iter().find_map(with_more_pieces) else { break };
            let Some(trial) = self.trial(whole, profile, &cover)? else { break };
            if trial.arena <= limit {
                return Ok(Some(trial));
            }
            target = scaled(scaled(cover.peak, limit, trial.arena), 99, 100);
        }
        Ok(None)
    }

    fn descend(&mut self, whole: &Whole, profile: &Profile, spending: Spending) -> Result<Option<Trial>> {
        let mut best: Option<Trial> = None;
        let mut search = Search::new(profile, spending);
        let covers = search.descent();
        self.was_held_back |= search.was_held_back;
        for cover in covers.iter().rev().take(FINALISTS.0) {
            let Some(trial) = self.trial(whole, profile, cover)? else { continue };
            let is_large = trial.nodes > FINALISTS.1;
            let leader = self.better(best, trial);
            if is_large || self.is_done(&leader) {
                return Ok(Some(leader));
            }
            best = Some(leader);
        }
        Ok(best)
    }

    fn trial(&mut self, whole: &Whole, profile: &Profile, cover: &Cover) -> Result<Option<Trial>> {
        let written = self.bench.split(whole, profile, cover)?;
        Ok(written.map_err(|reason| self.refusal = Some(reason)).ok())
    }
}
