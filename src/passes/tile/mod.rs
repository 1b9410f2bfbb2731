//! The `tile` pass.

use super::context::Context;
use crate::error::Result;
use crate::ir::Model;

/// `finish` runs the later passes on a trial copy, so that its plan is the one that the user would get.
pub(super) fn run(
    _model: &mut Model,
    _cx: &mut Context,
    _finish: &dyn Fn(&mut Model) -> Result<()>,
) -> Result<()> {
    Ok(())
}
