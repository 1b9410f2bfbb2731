//! Lowers one node as a model of its own, for a runtime to compute.

use std::io;

use indexmap::IndexMap;

use super::declared::write_value_info;
use super::{ANNOTATED_IR_VERSION, Lowerer, Weights};
use crate::ir::{DeclaredType, ForeignOp, Function, Graph, Node, Text, Value, ValueId};
use crate::onnx::domain::Definitions;
use crate::onnx::wire::field;

/// A model that computes only `node`, as its standard operator. Its inputs are `inputs`, which hold what the
/// node reads once each, and its outputs are the node's.
///
/// Nodes that differ only in names give the same bytes, unless they hold subgraphs.
pub(crate) fn kernel_model(node: Node, inputs: &IndexMap<ValueId, DeclaredType>) -> io::Result<Vec<u8>> {
    let model = node.model();
    let (mut definitions, mut functions) = (Definitions::default(), IndexMap::<&ForeignOp, &Function>::new());
    let inner_nodes = |graph| Graph::with_subgraphs(graph).into_iter().flat_map(Graph::nodes);
    let mut pending: Vec<Node> = node.subgraphs().flat_map(inner_nodes).chain([node]).collect();
    while let Some(next) = pending.pop() {
        if next != node {
            definitions.add(next);
        }
        if let Some((name, callee)) = next.foreign().zip(next.callee())
            && functions.insert(name, callee).is_none()
        {
            pending.extend(inner_nodes(model.graph(callee.body)));
        }
    }
    let mut lowerer = Lowerer::new(model, Weights::Inline, &definitions, ANNOTATED_IR_VERSION);
    lowerer.out.int(field::model::IR_VERSION, lowerer.ir_version);
    lowerer.opsets(field::model::OPSET_IMPORT, &model.header.opsets, !definitions.is_empty());
    lowerer.kernel_graph(node, inputs);
    definitions.write(&mut lowerer.out);
    for (name, function) in functions {
        lowerer.function(name, function, !definitions.is_empty());
    }
    lowerer.out.into_vec()
}

impl Lowerer<'_> {
    fn kernel_graph(&mut self, node: Node, inputs: &IndexMap<ValueId, DeclaredType>) {
        let keeps_names = node.has_subgraphs();
        let input_name = |value: Value| match inputs.get_index_of(&value.id()) {
            Some(index) if !keeps_names => Text::from(format!("x{index}")),
            _ => value.name().clone(),
        };
        let output_name = |(slot, output): (usize, Option<Value>)| match output {
            Some(output) if keeps_names => output.name().clone(),
            Some(_) => Text::from(format!("y{slot}")),
            None => Text::EMPTY,
        };
        let outputs: Vec<Text> = node.outputs().enumerate().map(output_name).collect();

        let graph = self.out.begin(field::model::GRAPH);
        let open = self.out.begin(field::graph::NODE);
        for input in node.inputs() {
            self.out.bytes(field::node::INPUT, input.map(input_name).unwrap_or_default().as_bytes());
        }
        outputs.iter().for_each(|name| self.out.bytes(field::node::OUTPUT, name.as_bytes()));
        self.out.text(field::node::OP_TYPE, &node.op_type());
        node.attributes()
            .iter()
            .for_each(|attribute| self.attribute(field::node::ATTRIBUTE, attribute, false));
        if let Some(foreign) = node.foreign() {
            self.out.text(field::node::DOMAIN, &foreign.domain);
            self.out.text(field::node::OVERLOAD, &foreign.overload);
        }
        self.out.end(open);
        self.out.bytes(field::graph::NAME, b"kernel");
        for (&value, ty) in inputs {
            let name = input_name(self.model.value(value));
            write_value_info(&mut self.out, field::graph::INPUT, &name, Some(ty), None);
        }
        for name in outputs.iter().filter(|name| !name.is_empty()) {
            write_value_info(&mut self.out, field::graph::OUTPUT, name, None, None);
        }
        self.out.end(graph);
    }
}
