//! The `clean` pass: removes what is dead, does nothing, or is there twice.

mod dead;
mod duplicate_nodes;
mod duplicate_weights;
mod idle;
mod neutral;
mod sequences;
mod splits;
mod stacks;

use super::pass::PassInfo;

pub(super) const PASS: PassInfo = PassInfo {
    rules: &[
        idle::RULES,
        neutral::RULES,
        stacks::RULES,
        sequences::RULES,
        dead::RULES,
        duplicate_weights::RULES,
        duplicate_nodes::RULES,
        splits::RULES,
    ],
    ..PassInfo::new("clean", "Removes dead code, no-ops, and duplicate nodes and weights")
};
