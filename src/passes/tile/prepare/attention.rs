//! Writes out each `Attention` whose queries cannot be split as it stands.
//!
//! Under `is_causal` a query must keep its place, and a cache inside the operator would be joined in every piece.
//! Written out, the node has a mask with a row for each query, and joins its cache once.

use crate::analysis::sizes::Sizes;
use crate::convert;
use crate::edit::Editor;
use crate::ir::{Model, Node, NodeId, Op};
use crate::ops::{self, Follows, tiling};

/// Those whose scores have more bytes than this.
pub(super) fn large(model: &Model, sizes: &Sizes, most_bytes: u64) -> Vec<NodeId> {
    let is_large = |node: &Node| node.op() == Op::Attention && sizes.scratch(*node) > most_bytes;
    model.main().nodes().filter(is_large).filter(|&node| stays_whole(node)).map(Node::id).collect()
}

/// A node that cannot be written out stays as it is.
pub(super) fn write_out(editor: &mut Editor, nodes: &[NodeId]) {
    editor.strictly(true, |editor| nodes.iter().for_each(|&node| convert::expand(editor, node)));
}

fn stays_whole(node: Node) -> bool {
    let of_queries = || {
        let output = node.output(0)?;
        ops::follows(output, output.rank()?.checked_sub(2)?).ok()?.into_iter().next()
    };
    let is_stuck = tiling::obstacle(node).is_some() || matches!(of_queries(), Some(Follows::Mixed { .. }));
    is_stuck && !node.annotations().excludes("tile")
}
