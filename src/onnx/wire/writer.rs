//! Encodes messages field by field. Weights are not copied: the writer notes where they belong.

use std::io::{self, Write};

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use crate::files::{Meter, Replacement};
use crate::ir::{Blob, Text};

/// A shorter blob in memory is copied at once.
const LEAST_DEFERRED: usize = 1024;

#[derive(Default)]
pub(in crate::onnx) struct Writer {
    bytes: Vec<u8>,
    /// Each blob, and the index in `bytes` that it stands before.
    blobs: Vec<(usize, Blob)>,
    blob_bytes: u64,
}

/// A message that has been begun.
#[must_use]
pub(in crate::onnx) struct Open {
    start: usize,
    blobs: usize,
    length_before: u64,
}

pub(in crate::onnx) enum Chunk<'a> {
    Bytes(&'a [u8]),
    Blob(&'a Blob),
}

impl Chunk<'_> {
    pub fn len(&self) -> usize {
        match self {
            Chunk::Bytes(bytes) => bytes.len(),
            Chunk::Blob(blob) => blob.len(),
        }
    }

    pub fn write_to(&self, file: &mut Replacement, meter: &Meter) -> io::Result<()> {
        match self {
            Chunk::Bytes(bytes) => file.write_all(bytes),
            Chunk::Blob(blob) => file.write_blob(blob, meter),
        }
    }

    /// Whether both are known to hold the same, without reading a weight.
    pub fn is(&self, other: &Chunk) -> bool {
        match (self, other) {
            (Chunk::Bytes(own), Chunk::Bytes(other)) => own == other,
            (Chunk::Blob(own), Chunk::Blob(other)) => own.is(other),
            _ => false,
        }
    }
}

impl Writer {
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64 + self.blob_bytes
    }

    pub fn int(&mut self, field: u32, value: impl Into<i64>) {
        encode_key(field, WireType::Varint, &mut self.bytes);
        encode_varint(value.into() as u64, &mut self.bytes);
    }

    pub fn float(&mut self, field: u32, value: f32) {
        encode_key(field, WireType::ThirtyTwoBit, &mut self.bytes);
        self.bytes.extend(value.to_le_bytes());
    }

    pub fn bytes(&mut self, field: u32, value: &[u8]) {
        self.head(field, value.len());
        self.bytes.extend_from_slice(value);
    }

    /// Whole fields that are encoded already.
    pub fn encoded(&mut self, fields: &[u8]) {
        self.bytes.extend_from_slice(fields);
    }

    /// An optional string, which is left out if it is empty.
    pub fn text(&mut self, field: u32, value: &Text) {
        if !value.is_empty() {
            self.bytes(field, value.as_bytes());
        }
    }

    pub fn blob(&mut self, field: u32, blob: &Blob) {
        if let Blob::Memory(bytes) = blob
            && bytes.len() < LEAST_DEFERRED
        {
            return self.bytes(field, bytes);
        }
        self.head(field, blob.len());
        self.blobs.push((self.bytes.len(), blob.clone()));
        self.blob_bytes += blob.len() as u64;
    }

    fn head(&mut self, field: u32, length: usize) {
        encode_key(field, WireType::LengthDelimited, &mut self.bytes);
        encode_varint(length as u64, &mut self.bytes);
    }

    pub fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        let open = self.begin(field);
        fill(self);
        self.end(open);
    }

    pub fn begin(&mut self, field: u32) -> Open {
        self.head(field, 0);
        Open { start: self.bytes.len(), blobs: self.blobs.len(), length_before: self.len() }
    }

    /// Fills in the message's length. One byte was set aside for it, which most messages fit.
    pub fn end(&mut self, open: Open) {
        let length = self.len() - open.length_before;
        let extra = encoded_len_varint(length) - 1;
        if extra > 0 {
            let end = self.bytes.len();
            self.bytes.resize(end + extra, 0);
            self.bytes.copy_within(open.start..end, open.start + extra);
            self.blobs[open.blobs..].iter_mut().for_each(|(index, _)| *index += extra);
        }
        encode_varint(length, &mut &mut self.bytes[open.start - 1..]);
    }

    /// All that was written, in order.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let mut done = 0;
        let tail = self.blobs.last().map_or(0, |(index, _)| *index);
        let with_blobs = self.blobs.iter().flat_map(move |(index, blob)| {
            [Chunk::Bytes(&self.bytes[std::mem::replace(&mut done, *index)..*index]), Chunk::Blob(blob)]
        });
        with_blobs.chain([Chunk::Bytes(&self.bytes[tail..])])
    }

    pub fn into_vec(self) -> io::Result<Vec<u8>> {
        if self.blobs.is_empty() {
            return Ok(self.bytes);
        }
        let mut whole = Vec::with_capacity(self.len() as usize);
        for chunk in self.chunks() {
            match chunk {
                Chunk::Bytes(bytes) => whole.extend_from_slice(bytes),
                Chunk::Blob(blob) => blob.append_to(&mut whole)?,
            }
        }
        Ok(whole)
    }
}
