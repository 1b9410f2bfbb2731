//! The `fold` pass: computes before the run what does not depend on it.

mod constants;
mod contents;
mod operands;

use super::rules::{Action, Edited, Rule};
use crate::edit::Editor;
use crate::ir::{NodeId, Op};

pub(super) const RULES: &[&[Rule]] = &[
    &[Rule {
        name: "if",
        summary: "An `If` with a constant condition becomes the branch that it takes",
        action: Action::Edit(&[Op::If], inline_taken_branch),
    }],
    constants::RULES,
    operands::RULES,
    contents::RULES,
];

fn inline_taken_branch(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let condition = node.input(0)?.constant().filter(|condition| condition.count() == 1)?;
    let branch = node.subgraph(if condition.ints()? == [0] { "else_branch" } else { "then_branch" })?;
    Some(editor.inline_branch(branch.id()))
}
