//! Replaces the stages of a folder in one step: the renaming of the manifest.
//!
//! New stages are written under names that nothing has. A journal lists them and the old ones first, so that
//! after a kill the next run knows which files are onnxprep's, and removes those that the manifest does not list.

use std::fs;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::manifest::{self, Manifest, is_plain_name};
use crate::error::{Error, Result};
use crate::files::{self, FolderLock};
use crate::ir::Model;
use crate::onnx::{Reads, SaveOptions};

const JOURNAL: &str = ".onnxprep-stages";

/// Writes each stage's model, and gives the manifest with the names of the files. `source` is the model's own file.
pub(super) fn replace(
    path: &Path,
    manifest: Manifest,
    source: Option<&Path>,
    model_of: impl Fn(usize) -> Model,
) -> Result<Manifest> {
    let missing = |folder: &&Path| !folder.as_os_str().is_empty() && !exists(folder);
    let made: Vec<&Path> = path.ancestors().take_while(missing).collect();
    let folder = Folder { path, lock: FolderLock::new(path) };
    let created = fs::create_dir_all(path).map_err(|error| Error::io(path, "make the folder", error));
    folder.lock.acquire();
    source.map_or(Ok(()), |source| folder.require_apart_from(source))?;
    let written = created.and_then(|()| folder.write(manifest, model_of));
    folder.tidy();
    if written.is_err() {
        made.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
    let written = written?;
    let renamed = folder.take_plain_names(&written);
    folder.tidy();
    renamed.or_else(|_| Manifest::read(path))
}

struct Folder<'a> {
    path: &'a Path,
    lock: FolderLock,
}

impl Folder<'_> {
    fn has(&self, name: &str) -> bool {
        exists(&self.path.join(name))
    }

    /// The files that the folder's manifest lists now.
    fn listed(&self) -> Result<Vec<String>> {
        if self.has(manifest::FILE) {
            Ok(Manifest::read(self.path)?.files().cloned().collect())
        } else {
            Ok(Vec::new())
        }
    }

    /// The old stages are about to go, so the model that is being split may not be one of them.
    fn require_apart_from(&self, source: &Path) -> Result<()> {
        let reads = Reads::of_model(source);
        let mut old = self.listed()?.into_iter().chain([manifest::FILE.to_owned()]);
        old.try_for_each(|name| reads.require_spared_by(&self.path.join(name)))
    }

    fn write(&self, mut manifest: Manifest, model_of: impl Fn(usize) -> Model) -> Result<Manifest> {
        self.tidy();
        // A listed name is taken even if its file is gone: the old manifest must not come to mean a new file.
        let old: FxHashSet<String> = self.listed()?.into_iter().collect();
        let is_free = |name: &String| !old.contains(name) && !self.has(name);
        for (index, stage) in manifest.stages.iter_mut().enumerate() {
            let mut names = (0..).map(|attempt| file_name(index, attempt));
            stage.file = names.find(|name| is_free(name) && is_free(&data_name(name))).unwrap_or_default();
            stage.data = Some(data_name(&stage.file));
        }
        self.claim(&manifest)?;
        for (index, stage) in manifest.stages.iter_mut().enumerate() {
            model_of(index).save_under(
                &self.lock,
                &self.path.join(&stage.file),
                &SaveOptions::default(),
                None,
            )?;
            stage.data.take_if(|data| !self.has(data));
        }
        self.commit(manifest)
    }

    /// With the old stages gone, gives the new ones their names, through a second link to each file.
    fn take_plain_names(&self, current: &Manifest) -> Result<Manifest> {
        let mut renamed = current.clone();
        for (index, stage) in renamed.stages.iter_mut().enumerate() {
            if !self.has(&file_name(index, 0)) {
                stage.file = file_name(index, 0);
            }
        }
        if renamed == *current {
            return Ok(renamed);
        }
        self.claim(&renamed)?;
        for (old, new) in current.stages.iter().zip(&renamed.stages).filter(|(old, new)| old.file != new.file)
        {
            let target = self.path.join(&new.file);
            fs::hard_link(self.path.join(&old.file), &target)
                .map_err(|error| Error::io(&target, "write", error))?;
        }
        self.commit(renamed)
    }

    /// Notes that the listed files, and those of the next manifest, are onnxprep's.
    fn claim(&self, next: &Manifest) -> Result<()> {
        let names: Vec<String> = self.listed()?.into_iter().chain(next.files().cloned()).collect();
        files::replace(&self.path.join(JOURNAL), names.join("\n").as_bytes())
    }

    fn commit(&self, manifest: Manifest) -> Result<Manifest> {
        files::replace(&self.path.join(manifest::FILE), manifest.to_json().as_bytes())?;
        Ok(manifest)
    }

    /// Removes the journal, and its files that the manifest does not list. One that stays only takes room.
    fn tidy(&self) {
        let (Ok(journal), Ok(listed)) = (fs::read_to_string(self.path.join(JOURNAL)), self.listed()) else {
            return;
        };
        let listed: FxHashSet<&str> = listed.iter().map(String::as_str).collect();
        let spare = journal.lines().filter(|name| is_stage_name(name) && !listed.contains(name));
        spare.chain([JOURNAL]).for_each(|name| files::remove(&self.path.join(name)));
    }
}

/// A dangling link counts.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn file_name(stage: usize, attempt: u32) -> String {
    if attempt == 0 { format!("stage{stage}.onnx") } else { format!("stage{stage}.{attempt}.onnx") }
}

fn data_name(file: &str) -> String {
    format!("{file}.data")
}

/// An edited manifest may list a file of the user's own, which is never removed.
fn is_stage_name(name: &str) -> bool {
    let stem = name.strip_suffix(".data").unwrap_or(name).strip_suffix(".onnx");
    let numbers = stem.and_then(|stem| stem.strip_prefix("stage"));
    is_plain_name(name)
        && numbers.is_some_and(|numbers| numbers.split('.').all(|part| part.parse::<u32>().is_ok()))
}
