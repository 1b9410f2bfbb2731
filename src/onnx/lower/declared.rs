//! Lowers declarations and types.

use super::write_metadata;
use crate::ir::{DeclaredDim, DeclaredKind, DeclaredSize, DeclaredType, Notes, Text};
use crate::onnx::wire::{Writer, field};

pub(super) fn write_value_info(
    out: &mut Writer,
    field: u32,
    name: &Text,
    ty: Option<&DeclaredType>,
    notes: Option<&Notes>,
) {
    use field::value_info::*;
    out.message(field, |out| {
        out.text(NAME, name);
        ty.iter().for_each(|ty| write_type(out, TYPE, ty));
        if let Some(notes) = notes {
            out.text(DOC_STRING, &notes.doc);
            write_metadata(out, METADATA_PROPS, notes);
        }
    });
}

pub(super) fn write_type(out: &mut Writer, field: u32, ty: &DeclaredType) {
    use field::r#type::*;
    let inner = |out: &mut Writer, field, inner: &Option<Box<DeclaredType>>| {
        inner.iter().for_each(|ty| write_type(out, field, ty))
    };
    out.message(field, |out| {
        match &ty.kind {
            DeclaredKind::Missing => {}
            DeclaredKind::Tensor { element, shape } => out.message(TENSOR_TYPE, |out| {
                out.int(tensor::ELEM_TYPE, *element);
                shape.iter().for_each(|dims| write_shape(out, tensor::SHAPE, dims));
            }),
            DeclaredKind::Sparse { element, shape } => out.message(SPARSE_TENSOR_TYPE, |out| {
                out.int(sparse_tensor::ELEM_TYPE, *element);
                shape.iter().for_each(|dims| write_shape(out, sparse_tensor::SHAPE, dims));
            }),
            DeclaredKind::Sequence(item) => {
                out.message(SEQUENCE_TYPE, |out| inner(out, sequence::ELEM_TYPE, item))
            }
            DeclaredKind::Optional(item) => {
                out.message(OPTIONAL_TYPE, |out| inner(out, optional::ELEM_TYPE, item))
            }
            DeclaredKind::Map { key, value } => out.message(MAP_TYPE, |out| {
                out.int(map::KEY_TYPE, *key);
                inner(out, map::VALUE_TYPE, value);
            }),
            DeclaredKind::Opaque { domain, name } => out.message(OPAQUE_TYPE, |out| {
                out.text(opaque::DOMAIN, domain);
                out.text(opaque::NAME, name);
            }),
        }
        out.text(DENOTATION, &ty.denotation);
    });
}

fn write_shape(out: &mut Writer, field: u32, dims: &[DeclaredDim]) {
    use field::tensor_shape::*;
    let shape = out.begin(field);
    for dim in dims {
        out.message(DIM, |out| {
            match &dim.size {
                DeclaredSize::Open => {}
                DeclaredSize::Number(size) => out.int(dimension::DIM_VALUE, *size),
                DeclaredSize::Name(name) => out.bytes(dimension::DIM_PARAM, name.as_bytes()),
            }
            out.text(dimension::DENOTATION, &dim.denotation);
        });
    }
    out.end(shape);
}
