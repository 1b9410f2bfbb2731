//! Computes large values again after a statistic, so that they need not wait for it.
//!
//! ```text
//! x -> Conv -+-> mean -+               x -> Conv -> mean -+        The first pass only sums the statistic, and
//!            |         v        ==>                       v        the second needs just its small result. So
//!            +-------> Mul -> y        x -> Conv -------> Mul -> y   neither holds more than a piece.
//! ```
//!
//! A node's pass is the most statistics on any path to it. Each pass starts from the values that are small enough
//! to keep, so a network with many statistics in a row repeats its first layers many times.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Copies, Statistic, can_be_copied};
use crate::analysis::sizes::Sizes;
use crate::edit::Patch;
use crate::ir::{Graph, Node, NodeId, Value};

/// The copies grow with the square of the passes, and stop here.
const MOST_COPIES: usize = 20_000;

/// `None` if no value of more than `most_kept` bytes is read in a later pass.
pub(super) fn in_passes(
    graph: Graph,
    sizes: &Sizes,
    statistics: &[Statistic],
    most_kept: u64,
) -> Option<Copies> {
    if graph.nodes().any(Node::is_constrained) {
        return None;
    }
    let summing: FxHashSet<NodeId> = statistics.iter().flat_map(|it| &it.nodes).copied().collect();
    let mut pass_of: FxHashMap<NodeId, usize> = FxHashMap::default();
    let mut passes: Vec<Vec<Node>> = Vec::new();
    for node in graph.nodes() {
        let after = |earlier: Node| {
            let ends_a_pass = summing.contains(&earlier.id()) && !summing.contains(&node.id());
            Some(pass_of.get(&earlier.id())? + usize::from(ends_a_pass))
        };
        let pass = node.predecessors().filter_map(after).max().unwrap_or(0);
        pass_of.insert(node.id(), pass);
        passes.resize(passes.len().max(pass + 1), Vec::new());
        passes[pass].push(node);
    }

    let mut copies = Copies { patch: Patch::new(graph), order: Vec::new() };
    for (pass, nodes) in passes.iter().enumerate() {
        let is_repeated =
            |node: Node| pass_of[&node.id()] < pass && can_be_copied(node) && !summing.contains(&node.id());
        let is_large = |value: Value| sizes.bytes(value) > Some(most_kept);
        copies.add_readers(nodes, |value| is_large(value) && value.producer().is_some_and(is_repeated));
        if copies.patch.node_count() > MOST_COPIES {
            return None;
        }
    }
    (copies.patch.node_count() > 0).then_some(copies)
}
