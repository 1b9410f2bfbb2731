//! Finds a tensor's external data, and checks its place and range.

use std::fs;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::wire::decode_tensor;
use super::wire::proto::StringStringEntryProto;
use super::wire::proto::tensor_proto::DataLocation;
use crate::files::{Mapped, foreign_kind};
use crate::ir::Blob;

/// Further files are mapped and closed, since a process may open as few as 256.
const MOST_OPEN: usize = 100;

/// The data files of one model, each opened once.
#[derive(Default)]
pub(super) struct DataFiles {
    /// `None` for a model that is not from a file.
    folder: Option<PathBuf>,
    files: FxHashMap<PathBuf, Mapped>,
    open: usize,
}

impl DataFiles {
    pub fn in_folder(folder: &Path) -> Self {
        DataFiles { folder: Some(folder.to_owned()), ..Self::default() }
    }

    pub fn were_used(&self) -> bool {
        !self.files.is_empty()
    }

    /// The `size` bytes that a tensor's `external_data` entries point to.
    pub fn read(&mut self, entries: &[StringStringEntryProto], size: u64) -> Result<Blob, String> {
        let location = location(entries)?;
        let offset = number(entries, "offset")?.unwrap_or(0);
        if let Some(length) = number(entries, "length")?.filter(|&length| length != size && length != 0) {
            return Err(format!(
                "its type and shape need {size} bytes, but its range in {location:?} has {length}. \
                 Export the model again"
            ));
        }
        let file = self.file(&location)?;
        let held = file.bytes.len() as u64;
        match offset.checked_add(size).filter(|&end| end <= held) {
            Some(end) if !is_placeholder(&file.bytes) => {
                Ok(file.blob(file.bytes.slice(offset as usize..end as usize)))
            }
            _ => Err(match foreign_kind(&file.bytes) {
                Some(kind) => format!("its data file {location:?} is {kind}"),
                None => format!(
                    "its data file {location:?} is truncated: it has {held} bytes, and the tensor takes \
                     {size} from offset {offset}. Download or copy that file again"
                ),
            }),
        }
    }

    fn file(&mut self, location: &Path) -> Result<&Mapped, String> {
        if !self.files.contains_key(location) {
            let folder = self.folder.as_ref().ok_or_else(|| {
                format!("its data is in the external file {location:?}. Give the model by its path")
            })?;
            let path = folder.join(location);
            if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
                return Err(format!("its data file {location:?} is not a regular file"));
            }
            let mut file = Mapped::try_open(&path).map_err(|error| {
                format!("cannot read its data file {location:?}: {error}. That file must come with the model")
            })?;
            if self.open == MOST_OPEN {
                file.close();
            }
            self.open += usize::from(file.is_open());
            self.files.insert(location.to_owned(), file);
        }
        Ok(&self.files[location])
    }
}

/// Whether a failed download stands in for the data, which a small tensor's range would not reveal.
fn is_placeholder(content: &Bytes) -> bool {
    content.len() < 4096 && content.len() > 32 && content.is_ascii() && foreign_kind(content).is_some()
}

fn entry<'a>(entries: &'a [StringStringEntryProto], key: &str) -> Option<&'a [u8]> {
    entries.iter().rfind(|entry| entry.key() == key.as_bytes()).map(|entry| entry.value())
}

fn number(entries: &[StringStringEntryProto], key: &str) -> Result<Option<u64>, String> {
    let parsed = entry(entries, key).map(String::from_utf8_lossy).map(|text| {
        text.trim()
            .parse()
            .map_err(|_| format!("the {key} of its external data is {text:?}, not a number of bytes"))
    });
    parsed.transpose()
}

/// The data file that an encoded tensor names, if it is external and sound.
pub(super) fn location_of(source: &Mapped, tensor: Bytes) -> Option<PathBuf> {
    let (tensor, _) = decode_tensor(source, tensor).ok()?;
    if tensor.data_location() != DataLocation::External {
        return None;
    }
    location(&tensor.external_data).ok()
}

/// The data file's path from the model's folder, which it may not leave.
fn location(entries: &[StringStringEntryProto]) -> Result<PathBuf, String> {
    let spelt = entry(entries, "location").filter(|spelt| !spelt.is_empty());
    let spelt = path_from(spelt.ok_or("its data is external, but it names no file")?);
    let mut path = PathBuf::new();
    for component in spelt.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => {
                return Err(format!(
                    "its data file {spelt:?} must be given by a relative path that stays inside the model's \
                     folder. Save the model with its data beside it"
                ));
            }
        }
    }
    Ok(path)
}

#[cfg(unix)]
fn path_from(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
