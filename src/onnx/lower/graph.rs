//! Lowers a graph: its weights, inputs, outputs and declarations.

use std::borrow::Cow;

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::declared::write_value_info;
use super::{Lowerer, write_metadata};
use crate::ir::{Declaration, Def, Graph, Text, Type, Value, ValueId};
use crate::onnx::lift::declaration;
use crate::onnx::wire::field;
use crate::onnx::wire::proto::ValueInfoProto;

impl Lowerer<'_> {
    pub(super) fn graph(&mut self, field: u32, graph: Graph) {
        use field::graph::*;
        let (header, open) = (graph.header(), self.out.begin(field));
        // IR 3 has only initializers that are inputs too, and a subgraph's inputs are fixed by its node.
        let (constants, weights): (Vec<Value>, Vec<Value>) = graph.weights().partition(|weight| {
            self.ir_version < 4 && !graph.is_main() && matches!(weight.def(), Def::Weight(_))
        });
        // Before the nodes, their places in the file do not depend on them. A head start relies on that.
        let large = weights.iter().take_while(|weight| graph.is_main() && weight.is_large_weight()).count();
        let (leading, others) = weights.split_at(large);
        self.initializers(leading.iter().copied());
        constants.into_iter().for_each(|weight| self.constant(NODE, weight));
        graph.nodes().for_each(|node| self.node(NODE, node));
        self.out.text(NAME, &header.name);
        self.initializers(others.iter().copied());
        self.out.text(DOC_STRING, &header.notes.doc);

        let mut listed = self.inputs(graph, &weights);
        self.outputs(graph, &mut listed);
        let declared = graph.values().filter(|value| value.declared().is_some());
        declared
            .filter(|value| !listed.contains(&value.id()))
            .for_each(|value| self.value_info(VALUE_INFO, value));

        let carried = header.notes.carried.iter().filter(|(field, _)| *field != OUTPUT);
        carried.for_each(|(field, message)| self.out.bytes(*field, message));
        for weight in &weights {
            if let Def::Sparse(tensor) = weight.def() {
                self.sparse(SPARSE_INITIALIZER, tensor, Some(weight.name()));
            }
        }
        write_metadata(&mut self.out, METADATA_PROPS, &header.notes);
        self.out.end(open);
    }

    pub(super) fn initializers<'m>(&mut self, weights: impl Iterator<Item = Value<'m>>) {
        for weight in weights {
            if let Def::Weight(tensor) | Def::Overridable(tensor) = weight.def() {
                self.weight(field::graph::INITIALIZER, tensor, Some(weight.name()));
            }
        }
    }

    /// Returns the values that it listed.
    fn inputs(&mut self, graph: Graph, weights: &[Value]) -> FxHashSet<ValueId> {
        let mut listed: FxHashSet<ValueId> = graph.inputs().map(Value::id).collect();
        for input in graph.inputs() {
            let (ty, notes) =
                input.declared().map(|declared| (declared.ty.as_ref(), &declared.notes)).unzip();
            write_value_info(&mut self.out, field::graph::INPUT, input.name(), ty.flatten(), notes);
        }
        for weight in weights.iter().filter(|_| self.ir_version < 4) {
            if let Def::Weight(tensor) = weight.def() {
                let ty = Type::fixed(tensor.element(), tensor.dims()).to_declared();
                let notes = weight.declared().map(|declared| &declared.notes);
                write_value_info(&mut self.out, field::graph::INPUT, weight.name(), ty.as_ref(), notes);
                listed.insert(weight.id());
            }
        }
        listed
    }

    fn outputs(&mut self, graph: Graph, listed: &mut FxHashSet<ValueId>) {
        let second_declarations = second_declarations(graph);
        for output in graph.outputs() {
            let is_second = !listed.insert(output.id()) || output.graph() != graph;
            let holds = |declared: &&Declaration| {
                !declared.ty.iter().any(|ty| Type::from_declared(ty).contradicts(output.ty()))
            };
            let declared = second_declarations
                .get(output.name())
                .filter(|_| is_second)
                .filter(holds)
                .or(output.declared());
            let ty = declared.and_then(|declared| declared.ty.as_ref()).map(Cow::Borrowed);
            let ty = ty.or_else(|| output.ty().to_declared().map(Cow::Owned));
            let notes = declared.map(|declared| &declared.notes);
            write_value_info(&mut self.out, field::graph::OUTPUT, output.name(), ty.as_deref(), notes);
        }
    }

    /// Writes the value's declaration, if it has one.
    pub(super) fn value_info(&mut self, field: u32, value: Value) {
        if let Some(declared) =
            value.declared().filter(|declared| declared.ty.is_some() || !declared.notes.is_empty())
        {
            write_value_info(&mut self.out, field, value.name(), declared.ty.as_ref(), Some(&declared.notes));
        }
    }
}

/// How the file declared those outputs that it declared otherwise elsewhere.
fn second_declarations(graph: Graph) -> FxHashMap<Text, Declaration> {
    let carried = graph.header().notes.carried.iter().filter(|(field, _)| *field == field::graph::OUTPUT);
    carried.filter_map(|(_, encoded)| ValueInfoProto::decode(encoded.clone()).ok().map(declaration)).collect()
}
