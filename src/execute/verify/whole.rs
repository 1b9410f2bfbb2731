//! Runs a model as one file in ONNX Runtime, with the runtime's own checks and optimizations.

use std::path::Path;

use rustc_hash::FxHashMap;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::execute::datum::{Datum, Operand};
use crate::execute::runtime::{Kernels, WholeSession};
use crate::execute::{Tensors, feeds};
use crate::ir::Model;
use crate::onnx::{SaveOptions, is_text_path};

/// Outputs by name.
pub(super) type Outputs = FxHashMap<String, Datum>;

/// The files that hold the two models. A model without one is saved to a temporary folder.
#[derive(Default)]
pub(crate) struct WholeFiles<'a> {
    pub original: Option<&'a Path>,
    pub rewritten: Option<&'a Path>,
    pub saving: SaveOptions,
    /// Where to make that folder, if not in the system's place for such.
    pub scratch: Option<&'a Path>,
}

/// A model's file, which is loaded when it is first run.
pub(super) struct WholeFile<'a> {
    model: &'a Model,
    path: Option<&'a Path>,
    files: &'a WholeFiles<'a>,
    /// An error is the runtime's refusal.
    session: Option<Result<WholeSession, String>>,
    /// The session may map the saved weights, so this is dropped after it.
    folder: Option<TempDir>,
}

impl<'a> WholeFile<'a> {
    pub fn new(model: &'a Model, path: Option<&'a Path>, files: &'a WholeFiles<'a>) -> Self {
        // The runtime reads no text, and a pipe cannot be read again.
        let path = path.filter(|path| path.is_file() && !is_text_path(path));
        WholeFile { model, path, files, session: None, folder: None }
    }

    /// The inner error completes "ONNX Runtime ...": the fault is in the model. The outer one is any other.
    pub fn run(&mut self, kernels: &Kernels, inputs: &Tensors) -> Result<Result<Outputs, String>> {
        let mut named = Vec::new();
        for (input, datum) in feeds::bind(self.model, inputs)? {
            if datum.tensor().is_some() {
                let name = self.model.value(input).name().to_string_lossy().into_owned();
                named.push((name, Operand::Owned(datum)));
            }
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => self.load(kernels)?,
        };
        Ok(match self.session.insert(session) {
            Ok(session) => session.run(&named).map_err(|fault| format!("cannot run it: {fault}")),
            Err(fault) => Err(format!("cannot load it: {fault}")),
        })
    }

    fn load(&mut self, kernels: &Kernels) -> Result<Result<WholeSession, String>> {
        if let Some(path) = self.path {
            return Ok(kernels.load_whole(path));
        }
        let parent = self.files.scratch.map_or_else(std::env::temp_dir, Path::to_owned);
        let folder = tempfile::Builder::new().prefix(".onnxprep-").tempdir_in(&parent);
        let folder = folder.map_err(|error| Error::io(&parent, "write", error))?;
        let path = self.folder.insert(folder).path().join("model.onnx");
        self.model.save(&path, &self.files.saving)?;
        Ok(kernels
            .load_whole(&path)
            .map_err(|fault| fault.replace(&*path.to_string_lossy(), "the saved file")))
    }
}
