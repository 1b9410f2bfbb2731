//! Writes a placed model as stage files that any runtime loads.
//!
//! `parts` decides what each stage holds, `manifest` is the JSON that lists them, and `folder` replaces a
//! folder's stages in one step.

mod folder;
mod manifest;
mod parts;

use std::path::Path;

pub use manifest::{Manifest, Stage};

use crate::analysis::placement::Placement;
use crate::error::Result;
use crate::ir::Model;

impl Model {
    /// Writes one standard ONNX file for each stage, and `manifest.json`, which it also returns. Running the
    /// stages in order, passing values by name, gives the model's outputs. An unplaced model is one stage.
    ///
    /// The folder is made if need be. Whatever happens meanwhile, it holds its old stages or the new ones, and
    /// other files in it are left alone.
    ///
    /// # Errors
    ///
    /// If the placement divides an `If` or a `Loop`, a value between stages has no known type, the folder has
    /// a `manifest.json` of another kind, or a file cannot be written.
    pub fn split(&self, folder: impl AsRef<Path>) -> Result<Manifest> {
        let placement = Placement::of(self);
        parts::require_whole_subgraphs(self, &placement)?;
        let standard = self.with_standard_operators();
        let parts = parts::divide(&standard, &placement)?;
        let manifest = Manifest::of(&standard, &parts)?;
        folder::replace(folder.as_ref(), manifest, self.header.source.as_deref(), |index| {
            standard.copy_part(&parts[index].1)
        })
    }
}
