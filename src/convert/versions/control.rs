//! The versions of operators with subgraphs.

use super::{Change, HAS_NEGATIVE_AXES};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::ir::{Node, Op};
use crate::ops::{self, Target};

const SCAN_HAS_NO_BATCH: i64 = 9;
const BRANCHES_MAY_DIFFER: i64 = 11;

/// Whether the node is a `Scan` whose batch axis the target knows nothing of.
pub fn loses_batch_axis(node: Node, opset: i64, target: Target) -> Outcome<bool> {
    let change = Change { from: opset, to: target.opset() };
    if node.op() != Op::Scan || !target.has(Op::Scan) || !change.crosses(SCAN_HAS_NO_BATCH) {
        return Ok(false);
    }
    require(change.reaches(SCAN_HAS_NO_BATCH), Obstacle::Feature("in this opset it needs a batch axis"))?;
    require(node.input(0).is_none(), Obstacle::Feature("only opset 8 has its sequence_lens"))?;
    Ok(true)
}

pub fn require_subgraphs_to_hold(node: Node, from: i64, to: i64) -> Outcome<()> {
    let change = Change { from, to };
    match node.op() {
        Op::If if change.falls_below(BRANCHES_MAY_DIFFER) => {
            require(!ops::branches_differ(node), Obstacle::Feature("its branches give different shapes"))
        }
        Op::Scan if change.falls_below(HAS_NEGATIVE_AXES) => {
            let lists = ["scan_input_axes", "scan_output_axes"].map(|name| node.attributes().ints(name));
            let counts_from_the_front = lists.into_iter().flatten().flatten().all(|&axis| axis >= 0);
            require(counts_from_the_front, Obstacle::Feature("it has a negative axis"))
        }
        _ => Ok(()),
    }
}
