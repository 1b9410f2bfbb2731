//! Takes away results of subgraphs, and functions, that nothing needs; and moves things up.

use rustc_hash::FxHashSet;

use super::Editor;
use crate::ir::{Def, ForeignOp, GraphId, Node, NodeId, Value, ValueId};

impl Editor<'_> {
    /// Removes these unread output slots of a node, and from each of its subgraphs the outputs that
    /// give them, which come `offset` slots later.
    pub(crate) fn remove_results(&mut self, node: NodeId, slots: &FxHashSet<usize>, offset: usize) {
        let mut released = Vec::new();
        for body in self.model.node(node).attributes().graphs().collect::<Vec<_>>() {
            let outputs = self.model.graph(body).outputs().map(Value::id);
            let (kept, dropped) = partition(outputs, slots, offset);
            self.model.set_outputs(body, &kept);
            released.extend(dropped);
        }
        let count = self.model.node(node).outputs().len();
        for slot in (0..count).rev().filter(|slot| slots.contains(slot)) {
            self.model.remove_output(node, slot);
        }
        self.remove_unread(released);
    }

    /// Removes inputs of a node, `offset` later than these slots, with the formal inputs of its body that
    /// they start. `dead` are the nodes of the body, in order, that nothing else needs.
    pub(crate) fn remove_arguments(
        &mut self,
        body: GraphId,
        slots: &FxHashSet<usize>,
        offset: usize,
        dead: &[NodeId],
    ) {
        let Some(holder) = self.model.graph(body).holder() else { return };
        let (node, arguments) = (holder.id(), holder.inputs().map(|input| input.map(Value::id)));
        let (kept, dropped) = partition(arguments, slots, offset);
        let mut released: Vec<ValueId> = dropped.into_iter().flatten().collect();
        self.model.set_inputs(node, kept);
        for &node in dead.iter().rev() {
            if let Some(found) = self.model.get_node(node) {
                released.extend(found.reads().map(Value::id));
                self.model.remove_node(node);
            }
        }
        let (kept, dropped) = partition(self.model.graph(body).inputs().map(Value::id), slots, offset);
        *self.model.inputs_mut(body) = kept;
        dropped.into_iter().for_each(|formal| self.model.define(formal, Def::Nothing));
        self.remove_unread(released);
    }

    pub(crate) fn remove_functions(&mut self, names: &FxHashSet<ForeignOp>) {
        self.model.retain_functions(|name| !names.contains(name));
    }

    /// Moves a node to just after the last of the nodes that it depends on.
    pub(crate) fn hoist_node(&mut self, id: NodeId) {
        let node = self.model.node(id);
        let previous = node.predecessors().max_by_key(|earlier| earlier.position()).map(Node::id);
        self.model.move_node(id, node.graph().id(), previous);
    }

    /// Moves a weight to a graph around its own, where more subgraphs see it.
    pub(crate) fn hoist_weight(&mut self, weight: ValueId, graph: GraphId) {
        if self.model.value(weight).graph().id() != graph {
            self.model.unshare_value_name(weight);
            self.model.move_weight(weight, graph);
        }
    }
}

/// The items to keep, and those that are `offset` later than one of the slots.
fn partition<T>(items: impl Iterator<Item = T>, slots: &FxHashSet<usize>, offset: usize) -> (Vec<T>, Vec<T>) {
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for (index, item) in items.enumerate() {
        let is_dropped = index.checked_sub(offset).is_some_and(|slot| slots.contains(&slot));
        if is_dropped { &mut dropped } else { &mut kept }.push(item);
    }
    (kept, dropped)
}
