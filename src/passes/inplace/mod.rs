//! The `inplace` pass.

use super::context::Context;
use crate::edit::Editor;
use crate::error::Result;

pub(super) fn run(_editor: &mut Editor, _cx: &mut Context) -> Result<()> {
    Ok(())
}
