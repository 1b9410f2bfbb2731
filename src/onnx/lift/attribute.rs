//! Lifts attributes.

use bytes::Bytes;
use indexmap::IndexMap;

use super::Lifter;
use super::declared::declared_type;
use crate::ir::{Attribute, Attributes, GraphHeader, GraphId, NamedAttribute, Rare, Text};
use crate::onnx::wire::proto::AttributeProto;
use crate::onnx::wire::{AttributeType, decode, merged, text};

/// Subgraphs that have an identifier and are still empty, each with its encoded content.
pub(super) type Bodies = Vec<(GraphId, Bytes)>;

impl Lifter<'_> {
    /// Subgraphs are left in `bodies`, since they may read values that come later in the file.
    pub(super) fn attributes(
        &mut self,
        encoded: impl IntoIterator<Item = Bytes, IntoIter: ExactSizeIterator>,
        opset: i64,
        bodies: &mut Bodies,
    ) -> Result<Attributes, String> {
        let (encoded, earlier_bodies) = (encoded.into_iter(), bodies.len());
        let mut list = Vec::with_capacity(encoded.len());
        for encoded in encoded {
            let mut proto: AttributeProto = decode(self.source, encoded)?;
            let name = text(proto.name.take());
            let doc = proto
                .doc_string
                .take()
                .filter(|doc| !doc.is_empty())
                .map(|doc| Box::new(Text::from_shared(doc)));
            let value = self
                .attribute(proto, opset, bodies)
                .map_err(|cause| format!("attribute {name:?}: {cause}"))?;
            list.push(NamedAttribute { name, value, doc });
        }
        let count = list.len();
        let attributes = Attributes(without_repeats(list));
        if attributes.0.len() < count && bodies.len() > earlier_bodies {
            return Err("it has two attributes of one name. Remove one".to_owned());
        }
        Ok(attributes)
    }

    fn attribute(
        &mut self,
        proto: AttributeProto,
        opset: i64,
        bodies: &mut Bodies,
    ) -> Result<Attribute, String> {
        if let Some(name) = proto.ref_attr_name.clone().filter(|name| !name.is_empty()) {
            return Ok(
                Rare::Reference { name: Text::from_shared(name), kind: proto.r#type.unwrap_or(0) }.into()
            );
        }
        let mut body = |encoded| {
            let graph = self.model.add_graph(GraphHeader::default(), opset);
            bodies.push((graph, encoded));
            graph
        };
        let tensors = &mut self.tensors;
        const NO_VALUE: &str = "it has no value";
        Ok(match stated_or_evident_type(&proto) {
            AttributeType::Undefined => return Err("it has no type and no value".to_owned()),
            AttributeType::Float => Attribute::Float(proto.f()),
            AttributeType::Int => Attribute::Int(proto.i()),
            AttributeType::String => Attribute::String(text(proto.s)),
            AttributeType::Tensor => Attribute::Tensor(tensors.labelled(merged(proto.t).ok_or(NO_VALUE)?)?),
            AttributeType::Graph => Attribute::Graph(body(merged(proto.g).ok_or(NO_VALUE)?)),
            AttributeType::Floats => Attribute::Floats(proto.floats),
            AttributeType::Ints => Attribute::Ints(proto.ints),
            AttributeType::Strings => {
                Attribute::Strings(proto.strings.into_iter().map(Text::from_shared).collect())
            }
            AttributeType::Tensors => Attribute::Tensors(
                proto.tensors.into_iter().map(|one| tensors.labelled(one)).collect::<Result<_, _>>()?,
            ),
            AttributeType::Graphs => Attribute::Graphs(proto.graphs.into_iter().map(body).collect()),
            AttributeType::SparseTensor => {
                Rare::Sparse(tensors.sparse(merged(proto.sparse_tensor).ok_or(NO_VALUE)?)?).into()
            }
            AttributeType::SparseTensors => Rare::Sparses(
                proto.sparse_tensors.into_iter().map(|one| tensors.sparse(one)).collect::<Result<_, _>>()?,
            )
            .into(),
            AttributeType::TypeProto => Rare::Type(declared_type(proto.tp.ok_or(NO_VALUE)?)).into(),
            AttributeType::TypeProtos => {
                Rare::Types(proto.type_protos.into_iter().map(declared_type).collect()).into()
            }
        })
    }
}

/// Some writers leave the type out.
fn stated_or_evident_type(proto: &AttributeProto) -> AttributeType {
    let evidence = [
        (proto.r#type() != AttributeType::Undefined, proto.r#type()),
        (proto.f.is_some(), AttributeType::Float),
        (proto.i.is_some(), AttributeType::Int),
        (proto.s.is_some(), AttributeType::String),
        (!proto.t.is_empty(), AttributeType::Tensor),
        (!proto.g.is_empty(), AttributeType::Graph),
        (!proto.floats.is_empty(), AttributeType::Floats),
        (!proto.ints.is_empty(), AttributeType::Ints),
        (!proto.strings.is_empty(), AttributeType::Strings),
        (!proto.tensors.is_empty(), AttributeType::Tensors),
        (!proto.graphs.is_empty(), AttributeType::Graphs),
    ];
    evidence.into_iter().find(|(holds, _)| *holds).map_or(AttributeType::Undefined, |(_, kind)| kind)
}

/// Of two attributes of one name the last counts, as in ONNX Runtime.
fn without_repeats(list: Vec<NamedAttribute>) -> Vec<NamedAttribute> {
    let is_first = |index: usize| list[..index].iter().all(|earlier| earlier.name != list[index].name);
    if list.len() <= 16 && (1..list.len()).all(is_first) {
        return list;
    }
    let by_name: IndexMap<_, _> =
        list.into_iter().map(|attribute| (attribute.name.clone(), attribute)).collect();
    by_name.into_values().collect()
}
