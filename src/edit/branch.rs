//! Replaces a node by the contents of one of its subgraphs.

use super::{Editor, Patch};
use crate::ir::{
    Annotations, Attributes, Def, GraphId, Node, NodeId, NodeSpec, Op, Type, Value, ValueId, Why,
};
use crate::ops::Target;
use crate::ops::forms::{Form, Spelling, Unsqueeze};
use crate::ops::numbers::tensor_of;

/// A result of a subgraph, and the output of its holder that it is to give.
struct Handover {
    inner: ValueId,
    outer: ValueId,
    /// The node that adds the axis of the iterations, for a scan output.
    lift: Option<Spelling>,
}

/// Pairs the holder's outputs with the results, of which those from `first_scanned` on are scan outputs.
fn results_of<'m>(
    holder: Node<'m>,
    results: impl Iterator<Item = Value<'m>>,
    first_scanned: usize,
) -> Result<Vec<Handover>, String> {
    let target = Target::of(holder.graph());
    let mut handovers = Vec::new();
    for (slot, (outer, inner)) in holder.outputs().zip(results).enumerate() {
        let Some(outer) = outer.filter(|outer| !outer.uses().is_empty()) else { continue };
        let lift = if slot >= first_scanned {
            let spelling = Unsqueeze { axes: vec![0] }.spell(holder.opset()).ok();
            Some(
                spelling
                    .filter(|it| target.takes(it.op, inner))
                    .ok_or("no operator gives a scan output its axis")?,
            )
        } else if outer.ty().contradicts(inner.ty()) || !is_same_kind(outer, inner) {
            return Err("the subgraph gives another type than the node".into());
        } else {
            None
        };
        // An `Identity` gives each output at first, and stays if the result cannot take the output's name.
        let is_computed_inside = inner.producer().is_some_and(|node| node.graph() != holder.graph());
        let can_take_name =
            is_computed_inside && handovers.iter().all(|other: &Handover| other.inner != inner.id());
        let may_need_identity = outer.is_output() && !can_take_name || holder.is_constrained();
        if lift.is_none() && may_need_identity && !target.takes(Op::Identity, outer) {
            return Err(format!("{outer} would need an Identity, which does not take its type"));
        }
        handovers.push(Handover { inner: inner.id(), outer: outer.id(), lift });
    }
    Ok(handovers)
}

/// A `Loop` wraps and unwraps optionals by itself, which its inlined body would not.
fn is_same_kind(a: Value, b: Value) -> bool {
    let is_optional = |value: Value| matches!(value.ty(), Type::Optional(_));
    is_optional(a) == is_optional(b)
}

impl Editor<'_> {
    /// Moves the nodes and weights of `branch`, which has no inputs, to where its holder is, and removes
    /// the holder. They take over its annotations and constraints. Returns them in order.
    pub(crate) fn inline_branch(&mut self, branch: GraphId) -> Result<Vec<NodeId>, String> {
        let body = self.model.graph(branch);
        let holder = body.holder().ok_or("the graph belongs to no node")?;
        if body.inputs().len() > 0 || body.outputs().len() != holder.outputs().len() {
            return Err("the branch's inputs or outputs do not match the node's".into());
        }
        let results = results_of(holder, body.outputs(), usize::MAX)?;
        Ok(self.inline(branch, holder.id(), results))
    }

    /// The same for the body of a `Loop` that runs once.
    pub(crate) fn inline_trip(&mut self, body: GraphId) -> Result<Vec<NodeId>, String> {
        let graph = self.model.graph(body);
        let holder = graph.holder().ok_or("the graph belongs to no node")?;
        let formals: Vec<Value> = graph.inputs().collect();
        let starts: Vec<Value> = holder.inputs().skip(2).flatten().collect();
        let is_plain =
            |(start, formal): (&Value, &Value)| !formal.is_initializer() && is_same_kind(*start, *formal);
        let fits = formals.len() == starts.len() + 2 && graph.outputs().len() == holder.outputs().len() + 1;
        if !fits || !starts.iter().zip(&formals[2..]).all(is_plain) {
            return Err("the body's inputs or outputs do not match the node's".into());
        }
        let target = Target::of(holder.graph());
        let first_value = |formal: Value, number: f64| {
            let tensor = tensor_of(formal.element()?, &formal.ty().fixed_shape()?, &[number])?;
            let is_writable = formal.uses().is_empty() || target.weight_lack(tensor.element()).is_none();
            is_writable.then_some((formal.id(), tensor))
        };
        let controls = [first_value(formals[0], 0.0), first_value(formals[1], 1.0)];
        let controls: Vec<_> =
            controls.into_iter().collect::<Option<_>>().ok_or("the counter cannot be a weight")?;
        let mut results = results_of(holder, graph.outputs().skip(1), starts.len())?;
        let carried: Vec<_> =
            formals[2..].iter().zip(&starts).map(|(formal, start)| (formal.id(), start.id())).collect();
        let holder = holder.id();

        self.model.inputs_mut(body).clear();
        for (formal, tensor) in controls {
            self.model.define(formal, Def::Weight(tensor));
        }
        for (formal, start) in carried {
            for site in self.model.value(formal).uses().to_vec() {
                self.model.set_use(site, start);
            }
            results
                .iter_mut()
                .filter(|result| result.inner == formal)
                .for_each(|result| result.inner = start);
            self.model.define(formal, Def::Nothing);
        }
        Ok(self.inline(body, holder, results))
    }

    fn inline(&mut self, body: GraphId, holder: NodeId, results: Vec<Handover>) -> Vec<NodeId> {
        let (graph, node) = (self.model.graph(body), self.model.node(holder));
        let inner_values = graph.outputs().chain(graph.weights());
        let mut released: Vec<ValueId> = node.reads().chain(inner_values).map(Value::id).collect();
        released.extend(results.iter().map(|result| result.outer));
        let inherited = node.annotations().clone();

        let mut nodes = self.move_before_holder(body, holder);
        let givers: Vec<NodeId> =
            results.into_iter().map(|result| self.give_before(holder, result)).collect();
        self.hand_constraints_on(holder, if nodes.is_empty() { &givers } else { &nodes });
        self.model.remove_node(holder);
        nodes.extend(&givers);
        for &node in &nodes {
            self.inherit_annotations(node, &inherited);
            self.mark_stale(node);
        }
        givers.into_iter().for_each(|giver| self.bypass(giver));
        self.remove_unread(released);
        nodes
    }

    fn give_before(&mut self, next: NodeId, Handover { outer, inner, lift }: Handover) -> NodeId {
        let Some(Spelling { op, attributes, constants, .. }) = lift else {
            return self.copy_before(next, inner, outer);
        };
        let node = self.insert_before(next, NodeSpec::new(op, attributes), inner, outer);
        for (slot, tensor) in constants {
            let name = self.model.fresh_value_name("constant".into());
            let constant =
                self.model.add_value(self.model.node(node).graph().id(), name, Def::Weight(tensor));
            self.model.set_input(node, slot, Some(constant));
        }
        node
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
        self.insert_before(next, NodeSpec::new(Op::Identity, Attributes::default()), source, target)
    }

    fn insert_before(&mut self, next: NodeId, spec: NodeSpec, source: ValueId, target: ValueId) -> NodeId {
        let next = self.model.node(next);
        let (graph, previous) = (next.graph().id(), next.previous().map(Node::id));
        let node = self.model.insert_node(graph, previous, spec);
        self.model.set_inputs(node, [Some(source)]);
        self.model.set_output(node, 0, Some(target));
        node
    }

    /// Removes an `Identity`, unless an output or a constraint needs it.
    pub(super) fn bypass(&mut self, copy: NodeId) {
        let Some(node) = self.model.get_node(copy).filter(|node| node.op() == Op::Identity) else { return };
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
