//! Writes a model to a file or to bytes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::data_file::Surroundings;
use super::lower::{Lowered, Weights, lower};
use super::text::{is_text_path, to_text};
use super::wire::Writer;
use super::{HeadStart, Reads};
use crate::error::{Error, Location, Result};
use crate::files::{FolderLock, Meter, Replacement, folder_of, replace, sync_folder_of};
use crate::ir::{Blob, Model};

/// Protobuf readers refuse a longer message.
const MOST_MODEL_BYTES: u64 = i32::MAX as u64;

/// Where a saved model's weights go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExternalData {
    /// In a data file if the model was loaded with one or would pass 2 GiB, and otherwise inside it.
    #[default]
    Keep,
    /// In one data file beside the model. Small tensors stay inside.
    Always,
    /// Inside the model, which is an error past 2 GiB.
    Never,
}

/// The options of [`Model::save`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// Where the weights go.
    pub external_data: ExternalData,
    /// Counts the bytes of weights as they are written.
    pub(crate) meter: Meter,
}

impl Model {
    /// Writes the model. A path that ends in `.onnxtxt` gets ONNX's text syntax.
    ///
    /// Whatever happens meanwhile, `path` holds its old model or the new one, weights included. It may
    /// be the path that the model was loaded from. Saves into one folder wait for each other.
    ///
    /// External data goes in `path` plus `.data`, or plus `.1.data` and so on while a model needs that
    /// file. The replaced model's data files are removed, unless another model in the folder, or the
    /// one that this was loaded from, uses them.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        self.save_under(&FolderLock::new(folder_of(path)), path, options, None)
    }

    /// As [`Model::save`], for a caller that changes more files of the folder under the same lock.
    pub(crate) fn save_under(
        &self,
        lock: &FolderLock,
        path: &Path,
        options: &SaveOptions,
        head_start: Option<HeadStart>,
    ) -> Result<()> {
        Reads::of_loaded(self, self.header.source.as_deref()).require_spared_by_model(path)?;
        if is_text_path(path) {
            let text = to_text(self, Weights::Inline).map_err(|error| Error::io(path, "write", error))?;
            return replace(path, &text);
        }
        let file = Replacement::new(path)?;
        let inline = match options.external_data {
            choice if choice == ExternalData::Never || file.is_stream() => {
                Some(lowered_within_limit(self, Weights::Inline).map_err(|error| error.in_file(path))?)
            }
            ExternalData::Keep if !self.header.had_external_data => {
                lowered_within_limit(self, Weights::Inline).ok()
            }
            _ => None,
        };
        let look_around = || Surroundings::of(lock, path, self.header.source.as_deref());
        let Some(lowered) = inline else {
            drop(head_start);
            let surroundings = look_around();
            let data_path = save_with_data(self, file, &surroundings, &options.meter)
                .map_err(|error| error.in_file(path))?;
            surroundings.remove_old(data_path.as_deref());
            return Ok(());
        };
        options.meter.start(lowered.model.len());
        let (file, done) = head_start.and_then(|it| it.finish(&lowered.model)).unwrap_or((file, 0));
        let mut file = with_rest(file, &lowered.model, done, &options.meter)?;
        file.sync()?;
        if file.is_stream() {
            return Ok(());
        }
        let surroundings = look_around();
        file.commit()?;
        surroundings.remove_old(None);
        Ok(())
    }

    /// The bytes of an ONNX file that holds all the weights. It is an error past 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let source = self.header.source.as_deref().unwrap_or(Path::new("the model"));
        lowered_within_limit(self, Weights::Inline)?
            .model
            .into_vec()
            .map_err(|error| Error::io(source, "read", error))
    }
}

fn lowered_within_limit(model: &Model, weights: Weights) -> Result<Lowered> {
    let lowered = lower(model, weights);
    let size = lowered.model.len();
    if size <= MOST_MODEL_BYTES {
        return Ok(lowered);
    }
    let remedy = match weights {
        Weights::External(_) => "That is without the weights that can go in a data file; split the model",
        _ => "Write it to a file with external data (`--external-data always`)",
    };
    let cause = format!("the model takes {size} bytes, and one ONNX file holds less than 2 GiB. {remedy}");
    Err(Error::unmet(Location::NOWHERE, cause))
}

/// Returns the path of the data file, unless no tensor is large enough for one.
fn save_with_data(
    model: &Model,
    file: Replacement,
    surroundings: &Surroundings,
    meter: &Meter,
) -> Result<Option<PathBuf>> {
    let lowered_for = |path: &Path| {
        lowered_within_limit(
            model,
            Weights::External(path.file_name().unwrap_or_default().as_encoded_bytes()),
        )
    };
    let usual_path = surroundings.usual_path();
    let lowered = lowered_for(&usual_path)?;
    let total = lowered.model.len() + data_size(&lowered.external);
    meter.start(total);
    // Leaving equal weights in place makes a repeated command give the same files.
    if lowered.external.is_empty()
        || surroundings.old_model_uses(&usual_path) && holds(&usual_path, &lowered.external, meter)
    {
        with_model(file, &lowered.model, meter)?.commit()?;
        return Ok((!lowered.external.is_empty()).then_some(usual_path));
    }
    let path = surroundings.free_path();
    let lowered = if path == usual_path { lowered } else { lowered_for(&path)? };
    meter.start(total);
    let mut file = with_model(file, &lowered.model, meter)?;
    let mut data = Replacement::new(&path)?;
    data.take_permissions_of(file.target());
    write_data(&mut data, &lowered.external, meter).map_err(|error| Error::io(&path, "write", error))?;
    data.sync()?;
    file.sync()?;
    data.commit()?;
    sync_folder_of(&path);
    file.commit().inspect_err(|_| drop(fs::remove_file(&path)))?;
    Ok(Some(path))
}

fn with_model(file: Replacement, model: &Writer, meter: &Meter) -> Result<Replacement> {
    with_rest(file, model, 0, meter)
}

/// The file holds the first `done` chunks already.
fn with_rest(mut file: Replacement, model: &Writer, done: usize, meter: &Meter) -> Result<Replacement> {
    file.reserve(model.len());
    model.chunks().take(done).for_each(|chunk| meter.advance(chunk.len()));
    let written = model.chunks().skip(done).try_for_each(|chunk| chunk.write_to(&mut file, meter));
    written.map_err(|error| Error::io(file.target(), "write", error)).map(|()| file)
}

/// Each blob, after the number of bytes that pad the one before it.
fn padded(blobs: &[(u64, Blob)]) -> impl Iterator<Item = (usize, &Blob)> {
    let ends = std::iter::once(0).chain(blobs.iter().map(|(offset, blob)| offset + blob.len() as u64));
    blobs.iter().zip(ends).map(|((offset, blob), end)| ((offset - end) as usize, blob))
}

fn data_size(blobs: &[(u64, Blob)]) -> u64 {
    blobs.last().map_or(0, |(offset, blob)| offset + blob.len() as u64)
}

fn write_data(file: &mut Replacement, blobs: &[(u64, Blob)], meter: &Meter) -> io::Result<()> {
    file.reserve(data_size(blobs));
    padded(blobs).try_for_each(|(padding, blob)| {
        file.write_all(&vec![0; padding]).and_then(|()| file.write_blob(blob, meter))
    })
}

/// Whether the path is a regular file with just what [`write_data`] would write.
fn holds(path: &Path, blobs: &[(u64, Blob)], meter: &Meter) -> bool {
    let size = data_size(blobs);
    let has_size = fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() == size);
    let Some(Ok(mut file)) = has_size.then(|| fs::File::open(path)) else { return false };
    let mut held = Vec::new();
    let mut compare = |piece: &[u8]| {
        meter.advance(piece.len());
        held.resize(piece.len(), 0);
        io::Read::read_exact(&mut file, &mut held)?;
        if held == piece { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
    };
    padded(blobs)
        .all(|(padding, blob)| compare(&vec![0; padding]).and_then(|()| blob.stream(&mut compare)).is_ok())
}
