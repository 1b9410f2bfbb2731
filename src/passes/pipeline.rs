//! Which passes there are, and the order in which they run.

use super::context::{Context, Log};
use super::rules::{self, Rule};
use super::{clean, copy_merge, fold, fuse, inplace, pad_sum, place, schedule, shapes, tile};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{self, Model};
use crate::options::RewriteOptions;

/// A built-in pass.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct PassInfo {
    /// The name that options and annotations use.
    pub name: &'static str,
    /// What the pass does, in a line.
    pub summary: &'static str,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    /// Types are inferred all along. They are written once, after the last edit.
    WriteTypes,
    /// Runs on the shared worklist.
    Rules(&'static [&'static [Rule]]),
    /// Needs the later passes, to measure its result.
    Tile,
    /// Decides where and when nodes run, and in which memory.
    Arrange(fn(&mut Editor, &mut Context) -> Result<()>),
}

const fn pass(name: &'static str, work: Work, summary: &'static str) -> PassInfo {
    PassInfo { name, summary, work }
}

const PASSES: &[PassInfo] = &[
    pass("shapes", Work::WriteTypes, "Writes inferred types and shapes into the file, and drops stale ones"),
    pass(
        "fold",
        Work::Rules(fold::RULES),
        "Computes what is constant, shape arithmetic and constant Ifs included",
    ),
    pass("clean", Work::Rules(clean::RULES), "Removes dead code, no-ops, and duplicate nodes and weights"),
    pass("pad-sum", Work::Rules(pad_sum::RULES), "Turns sums of zero-padded tensors into concatenations"),
    pass("fuse", Work::Rules(fuse::RULES), "Replaces several standard operators by fewer"),
    pass("tile", Work::Tile, "Splits work until the model fits its memory budget"),
    pass("place", Work::Arrange(place::run), "Assigns devices and inserts copies between them"),
    pass("copy-merge", Work::Arrange(copy_merge::run), "Merges device copies by producer and by consumer"),
    pass("schedule", Work::Arrange(schedule::run), "Orders the nodes for the lowest memory peak"),
    pass(
        "inplace",
        Work::Arrange(inplace::run),
        "Lets operators overwrite their inputs, or be views of them",
    ),
];

/// The built-in passes, in pipeline order.
pub fn passes() -> &'static [PassInfo] {
    PASSES
}

impl PassInfo {
    /// The name and a one-line summary of each of the pass's rewrite rules, if it is made of rules.
    pub fn rules(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.rule_list().map(|rule| (rule.name, rule.summary))
    }

    fn rule_list(&self) -> impl Iterator<Item = &'static Rule> + use<> {
        let families = if let Work::Rules(families) = self.work { families } else { &[] };
        families.iter().copied().flatten()
    }
}

/// Runs the passes that the options choose.
pub(crate) fn run(model: &mut Model, options: &RewriteOptions) -> Result<Log> {
    let chosen = choose(options)?;
    let has = |name: &str| chosen.iter().any(|pass| pass.name == name);
    let mut cx = Context {
        options,
        will_alias: has("inplace") && !options.standard,
        arrivals: Vec::new(),
        log: Log::new(options.explain),
    };
    let is_edited = chosen.iter().any(|pass| !matches!(pass.work, Work::WriteTypes));
    if is_edited || options.standard || !options.keep.is_empty() {
        model.clear_aliases();
        model.remove_shadowing();
        model.header.assumptions.donate_inputs = false;
    }
    model.header.assumptions.donate_inputs |= options.donate_inputs;

    let mut editor = Editor::keeping_values(model);
    place::prepare(&mut editor, &mut cx, has("place"))?;
    let rules: Vec<_> =
        chosen.iter().flat_map(|pass| pass.rule_list().map(|rule| (pass.name, rule))).collect();
    rules::run(&mut editor, &rules, &mut cx.log);
    verify(model, "simplifying")?;

    if has("tile") {
        let (will_alias, arrivals) = (cx.will_alias, cx.arrivals.clone());
        let finish = |trial: &mut Model| {
            arrange(
                trial,
                &chosen,
                &mut Context { options, will_alias, arrivals: arrivals.clone(), log: Log::default() },
            )
        };
        cx.log.pass = "tile";
        tile::run(model, &mut cx, &finish)?;
        verify(model, "tile")?;
    }
    arrange(model, &chosen, &mut cx)?;
    if has("shapes") {
        shapes::run(&mut Editor::keeping_values(model), !options.standard);
    }
    Ok(cx.log)
}

fn arrange(model: &mut Model, chosen: &[PassInfo], cx: &mut Context) -> Result<()> {
    for pass in chosen {
        if let Work::Arrange(run) = pass.work {
            let mut editor = Editor::keeping_values(model);
            editor.enter_pass(pass.name);
            cx.log.pass = pass.name;
            run(&mut editor, cx)?;
            verify(model, pass.name)?;
        }
    }
    Ok(())
}

fn choose(options: &RewriteOptions) -> Result<Vec<PassInfo>> {
    let mut named = options.passes.iter().flatten().chain(&options.skip);
    if let Some(unknown) = named.find(|name| PASSES.iter().all(|pass| pass.name != *name)) {
        let names: Vec<&str> = PASSES.iter().map(|pass| pass.name).collect();
        return Err(Error::unmet(
            Location::NOWHERE,
            format!("there is no pass {unknown:?}; the passes are {}", names.join(", ")),
        ));
    }
    let needs = [
        ("tile", "a memory budget", options.memory_budget.is_some()),
        ("place", "a placement", options.devices.is_some() || !options.placement.is_empty()),
    ];
    if let Some((pass, what, _)) = needs.iter().find(|(pass, _, is_needed)| *is_needed && !options.runs(pass))
    {
        return Err(Error::unmet(
            Location::NOWHERE,
            format!("{what} needs the pass {pass:?}, which is left out"),
        ));
    }
    Ok(PASSES.iter().filter(|pass| options.runs(pass.name)).copied().collect())
}

fn verify(model: &Model, step: &str) -> Result<()> {
    if cfg!(debug_assertions) {
        ir::verify(model)
            .map_err(|fault| Error::internal(Location::NOWHERE, format!("after {step}: {fault}")))?;
    }
    Ok(())
}
