//! Replaces a node by the contents of one of its subgraphs.

use super::{Editor, Patch};
use crate::ir::{Annotations, Attributes, GraphId, Node, NodeId, NodeSpec, Op, Value, ValueId, Why};

impl Editor<'_> {
    /// Moves the nodes and weights of `branch`, which has no inputs, to where its holder is, and removes
    /// the holder. They take over its annotations and constraints. Returns them in order.
    pub(crate) fn inline_branch(&mut self, branch: GraphId) -> Result<Vec<NodeId>, String> {
        let body = self.model.graph(branch);
        let holder = body.holder().ok_or("the graph belongs to no node")?;
        if body.inputs().len() > 0 || body.outputs().len() != holder.outputs().len() {
            return Err("the branch's inputs or outputs do not match the node's".into());
        }
        let pairs =
            || holder.outputs().zip(body.outputs()).filter_map(|(outer, inner)| Some((outer?, inner)));
        if pairs().any(|(outer, inner)| outer.ty().contradicts(inner.ty())) {
            return Err("the branch gives another type than the node".into());
        }
        let results: Vec<(ValueId, ValueId)> =
            pairs().map(|(outer, inner)| (outer.id(), inner.id())).collect();
        let mut released: Vec<ValueId> = holder.reads().chain(body.outputs()).map(Value::id).collect();
        released.extend(results.iter().map(|result| result.0));
        let (holder, inherited) = (holder.id(), holder.annotations().clone());

        let mut nodes = self.move_before_holder(branch, holder);
        let copies: Vec<NodeId> =
            results.into_iter().map(|(outer, inner)| self.copy_before(holder, inner, outer)).collect();
        self.hand_constraints_on(holder, if nodes.is_empty() { &copies } else { &nodes });
        self.model.remove_node(holder);
        nodes.extend(&copies);
        for &node in &nodes {
            self.inherit_annotations(node, &inherited);
            self.mark_stale(node);
        }
        copies.into_iter().for_each(|copy| self.bypass(copy));
        self.remove_unread(released);
        Ok(nodes)
    }

    /// Gives a node the annotations that it needs to do another's work too.
    pub(crate) fn take_over_annotations(&mut self, node: NodeId, joined: Annotations) {
        if self.model.get_node(node).is_some_and(|node| *node.annotations() != joined) {
            *self.model.annotations_mut(node) = joined;
        }
    }

    /// A node that has left a subgraph or a function keeps what the node around it implied.
    pub(super) fn inherit_annotations(&mut self, node: NodeId, outer: &Annotations) {
        let mut own = self.model.node(node).annotations().clone();
        if !matches!(self.model.node(node).op(), Op::DeviceCopy | Op::Constant) {
            own.device = own.device.or(outer.device);
        }
        own.stage = own.stage.or(outer.stage);
        own.context = own.context.or(outer.context);
        own.priority = own.priority.or(outer.priority);
        let added: Vec<String> = outer.exclude.iter().filter(|pass| !own.excludes(pass)).cloned().collect();
        own.exclude.extend(added);
        self.take_over_annotations(node, own);
    }

    /// What ran before `old` runs before the first of `heirs`, and what ran after it, after the last.
    /// The heirs stand together in the graph's order.
    pub(super) fn hand_constraints_on(&mut self, old: NodeId, heirs: &[NodeId]) {
        let (old, mut edges) = (self.model.node(old), Vec::new());
        let Some((&first, &last)) = heirs.first().zip(heirs.last()).filter(|_| old.is_constrained()) else {
            return;
        };
        let span = self.model.node(first).position()..=self.model.node(last).position();
        let is_heir = |node: Node| span.contains(&node.position());
        for heir in heirs.iter().map(|&heir| self.model.node(heir)) {
            if !heir.predecessors().any(is_heir) {
                edges.extend(old.after().iter().map(|edge| (edge.node, heir.id())));
            }
            if !heir.successors().any(is_heir) {
                edges.extend(old.before().iter().map(|edge| (heir.id(), edge.node)));
            }
        }
        edges.into_iter().for_each(|(first, second)| self.model.add_order_edge(first, second, Why::User));
    }

    /// Makes `target` an `Identity` of `source`, just before `next`.
    pub(super) fn copy_before(&mut self, next: NodeId, source: ValueId, target: ValueId) -> NodeId {
        let next = self.model.node(next);
        let (graph, previous) = (next.graph().id(), next.previous().map(Node::id));
        let copy =
            self.model.insert_node(graph, previous, NodeSpec::new(Op::Identity, Attributes::default()));
        self.model.set_inputs(copy, [Some(source)]);
        self.model.set_output(copy, 0, Some(target));
        copy
    }

    /// Removes an `Identity`, unless an output or a constraint needs it.
    pub(super) fn bypass(&mut self, copy: NodeId) {
        let Some(node) = self.model.get_node(copy) else { return };
        let Some((source, target)) = node.input(0).zip(node.output(0)) else { return };
        let mut patch = Patch::replacing(node);
        patch.redirect(target, source);
        // A refusal leaves the copy, which is right too.
        self.apply(patch).ok();
    }

    fn move_before_holder(&mut self, branch: GraphId, holder: NodeId) -> Vec<NodeId> {
        let (body, home) = (self.model.graph(branch), self.model.node(holder).graph().id());
        let (nodes, values) = (body.node_ids(), body.values().map(Value::id).collect::<Vec<_>>());
        self.model.set_outputs(branch, &[]);
        for value in values {
            self.model.unshare_value_name(value);
            if self.model.value(value).is_initializer() {
                self.model.move_weight(value, home);
            }
        }
        for &node in &nodes {
            self.model.move_node(node, home, self.model.node(holder).previous().map(Node::id));
            self.model.unshare_node_name(node);
        }
        nodes
    }
}
