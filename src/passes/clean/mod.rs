//! The `clean` pass: removes what is dead, does nothing, or is there twice.

mod dead;
mod duplicate_nodes;
mod duplicate_weights;
mod idle;
mod neutral;
mod sequences;

use super::rules::{Rule, Site};
use crate::edit::Patch;
use crate::ir::Value;

pub(super) const RULES: &[&[Rule]] = &[
    idle::RULES,
    neutral::RULES,
    sequences::RULES,
    dead::RULES,
    duplicate_weights::RULES,
    duplicate_nodes::RULES,
];

/// Removes the node, whose first output is always `same`.
fn forward(site: &Site, same: Value) -> Option<Patch> {
    let mut patch = Patch::replacing(site.node);
    patch.redirect(site.node.output(0)?, same);
    Some(patch)
}

fn is_read(value: Option<Value>) -> bool {
    value.is_some_and(|value| !value.uses().is_empty())
}
