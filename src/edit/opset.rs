//! The edits that take a model to another opset.

use super::commit::declare;
use super::editor::Checks;
use super::{Editor, Patch};
use crate::error::{EditError, Result};
use crate::ir::{
    Attribute, Attributes, Def, GraphHeader, GraphId, NodeId, NodeSpec, Op, Text, Toolchain, Type, Value,
    ValueId,
};
use crate::ops;

impl Editor<'_> {
    /// Sets what the [target](ops::Target) of every graph is held to.
    pub(crate) fn set_toolchain(&mut self, toolchain: Toolchain) {
        self.model.header.toolchain = toolchain;
    }

    /// Declares the opset of all graphs, and changes no node. Until each node is converted, none may be inferred.
    pub(crate) fn set_opset(&mut self, opset: i64) {
        self.model.set_default_opset(opset);
        self.set_ir_version(self.model.header.ir_version.max(ops::first_ir_version_of_opset(opset)));
    }

    pub(crate) fn set_ir_version(&mut self, version: i64) {
        self.model.header.ir_version = version;
    }

    /// Applies a patch that the user has asked for, and whose nodes the target has passed already.
    /// Its types are checked only if the node that it replaces `was_valid`.
    pub(crate) fn apply_conversion(&mut self, patch: Patch, was_valid: bool) -> Result<(), EditError> {
        self.apply_checking(patch, if was_valid { Checks::Types } else { Checks::Structure }).map(drop)
    }

    pub(crate) fn inline_functions(&mut self) -> Result<()> {
        self.model.inline_functions()
    }

    /// Makes opset 8's `Scan`, which has a batch axis, the body of a `Scan` over that axis.
    pub(crate) fn nest_batched_scan(&mut self, inner: NodeId) {
        let node = self.model.node(inner);
        let (graph, previous) = (node.graph().id(), node.previous().map(|node| node.id()));
        let inputs: Vec<ValueId> = node.inputs().skip(1).flatten().map(Value::id).collect();
        let outputs: Vec<ValueId> = node.outputs().flatten().map(Value::id).collect();
        let header = GraphHeader { name: Text::from_static("batch"), notes: Default::default() };
        let (name, opset) = (node.name().clone(), node.opset());
        let body = self.model.add_graph(header, opset);
        let attributes = Attributes::default()
            .with("body", Attribute::Graph(body))
            .with("num_scan_inputs", inputs.len() as i64);
        let outer =
            self.model.insert_node(graph, previous, NodeSpec { name, ..NodeSpec::new(Op::Scan, attributes) });
        self.model.unshare_node_name(inner);
        self.model.set_inputs(outer, inputs.iter().copied().map(Some));

        let items: Vec<ValueId> = inputs.iter().map(|&input| self.item_of(input, body, Def::Input)).collect();
        self.model.set_inputs(inner, items.iter().copied().map(Some));
        *self.model.inputs_mut(body) = items;
        for (slot, &output) in outputs.iter().enumerate() {
            let item = self.item_of(output, body, Def::Nothing);
            self.model.set_output(outer, slot, Some(output));
            self.model.set_output(inner, slot, Some(item));
            self.model.push_output(body, item);
        }
        for edge in self.model.node(inner).after().to_vec() {
            self.model.add_order_edge(edge.node, outer, edge.why);
        }
        for edge in self.model.node(inner).before().to_vec() {
            self.model.add_order_edge(outer, edge.node, edge.why);
        }
        self.model.retain_order_edges(inner, |_| false);
        self.model.move_node(inner, body, None);
        if let Some(directions) = self.model.attributes_mut(inner).remove("directions") {
            self.model.attributes_mut(inner).set("scan_input_directions", directions);
        }
    }

    /// A value of `body` for one item of the batch.
    fn item_of(&mut self, batch: ValueId, body: GraphId, def: Def) -> ValueId {
        let whole = self.model.value(batch);
        let ty = match (whole.element(), whole.shape()) {
            (Some(element), Some([_, rest @ ..])) => Type::tensor(element, rest.iter().cloned()),
            _ => whole.ty().clone(),
        };
        let name = self.model.fresh_value_name(whole.name().with_suffix("/item"));
        let item = self.model.add_value(body, name, Def::Nothing);
        self.model.set_facts(item, ty.into());
        declare(self.model, item);
        if matches!(def, Def::Input) {
            self.model.define(item, def);
        }
        item
    }
}
