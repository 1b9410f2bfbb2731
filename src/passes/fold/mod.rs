//! The `fold` pass: computes before the run what does not depend on it.

mod constants;
mod contents;
mod control;
mod operands;

use super::pass::PassInfo;

pub(super) const PASS: PassInfo = PassInfo {
    rules: &[control::RULES, constants::RULES, operands::RULES, contents::RULES],
    ..PassInfo::new("fold", "Computes what is constant, shape arithmetic and constant Ifs included")
};
