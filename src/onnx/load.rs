//! Reads a model from a file or from bytes, and says what a file is if it is no model.

use std::path::Path;

use bytes::Bytes;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::external::DataFiles;
use super::lift::lift;
use super::text::{from_text, is_text_path};
use super::wire::proto::ModelProto;
use super::wire::{decode, field};
use crate::error::{Error, Location, Result};
use crate::files::{Mapped, folder_of, foreign_kind};
use crate::ir::Model;

impl Model {
    /// Reads a model and its external data. A path that ends in `.onnxtxt` holds ONNX's text syntax.
    ///
    /// Weights are mapped and not read, so no other program may write to the files while the model
    /// lives. They may be replaced or removed, as [`Model::save`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let data = DataFiles::in_folder(folder_of(path));
        let source = Mapped::open(path)?;
        let model =
            if is_text_path(path) { from_text(&source.bytes, data) } else { from_wire(&source, data) };
        let mut model = model.map_err(|error| error.in_file(path))?;
        model.header.source = std::path::absolute(path).ok();
        Ok(model)
    }

    /// Reads a model from the bytes of an ONNX file, which must hold all its weights.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Model> {
        from_wire(&Bytes::from(bytes.into()).into(), DataFiles::default())
    }
}

fn from_wire(source: &Mapped, data: DataFiles) -> Result<Model> {
    match decode::<ModelProto>(source, source.bytes.clone()) {
        Ok(proto) if !proto.graph.is_empty() => lift(proto, source, data),
        decoded => Err(Error::invalid(Location::NOWHERE, diagnosis(&source.bytes, decoded.err()))),
    }
}

/// Why bytes that do not decode to a model with a graph are none.
fn diagnosis(content: &[u8], damage: Option<String>) -> String {
    if content.is_empty() {
        return "the file is empty. Download or export it again".to_owned();
    }
    if let Some(kind) = foreign_kind(content) {
        return format!("this is not an ONNX model but {kind}");
    }
    if decode_key(&mut &*content).ok() != Some((field::model::IR_VERSION, WireType::Varint)) {
        let is_text = content.windows(10).take(4096).any(|word| word == b"ir_version");
        let hint =
            if is_text { ". If it is in ONNX's text syntax, its name must end in .onnxtxt" } else { "" };
        return format!("this is not an ONNX model{hint}");
    }
    let (size, remedy) = (content.len(), "Download or copy it again");
    match (least_missing(content), damage) {
        (Some(missing), _) => {
            let whole = missing.saturating_add(size as u64);
            format!("the file is truncated: it has {size} bytes of at least {whole}. {remedy}")
        }
        (None, Some(damage)) => damage,
        (None, None) => format!("the file has no graph: it is truncated, or not an ONNX model. {remedy}"),
    }
}

/// How far the last field reaches past the end, if it does.
fn least_missing(mut rest: &[u8]) -> Option<u64> {
    while !rest.is_empty() {
        let is_last = rest.iter().skip(1).take(10).all(|byte| byte & 0x80 != 0);
        if is_last && rest.len() <= 10 {
            return Some(1);
        }
        let (_, kind) = decode_key(&mut rest).ok()?;
        let number = decode_varint(&mut rest).ok()?;
        match kind {
            WireType::Varint => {}
            WireType::LengthDelimited if number > rest.len() as u64 => {
                return Some(number - rest.len() as u64);
            }
            WireType::LengthDelimited => rest = &rest[number as usize..],
            _ => return None,
        }
    }
    None
}
