//! Parses types, tensors and attributes.

use bytes::Bytes;

use super::{Parser, encoded};
use crate::error::Result;
use crate::ir::ElementType;
use crate::onnx::text::{LISTS, element_code, starts_type};
use crate::onnx::wire::AttributeType;
use crate::onnx::wire::proto::tensor_proto::DataLocation;
use crate::onnx::wire::proto::tensor_shape_proto::{Dimension, dimension};
use crate::onnx::wire::proto::type_proto::{self, Value};
use crate::onnx::wire::proto::{
    AttributeProto, SparseTensorProto, StringStringEntryProto, TensorProto, TensorShapeProto, TypeProto,
};

/// An encoded tensor.
pub(super) enum Literal {
    Dense(Bytes),
    Sparse(Bytes),
}

impl Parser<'_> {
    pub(super) fn entries(&mut self) -> Result<Vec<StringStringEntryProto>> {
        self.list("[", "]", |parser| {
            let key = Some(parser.string()?);
            parser.expect(":")?;
            Ok(StringStringEntryProto { key, value: Some(parser.string()?) })
        })
    }

    pub(super) fn value_type(&mut self) -> Result<TypeProto> {
        let value = if element_code(self.next_word()).is_some() {
            Value::TensorType(self.tensor_type()?)
        } else if starts_type(self.next_word()) {
            self.nested(Self::compound_type)?
        } else {
            return Err(self.expected("a type"));
        };
        Ok(TypeProto { value: Some(value), denotation: None })
    }

    fn compound_type(&mut self) -> Result<Value> {
        let inner =
            |parser: &mut Self| (!parser.sees(")")).then(|| parser.value_type().map(Box::new)).transpose();
        let word = self.word("a type")?;
        self.expect("(")?;
        let value = match word {
            b"seq" => Value::SequenceType(Box::new(type_proto::Sequence { elem_type: inner(self)? })),
            b"optional" => Value::OptionalType(Box::new(type_proto::Optional { elem_type: inner(self)? })),
            b"map" => {
                let key_type = Some(self.element()?);
                self.expect(",")?;
                Value::MapType(Box::new(type_proto::Map { key_type, value_type: inner(self)? }))
            }
            b"sparse_tensor" => {
                let type_proto::Tensor { elem_type, shape } = self.tensor_type()?;
                Value::SparseTensorType(type_proto::SparseTensor { elem_type, shape })
            }
            _ => Value::OpaqueType(self.opaque_type()?),
        };
        self.expect(")").map(|()| value)
    }

    /// Nothing, a name, or a domain and a name.
    fn opaque_type(&mut self) -> Result<type_proto::Opaque> {
        let part = |parser: &mut Self| {
            parser.sees_name().then(|| parser.dotted_name().map(|parts| parts.join(&b'.').into())).transpose()
        };
        let first = part(self)?;
        Ok(if self.eat(",") {
            type_proto::Opaque { domain: first, name: part(self)? }
        } else {
            type_proto::Opaque { domain: None, name: first }
        })
    }

    fn element(&mut self) -> Result<i32> {
        let code = element_code(self.next_word()).ok_or_else(|| self.expected("an element type"))?;
        self.word("an element type").map(|_| code)
    }

    /// `float` is a scalar, and `float[]` has an unknown rank.
    fn tensor_type(&mut self) -> Result<type_proto::Tensor> {
        let (elem_type, has_brackets) = (Some(self.element()?), self.sees("["));
        let dim = self.optional_list("[", "]", |parser| {
            let value = if parser.eat("?") {
                None
            } else if parser.sees_name() {
                Some(dimension::Value::DimParam(parser.name()?))
            } else {
                Some(dimension::Value::DimValue(parser.number("a size, a name or `?`")?))
            };
            Ok(Dimension { value, denotation: None })
        })?;
        Ok(type_proto::Tensor {
            elem_type,
            shape: (!has_brackets || !dim.is_empty()).then_some(TensorShapeProto { dim }),
        })
    }

    /// The contents of a tensor of this type.
    pub(super) fn literal(&mut self, ty: &TypeProto, name: Option<Bytes>) -> Result<Literal> {
        match &ty.value {
            Some(Value::SparseTensorType(sparse)) => {
                let dims = self.fixed_dims(&sparse.shape)?;
                self.expect("{")?;
                let values = vec![self.typed_tensor(name)?];
                self.expect(",")?;
                let indices = vec![self.typed_tensor(None)?];
                self.expect("}")?;
                Ok(Literal::Sparse(encoded(&SparseTensorProto { values, indices, dims })))
            }
            Some(Value::TensorType(tensor)) => self.tensor(tensor, name).map(Literal::Dense),
            _ => Err(self.fault_at(self.at, "only a value with a tensor type can have contents")),
        }
    }

    fn typed_tensor(&mut self, name: Option<Bytes>) -> Result<Bytes> {
        let ty = self.tensor_type()?;
        self.tensor(&ty, name)
    }

    fn fixed_dims(&self, shape: &Option<TensorShapeProto>) -> Result<Vec<i64>> {
        let size = |dim: &Dimension| {
            if let Some(dimension::Value::DimValue(size)) = dim.value { Some(size) } else { None }
        };
        let dims = shape.as_ref().and_then(|shape| shape.dim.iter().map(size).collect());
        dims.ok_or_else(|| self.fault_at(self.at, "a tensor with contents needs a number for each dimension"))
    }

    fn tensor(&mut self, ty: &type_proto::Tensor, name: Option<Bytes>) -> Result<Bytes> {
        use ElementType::*;
        let dims = self.fixed_dims(&ty.shape)?;
        let mut tensor = TensorProto { name, dims, data_type: ty.elem_type, ..TensorProto::default() };
        if self.sees("[") {
            tensor.set_data_location(DataLocation::External);
            tensor.external_data = self.entries()?;
            return Ok(encoded(&tensor));
        }
        if self.sees("{...}") {
            return Err(self.fault_at(
                self.at,
                "these elements were left out for display. Save the model as .onnxtxt to get them",
            ));
        }
        match ElementType::from_code(ty.elem_type().into()) {
            Some(Float | Complex64) => tensor.float_data = self.numbers("a number")?,
            Some(Double | Complex128) => tensor.double_data = self.numbers("a number")?,
            Some(Int64) => tensor.int64_data = self.numbers("a whole number of 64 bits")?,
            Some(Uint32 | Uint64) => tensor.uint64_data = self.numbers("a whole number, 0 or more")?,
            Some(String) => tensor.string_data = self.list("{", "}", Self::string)?,
            Some(Float16 | Bfloat16) => {
                tensor.int32_data = self.numbers("an element's 16 bits as a whole number")?
            }
            _ => tensor.int32_data = self.numbers("a whole number of 32 bits")?,
        }
        Ok(encoded(&tensor))
    }

    fn numbers<T: std::str::FromStr>(&mut self, what: &str) -> Result<Vec<T>> {
        self.optional_list("{", "}", |parser| parser.number(what))
    }

    pub(super) fn attribute(&mut self) -> Result<Bytes> {
        let name = self.name()?;
        self.attribute_named(name)
    }

    pub(super) fn attribute_named(&mut self, name: Bytes) -> Result<Bytes> {
        let mut attribute = AttributeProto { name: Some(name), ..AttributeProto::default() };
        if self.eat(":") {
            let kind =
                AttributeType::from_str_name(&String::from_utf8_lossy(self.next_word()).to_uppercase());
            attribute.set_type(kind.ok_or_else(|| self.expected("an attribute type such as `ints`"))?);
            self.word("an attribute type")?;
        }
        self.expect("=")?;
        let start = self.at;
        if self.eat("@") {
            attribute.ref_attr_name = Some(self.name()?);
        } else if self.sees("[") {
            self.list("[", "]", |parser| parser.attribute_value(&mut attribute, true))?;
            if LISTS.iter().all(|(_, list)| *list != attribute.r#type()) {
                return Err(self.fault_at(start, "an empty list needs its type, as in `axes: ints = []`"));
            }
        } else {
            self.attribute_value(&mut attribute, false)?;
        }
        Ok(encoded(&attribute))
    }

    /// Gives the attribute its value or one more item, of the type that it has, if any.
    fn attribute_value(&mut self, attribute: &mut AttributeProto, in_list: bool) -> Result<()> {
        let (start, stated) = (self.at, attribute.r#type());
        let found = self.push_item(attribute)?;
        let list = LISTS.iter().find(|(single, _)| *single == found).map_or(found, |(_, list)| *list);
        let kind = if in_list { list } else { found };
        if stated != AttributeType::Undefined && stated != kind {
            let [stated, found] = [stated, found].map(|kind| kind.as_str_name().to_lowercase());
            return Err(self.fault_at(
                start,
                format!("the attribute is of type {stated}, and this value of type {found}"),
            ));
        }
        attribute.set_type(kind);
        if !in_list {
            attribute.f = attribute.floats.pop();
            attribute.i = attribute.ints.pop();
            attribute.s = attribute.strings.pop();
            attribute.t = std::mem::take(&mut attribute.tensors);
            attribute.g = std::mem::take(&mut attribute.graphs);
            attribute.sparse_tensor = std::mem::take(&mut attribute.sparse_tensors);
            attribute.tp = attribute.type_protos.pop();
        }
        Ok(())
    }

    /// Appends a value to the attribute's list for its type, and returns that type.
    fn push_item(&mut self, attribute: &mut AttributeProto) -> Result<AttributeType> {
        let number = self.next_number();
        let wants_float = matches!(attribute.r#type(), AttributeType::Float | AttributeType::Floats);
        if starts_type(self.next_word()) {
            self.push_typed_item(attribute)
        } else if self.sees("\"") {
            attribute.strings.push(self.string()?);
            Ok(AttributeType::String)
        } else if number.is_empty() && self.sees_name() {
            attribute.graphs.push(self.graph()?);
            Ok(AttributeType::Graph)
        } else if wants_float || number.iter().any(|byte| !matches!(byte, b'0'..=b'9' | b'-')) {
            attribute.floats.push(self.number("a number")?);
            Ok(AttributeType::Float)
        } else {
            attribute.ints.push(self.number("a value, such as a whole number of 64 bits")?);
            Ok(AttributeType::Int)
        }
    }

    /// A type, or a tensor of that type.
    fn push_typed_item(&mut self, attribute: &mut AttributeProto) -> Result<AttributeType> {
        let ty = self.value_type()?;
        if !self.sees("{") && !self.sees("=") && !self.sees_name() {
            attribute.type_protos.push(ty);
            return Ok(AttributeType::TypeProto);
        }
        let name = self.sees_name().then(|| self.name()).transpose()?;
        self.eat("=");
        let (list, tensor, kind) = match self.literal(&ty, name)? {
            Literal::Dense(tensor) => (&mut attribute.tensors, tensor, AttributeType::Tensor),
            Literal::Sparse(tensor) => (&mut attribute.sparse_tensors, tensor, AttributeType::SparseTensor),
        };
        list.push(tensor);
        Ok(kind)
    }
}
