//! Decides what a saved model's data file is called, and which old data files can go.
//!
//! Two files cannot be replaced in one step. So new weights go under a name that no model uses, the
//! model is replaced next, and only then are the old weights removed.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::external::location_of;
use super::text::{is_text_path, to_wire};
use super::wire::{Container, fields};
use crate::files::{self, FolderLock, Mapped, folder_of, sync_folder_of};

/// The data files around a model that is about to be written. Paths are those of [`entry`].
pub(super) struct Surroundings<'a> {
    target: &'a Path,
    /// The file that the new model was loaded from.
    source: Option<&'a Path>,
    /// What the model now at `target` uses.
    old: BTreeSet<PathBuf>,
    /// What the source and the other models in the folder use.
    others: OnceCell<BTreeSet<PathBuf>>,
}

impl<'a> Surroundings<'a> {
    /// Takes the folder's lock, so that what is found stays true.
    pub fn of(lock: &'a FolderLock, target: &'a Path, source: Option<&'a Path>) -> Self {
        lock.acquire();
        Surroundings { target, source, old: data_files(target).collect(), others: OnceCell::new() }
    }

    /// `OUT.data`.
    pub fn usual_path(&self) -> PathBuf {
        self.target.with_added_extension("data")
    }

    /// The first of `OUT.data`, `OUT.1.data` and so on that no model needs.
    pub fn free_path(&self) -> PathBuf {
        let old: BTreeSet<PathBuf> = self.old.iter().flat_map(|path| with_destination(path)).collect();
        let is_free = |path: &PathBuf| {
            let is_used = |entry| old.contains(&entry) || self.others().contains(&entry);
            fs::symlink_metadata(path).is_err() || !path.is_dir() && !entry(path).is_some_and(is_used)
        };
        let numbered = (1..).map(|number| self.target.with_added_extension(format!("{number}.data")));
        std::iter::once(self.usual_path()).chain(numbered).find(is_free).expect("the numbers do not end")
    }

    pub fn old_model_uses(&self, path: &Path) -> bool {
        entry(path).is_some_and(|entry| self.old.contains(&entry))
    }

    /// Removes the replaced model's data files, but for `kept` and those that another model uses.
    pub fn remove_old(&self, kept: Option<&Path>) {
        let Ok(folder) = fs::canonicalize(folder_of(self.target)) else { return };
        let kept = [kept.and_then(entry), entry(self.target)];
        // A model can name any file, so hidden ones and those beyond a linked folder are spared.
        let is_plain = |inner: &Path| inner.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."));
        let old = self.old.iter().filter(|&path| !kept.iter().flatten().any(|kept| kept == path));
        let unused: Vec<&PathBuf> = old
            .filter(|&path| path.strip_prefix(&folder).is_ok_and(is_plain) && !self.others().contains(path))
            .collect();
        if !unused.is_empty() {
            sync_folder_of(self.target);
        }
        unused.into_iter().for_each(|path| files::remove(path));
    }

    fn others(&self) -> &BTreeSet<PathBuf> {
        self.others.get_or_init(|| {
            let listed =
                fs::read_dir(folder_of(self.target)).into_iter().flatten().flatten().map(|file| file.path());
            let beside =
                listed.filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("onnx")));
            let target = entry(self.target);
            let is_target = |path: &Path| with_destination(path).any(|path| Some(path) == target);
            let models = beside.chain(self.source.map(Path::to_owned)).filter(|path| !is_target(path));
            let files: Vec<PathBuf> = models.flat_map(|model| data_files(&model).chain([model])).collect();
            files.iter().flat_map(|path| with_destination(path)).collect()
        })
    }
}

/// The one spelling of the path's directory entry. A symbolic link at its end is not followed.
pub(super) fn entry(path: &Path) -> Option<PathBuf> {
    // Windows and macOS find a file in any letter case. This gives the case that it has.
    if !path.is_symlink()
        && let Ok(found) = fs::canonicalize(path)
    {
        return Some(found);
    }
    Some(fs::canonicalize(folder_of(path)).ok()?.join(path.file_name()?))
}

/// The path's entry, and the file that it leads to.
pub(super) fn with_destination(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entry(path).into_iter().chain(fs::canonicalize(path).ok())
}

/// The data files that the model at this path names. What is no model names none.
pub(super) fn data_files(model: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let file = model.is_file().then(|| Mapped::try_open(model).ok()).flatten();
    let source =
        if is_text_path(model) { file.and_then(|file| to_wire(&file.bytes)).map(Mapped::from) } else { file };
    let folder = folder_of(model).to_owned();
    source
        .map(|source| locations(&source))
        .into_iter()
        .flatten()
        .filter_map(move |location| entry(&folder.join(location)))
}

/// Unlike lifting, this needs neither a sound model nor its data: a damaged part is passed over.
fn locations(source: &Mapped) -> BTreeSet<PathBuf> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![(Container::Model, source.bytes.clone())]);
    while let Some((container, encoded)) = waiting.pop() {
        if container == Container::Tensor {
            found.extend(location_of(source, encoded));
            continue;
        }
        let fields = fields(source, encoded).unwrap_or_default();
        waiting.extend(fields.iter().filter_map(|field| container.inside(field)));
    }
    found
}
