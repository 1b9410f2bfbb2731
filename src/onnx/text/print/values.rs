//! Prints types, tensors and attributes.

use std::fmt::{Debug, Display};

use bytemuck::{Pod, pod_read_unaligned};
use bytes::Bytes;

use super::{Printer, decoded, is_plain};
use crate::ir::ElementType;
use crate::onnx::text::LISTS;
use crate::onnx::wire::AttributeType;
use crate::onnx::wire::proto::tensor_shape_proto::dimension;
use crate::onnx::wire::proto::type_proto::Value;
use crate::onnx::wire::proto::{AttributeProto, SparseTensorProto, TensorProto, TensorShapeProto, TypeProto};

const BRACES: [&str; 3] = ["{", ",", "}"];
const BRACKETS: [&str; 3] = ["[", ",", "]"];

/// Prints what stands between a tensor's type and its elements, given its name.
type Naming = fn(&mut Printer, &[u8]);

/// The shortest digits that give the number back.
fn digits(number: impl Debug) -> String {
    format!("{number:?}").to_lowercase()
}

impl Printer {
    pub(super) fn value_type(&mut self, ty: &TypeProto) {
        let inner = |printer: &mut Self, open, inner: &Option<Box<TypeProto>>| {
            printer.list([open, "", ")"], inner.as_deref(), Self::value_type);
        };
        match &ty.value {
            None => {}
            Some(Value::TensorType(tensor)) => self.tensor_type(tensor.elem_type(), &tensor.shape),
            Some(Value::SequenceType(sequence)) => inner(self, "seq(", &sequence.elem_type),
            Some(Value::OptionalType(optional)) => inner(self, "optional(", &optional.elem_type),
            Some(Value::MapType(map)) => {
                self.put("map(");
                self.element(map.key_type());
                inner(self, ", ", &map.value_type);
            }
            Some(Value::SparseTensorType(tensor)) => {
                self.put("sparse_tensor(");
                self.tensor_type(tensor.elem_type(), &tensor.shape);
                self.put(")");
            }
            Some(Value::OpaqueType(opaque)) => {
                self.list(["opaque(", ", ", ")"], [opaque.domain(), opaque.name()], Self::name)
            }
        }
    }

    fn element(&mut self, code: i32) {
        self.put(ElementType::from_code(code.into()).map_or("undefined", ElementType::name));
    }

    fn tensor_type(&mut self, element: i32, shape: &Option<TensorShapeProto>) {
        self.element(element);
        match shape {
            None => self.put("[]"),
            Some(shape) if shape.dim.is_empty() => {}
            Some(shape) => self.list(BRACKETS, &shape.dim, |printer, dim| match &dim.value {
                None => printer.put("?"),
                Some(dimension::Value::DimValue(size)) => printer.put(size),
                Some(dimension::Value::DimParam(name)) => printer.name(name),
            }),
        }
    }

    fn fixed_type(&mut self, element: i32, dims: &[i64]) {
        self.element(element);
        if !dims.is_empty() {
            self.list(BRACKETS, dims, Self::put);
        }
    }

    pub(super) fn initializer_name(&mut self, name: &[u8]) {
        self.put(" ");
        self.name(name);
        self.put(" = ");
    }

    /// In an attribute, the syntax has no room for a name in quotes.
    fn own_name(&mut self, name: &[u8]) {
        if is_plain(name) { self.initializer_name(name) } else { self.put(" ") }
    }

    pub(super) fn tensor(&mut self, encoded: &Bytes, naming: Naming) {
        let tensor: TensorProto = decoded(encoded);
        self.fixed_type(tensor.data_type(), &tensor.dims);
        naming(self, tensor.name());
        self.elements(&tensor);
    }

    pub(super) fn sparse(&mut self, encoded: &Bytes, naming: Naming) {
        let sparse: SparseTensorProto = decoded(encoded);
        let values: TensorProto = sparse.values.first().map(decoded).unwrap_or_default();
        self.put("sparse_tensor(");
        self.fixed_type(values.data_type(), &sparse.dims);
        self.put(")");
        naming(self, values.name());
        let parts = sparse.values.iter().chain(&sparse.indices);
        self.list(["{", ", ", "}"], parts, |printer, part| {
            printer.tensor(part, |printer, _| printer.put(" "))
        });
    }

    /// Prints the entries that the type's own field of `TensorProto` would have.
    fn elements(&mut self, tensor: &TensorProto) {
        use ElementType::*;
        let (raw, count) = (tensor.raw_data(), tensor.dims.iter().product::<i64>() as usize);
        if count > 0 && raw.is_empty() && tensor.string_data.is_empty() {
            return self.put("{...}");
        }
        match ElementType::from_code(tensor.data_type().into()) {
            Some(String) => self.list(BRACES, &tensor.string_data, |printer, text| printer.string(text)),
            Some(Float | Complex64) => self.floats::<f32>(raw),
            Some(Double | Complex128) => self.floats::<f64>(raw),
            Some(Int8) => self.integers::<i8>(raw),
            Some(Int16) => self.integers::<i16>(raw),
            Some(Int32) => self.integers::<i32>(raw),
            Some(Int64) => self.integers::<i64>(raw),
            Some(Uint16 | Float16 | Bfloat16) => self.integers::<u16>(raw),
            Some(Uint32) => self.integers::<u32>(raw),
            Some(Uint64) => self.integers::<u64>(raw),
            Some(Float6E2M3 | Float6E3M2) => {
                let groups = raw
                    .chunks(3)
                    .map(|group| group.iter().rfold(0, |bits, &byte| bits << 8 | u32::from(byte)));
                let entries = groups.flat_map(|bits| [0, 6, 12, 18].map(|shift| bits >> shift & 0x3f));
                self.list(BRACES, entries.take(count), Self::put);
            }
            _ => self.integers::<u8>(raw),
        }
    }

    fn integers<T: Pod + Display>(&mut self, raw: &[u8]) {
        self.list(BRACES, raw.chunks_exact(size_of::<T>()).map(pod_read_unaligned::<T>), Self::put);
    }

    fn floats<T: Pod + Debug>(&mut self, raw: &[u8]) {
        let numbers = raw.chunks_exact(size_of::<T>()).map(pod_read_unaligned::<T>);
        self.list(BRACES, numbers, |printer, number| printer.put(digits(number).trim_end_matches(".0")));
    }

    pub(super) fn attribute(&mut self, attribute: &AttributeProto) {
        self.name(attribute.name());
        let kind = attribute.r#type();
        if kind != AttributeType::Undefined && !shows_its_type(attribute) {
            self.put(format_args!(": {} = ", kind.as_str_name().to_lowercase()));
        } else {
            self.put("=");
        }
        if let Some(name) = &attribute.ref_attr_name {
            self.put("@");
            return self.name(name);
        }
        let is_list = LISTS.iter().any(|(_, list)| *list == kind);
        let brackets = if is_list { BRACKETS } else { [""; 3] };
        let a = attribute;
        match kind {
            AttributeType::Undefined => {}
            AttributeType::Int | AttributeType::Ints => {
                self.list(brackets, a.i.iter().chain(&a.ints), Self::put)
            }
            AttributeType::Float | AttributeType::Floats => {
                self.list(brackets, a.f.iter().chain(&a.floats).map(digits), Self::put)
            }
            AttributeType::String | AttributeType::Strings => {
                self.list(brackets, a.s.iter().chain(&a.strings), |printer, text| printer.string(text));
            }
            AttributeType::Tensor | AttributeType::Tensors => {
                self.list(brackets, a.t.iter().chain(&a.tensors), |printer, tensor| {
                    printer.tensor(tensor, Self::own_name)
                });
            }
            AttributeType::SparseTensor | AttributeType::SparseTensors => {
                let tensors = a.sparse_tensor.iter().chain(&a.sparse_tensors);
                self.list(brackets, tensors, |printer, tensor| printer.sparse(tensor, Self::own_name));
            }
            AttributeType::Graph | AttributeType::Graphs => {
                self.list(brackets, a.g.iter().chain(&a.graphs), Self::graph)
            }
            AttributeType::TypeProto | AttributeType::TypeProtos => {
                self.list(brackets, a.tp.iter().chain(&a.type_protos), Self::value_type);
            }
        }
    }
}

/// A reference does not, nor an empty list.
fn shows_its_type(attribute: &AttributeProto) -> bool {
    attribute.ref_attr_name.is_none()
        && match attribute.r#type() {
            AttributeType::Ints => !attribute.ints.is_empty(),
            AttributeType::Floats => !attribute.floats.is_empty(),
            AttributeType::Strings => !attribute.strings.is_empty(),
            kind => LISTS.iter().any(|(single, _)| *single == kind),
        }
}
