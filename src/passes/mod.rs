//! The passes, and the pipeline that runs them. No pass imports another.

mod band_order;
mod batch;
mod clean;
mod common_subexpressions;
mod context;
mod convert;
mod copy_merge;
mod fold;
mod fuse;
mod inplace;
mod pad_sum;
mod pass;
mod pipeline;
mod place;
mod precision;
mod rules;
mod schedule;
mod shapes;
mod slice;
mod tile;
mod weights;

pub(crate) use context::Log;
pub use context::Remark;
pub use pass::PassInfo;
pub(crate) use pipeline::{require_known, run};
pub use precision::{KeptNodes, PrecisionSummary};
pub use weights::WeightGroup;

use crate::edit::Editor;
use crate::error::Result;
use crate::ir::Model;

const PASSES: &[PassInfo] = &[
    shapes::PASS,
    fold::PASS,
    clean::PASS,
    pad_sum::PASS,
    fuse::PASS,
    batch::PASS,
    slice::PASS,
    convert::PASS,
    precision::PASS,
    weights::PASS,
    tile::PASS,
    place::PASS,
    copy_merge::PASS,
    schedule::PASS,
    inplace::PASS,
];

/// The built-in passes, in pipeline order.
pub fn passes() -> &'static [PassInfo] {
    PASSES
}

/// A pass of one's own. Run it with [`Model::run_pass`].
pub trait Pass {
    /// The name by which a node's `onnxprep.exclude` annotation keeps the pass away.
    fn name(&self) -> &str;

    /// Looks at [`Editor::model`], and applies patches.
    ///
    /// # Errors
    ///
    /// Whatever should stop the pass. A refused patch need not: the model is then unchanged.
    fn run(&self, editor: &mut Editor<'_>) -> Result<()>;
}

impl Model {
    /// Runs a pass of one's own.
    ///
    /// # Errors
    ///
    /// The pass's error. The patches that it applied before that stay.
    pub fn run_pass(&mut self, pass: &dyn Pass) -> Result<()> {
        let mut editor = self.edit();
        editor.enter_pass(pass.name());
        pass.run(&mut editor)
    }
}
