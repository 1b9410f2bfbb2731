//! Named tensors, and NumPy's `.npz` files of them.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Write};
use std::path::Path;

use indexmap::IndexMap;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::npy;
use crate::error::{Error, Location, Result};
use crate::files;
use crate::ir::Tensor;

const SUFFIX: &str = ".npy";

/// Tensors by name, in order of insertion: the inputs or the outputs of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensors(IndexMap<String, Tensor>);

impl Tensors {
    /// No tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, in place of any of that name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        self.0.insert(name.into(), tensor);
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// Each name and its tensor.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Reads a file as `numpy.savez` or `numpy.savez_compressed` writes it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is of another kind, or holds an array that no tensor can be.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(path, "read", error))?;
        let invalid = |cause: String| Error::invalid(Location::file(path), cause);
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|fault| {
            invalid(format!("this is no .npz file ({fault}); write one with numpy.savez(file, name=array)"))
        })?;
        let mut tensors = Tensors::new();
        for index in 0..archive.len() {
            let damaged = |fault| invalid(format!("it is damaged: {fault}"));
            let entry = archive.by_index(index).map_err(damaged)?;
            let Some(name) = entry.name().map_err(damaged)?.strip_suffix(SUFFIX).map(str::to_owned) else {
                continue;
            };
            let tensor = npy::read(entry).map_err(|fault| invalid(format!("the array {name:?}: {fault}")))?;
            tensors.insert(name, tensor);
        }
        Ok(tensors)
    }

    /// Writes a file that `numpy.load` reads. Element types that NumPy lacks become unsigned integers
    /// with the same bits.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or elements are smaller than a byte. The file is then as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        files::replace(path, &self.archive().map_err(|error| Error::io(path, "write", error))?)
    }

    fn archive(&self) -> io::Result<Vec<u8>> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for (name, tensor) in self.iter() {
            let array = npy::write(tensor).ok_or_else(|| {
                io::Error::other(format!("NumPy has no array for {name:?}, which is {tensor:?}"))
            })?;
            let options =
                options.last_modified_time(DateTime::default()).large_file(array.len() >= u32::MAX as usize);
            archive.start_file(format!("{name}{SUFFIX}"), options)?;
            archive.write_all(&array)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}

impl<N: Into<String>> Extend<(N, Tensor)> for Tensors {
    fn extend<I: IntoIterator<Item = (N, Tensor)>>(&mut self, tensors: I) {
        tensors.into_iter().for_each(|(name, tensor)| self.insert(name, tensor));
    }
}

impl<N: Into<String>> FromIterator<(N, Tensor)> for Tensors {
    fn from_iter<I: IntoIterator<Item = (N, Tensor)>>(tensors: I) -> Self {
        Tensors(tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect())
    }
}
