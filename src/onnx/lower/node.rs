//! Lowers nodes and attributes.

use super::declared::write_type;
use super::{Lowerer, write_carried, write_metadata, write_own_entry};
use crate::ir::{Alias, Attribute, Def, NamedAttribute, Node, Op, Rare, Value};
use crate::onnx::wire::{AttributeType, field};
use crate::onnx::{annotations, domain};

impl Lowerer<'_> {
    pub(super) fn node(&mut self, field: u32, node: Node) {
        use field::node::*;
        let (open, notes) = (self.out.begin(field), node.spec().notes.as_deref());
        let own = self.definitions.call(node);
        let (op_type, inputs, outputs) = match (own, node.foreign()) {
            (Some((name, inputs, outputs)), _) => (name.as_bytes(), inputs, outputs),
            (None, Some(foreign)) => (foreign.name.as_bytes(), usize::MAX, usize::MAX),
            (None, None) => (node.op().name().as_bytes(), usize::MAX, usize::MAX),
        };
        node.inputs().take(inputs).for_each(|value| self.operand(INPUT, value));
        node.outputs().take(outputs).for_each(|value| self.operand(OUTPUT, value));
        self.out.text(NAME, node.name());
        self.out.bytes(OP_TYPE, op_type);
        node.attributes()
            .iter()
            .for_each(|attribute| self.attribute(ATTRIBUTE, attribute, node.op() == Op::Constant));
        if let Some(Alias::Overwrites(slot)) = node.alias() {
            self.plain_attribute(domain::OVERWRITES, Attribute::Int(slot.into()));
        }
        notes.iter().for_each(|notes| self.out.text(DOC_STRING, &notes.doc));
        if own.is_some() {
            self.out.bytes(DOMAIN, domain::DOMAIN.as_bytes());
        } else if let Some(foreign) = node.foreign() {
            self.out.text(DOMAIN, &foreign.domain);
            self.out.text(OVERLOAD, &foreign.overload);
        }
        notes.iter().for_each(|notes| write_metadata(&mut self.out, METADATA_PROPS, notes));
        if annotations::is_annotated(node) {
            annotations::spell_node(node, |key, value| {
                write_own_entry(&mut self.out, METADATA_PROPS, key, value)
            });
        }
        notes.iter().for_each(|notes| write_carried(&mut self.out, notes));
        self.out.end(open);
    }

    fn operand(&mut self, field: u32, value: Option<Value>) {
        self.out.bytes(field, value.map_or(b"", |value| value.name().as_bytes()));
    }

    /// Writes a weight as a `Constant` node, for a graph that cannot have initializers.
    pub(super) fn constant(&mut self, field: u32, weight: Value) {
        let open = self.out.begin(field);
        self.out.text(field::node::OUTPUT, weight.name());
        self.out.bytes(field::node::OP_TYPE, Op::Constant.name().as_bytes());
        match weight.def() {
            Def::Weight(tensor) | Def::Overridable(tensor) => {
                self.plain_attribute("value", tensor.clone().into())
            }
            Def::Sparse(tensor) => {
                self.plain_attribute("sparse_value", Rare::Sparse((**tensor).clone()).into())
            }
            Def::Node(..) | Def::Input | Def::Nothing => {}
        }
        self.out.end(open);
    }

    fn plain_attribute(&mut self, name: &'static str, value: Attribute) {
        let attribute = NamedAttribute { name: crate::ir::Text::from_static(name), value, doc: None };
        self.attribute(field::node::ATTRIBUTE, &attribute, true);
    }

    /// Only a tensor that `is_weight` may go in the data file: kernels read other attributes directly.
    pub(super) fn attribute(&mut self, field: u32, attribute: &NamedAttribute, is_weight: bool) {
        use field::attribute::*;
        let open = self.out.begin(field);
        self.out.text(NAME, &attribute.name);
        match &attribute.value {
            Attribute::Int(value) => self.out.int(I, *value),
            Attribute::Ints(values) => values.iter().for_each(|&value| self.out.int(INTS, value)),
            Attribute::Float(value) => self.out.float(F, *value),
            Attribute::Floats(values) => values.iter().for_each(|&value| self.out.float(FLOATS, value)),
            Attribute::String(text) => self.out.bytes(S, text.as_bytes()),
            Attribute::Strings(texts) => {
                texts.iter().for_each(|text| self.out.bytes(STRINGS, text.as_bytes()))
            }
            Attribute::Tensor(tensor) if is_weight => self.weight(T, tensor, None),
            Attribute::Tensor(tensor) => self.tensor(T, tensor, None),
            Attribute::Tensors(tensors) => {
                tensors.iter().for_each(|tensor| self.tensor(TENSORS, tensor, None))
            }
            Attribute::Graph(graph) => self.graph(G, self.model.graph(*graph)),
            Attribute::Graphs(graphs) => {
                graphs.iter().for_each(|&graph| self.graph(GRAPHS, self.model.graph(graph)))
            }
            Attribute::Rare(rare) => match &*rare.0 {
                Rare::Sparse(tensor) => self.sparse(SPARSE_TENSOR, tensor, None),
                Rare::Sparses(tensors) => {
                    tensors.iter().for_each(|tensor| self.sparse(SPARSE_TENSORS, tensor, None))
                }
                Rare::Type(ty) => write_type(&mut self.out, TP, ty),
                Rare::Types(types) => types.iter().for_each(|ty| write_type(&mut self.out, TYPE_PROTOS, ty)),
                Rare::Reference { name, .. } => self.out.text(REF_ATTR_NAME, name),
            },
        }
        attribute.doc.iter().for_each(|doc| self.out.text(DOC_STRING, doc));
        match attribute_type(&attribute.value) {
            0 => {}
            kind => self.out.int(TYPE, kind),
        }
        self.out.end(open);
    }
}

/// The number of the attribute's `AttributeType`.
pub(in crate::onnx) fn attribute_type(attribute: &Attribute) -> i32 {
    let kind = match attribute {
        Attribute::Int(_) => AttributeType::Int,
        Attribute::Ints(_) => AttributeType::Ints,
        Attribute::Float(_) => AttributeType::Float,
        Attribute::Floats(_) => AttributeType::Floats,
        Attribute::String(_) => AttributeType::String,
        Attribute::Strings(_) => AttributeType::Strings,
        Attribute::Tensor(_) => AttributeType::Tensor,
        Attribute::Tensors(_) => AttributeType::Tensors,
        Attribute::Graph(_) => AttributeType::Graph,
        Attribute::Graphs(_) => AttributeType::Graphs,
        Attribute::Rare(rare) => match *rare.0 {
            Rare::Sparse(_) => AttributeType::SparseTensor,
            Rare::Sparses(_) => AttributeType::SparseTensors,
            Rare::Type(_) => AttributeType::TypeProto,
            Rare::Types(_) => AttributeType::TypeProtos,
            Rare::Reference { kind, .. } => return kind,
        },
    };
    kind.into()
}
