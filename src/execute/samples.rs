//! The user's real inputs.

use std::path::PathBuf;

use super::{Tensors, feeds};
use crate::error::Result;
use crate::ir::Model;

/// Each file and its tensors.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples(pub(super) Vec<(PathBuf, Tensors)>);

impl Samples {
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        paths.iter().map(|path| Ok((path.clone(), Tensors::load(path)?))).collect::<Result<_>>().map(Samples)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails, naming the file, unless each suits the model's inputs.
    pub fn require_fit(&self, model: &Model) -> Result<()> {
        let fit =
            |(path, inputs): &(PathBuf, Tensors)| feeds::bind(model, inputs).map_err(|it| it.in_file(path));
        self.0.iter().try_for_each(|sample| fit(sample).map(drop))
    }
}
