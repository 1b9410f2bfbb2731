//! The `tile` pass: splits work into pieces until each arena fits the memory budget.
//!
//! A `sketch` estimates the memory at each step. Around steps that are over the target, `search` grows a
//! `region`, divides it into `bands`, and estimates the resulting `script`. `rebuild` makes the chosen
//! splits in a copy of the model, whose real plan then decides.

mod bands;
mod emit;
mod footprint;
mod rebuild;
mod region;
mod script;
mod search;
mod shape_queries;
mod sketch;
mod trial;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::sizes::Sizes;
use crate::edit::Editor;
use crate::error::{Error, Result};
use crate::ir::{Model, Node};
use crate::options::MemoryBudget;
use crate::units::size;
use search::Search;
use sketch::{Setting, Sketch};
use trial::{Finish, Trial};

/// What [`MemoryBudget::Min`] may add to the arithmetic.
const MIN_EXTRA_PERCENT: u64 = 10;
/// How often the target is corrected by what a real plan showed.
const MOST_CORRECTIONS: usize = 5;
/// How many of the lowest estimates are tried when the least arena is sought.
const FINALISTS: usize = 3;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Tile, run)],
    needed_for: |options| options.memory_budget.map(|_| "a memory budget"),
    ..PassInfo::new("tile", "Splits work until the model fits its memory budget")
};

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let Some(budget) = cx.options.memory_budget else { return Ok(()) };
    let (model, finish): (&Model, Finish) = (editor.model(), &cx.finisher());
    let sizes = Sizes::bounded(model);
    require_bounds(model, &sizes)?;
    let whole = Trial::unsplit(model, finish)?;
    let before = whole.arena;
    let limit = match budget {
        MemoryBudget::Bytes(bytes) => Some(bytes),
        MemoryBudget::Percent(percent) => Some((before as f64 * percent / 100.0) as u64),
        MemoryBudget::Min => None,
    };
    if limit.is_some_and(|limit| before <= limit) {
        cx.log.notes.push(format!("The arena of {} fits the budget, so nothing was split.", size(before)));
        return Ok(());
    }

    let setting = Setting { sizes, will_alias: cx.will_alias, finished: &whole.finished };
    let sketch = Sketch::of(model.main(), &setting);
    let mut search = Search::new(&sketch, limit.is_none().then_some(MIN_EXTRA_PERCENT));
    let best = best_trial(&mut search, whole, limit, finish)?;
    let limiter = best.limiter();
    let obstacle = limiter.and_then(|node| sketch.obstacle_to(node.id()));
    match (limit, limiter) {
        (Some(limit), _) if best.arena > limit => return Err(out_of_reach(limit, &best, limiter, obstacle)),
        (None, Some(node)) => cx.log.refused("split", node, obstacle.unwrap_or(NO_GAIN)),
        _ => {}
    }

    for split in &best.splits {
        cx.log.made("split", model.node(split.seed));
        cx.log.notes.push(split.description.clone());
    }
    let extra = best.extra_arithmetic as f64 / search.arithmetic.max(1) as f64;
    cx.log.notes.push(format!(
        "The arena is at most {}, {:.1}% of the {} without a budget, for {:.1}% more arithmetic.",
        size(best.arena),
        100.0 * best.arena.max(1) as f64 / before.max(1) as f64,
        size(before),
        100.0 * extra
    ));
    editor.adopt(best.model);
    Ok(())
}

const NO_GAIN: &str = "no split that was tried needs less memory";

/// The first trial that is within the limit, or else the one with the least arena.
fn best_trial(search: &mut Search, mut best: Trial, limit: Option<u64>, finish: Finish) -> Result<Trial> {
    let model = search.main.graph.model();
    let scaled = |bytes: u64, by: u64, over: u64| {
        (u128::from(bytes) * u128::from(by) / u128::from(over.max(1))) as u64
    };
    if let Some(limit) = limit {
        // An estimate is of one device and of perfect packing. Its ratio to the real arena carries over.
        let mut target = scaled(search.main.peak(), limit, best.arena);
        for _ in 0..MOST_CORRECTIONS {
            let Some(cover) = search.cover(target) else { break };
            let trial = Trial::of(model, &cover, finish)?;
            if trial.arena <= limit {
                return Ok(trial);
            }
            target = scaled(scaled(cover.peak, limit, trial.arena), 99, 100);
            best = best.or_smaller(trial);
        }
    }
    for cover in search.descent().iter().rev().take(FINALISTS) {
        if limit.is_none_or(|limit| best.arena > limit) {
            best = best.or_smaller(Trial::of(model, cover, finish)?);
        }
    }
    // Thorough packing is slow, and seldom gains a tenth.
    let is_near_miss = limit.is_some_and(|limit| (best.arena / 10 * 9..best.arena).contains(&limit));
    if is_near_miss { best.packed_thoroughly() } else { Ok(best) }
}

/// A plan leaves out what has no bound, so such a model would seem to fit any budget.
fn require_bounds(model: &Model, sizes: &Sizes) -> Result<()> {
    for input in model.main().inputs().filter(|input| !input.is_initializer() && !input.uses().is_empty()) {
        if let Some(open) = input.shape().unwrap_or_default().iter().find(|dim| sizes.largest(dim).is_none())
        {
            let remedy = match open.name() {
                Some(name) => format!("--dim {name}=N or --max-dim {name}=N"),
                None => format!("its shape with --input-shape {}:...", input.name()),
            };
            let cause =
                format!("a memory budget needs a bound for each dimension of this input; give {remedy}");
            return Err(Error::unmet(input.location(), cause));
        }
    }
    Ok(())
}

fn out_of_reach(limit: u64, least: &Trial, limiter: Option<Node>, obstacle: Option<&str>) -> Error {
    let why = obstacle.map_or(String::new(), |obstacle| format!(", which stays whole because {obstacle}"));
    let setter = limiter.map_or("the inputs".to_owned(), |node| format!("{node}{why}"));
    let cause = format!(
        "the memory budget of {} is out of reach: the least peak found is {} ({} bytes), set by {setter}. \
         Raise the budget to that, or use smaller inputs",
        size(limit),
        size(least.arena),
        least.arena
    );
    Error::unmet(crate::error::Location::NOWHERE, cause)
}
