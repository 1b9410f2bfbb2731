//! The `fuse` pass.

use super::rules::Rule;

pub(super) const RULES: &[&[Rule]] = &[];
