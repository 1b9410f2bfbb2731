//! ONNX's protobuf encoding: the generated types, and a reader and a writer that leave weights in place.

mod container;
mod reader;
mod writer;

use bytes::Bytes;

pub(super) use container::Container;
pub(super) use reader::{decode, decode_into, decode_tensor, fields};
pub(super) use writer::{Chunk, Writer};

use crate::ir::Text;

#[allow(dead_code, clippy::all, reason = "generated for the whole format")]
pub(super) mod proto {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}

/// The field numbers, as `field::node::OP_TYPE`.
#[allow(dead_code, reason = "generated for the whole format")]
pub(super) mod field {
    include!(concat!(env!("OUT_DIR"), "/fields.rs"));
}

pub(super) use proto::attribute_proto::AttributeType;

/// An optional string field. Absent and empty mean the same.
pub(super) fn text(field: Option<Bytes>) -> Text {
    Text::from_shared(field.unwrap_or_default())
}

/// The message that a singular field holds. Protobuf merges the occurrences of such a field, which is the
/// same as reading them joined.
pub(super) fn merged(mut occurrences: Vec<Bytes>) -> Option<Bytes> {
    if occurrences.len() > 1 { Some(occurrences.concat().into()) } else { occurrences.pop() }
}
