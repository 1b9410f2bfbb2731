//! Replaces an `If` or a `Loop` by the nodes that it is sure to run.

use crate::edit::{Editor, Patch};
use crate::ir::{Node, NodeId, Op, Value};
use crate::passes::rules::neighbours::is_read;
use crate::passes::rules::{Action, Edited, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "if",
        summary: "An `If` with a constant condition becomes the branch that it takes",
        action: Action::Edit(&[Op::If], inline_taken_branch),
    },
    Rule {
        name: "one-trip",
        summary: "A `Loop` that runs exactly once becomes its body",
        action: Action::Edit(&[Op::Loop], inline_only_trip),
    },
    Rule {
        name: "no-trip",
        summary: "A `Loop` that never runs gives its initial values",
        action: Action::Exact(&[Op::Loop], skip_loop),
    },
];

fn only_integer(value: Value) -> Option<i64> {
    value.constant().filter(|tensor| tensor.count() == 1)?.ints()?.pop()
}

fn inline_taken_branch(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let branch =
        node.subgraph(if only_integer(node.input(0)?)? == 0 { "else_branch" } else { "then_branch" })?;
    Some(editor.inline_branch(branch.id()))
}

/// The limit on the trips and the first condition, as far as they are known. An omitted one stops nothing.
fn controls(node: Node) -> [Option<i64>; 2] {
    [(0, i64::MAX), (1, 1)].map(|(slot, default)| node.input(slot).map_or(Some(default), only_integer))
}

fn inline_only_trip(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let ([Some(limit @ 1..), Some(1)], body) = (controls(node), node.subgraph("body")?) else { return None };
    // Without a first condition, the standard ignores the later ones.
    let stops_itself = node.input(1).is_some() && only_integer(body.output(0)?) == Some(0);
    let body = body.id();
    (limit == 1 || stops_itself).then(|| editor.inline_trip(body))
}

fn skip_loop(site: &Site) -> Option<Patch> {
    let node = site.node;
    if !matches!(controls(node), [Some(..=0), _] | [_, Some(0)]) {
        return None;
    }
    let mut patch = Patch::replacing(node);
    for (slot, output) in node.outputs().enumerate().filter(|(_, output)| is_read(*output)) {
        let start =
            site.need(node.input(slot + 2), "runtimes differ on the shape of an empty scan output")?;
        patch.redirect(output?, start);
    }
    node.outputs().any(is_read).then_some(patch)
}
