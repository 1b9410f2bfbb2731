//! The `tile` pass: splits work into pieces until each arena fits the memory budget.
//!
//! ```text
//! profile --> search --> region --> dataflow --> unrolled or loops --> apply --> trial
//! live bytes  around     nodes that  their       estimate, and later   in a copy  its real plan
//! by step     each peak  split       streams     write, the pieces     of the     decides
//!                        together                                      model
//! ```

mod apply;
mod assumed;
mod attempts;
mod builder;
mod dataflow;
mod estimate;
mod integer;
mod lengths;
mod loops;
mod notes;
mod prepare;
mod profile;
mod quantized;
mod region;
mod search;
mod trial;
mod unrolled;

use super::context::{Context, Log};
use super::pass::{PassInfo, Phase};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::Model;
use crate::options::{MemoryBudget, Tiles};
use crate::solve::pack::Effort;
use assumed::{Assumed, Reach};
use attempts::Attempts;
use notes::{Finding, MAY_LOSE, NO_GAIN, TOO_LITTLE};
use quantized::has_narrow_product;
use trial::Bench;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Tile, run)],
    needed_for: |options| options.memory_budget.map(|_| "a memory budget"),
    ..PassInfo::new("tile", "Splits work until the model fits its memory budget")
};

const NO_LOOPS: &str =
    "pieces in a Loop need opset 11 and IR version 4, and the operators Loop, Range, Gather and Slice";

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let Some(budget) = cx.options.memory_budget else { return Ok(()) };
    if let Some(split) = meet(editor.model(), budget, cx)? {
        editor.adopt(split);
    }
    Ok(())
}

/// The model within the budget, unless it stays as it is.
fn meet(model: &Model, budget: MemoryBudget, cx: &mut Context) -> Result<Option<Model>> {
    let (ways, no_loops) = ways(model, cx.options.tiles)?;
    let finish = &cx.finisher();
    let mut failure = None;
    for assumed in &Assumed::all(model, budget)? {
        let mut bench = Bench { finish, assumed, limit: None };
        // A percentage is taken of this arena, so it is the one that `plan` would give.
        let is_usual = assumed.reach == Reach::Usual;
        let whole = bench.whole(model, if is_usual { Effort::Thorough } else { Effort::Quick })?;
        bench.limit = match budget {
            MemoryBudget::Bytes(bytes) => Some(bytes),
            MemoryBudget::Percent(percent) => Some((whole.arena as f64 * percent / 100.0) as u64),
            MemoryBudget::Min => None,
        };
        let mut attempts = Attempts {
            bench,
            whole: &whole,
            will_alias: cx.will_alias,
            ways: if is_usual { &ways } else { &ways[..1] },
            loops_over_fixed_axes: cx.options.tiles.is_some() || has_narrow_product(model),
            was_held_back: false,
            refusal: no_loops.map(str::to_owned),
        };
        let fits_already = bench.limit.is_some_and(|limit| whole.arena <= limit);
        let trial = match bench.limit {
            None => match attempts.least()? {
                trial if attempts.may_lose(&trial) && !trial.outcome.splits.is_empty() => {
                    attempts.refusal = Some(TOO_LITTLE.to_owned());
                    attempts.unsplit()
                }
                trial => trial,
            },
            Some(_) if fits_already => attempts.unsplit(),
            Some(limit) => match attempts.gainfully_within(limit)? {
                Some(trial) => trial,
                None if !is_usual => continue,
                None => attempts.least_at_any_price()?,
            },
        };
        let finding =
            Finding { trial: &trial, assumed, before: whole.arena, refusal: attempts.refusal.as_deref() };
        match bench.limit {
            Some(limit) if trial.arena > limit => failure = Some(finding.out_of_reach(limit)),
            Some(_) if fits_already => {
                cx.log.notes.push(finding.fits_already());
                return Ok(None);
            }
            _ => {
                record(&finding, budget, &mut cx.log);
                if attempts.may_lose(&trial) && !trial.outcome.splits.is_empty() {
                    cx.log.notes.push(MAY_LOSE.to_owned());
                }
                return Ok(Some(trial.model));
            }
        }
    }
    failure.map_or(Ok(None), Err)
}

/// The ways to write pieces in order of preference, and the reason if loops would be among them but cannot be.
fn ways(model: &Model, asked: Option<Tiles>) -> Result<(Vec<Tiles>, Option<&'static str>)> {
    let is_fixed =
        model.main().inputs().all(|input| input.ty().fixed_shape().is_some() || input.uses().is_empty());
    let can_loop = loops::can_be_written(model.main());
    Ok(match asked {
        Some(Tiles::Unrolled) => (vec![Tiles::Unrolled], None),
        Some(_) if !can_loop => {
            return Err(Error::unmet(Location::NOWHERE, format!("{NO_LOOPS}; use --tiles unrolled")));
        }
        Some(tiles) => (vec![tiles], None),
        // Copies of a product would share its matrix, which runtimes then widen for each.
        None if can_loop && has_narrow_product(model) => (vec![Tiles::Loop, Tiles::Unrolled], None),
        None if is_fixed => (vec![Tiles::Unrolled], None),
        None if can_loop => (vec![Tiles::Loop, Tiles::Unrolled], None),
        None => (vec![Tiles::Unrolled], Some(NO_LOOPS)),
    })
}

fn record(finding: &Finding, budget: MemoryBudget, log: &mut Log) {
    if let (MemoryBudget::Min, Some(limiter)) = (budget, &finding.trial.limiter) {
        log.refused("split", &limiter.node, limiter.obstacle.unwrap_or(NO_GAIN));
    }
    finding.trial.outcome.splits.iter().for_each(|split| log.made("split", &split.seed));
    log.notes.extend(finding.notes());
}
