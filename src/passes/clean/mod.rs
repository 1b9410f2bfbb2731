//! The `clean` pass.

use super::rules::Rule;

pub(super) const RULES: &[&[Rule]] = &[];
