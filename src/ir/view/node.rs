//! What can be read of a node.

use std::fmt;

use rustc_hash::FxHashSet;

use super::{Graph, Node, Value};
use crate::error::Location;
use crate::ir::{
    Alias, Annotations, Attribute, Attributes, ForeignOp, Function, GraphId, NodeSpec, OWN_DOMAIN, Op,
    OrderEdge, Text,
};

impl<'m> Node<'m> {
    /// The node's name, which may be empty.
    pub fn name(self) -> &'m Text {
        &self.spec().name
    }

    /// The operator's name. An in-place operator or a view gives that of its standard operator.
    pub fn op_type(self) -> Text {
        self.foreign().map_or_else(|| Text::from_static(self.op().name()), |foreign| foreign.name.clone())
    }

    /// The domain of [`op_type`](Self::op_type), which is empty for a standard operator.
    pub fn domain(self) -> Text {
        match self.foreign() {
            Some(foreign) => foreign.domain.clone(),
            None if self.op() == Op::DeviceCopy => Text::from_static(OWN_DOMAIN),
            None => Text::EMPTY,
        }
    }

    /// Whether this is the standard operator of that name, with a meaning that onnxprep knows.
    pub fn is(self, op_type: &str) -> bool {
        self.op() != Op::Other && self.op().name() == op_type
    }

    /// The graph that the node is in.
    pub fn graph(self) -> Graph<'m> {
        self.model.graph(self.data().graph.expect("a removed node is not looked at"))
    }

    /// The input in this slot, unless it is omitted.
    pub fn input(self, slot: usize) -> Option<Value<'m>> {
        self.data().inputs.get(slot)?.map(|operand| self.model.value(operand.value))
    }

    /// The output in this slot, unless it is omitted.
    pub fn output(self, slot: usize) -> Option<Value<'m>> {
        self.data().outputs.get(slot)?.map(|id| self.model.value(id))
    }

    /// Each input slot, with `None` where it is omitted.
    pub fn inputs(self) -> impl ExactSizeIterator<Item = Option<Value<'m>>> + DoubleEndedIterator + Clone {
        (0..self.data().inputs.len()).map(move |slot| self.input(slot))
    }

    /// Each output slot, with `None` where it is omitted.
    pub fn outputs(self) -> impl ExactSizeIterator<Item = Option<Value<'m>>> + DoubleEndedIterator + Clone {
        (0..self.data().outputs.len()).map(move |slot| self.output(slot))
    }

    /// The attribute of this name, if the node has it.
    pub fn attribute(self, name: &str) -> Option<&'m Attribute> {
        self.attributes().get(name)
    }

    /// The graphs in the node's attributes.
    pub fn subgraphs(self) -> impl Iterator<Item = Graph<'m>> {
        self.attributes().graphs().map(move |id| self.model.graph(id))
    }

    pub(crate) fn spec(self) -> &'m NodeSpec {
        &self.data().spec
    }

    pub(crate) fn op(self) -> Op {
        self.spec().op
    }

    pub(crate) fn foreign(self) -> Option<&'m ForeignOp> {
        self.spec().foreign.as_deref()
    }

    /// The local function that the node calls.
    pub(crate) fn callee(self) -> Option<&'m Function> {
        self.model.functions.get(self.foreign()?)
    }

    pub(crate) fn opset(self) -> i64 {
        self.graph().opset()
    }

    pub(crate) fn attributes(self) -> &'m Attributes {
        &self.spec().attributes
    }

    pub(crate) fn subgraph(self, attribute: &str) -> Option<Graph<'m>> {
        self.attributes().graph(attribute).map(|id| self.model.graph(id))
    }

    pub(crate) fn has_subgraphs(self) -> bool {
        self.subgraphs().next().is_some()
    }

    pub(crate) fn annotations(self) -> &'m Annotations {
        self.spec().annotations.as_deref().unwrap_or(Annotations::NONE)
    }

    pub(crate) fn alias(self) -> Option<Alias> {
        self.spec().alias
    }

    /// The constraints to nodes that must run first.
    pub(crate) fn after(self) -> &'m [OrderEdge] {
        &self.data().after
    }

    /// The constraints to nodes that must run later.
    pub(crate) fn before(self) -> &'m [OrderEdge] {
        &self.data().before
    }

    pub(crate) fn is_constrained(self) -> bool {
        !self.after().is_empty() || !self.before().is_empty()
    }

    /// Orders the nodes of one graph. It is no index, and any edit may change it.
    pub(crate) fn position(self) -> u64 {
        self.model.layout.position(self.id)
    }

    pub(crate) fn next(self) -> Option<Node<'m>> {
        self.model.layout.next(self.id).map(|id| self.model.node(id))
    }

    pub(crate) fn previous(self) -> Option<Node<'m>> {
        self.model.layout.previous(self.id).map(|id| self.model.node(id))
    }

    /// The outer values that the node's subgraphs read at any depth, once each.
    pub(crate) fn captures(self) -> Vec<Value<'m>> {
        let inner: Vec<Graph<'m>> = self.subgraphs().flat_map(Graph::with_subgraphs).collect();
        let inner_ids: FxHashSet<GraphId> = inner.iter().map(|graph| graph.id).collect();
        let read_in =
            |graph: Graph<'m>| graph.nodes().flat_map(Node::inputs).flatten().chain(graph.outputs());
        let mut seen = FxHashSet::default();
        let read = inner.into_iter().flat_map(read_in);
        read.filter(|value| !inner_ids.contains(&value.graph().id) && seen.insert(value.id)).collect()
    }

    /// The inputs that are present, then the captured values.
    pub(crate) fn reads(self) -> impl Iterator<Item = Value<'m>> {
        self.inputs().flatten().chain(if self.has_subgraphs() { self.captures() } else { Vec::new() })
    }

    /// The nodes of this graph that data, captures or constraints put directly before this one.
    /// Some may come more than once.
    pub(crate) fn predecessors(self) -> impl Iterator<Item = Node<'m>> {
        let producers =
            self.reads().filter_map(Value::producer).filter(move |node| node.graph() == self.graph());
        producers.chain(self.after().iter().map(move |edge| self.model.node(edge.node)))
    }

    /// The reverse of [`Node::predecessors`].
    pub(crate) fn successors(self) -> impl Iterator<Item = Node<'m>> {
        let readers = self.outputs().flatten().flat_map(Value::readers);
        readers.chain(self.before().iter().map(move |edge| self.model.node(edge.node)))
    }

    /// The name, or for an unnamed node its operator and first output.
    pub(crate) fn label(self) -> String {
        match self.outputs().flatten().next() {
            _ if !self.name().is_empty() => self.name().to_string(),
            Some(output) => format!("{}({})", self.op_type(), output.name()),
            None => self.op_type().to_string(),
        }
    }

    pub(crate) fn location(self) -> Location {
        Location::item(self)
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outputs().flatten().next() {
            Some(output) if self.name().is_empty() => {
                write!(f, "the {} that gives {:?}", self.op_type(), output.name())
            }
            _ => write!(f, "node {:?} ({})", self.name(), self.op_type()),
        }
    }
}
