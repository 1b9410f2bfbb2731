//! ONNX's text syntax. Text becomes the wire format and back, so it shares all lifting and lowering.

mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

use bytes::Bytes;

use super::external::DataFiles;
use super::lift::lift;
use super::lower::{Weights, lower};
use super::wire::AttributeType;
use crate::error::Result;
use crate::ir::{ElementType, Model};

impl Model {
    /// Reads ONNX's text syntax. A node's annotations stand in a comment after it.
    ///
    /// ```
    /// let model = onnxprep::Model::parse(
    ///     r#"<ir_version: 10, opset_import: ["": 20]>
    ///     main (float[N,4] x) => (float[N,4] y) {
    ///       [gate] y = Relu(x)  # device: 1
    ///     }"#,
    /// )?;
    /// assert!(model.to_text().contains("[gate] y = Relu(x)  # device: 1"));
    /// # Ok::<(), onnxprep::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Model> {
        from_text(text.as_bytes(), DataFiles::default())
    }

    /// The model in ONNX's text syntax, one node a line.
    ///
    /// A tensor of more than 1,024 elements shows as `{...}`, which [`Model::parse`] refuses.
    /// [`Model::save`] to a `.onnxtxt` path writes every element.
    pub fn to_text(&self) -> String {
        match to_text(self, Weights::Omitted) {
            Ok(text) => String::from_utf8_lossy(&text).into_owned(),
            Err(error) => format!("# {error}\n"),
        }
    }
}

pub(crate) fn is_text_path(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt"))
}

pub(super) fn from_text(text: &[u8], data: DataFiles) -> Result<Model> {
    lift(parse::model(text)?, &Bytes::new().into(), data)
}

/// The text's encoding, with nothing checked but its syntax.
pub(super) fn to_wire(text: &[u8]) -> Option<Bytes> {
    parse::model(text).ok().map(|model| prost::Message::encode_to_vec(&model).into())
}

pub(super) fn to_text(model: &Model, weights: Weights) -> io::Result<Vec<u8>> {
    Ok(print::model(&lower(model, weights).model.into_vec()?.into()))
}

/// The number of the element type of this name. `undefined` is 0.
fn element_code(name: &[u8]) -> Option<i32> {
    let known = ElementType::ALL.iter().find(|element| element.name().as_bytes() == name);
    known.map(|element| element.code() as i32).or((name == b"undefined").then_some(0))
}

fn starts_type(word: &[u8]) -> bool {
    matches!(word, b"seq" | b"map" | b"optional" | b"sparse_tensor" | b"opaque")
        || element_code(word).is_some()
}

fn is_float_word(word: &[u8]) -> bool {
    ["inf", "infinity", "nan"].iter().any(|float| word.eq_ignore_ascii_case(float.as_bytes()))
}

/// The identifier that the text starts with, which is empty if there is none.
fn leading_word(text: &[u8]) -> &[u8] {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    if text.first().is_some_and(u8::is_ascii_digit) { &[] } else { &text[..length] }
}

/// Each type of a single attribute value, and that of a list of such.
const LISTS: [(AttributeType, AttributeType); 7] = [
    (AttributeType::Float, AttributeType::Floats),
    (AttributeType::Int, AttributeType::Ints),
    (AttributeType::String, AttributeType::Strings),
    (AttributeType::Tensor, AttributeType::Tensors),
    (AttributeType::Graph, AttributeType::Graphs),
    (AttributeType::SparseTensor, AttributeType::SparseTensors),
    (AttributeType::TypeProto, AttributeType::TypeProtos),
];
