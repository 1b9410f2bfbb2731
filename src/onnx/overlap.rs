//! Refuses to write over a file that the same command reads, or also writes.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::data_file::{data_files, entry, with_destination};
use crate::error::{Error, Location, Result};
use crate::ir::Model;

/// The files that a command reads. Each path that it writes is checked against them before anything is written.
#[derive(Default)]
pub struct Reads<'a> {
    model: Option<&'a Path>,
    /// The model's data files. Finding them takes a walk through the model, so it waits until one may be hit.
    weights: OnceCell<Vec<PathBuf>>,
    /// Each with what it is to the command, such as "the plan".
    others: Vec<(&'a Path, &'static str)>,
}

impl<'a> Reads<'a> {
    /// A model's file, and its data files.
    pub fn of_model(model: impl Into<Option<&'a Path>>) -> Self {
        Reads { model: model.into(), ..Reads::default() }
    }

    /// The same for a model that is loaded already, which shows whether it has data files.
    pub(crate) fn of_loaded(model: &Model, path: impl Into<Option<&'a Path>>) -> Self {
        let weights = if model.header.had_external_data { OnceCell::new() } else { Vec::new().into() };
        Reads { weights, ..Reads::of_model(path) }
    }

    /// Adds a file, if there is one.
    #[must_use]
    pub fn and(mut self, path: Option<&'a Path>, what: &'static str) -> Self {
        self.others.extend(path.map(|path| (path, what)));
        self
    }

    /// Refuses a `target` that is any of the files.
    pub fn require_spared_by(&self, target: &Path) -> Result<()> {
        if self.model.is_some_and(|model| is_same_file(target, model)) {
            return Err(refusal(target, "the model's own file"));
        }
        self.require_all_but_the_model_spared_by(target)
    }

    /// For a model that is saved to `target`. It may replace the one that was read, and brings data files.
    pub(crate) fn require_spared_by_model(&self, target: &Path) -> Result<()> {
        for &(path, what) in &self.others {
            if is_data_name(path, target) {
                return Err(refusal(path, &format!("{what}, and the name that the result's weights get")));
            }
        }
        self.require_all_but_the_model_spared_by(target)
    }

    fn require_all_but_the_model_spared_by(&self, target: &Path) -> Result<()> {
        if let Some((_, what)) = self.others.iter().find(|(path, _)| is_same_file(target, path)) {
            return Err(refusal(target, what));
        }
        let weights = || self.weights.get_or_init(|| self.model.into_iter().flat_map(data_files).collect());
        if target.is_file() && weights().iter().any(|data| is_same_file(target, data)) {
            return Err(refusal(target, "the file with the model's weights"));
        }
        Ok(())
    }
}

fn refusal(path: &Path, what: &str) -> Error {
    Error::unmet(Location::file(path), format!("this is {what}; choose another name"))
}

/// Under any spelling and through links. A device or a pipe loses nothing by being written to.
fn is_same_file(target: &Path, other: &Path) -> bool {
    let is_stream = target.exists() && !target.is_file();
    !is_stream && with_destination(target).any(|own| with_destination(other).any(|other| own == other))
}

/// Whether the path is `MODEL.data`, `MODEL.1.data` or the like.
fn is_data_name(path: &Path, model: &Path) -> bool {
    let Some(model) = entry(model) else { return false };
    with_destination(path).any(|path| {
        let stem = path.with_extension("");
        let is_numbered = stem.extension().and_then(|end| end.to_str()?.parse::<u32>().ok()).is_some();
        let is_beside = stem == model || is_numbered && stem.with_extension("") == model;
        is_beside && path.extension().is_some_and(|end| end == "data")
    })
}
