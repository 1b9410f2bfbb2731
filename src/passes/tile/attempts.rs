//! Which searches are run, and which of their trials is taken.
//!
//! Each way to write pieces is tried on the model as it is, and then with more and more of it prepared: its masks and
//! wraps respelled, its statistics taken piece by piece, and ever smaller images computed again after those.

use rustc_hash::FxHashMap;

use super::assumed::Reach;
use super::prepare::{Changes, Prepared, Statistic, Summing, large_statistics};
use super::profile::{Profile, Setting, arithmetic};
use super::search::{Cover, Search, Spending};
use super::trial::{Bench, Trial, Whole};
use crate::error::Result;
use crate::ir::{NodeId, Op};
use crate::options::Tiles;
use crate::solve::pack::Effort;

/// What [`MemoryBudget::Min`](crate::MemoryBudget::Min) may add to the arithmetic.
const MIN_EXTRA_PERCENT: u64 = 10;
/// How often the target is corrected by what a real plan showed.
const MOST_CORRECTIONS: usize = 5;
/// A large model gets more pieces, by these percentages, only where fewer miss the target.
const MORE_PIECES: [i64; 5] = [100, 125, 150, 200, 800];
/// How many of the lowest estimates are tried when the least arena is sought, if they have so few nodes.
const FINALISTS: (usize, usize) = (3, 30_000);
/// So many more nodes are worth half the arena: a fixed number, and a number for each node of the model.
const NODES_FOR_HALF: (usize, usize) = (50_000, 25);
/// A mask is copied for its readers if it has this share of the arena.
const MASK_SHARE: u64 = 256;
/// The largest images that wait for a statistic are tried at these shares of the budget, or of the largest of all.
const KEPT_SHARES: [u64; 4] = [2, 4, 16, 1024];
/// Runtimes copy what a split leaves whole around a convolution, into a layout of their own and back. So a split
/// that keeps more of the arena than the first of these percentages may cost a process more than it saves.
const GAINFUL_PERCENTS: [u64; 3] = [60, 70, 80];
/// What such a gain may add to the arithmetic.
const GAIN_PRICE: f64 = 0.01;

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

/// One way to write pieces, and what it is to achieve.
#[derive(Clone, Copy)]
struct Task {
    tiles: Tiles,
    aim: Aim,
}

#[derive(Clone, Copy)]
enum Aim {
    /// The cheapest split within this many bytes, for this much to begin with.
    Within(u64, Spending),
    Least(Spending),
}

impl Attempts<'_> {
    pub fn unsplit(&self) -> Trial {
        let unchanged = Changes::default();
        let setting = self.setting(self.whole, &unchanged, self.ways[0]);
        self.bench.unsplit(self.whole, &Profile::of(self.whole.model.main(), &setting))
    }

    /// The first trial within the limit.
    pub fn within(&mut self, limit: u64) -> Result<Option<Trial>> {
        let spending = match self.bench.assumed.reach {
            Reach::Ample => Spending::Roomy(MIN_EXTRA_PERCENT),
            Reach::Any | Reach::Usual => Spending::Pieces(MORE_PIECES[0]),
        };
        Ok(self.best(Aim::Within(limit, spending))?.filter(|trial| trial.arena <= limit))
    }

    /// The same, but further within it if the process would not gain otherwise, and that costs next to nothing.
    pub fn gainfully_within(&mut self, limit: u64) -> Result<Option<Trial>> {
        let Some(trial) = self.within(limit)? else { return Ok(None) };
        for lower in GAINFUL_PERCENTS.map(|percent| self.whole.arena / 100 * percent) {
            if trial.arena <= lower || !self.has_convolutions() {
                break;
            }
            let bench = Bench { limit: Some(lower), ..self.bench };
            let deeper = Attempts { bench, refusal: None, ..*self }.within(lower)?;
            if deeper.as_ref().is_some_and(|it| it.extra_arithmetic <= trial.extra_arithmetic + GAIN_PRICE) {
                return Ok(deeper);
            }
        }
        Ok(Some(trial))
    }

    /// Whether the trial saves so little that a process may need more than before.
    pub fn may_lose(&self, trial: &Trial) -> bool {
        trial.arena > self.whole.arena / 100 * GAINFUL_PERCENTS[2] && self.has_convolutions()
    }

    fn has_convolutions(&self) -> bool {
        self.whole.model.all_nodes().any(|node| node.op() == Op::Conv)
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
            let found = self.best(Aim::Least(Spending::Pieces(MORE_PIECES[0])))?;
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
        let (model, sizes) = (self.whole.model, self.bench.assumed.sizes(self.whole.model));
        let mut best: Option<Trial> = None;
        for &tiles in self.ways {
            let task = Task { tiles, aim };
            // A mask that takes much of the budget would leave the pieces small, and runtimes hold it twice.
            if let Aim::Within(limit, _) = aim
                && let Some(prepared) = Prepared::with_own_masks(model, &sizes, limit / 4)
            {
                let found = self.attempt_on(&prepared, task)?;
                if self.settles(found, &mut best) {
                    break;
                }
            }
            let found = self.attempt(self.whole, &Changes::default(), task)?;
            if self.settles(found, &mut best) {
                break;
            }
            let respelled =
                Prepared::respelled(model, self.bench.assumed, tiles, self.whole.arena / MASK_SHARE);
            if let Some(prepared) = &respelled {
                let found = self.attempt_on(prepared, task)?;
                if self.settles(found, &mut best) {
                    break;
                }
            }
            let statistics = large_statistics(model, &sizes, task.summing());
            if !statistics.is_empty() {
                let base = respelled.unwrap_or_else(|| Prepared::of(model));
                if self.attempt_statistics(&base, &statistics, task, &mut best)? {
                    break;
                }
            }
        }
        Ok(best)
    }

    /// Keeps the better of the two, and says whether that ends the search.
    fn settles(&self, found: Option<Trial>, best: &mut Option<Trial>) -> bool {
        *best = match best.take() {
            Some(holder) => Some(self.better(found, holder)),
            None => found,
        };
        best.as_ref().is_some_and(|best| self.is_done(best))
    }

    fn is_done(&self, trial: &Trial) -> bool {
        self.bench.limit.is_some_and(|limit| trial.arena <= limit)
    }

    /// With a limit only the arena counts. Without one, so does what runtimes hold, and each node must pay for itself.
    fn better(&self, challenger: Option<Trial>, holder: Trial) -> Trial {
        let nodes_for_half = NODES_FOR_HALF.0 + NODES_FOR_HALF.1 * self.whole.model.node_capacity();
        let score = |trial: &Trial| match self.bench.limit {
            Some(_) => trial.arena as f64,
            None => {
                (trial.arena as f64 + trial.held as f64) * (1.0 + trial.nodes as f64 / nodes_for_half as f64)
            }
        };
        challenger.filter(|challenger| score(challenger) < score(&holder)).unwrap_or(holder)
    }

    /// Says whether the search has ended.
    fn attempt_statistics(
        &mut self,
        base: &Prepared,
        nodes: &[NodeId],
        task: Task,
        best: &mut Option<Trial>,
    ) -> Result<bool> {
        let found = self.attempt_needed(base, nodes, task, None)?;
        if self.settles(found, best) {
            return Ok(true);
        }
        let all = base.clone().with_statistics(nodes, task.summing());
        let (sizes, mut copies) = (self.bench.assumed.sizes(&all.model), 0);
        let images =
            all.changes.statistics.iter().filter_map(|it| sizes.bytes(all.model.get_value(it.input)?));
        let largest = images.max().unwrap_or(0);
        let aimed_at = if let Aim::Within(limit, _) = task.aim { limit.min(largest) } else { largest };
        for most_kept in KEPT_SHARES.map(|share| aimed_at / share) {
            let Some(Prepared { changes, .. }) = all.with_recomputation(&sizes, most_kept) else { continue };
            let own = self.whole.model.main().nodes().map(|node| arithmetic(node, &sizes));
            if !task.affords(changes.repeated, own.fold(0, u64::saturating_add)) {
                self.was_held_back = true;
                break;
            }
            if std::mem::replace(&mut copies, changes.recomputed) == changes.recomputed {
                continue;
            }
            let found = self.attempt_needed(base, nodes, task, Some(most_kept))?;
            if self.settles(found, best) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Rewrites all these statistics, and then only those that were split, since the others are faster as they were.
    fn attempt_needed(
        &mut self,
        base: &Prepared,
        nodes: &[NodeId],
        task: Task,
        most_kept: Option<u64>,
    ) -> Result<Option<Trial>> {
        let assumed = self.bench.assumed;
        let prepare = |nodes: &[NodeId]| {
            let prepared = base.clone().with_statistics(nodes, task.summing());
            let sizes = assumed.sizes(&prepared.model);
            most_kept.and_then(|bytes| prepared.with_recomputation(&sizes, bytes)).unwrap_or(prepared)
        };
        let all = prepare(nodes);
        let Some(trial) = self.attempt_on(&all, task)? else { return Ok(None) };
        let is_split = |it: &&Statistic| it.nodes.iter().any(|&node| !trial.model.has_node(node));
        let split: Vec<NodeId> =
            all.changes.statistics.iter().filter(is_split).map(|it| it.original).collect();
        if split.is_empty() || split.len() == all.changes.statistics.len() {
            return Ok((!split.is_empty()).then_some(trial));
        }
        let is_as_good = |fewer: &Trial, attempts: &Self| {
            attempts.is_done(fewer) || !attempts.is_done(&trial) && fewer.held <= trial.held / 20 * 21
        };
        let fewer = self.attempt_on(&prepare(&split), task)?.filter(|fewer| is_as_good(fewer, self));
        Ok(fewer.or(Some(trial)))
    }

    fn setting<'w>(&self, whole: &'w Whole, changes: &'w Changes, tiles: Tiles) -> Setting<'w> {
        let mut statistics: FxHashMap<_, Vec<_>> = FxHashMap::default();
        if tiles != Tiles::Unrolled {
            changes.statistics.iter().for_each(|it| statistics.entry(it.input).or_default().push(it));
        }
        Setting {
            sizes: self.bench.assumed.sizes(whole.model),
            will_alias: self.will_alias,
            counts_layouts: false,
            tiles,
            loops_over_fixed_axes: self.loops_over_fixed_axes,
            finished: if changes.recomputed > 0 { whole.model } else { &whole.finished },
            statistics,
        }
    }

    fn attempt_on(&mut self, prepared: &Prepared, task: Task) -> Result<Option<Trial>> {
        let whole = self.bench.whole(&prepared.model, Effort::Quick)?;
        let whole = Whole { has_wraps: prepared.changes.has_wraps, ..whole };
        let trial = self.attempt(&whole, &prepared.changes, task)?;
        Ok(trial.map(|trial| Trial { recomputes: prepared.changes.recomputed > 0, ..trial }))
    }

    fn attempt(&mut self, whole: &Whole, changes: &Changes, task: Task) -> Result<Option<Trial>> {
        let setting = self.setting(whole, changes, task.tiles);
        let profile = Profile::of(whole.model.main(), &setting);
        let search = |spending| Search::new(&profile, changes.repeated, spending);
        match task.aim {
            Aim::Within(limit, spending) => self.approach(whole, search(spending), limit),
            Aim::Least(spending) => {
                let found = self.descend(whole, search(spending))?;
                let is_lopsided = |trial: &Trial| trial.held > trial.arena / 4 * 5;
                if !found.as_ref().is_some_and(is_lopsided) {
                    return Ok(found);
                }
                // A process needs far more than that arena, and may do better with a slightly larger one.
                let setting = Setting { counts_layouts: true, ..self.setting(whole, changes, task.tiles) };
                let profile = Profile::of(whole.model.main(), &setting);
                let other = self.descend(whole, Search::new(&profile, changes.repeated, spending))?;
                Ok(found.map(|found| self.better(other, found)))
            }
        }
    }

    /// An estimate is of one device and of perfect packing. Its ratio to the real arena carries over.
    fn approach(&mut self, whole: &Whole, mut search: Search, limit: u64) -> Result<Option<Trial>> {
        let scaled = |bytes: u64, by: u64, over: u64| {
            (u128::from(bytes) * u128::from(by) / u128::from(over.max(1))) as u64
        };
        let mut target = scaled(search.main.peak(), limit, whole.arena);
        let is_unlimited = search.spending.most_percent().is_none();
        for _ in 0..MOST_CORRECTIONS {
            let with_more_pieces = |percent: i64| {
                search.spending = Spending::Pieces(percent);
                search.cover(target)
            };
            let cover = if is_unlimited {
                MORE_PIECES.into_iter().find_map(with_more_pieces)
            } else {
                search.cover(target)
            };
            let Some(cover) = cover else { break };
            let Some(trial) = self.trial(whole, &search, &cover)? else { break };
            if trial.arena <= limit {
                return Ok(Some(trial));
            }
            target = scaled(scaled(cover.peak, limit, trial.arena), 99, 100);
        }
        Ok(None)
    }

    fn descend(&mut self, whole: &Whole, mut search: Search) -> Result<Option<Trial>> {
        let mut best: Option<Trial> = None;
        let covers = search.descent();
        self.was_held_back |= search.was_held_back;
        for cover in covers.iter().rev().take(FINALISTS.0) {
            let Some(trial) = self.trial(whole, &search, cover)? else { continue };
            let is_large = trial.nodes > FINALISTS.1;
            let leader = self.better(best, trial);
            if is_large || self.is_done(&leader) {
                return Ok(Some(leader));
            }
            best = Some(leader);
        }
        Ok(best)
    }

    fn trial(&mut self, whole: &Whole, search: &Search, cover: &Cover) -> Result<Option<Trial>> {
        let written = self.bench.split(whole, search.main, cover)?;
        let trial = written.map_err(|reason| self.refusal = Some(reason)).ok();
        Ok(trial.map(|trial| Trial { extra_arithmetic: search.extra_share(cover), ..trial }))
    }
}

impl Task {
    fn summing(self) -> Summing {
        if self.tiles == Tiles::Unrolled { Summing::ByLines } else { Summing::InALoop }
    }

    /// Whether it may repeat this much of the model's own arithmetic.
    fn affords(self, repeated: u64, own: u64) -> bool {
        let (Aim::Within(_, spending) | Aim::Least(spending)) = self.aim;
        spending.most_percent().is_none_or(|percent| repeated <= own / 100 * percent)
    }
}
