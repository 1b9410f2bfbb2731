//! Writes a model to a file or to bytes.

use std::io::{self, Write};
use std::path::Path;

use super::lower::{Lowered, Weights, lower};
use super::text::{is_text_path, to_text};
use super::wire::{Piece, Writer};
use crate::error::{Error, Location, Result};
use crate::files::{Replacement, replace};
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
}

impl Model {
    /// Writes the model. A path that ends in `.onnxtxt` gets ONNX's text syntax.
    ///
    /// Whatever happens meanwhile, `path` holds its old model or the new one, weights included. It may
    /// be the path that the model was loaded from.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        if is_text_path(path) {
            return replace(path, &to_text(self, Weights::Inline));
        }
        let mut file = Replacement::new(path)?;
        let inline = match options.external_data {
            ExternalData::Always => None,
            ExternalData::Keep if self.header.had_external_data => None,
            ExternalData::Keep => lowered_within_limit(self, Weights::Inline).ok(),
            ExternalData::Never => {
                Some(lowered_within_limit(self, Weights::Inline).map_err(|error| error.in_file(path))?)
            }
        };
        let data_path = path.with_added_extension("data");
        let lowered = match inline {
            Some(lowered) => lowered,
            None => {
                let name = data_path.file_name().unwrap_or_default().as_encoded_bytes();
                lowered_within_limit(self, Weights::External(name)).map_err(|error| error.in_file(path))?
            }
        };
        write_model(&mut file, &lowered.model).map_err(|error| Error::io(path, "write", error))?;
        if !lowered.external.is_empty() {
            let mut data = Replacement::new(&data_path)?;
            write_data(&mut data, &lowered.external)
                .map_err(|error| Error::io(&data_path, "write", error))?;
            file.sync()?;
            data.commit()?;
        }
        file.commit()
    }

    /// The bytes of an ONNX file that holds all the weights. It is an error past 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(lowered_within_limit(self, Weights::Inline)?.model.into_vec())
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

fn write_model(file: &mut Replacement, model: &Writer) -> io::Result<()> {
    model.pieces().try_for_each(|piece| match piece {
        Piece::Bytes(bytes) => file.write_all(bytes),
        Piece::Blob(blob) => file.write_blob(blob),
    })
}

fn write_data(file: &mut Replacement, blobs: &[(u64, Blob)]) -> io::Result<()> {
    let mut end = 0;
    for (offset, blob) in blobs {
        file.write_all(&vec![0; (offset - end) as usize])?;
        file.write_blob(blob)?;
        end = offset + blob.bytes.len() as u64;
    }
    Ok(())
}
