//! Decodes messages of a mapped file without touching the mapping.
//!
//! The system maps many pages around each one that is touched, so reading the few bytes between two
//! weights through the mapping would make much of the weights resident.

use std::fs::File;

use bytes::{Buf, Bytes};
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost::{DecodeError, Message};

use super::field;
use super::proto::TensorProto;
use crate::files::{Mapped, read_at};

/// How much is read at once. A longer field is not read, and becomes a slice of the mapping.
const WINDOW: usize = 4096;

/// Decodes `encoded`, which came from `source`.
pub(in crate::onnx) fn decode<M: Message + Default>(source: &Mapped, encoded: Bytes) -> Result<M, String> {
    let mut message = M::default();
    decode_into(source, encoded, &mut message).map(|()| message)
}

/// As [`decode`], but merges into a message, whose lists can so be used again.
pub(in crate::onnx) fn decode_into(
    source: &Mapped,
    encoded: Bytes,
    message: &mut impl Message,
) -> Result<(), String> {
    match source.locate(&encoded) {
        Some((file, offset)) => message.merge(Cursor::new(file, offset, encoded)),
        None => message.merge(encoded),
    }
    .map_err(damaged)
}

/// Decodes a tensor, but gives packed `float_data` and `double_data` apart and as they are, since
/// they have the layout of `raw_data`.
pub(in crate::onnx) fn decode_tensor(
    source: &Mapped,
    encoded: Bytes,
) -> Result<(TensorProto, Vec<(u32, Bytes)>), String> {
    match source.locate(&encoded) {
        Some((file, offset)) => tensor_fields(Cursor::new(file, offset, encoded)),
        None => tensor_fields(encoded),
    }
    .map_err(damaged)
}

fn tensor_fields(mut input: impl Buf) -> Result<(TensorProto, Vec<(u32, Bytes)>), DecodeError> {
    let (mut tensor, mut runs) = (TensorProto::default(), Vec::new());
    while input.has_remaining() {
        let (number, kind) = decode_key(&mut input)?;
        let is_float = matches!(number, field::tensor::FLOAT_DATA | field::tensor::DOUBLE_DATA);
        if is_float && kind == WireType::LengthDelimited {
            let mut run = Bytes::new();
            prost::encoding::bytes::merge(kind, &mut run, &mut input, DecodeContext::default())?;
            runs.push((number, run));
        } else {
            tensor.merge_field(number, kind, &mut input, DecodeContext::default())?;
        }
    }
    Ok((tensor, runs))
}

/// One field of a message, unread.
pub(in crate::onnx) struct Field {
    pub number: u32,
    /// All its bytes, from the key on.
    pub encoded: Bytes,
    /// What follows the length, if it has one.
    pub content: Option<Bytes>,
}

/// Cuts a message of any kind into its fields.
pub(in crate::onnx) fn fields(source: &Mapped, encoded: Bytes) -> Result<Vec<Field>, String> {
    match source.locate(&encoded) {
        Some((file, offset)) => cut(&encoded, Cursor::new(file, offset, encoded.clone())),
        None => cut(&encoded, encoded.clone()),
    }
    .map_err(damaged)
}

fn cut(message: &Bytes, mut input: impl Buf) -> Result<Vec<Field>, DecodeError> {
    let mut fields = Vec::new();
    while input.has_remaining() {
        let start = message.len() - input.remaining();
        let (number, kind) = decode_key(&mut input)?;
        let mut content = None;
        if kind == WireType::LengthDelimited {
            prost::encoding::bytes::merge(
                kind,
                content.insert(Bytes::new()),
                &mut input,
                DecodeContext::default(),
            )?;
        } else {
            skip_field(kind, number, &mut input, DecodeContext::default())?;
        }
        let end = message.len() - input.remaining();
        fields.push(Field { number, encoded: message.slice(start..end), content });
    }
    Ok(fields)
}

fn damaged(error: DecodeError) -> String {
    let message = error.to_string();
    if message.contains("recursion limit") {
        return "a type is nested too deeply".to_owned();
    }
    let detail = message.trim_start_matches("failed to decode Protobuf message: ");
    format!("the file is damaged ({detail}). Download or export it again")
}

struct Cursor<'a> {
    file: &'a File,
    offset: u64,
    /// What is left, in the mapping.
    rest: Bytes,
    /// A copy of the start of `rest`. It is empty only at the end.
    window: Bytes,
}

impl<'a> Cursor<'a> {
    fn new(file: &'a File, offset: u64, rest: Bytes) -> Self {
        let mut cursor = Cursor { file, offset, rest, window: Bytes::new() };
        cursor.refill();
        cursor
    }

    fn refill(&mut self) {
        let mut window = vec![0; self.rest.len().min(WINDOW)];
        self.window = match read_at(self.file, &mut window, self.offset) {
            Ok(()) => window.into(),
            Err(_) => self.rest.slice(..window.len()),
        };
    }
}

impl Buf for Cursor<'_> {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.window
    }

    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
        self.offset += count as u64;
        if count < self.window.len() { self.window.advance(count) } else { self.refill() }
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        if (self.window.len() + 1..=WINDOW).contains(&length) {
            self.refill();
        }
        let bytes = if length > WINDOW { self.rest.slice(..length) } else { self.window.slice(..length) };
        self.advance(length);
        bytes
    }
}
