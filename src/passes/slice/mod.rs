//! The `slice` pass: moves a `Slice` or a `Gather` towards the inputs, as far as that saves multiplications.
//!
//! ```text
//! h -> Norm -> MatMul -> Add -> MatMul -> [-1:]         h -> Norm -> [-1:] -> MatMul -> Add -> MatMul
//! `----------------------^                        =>    `--> [-1:] ---------------------^
//! ```
//!
//! `wanted` says which rows a node keeps, `step` what a node needs of its inputs to give just those rows, and
//! `region` which nodes can do so. `emit` writes them. The pass runs after the other rules, which would not
//! know a formula again once a part of it is cut.

mod demand;
mod emit;
mod region;
mod reshape;
mod step;
mod wanted;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use super::rules::{self, Action, Rule, Site};
use crate::analysis::guardedness::Hidden;
use crate::edit::{Editor, Patch};
use crate::error::Result;
use crate::ir::{Node, Op};
use region::Region;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Adapt, run)],
    ..PassInfo::new("slice", "Moves slices towards the inputs, so that only what they keep is computed")
};

const SELECTING: &[Op] = &[Op::Slice, Op::Gather];

/// Products round otherwise on fewer rows.
static EARLY: Rule = Rule {
    name: "early",
    summary: "A slice moves towards the inputs",
    action: Action::Rounds(SELECTING, early),
};

/// One more node costs a runtime about as much as this many multiplications.
const MULTIPLICATIONS_PER_NODE: f64 = 65_536.0;

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    // Most models have nothing to move, and are spared the strict facts.
    let may_move = |node: Node| SELECTING.contains(&node.op()) && regions(node).next().is_some();
    if editor.model().all_nodes().any(may_move) {
        editor.guard(Hidden::of(editor.model()));
        editor.strictly(true, |editor| rules::run(editor, &[(PASS.name, &EARLY)], cx));
    }
    Ok(())
}

/// A region for each axis along which the node saves work.
fn regions(node: Node<'_>) -> impl Iterator<Item = Region<'_>> {
    wanted::axes(node).into_iter().filter_map(move |axis| Region::before(node, axis))
}

fn early(site: &Site) -> Option<Patch> {
    regions(site.node).find_map(|region| {
        let patch = emit::patch(&region)?;
        let added = patch.node_count().saturating_sub(patch.replaced().len());
        let pays = region.saving() >= MULTIPLICATIONS_PER_NODE * added as f64;
        site.require(pays, "it would save too little for the nodes that it adds")?;
        Some(patch)
    })
}
