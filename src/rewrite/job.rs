//! A rewrite with the files that it reads and writes, for both the command and the Python package.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::execute::WholeFiles;
use crate::files::{FolderLock, Replacement, folder_of};
use crate::ir::Model;
use crate::onnx::{HeadStart, Reads, SaveOptions};
use crate::options::RewriteOptions;
use crate::report::Summary;

/// The files of one rewrite. If any step fails, all of them stay as they were.
#[derive(Default)]
pub struct RewriteJob {
    /// The file that the model is loaded from.
    pub input: Option<PathBuf>,
    /// A file for [`RewriteOptions::read_placement`].
    pub placement: Option<PathBuf>,
    /// Where the result goes.
    pub output: Option<PathBuf>,
    /// Where the summary goes: as a page if the name ends in `.html`, and otherwise as JSON.
    pub report: Option<PathBuf>,
    /// How the result is written.
    pub saving: SaveOptions,
}

impl RewriteJob {
    /// Rewrites the model, which is as `input` holds it, and writes the result and the report, as far as the job has
    /// paths for them. `before_writing` sees the result first, and can still stop the job.
    pub fn run(
        &self,
        model: Model,
        options: RewriteOptions,
        before_writing: impl FnOnce(&Model) -> Result<()>,
    ) -> Result<(Model, Summary)> {
        self.require_files_apart(&model)?;
        let keeps_weights = options.precision.is_none() && options.weights.is_none();
        let output = self.output.as_deref().filter(|_| keeps_weights);
        let head_start = output.and_then(|output| HeadStart::begin(&model, output, &self.saving));
        let (model, summary) = self.rewrite(model, options)?;
        before_writing(&model)?;
        self.write(&model, &summary, head_start)?;
        Ok((model, summary))
    }

    fn rewrite(&self, model: Model, mut options: RewriteOptions) -> Result<(Model, Summary)> {
        if let Some(path) = &self.placement {
            options.read_placement(path)?;
        }
        options.explain |= self.report.is_some();
        let is_file = |output: &&Path| output.is_file() || !output.exists();
        let files = WholeFiles {
            original: self.input.as_deref(),
            rewritten: None,
            saving: self.saving.clone(),
            scratch: self.output.as_deref().filter(is_file).map(folder_of),
        };
        model.rewrite_for(&options, files).map_err(|error| match &self.input {
            Some(input) => error.in_file(input),
            None => error,
        })
    }

    fn write(&self, model: &Model, summary: &Summary, head_start: Option<HeadStart>) -> Result<()> {
        // All that can fail of the report comes before the model changes.
        let report =
            self.report.as_deref().map(|path| self.draft_report(path, model, summary)).transpose()?;
        let commit_report = || report.map_or(Ok(()), Replacement::commit);
        let Some(output) = &self.output else { return commit_report() };
        let lock = FolderLock::new(folder_of(output));
        model.save_under(&lock, output, &self.saving, head_start)?;
        commit_report()
    }

    fn require_files_apart(&self, model: &Model) -> Result<()> {
        let reads = Reads::of_loaded(model, self.input.as_deref())
            .and(self.placement.as_deref(), "the placement file");
        if let Some(report) = &self.report {
            reads.require_spared_by(report)?;
            // Until the result is in place, the model that it replaces needs its weights.
            Reads::of_model(self.output.as_deref()).require_spared_by(report)?;
        }
        let reads = reads.and(self.report.as_deref(), "the report");
        self.output.iter().try_for_each(|output| reads.require_spared_by_model(output))
    }

    fn draft_report(&self, path: &Path, model: &Model, summary: &Summary) -> Result<Replacement> {
        let ending = path.extension().unwrap_or_default();
        let text = if ending.eq_ignore_ascii_case("html") || ending.eq_ignore_ascii_case("htm") {
            model.to_html(&title(self.output.as_deref().or(self.input.as_deref())), Some(summary))
        } else {
            summary.to_json()
        };
        let mut draft = Replacement::new(path)?;
        draft.write_all(text.as_bytes()).map_err(|error| Error::io(path, "write", error))?;
        draft.prepare_commit()?;
        Ok(draft)
    }
}

/// Writes the page of `inspect --html`. `source` is the file that the model is loaded from.
pub fn write_page(model: &Model, source: Option<&Path>, page: &Path) -> Result<()> {
    Reads::of_loaded(model, source).require_spared_by(page)?;
    crate::files::replace(page, model.to_html(&title(source), None).as_bytes())
}

fn title(model: Option<&Path>) -> String {
    model.and_then(Path::file_name).map_or("model".into(), |name| name.to_string_lossy().into_owned())
}
