//! The `pad-sum` pass.

use super::rules::Rule;

pub(super) const RULES: &[&[Rule]] = &[];
