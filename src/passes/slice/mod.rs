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

use super::context::{Context, Log};
use super::pass::{PassInfo, Phase};
use super::rules;
use crate::analysis::guardedness::Hidden;
use crate::edit::{Editor, Patch, Wire};
use crate::error::Result;
use crate::ir::{Node, NodeId, Op};
use region::Region;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Adapt, run)],
    ..PassInfo::new("slice", "Moves slices towards the inputs, so that only what they keep is computed")
};

const RULE: &str = "early";
/// What one more node must save. It costs a runtime a call and a copy, and may part nodes that would be fused.
const MULTIPLICATIONS_PER_NODE: f64 = 262_144.0;

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let selects = |node: &Node| matches!(node.op(), Op::Slice | Op::Gather);
    let ends: Vec<Node> = editor.model().all_nodes().filter(selects).collect();
    // Most models have nothing to move, and are spared the strict facts.
    let may_move =
        |&end: &Node| wanted::axes(end).into_iter().any(|axis| Region::before(end, axis).is_some());
    if ends.iter().any(may_move) {
        let ends: Vec<NodeId> = ends.into_iter().map(Node::id).collect();
        editor.guard(Hidden::of(editor.model()));
        editor.strictly(true, |editor| ends.into_iter().for_each(|end| move_cuts(editor, end, &mut cx.log)));
    }
    Ok(())
}

/// Tries each axis once. The crop that a halo leaves behind could be moved for ever, with no gain.
fn move_cuts(editor: &mut Editor, end: NodeId, log: &mut Log) {
    let mut pending = vec![(end, 0)];
    while let Some((end, first_axis)) = pending.pop() {
        if !editor.model().has_node(end) {
            continue;
        }
        let node = editor.model().node(end);
        let Some(axis) = wanted::axes(node).into_iter().filter(|&axis| axis >= first_axis).min() else {
            continue;
        };
        let at = if log.explains() { node.to_string() } else { String::new() };
        let outcome = proposal(node, axis).map(|proposal| {
            let (patch, results) = proposal?;
            rules::apply(editor, patch).map(|applied| (applied, results))
        });
        match outcome {
            Some(Ok((applied, results))) => {
                log.made(RULE, at);
                let values = results.into_iter().filter_map(|result| applied.value(result));
                let crops = values.filter_map(|value| editor.model().value(value).produced_by(Op::Slice));
                pending.extend(crops.map(|crop| (crop.id(), axis + 1)));
            }
            Some(Err(reason)) => {
                log.refused(RULE, at, reason);
                pending.push((end, axis + 1));
            }
            None => pending.push((end, axis + 1)),
        }
    }
}

/// The patch that moves the cut of this axis, and what takes the place of each selection.
fn proposal(end: Node, axis: usize) -> Option<Result<(Patch, Vec<Wire>), String>> {
    let region = Region::before(end, axis)?;
    let (mut patch, results) = emit::patch(&region)?;
    let added = patch.node_count().saturating_sub(patch.replaced().len());
    if region.saving() < MULTIPLICATIONS_PER_NODE * added as f64 {
        return Some(Err("it would save too little for the nodes that it adds".to_owned()));
    }
    // Products round otherwise on fewer rows.
    patch.change_rounding();
    Some(Ok((patch, results)))
}
