//! The lowest opset that a model converts to, found without converting it.

use super::node::{self, Edit};
use crate::edit::Editor;
use crate::ir::{Model, NEWEST_OPSET, Node, OLDEST_OPSET, Text, Toolchain};

pub(crate) struct Lowest {
    pub opset: i64,
    /// An operator that does not convert to the opset below.
    pub held_by: Option<Text>,
    /// The lowest opset in which each node keeps its operator, and needs no others around it.
    pub without_expansions: i64,
}

/// `None` if the model's opset is not one that can be converted. Its functions should be [inlined](super::inlined).
pub(crate) fn lowest_opset(model: &mut Model) -> Option<Lowest> {
    if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&model.main().opset()) {
        return None;
    }
    Editor::keeping_values(model).strictly(true, |editor| {
        let (opset, held_by) = first_opset_from(OLDEST_OPSET, editor.model(), |_| true);
        let (without_expansions, _) =
            first_opset_from(opset, editor.model(), |edit| !matches!(edit, Edit::Expand(_)));
        Some(Lowest { opset, held_by, without_expansions })
    })
}

/// The first opset to which every node converts by an edit that `suits`, and the operator that raised it last.
fn first_opset_from(mut opset: i64, model: &Model, suits: fn(&Edit) -> bool) -> (i64, Option<Text>) {
    let converts = |node: Node, opset| {
        let toolchain = Toolchain { opset: Some(opset), ..Toolchain::default() };
        node::conversion(node, node.opset(), toolchain).is_ok_and(|conversion| suits(&conversion.edit))
    };
    let mut held_by = None;
    // A node that converts to one opset may not convert to the next, so a rise calls for another round.
    loop {
        let start = opset;
        for node in model.all_nodes() {
            while opset < model.main().opset() && !converts(node, opset) {
                opset += 1;
                held_by = Some(node.op_type());
            }
        }
        if opset == start {
            return (opset, held_by);
        }
    }
}
