//! The `place` pass.

use super::context::Context;
use crate::edit::Editor;
use crate::error::Result;

pub(super) fn run(_editor: &mut Editor, _cx: &mut Context) -> Result<()> {
    Ok(())
}

/// Runs before any node is fused away: turns `--placement` into annotations if the pass is chosen, so
/// that globs meet the file's own names, and removes the copies that `--standard` does not allow.
pub(super) fn prepare(_editor: &mut Editor, _cx: &mut Context, _is_chosen: bool) -> Result<()> {
    Ok(())
}
