//! Lifts declared types, word for word.

use super::notes;
use crate::ir::{Declaration, DeclaredDim, DeclaredKind, DeclaredSize, DeclaredType, Text};
use crate::onnx::wire::proto::tensor_shape_proto::{Dimension, dimension};
use crate::onnx::wire::proto::type_proto::Value;
use crate::onnx::wire::proto::{TensorShapeProto, TypeProto, ValueInfoProto};
use crate::onnx::wire::text;

/// A value's name, and what is said of it.
pub(in crate::onnx) fn declaration(proto: ValueInfoProto) -> (Text, Declaration) {
    let notes = notes(proto.doc_string, proto.metadata_props);
    (text(proto.name), Declaration { ty: proto.r#type.map(declared_type), notes })
}

pub(super) fn declared_type(proto: TypeProto) -> DeclaredType {
    let inner = |inner: Option<Box<TypeProto>>| inner.map(|inner| Box::new(declared_type(*inner)));
    let dims = |shape: Option<TensorShapeProto>| shape.map(|shape| shape.dim.into_iter().map(dim).collect());
    let kind = match proto.value {
        None => DeclaredKind::Missing,
        Some(Value::TensorType(tensor)) => {
            DeclaredKind::Tensor { element: tensor.elem_type(), shape: dims(tensor.shape) }
        }
        Some(Value::SparseTensorType(tensor)) => {
            DeclaredKind::Sparse { element: tensor.elem_type(), shape: dims(tensor.shape) }
        }
        Some(Value::SequenceType(sequence)) => DeclaredKind::Sequence(inner(sequence.elem_type)),
        Some(Value::OptionalType(optional)) => DeclaredKind::Optional(inner(optional.elem_type)),
        Some(Value::MapType(map)) => DeclaredKind::Map { key: map.key_type(), value: inner(map.value_type) },
        Some(Value::OpaqueType(opaque)) => {
            DeclaredKind::Opaque { domain: text(opaque.domain), name: text(opaque.name) }
        }
    };
    DeclaredType { kind, denotation: text(proto.denotation) }
}

fn dim(proto: Dimension) -> DeclaredDim {
    let size = match proto.value {
        None => DeclaredSize::Open,
        Some(dimension::Value::DimValue(size)) => DeclaredSize::Number(size),
        Some(dimension::Value::DimParam(name)) => DeclaredSize::Name(Text::from_shared(name)),
    };
    DeclaredDim { size, denotation: text(proto.denotation) }
}
