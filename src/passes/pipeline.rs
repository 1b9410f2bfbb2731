//! Runs the chosen passes, phase by phase.

use super::context::{Context, Log, Sampler};
use super::pass::{PassInfo, Phase};
use super::rules::{Action, Rule};
use super::{PASSES, rules};
use crate::analysis::guardedness::Hidden;
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::files::Meter;
use crate::ir::{self, Model};
use crate::options::RewriteOptions;

/// Runs the passes that the options choose.
pub(crate) fn run(
    model: &mut Model,
    options: &RewriteOptions,
    meter: &Meter,
    sampler: Option<Sampler>,
) -> Result<Log> {
    require_sound_choice(options)?;
    let is_edited = chosen(options).any(PassInfo::edits) || options.standard || !options.keep.is_empty();
    Editor::keeping_values(model).begin_rewrite(options, is_edited);
    let mut cx = Context { meter: meter.clone(), sampler, ..Context::new(options) };
    // The file's copies show where its inputs arrive, so they are there while the passes prepare.
    run_steps(&mut Editor::keeping_values(model), &mut cx, Phase::Prepare)?;
    if options.standard {
        Editor::keeping_values(model).remove_copies();
    }
    run_phases(model, &mut cx, Phase::Raise)?;
    Ok(cx.log)
}

/// Runs the phases from `first` on.
pub(super) fn run_phases(model: &mut Model, cx: &mut Context, first: Phase) -> Result<()> {
    for phase in Phase::ALL.into_iter().filter(|&phase| phase >= first) {
        let made_before = cx.log.made_count();
        match phase {
            Phase::Simplify => simplify(model, cx, phase),
            Phase::Annotate if chosen(cx.options).any(|pass| pass.step(phase).is_some()) => {
                Editor::keeping_values(model).strictly(false, |editor| run_steps(editor, cx, phase))?;
            }
            _ => run_steps(&mut Editor::keeping_values(model), cx, phase)?,
        }
        if phase.is_simplified() && cx.log.made_count() > made_before {
            simplify(model, cx, phase);
        }
        verify(model, phase)?;
    }
    Ok(())
}

fn run_steps(editor: &mut Editor, cx: &mut Context, phase: Phase) -> Result<()> {
    for pass in chosen(cx.options) {
        if let Some(step) = pass.step(phase) {
            editor.enter_pass(pass.name);
            cx.log.pass = pass.name;
            step(editor, cx)?;
        }
    }
    Ok(())
}

/// Runs the rules of all chosen passes on one worklist.
///
/// Only the result shows which subgraphs are left that cannot run, and which disputed sizes came out of them. If
/// there are any, the work is done again, and the sizes that lead to them stay hidden.
fn simplify(model: &mut Model, cx: &mut Context, phase: Phase) {
    let options = cx.options;
    let rules = chosen(options).flat_map(|pass| pass.rule_list().map(|rule| (pass.name, rule)));
    let rules: Vec<_> = rules.filter(|(pass, rule)| options.runs_rule(pass, rule.name)).collect();
    if rules.is_empty() {
        return;
    }
    // Each expansion brings its own constants. Merging them first saves a sweep of all the rules.
    let merges = |(_, rule): &(_, &Rule)| phase == Phase::Convert && matches!(rule.action, Action::Graph(_));
    let first: Vec<_> = rules.iter().copied().filter(merges).collect();
    let has_subgraphs = model.all_nodes().any(ir::Node::has_subgraphs);
    let start = has_subgraphs.then(|| (model.clone(), cx.log.clone()));
    let mut hidden = Hidden::for_disputes(model);
    loop {
        let mut editor = Editor::keeping_values(model);
        editor.guard(hidden.clone());
        editor.strictly(true, |editor| {
            if !first.is_empty() {
                rules::run(editor, &first, cx);
            }
            rules::run(editor, &rules, cx);
        });
        match &start {
            Some(start) if hidden.add_revealed(&start.0, model) => (*model, cx.log) = start.clone(),
            _ => break,
        }
    }
    if let Some(cause) = hidden.causes.first() {
        let note = format!("Some shapes were left as they are, so that the model still loads: {cause}.");
        if !cx.log.notes.contains(&note) {
            cx.log.notes.push(note);
        }
    }
}

fn chosen(options: &RewriteOptions) -> impl Iterator<Item = &'static PassInfo> {
    PASSES.iter().filter(|pass| options.runs(pass.name))
}

/// Checks the name of a pass, or of a rule after its pass and a slash.
pub(crate) fn require_known(name: &str) -> Result<(), String> {
    let (name, rule) = name.split_once('/').map_or((name, None), |(pass, rule)| (pass, Some(rule)));
    let Some(pass) = PASSES.iter().find(|pass| pass.name == name) else {
        let names: Vec<&str> = PASSES.iter().map(|pass| pass.name).collect();
        return Err(format!("there is no pass {name:?}; the passes are {}", names.join(", ")));
    };
    let rules: Vec<&str> = pass.rule_names().collect();
    match rule.filter(|rule| !rules.contains(rule)) {
        None => Ok(()),
        Some(_) if rules.is_empty() => Err(format!("the pass {name:?} can only be skipped whole")),
        Some(rule) => {
            Err(format!("the pass {name:?} has no rule {rule:?}; its rules are {}", rules.join(", ")))
        }
    }
}

fn require_sound_choice(options: &RewriteOptions) -> Result<()> {
    let fault = |cause: String| Err(Error::unmet(Location::NOWHERE, cause));
    let chosen = options.passes.iter().flatten();
    if let Some(rule) = chosen.clone().find(|name| name.contains('/')) {
        return fault(format!("{rule:?} is a rule, and only whole passes can be chosen"));
    }
    chosen.chain(&options.skip).try_for_each(|name| require_known(name).or_else(fault))?;
    for pass in PASSES.iter().filter(|pass| !options.runs(pass.name)) {
        if let Some(request) = (pass.needed_for)(options) {
            return fault(format!("{request} needs the pass {:?}, which is left out", pass.name));
        }
    }
    Ok(())
}

fn verify(model: &Model, phase: Phase) -> Result<()> {
    if cfg!(debug_assertions) {
        let fault = |fault| Error::internal(Location::NOWHERE, format!("after the phase {phase:?}: {fault}"));
        ir::verify(model).map_err(fault)?;
    }
    Ok(())
}
