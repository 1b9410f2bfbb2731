//! The `precision` pass: stores weights and computes in 16 bits, wherever the analysis finds that safe.
//!
//! ```text
//! functions     judges a copy that has them inlined, and merges the verdicts of all calls
//! islands       widens what is too little to pay for its Casts
//! edit::narrow  changes the types, and puts a Cast wherever two widths meet
//! ```

mod functions;
mod islands;
mod units;

use indexmap::IndexMap;
use serde::Serialize;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::precision::{LARGE_WEIGHT, PASS_NAME, Reason, opset_obstacle};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Def, ElementType, Model, Op, Value};
use crate::ops::TypeSet;
use crate::options::Precision;
use units::Units;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Narrow, run)],
    needed_for: |options| options.precision.map(|_| "a precision"),
    ..PassInfo::new(PASS_NAME, "Stores weights and computes in 16 bits for --precision, where that is safe")
};

/// What [`RewriteOptions::precision`](crate::RewriteOptions::precision) did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PrecisionSummary {
    /// `float16` or `bfloat16`.
    pub element: &'static str,
    /// The nodes that went from `float32` to that type.
    pub narrowed: u64,
    /// The `Cast`s that were added.
    pub casts: u64,
    /// What stayed `float32`, with the most frequent reason first.
    pub kept: Vec<KeptNodes>,
}

/// The nodes that stayed `float32` for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KeptNodes {
    /// Why.
    pub reason: String,
    /// How many.
    pub nodes: u64,
    /// The first of them.
    pub first: String,
}

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let element = match cx.options.precision {
        None => return Ok(()),
        Some(Precision::Float16) => ElementType::Float16,
        Some(Precision::Bfloat16) => ElementType::Bfloat16,
    };
    let model = editor.model();
    require_convertible(model, element)?;
    let findings = functions::judge(model, element, cx.sampler)?;
    let mut units = Units::of(model, &findings, element);
    islands::widen_unprofitable(model, &mut units);

    let mut summary = account(model, &units, element, cx);
    let overridable = model.main().weights().filter(is_large_default).count();
    if overridable > 0 {
        let note = format!("{overridable} large weights stay float32, since they are inputs too");
        cx.log.notes.push(format!("{note}: --freeze-initializers narrows them."));
    }
    summary.casts = editor.narrow(&units.narrowing(element))?;
    cx.log.precision = Some(summary);
    Ok(())
}

fn require_convertible(model: &Model, element: ElementType) -> Result<()> {
    let unmet = |cause: String| Err(Error::unmet(Location::NOWHERE, cause));
    if !model.header.training_info.is_empty() {
        return unmet("the model has training information, which fixes the types of its weights".into());
    }
    if model.header.toolchain.avoided.contains(Op::Cast) {
        return unmet("--precision needs Cast at the inputs and outputs; take it out of --avoid".into());
    }
    let opset = model.main().opset();
    let casts_to_it = |cast: &crate::ops::Schema| cast.outputs[0].allowed.contains(TypeSet::from(element));
    match opset_obstacle(Op::Cast, opset, casts_to_it) {
        Some(Reason::Opset(_, Some(first))) if element == ElementType::Bfloat16 => unmet(format!(
            "{element} needs opset {first}, and the model has {opset}; add --opset 22, in which convolutions take it too"
        )),
        _ => Ok(()),
    }
}

fn is_large_default(weight: &Value) -> bool {
    matches!(weight.def(), Def::Overridable(tensor) if tensor.element() == ElementType::Float && tensor.count() >= LARGE_WEIGHT)
}

/// Logs what becomes of each node, and sums that up.
fn account(model: &Model, units: &Units, element: ElementType, cx: &mut Context) -> PrecisionSummary {
    let (mut narrowed, mut kept) = (0, IndexMap::<Reason, KeptNodes>::new());
    for (node, reason) in units.outcomes() {
        let node = model.node(node);
        let Some(reason) = reason else {
            narrowed += 1;
            cx.log.made("narrow", node);
            continue;
        };
        cx.log.refused("narrow", node, reason);
        let start = || KeptNodes { reason: reason.to_string(), nodes: 0, first: node.label() };
        kept.entry(reason).or_insert_with(start).nodes += 1;
    }
    let mut kept: Vec<KeptNodes> = kept.into_values().collect();
    kept.sort_by_key(|kept| std::cmp::Reverse(kept.nodes));
    PrecisionSummary { element: element.name(), narrowed, casts: 0, kept }
}
