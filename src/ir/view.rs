//! Read-only handles to graphs, nodes and values. They are `Copy`, and compare by identity.

use std::fmt;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::model::{GraphData, NodeData, ValueData};
use super::{
    Alias, Annotations, Attribute, Attributes, Declaration, Def, Dim, ElementType, Facts, ForeignOp,
    Function, GraphHeader, GraphId, Model, NodeId, NodeSpec, Op, OrderEdge, Owner, Tensor, Text, Type, Use,
    ValueId,
};
use crate::error::Location;

macro_rules! view {
    ($(#[$doc:meta])* $view:ident, $id:ident, $data:ident, $arena:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $view<'m> {
            model: &'m Model,
            id: $id,
        }

        impl<'m> $view<'m> {
            /// The identifier, which stays valid while the model is edited.
            pub fn id(self) -> $id {
                self.id
            }

            pub(crate) fn model(self) -> &'m Model {
                self.model
            }

            fn data(self) -> &'m $data {
                &self.model.$arena[self.id]
            }
        }

        impl PartialEq for $view<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.id == other.id
            }
        }

        impl Eq for $view<'_> {}

        impl fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

view!(
    /// A graph of a model: the main graph, a subgraph or a function's body.
    Graph, GraphId, GraphData, graphs
);
view!(
    /// A node of a model.
    Node, NodeId, NodeData, nodes
);
view!(
    /// A value of a model: a graph input, a weight or a node's output.
    Value, ValueId, ValueData, values
);

impl Model {
    /// The main graph.
    pub fn main(&self) -> Graph<'_> {
        self.graph(Self::MAIN)
    }

    /// Every graph, each before its subgraphs: the main graph first, and function bodies last.
    pub fn graphs(&self) -> Vec<Graph<'_>> {
        self.roots().flat_map(Graph::with_subgraphs).collect()
    }

    /// The node with this identifier, unless it has been removed.
    pub fn get_node(&self, id: NodeId) -> Option<Node<'_>> {
        self.has_node(id).then(|| self.node(id))
    }

    /// The value with this identifier, unless it has been removed.
    pub fn get_value(&self, id: ValueId) -> Option<Value<'_>> {
        self.has_value(id).then(|| self.value(id))
    }

    /// The main graph and the function bodies.
    pub(crate) fn roots(&self) -> impl Iterator<Item = Graph<'_>> {
        std::iter::once(self.main()).chain(self.functions.values().map(|function| self.graph(function.body)))
    }

    /// The nodes of every graph.
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.graphs().into_iter().flat_map(Graph::nodes)
    }

    pub(crate) fn graph(&self, id: GraphId) -> Graph<'_> {
        Graph { model: self, id }
    }

    pub(crate) fn node(&self, id: NodeId) -> Node<'_> {
        Node { model: self, id }
    }

    pub(crate) fn value(&self, id: ValueId) -> Value<'_> {
        Value { model: self, id }
    }
}

impl<'m> Graph<'m> {
    /// The nodes, in an order that respects data edges and constraints.
    pub fn nodes(self) -> impl Iterator<Item = Node<'m>> {
        let first = self.model.layout.first(self.id).map(|id| self.model.node(id));
        std::iter::successors(first, |node| node.next())
    }

    /// The formal inputs.
    pub fn inputs(self) -> impl ExactSizeIterator<Item = Value<'m>> + DoubleEndedIterator {
        self.data().inputs.iter().map(move |&id| self.model.value(id))
    }

    /// The outputs.
    pub fn outputs(self) -> impl ExactSizeIterator<Item = Value<'m>> + DoubleEndedIterator {
        self.data().outputs.iter().map(move |operand| self.model.value(operand.value))
    }

    /// The value of this name that the graph itself defines. It takes time linear in the graph.
    pub fn find_value(self, name: &str) -> Option<Value<'m>> {
        self.values().find(|value| value.name() == name)
    }

    /// The version of the default domain that the graph's nodes follow.
    pub fn opset(self) -> i64 {
        self.data().opset
    }

    pub(crate) fn input(self, slot: usize) -> Option<Value<'m>> {
        self.data().inputs.get(slot).map(|&id| self.model.value(id))
    }

    pub(crate) fn output(self, slot: usize) -> Option<Value<'m>> {
        self.data().outputs.get(slot).map(|operand| self.model.value(operand.value))
    }

    pub(crate) fn header(self) -> &'m GraphHeader {
        &self.data().header
    }

    pub(crate) fn owner(self) -> Owner {
        self.data().owner
    }

    pub(crate) fn is_main(self) -> bool {
        self.id == Model::MAIN
    }

    /// The node whose attribute this graph is.
    pub(crate) fn holder(self) -> Option<Node<'m>> {
        if let Owner::Node(node) = self.owner() { Some(self.model.node(node)) } else { None }
    }

    /// This graph, then each graph around it.
    pub(crate) fn scopes(self) -> impl Iterator<Item = Graph<'m>> {
        std::iter::successors(Some(self), |graph| graph.holder().map(Node::graph))
    }

    pub(crate) fn last_node(self) -> Option<Node<'m>> {
        self.model.layout.last(self.id).map(|id| self.model.node(id))
    }

    pub(crate) fn node_ids(self) -> Vec<NodeId> {
        self.nodes().map(Node::id).collect()
    }

    /// The initializers: dense, overridable and sparse.
    pub(crate) fn weights(self) -> impl Iterator<Item = Value<'m>> {
        let listed = self.data().weights.iter().map(move |&id| self.model.value(id));
        listed.filter(move |value| value.graph() == self && value.is_initializer())
    }

    /// Every value that the graph defines, once: inputs, initializers, then node outputs.
    pub(crate) fn values(self) -> impl Iterator<Item = Value<'m>> {
        let inputs = self.inputs().filter(|value| !value.is_initializer());
        inputs.chain(self.weights()).chain(self.nodes().flat_map(|node| node.outputs().flatten()))
    }

    /// This graph and all that it holds, each before its own subgraphs.
    pub(crate) fn with_subgraphs(self) -> Vec<Graph<'m>> {
        let (mut graphs, mut done) = (vec![self], 0);
        while let Some(&graph) = graphs.get(done) {
            graphs.extend(graph.nodes().flat_map(Node::subgraphs));
            done += 1;
        }
        graphs
    }

    /// The node of this graph that a use belongs to: the reader itself, or the node whose subgraph
    /// holds it. `None` for an output of this graph.
    pub(crate) fn reader_of(self, site: Use) -> Option<Node<'m>> {
        let mut node = match site {
            Use::Input(node, _) => self.model.node(node),
            Use::Output(graph, _) if graph == self.id => return None,
            Use::Output(graph, _) => self.model.graph(graph).holder()?,
        };
        while node.graph() != self {
            node = node.graph().holder()?;
        }
        Some(node)
    }
}

impl<'m> Node<'m> {
    /// The node's name, which may be empty.
    pub fn name(self) -> &'m Text {
        &self.spec().name
    }

    /// The operator's name. An in-place operator or a view gives that of its standard operator.
    pub fn op_type(self) -> Text {
        self.foreign().map_or_else(|| Text::from_static(self.op().name()), |foreign| foreign.name.clone())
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

impl<'m> Value<'m> {
    /// The value's name.
    pub fn name(self) -> &'m Text {
        &self.data().name
    }

    /// The graph that defines the value.
    pub fn graph(self) -> Graph<'m> {
        self.model.graph(self.data().graph)
    }

    /// The node that computes the value, unless it is an input or an initializer.
    pub fn producer(self) -> Option<Node<'m>> {
        if let Def::Node(node, _) = self.def() { Some(self.model.node(*node)) } else { None }
    }

    /// The nodes of the value's own graph that read it, once for each use and in no set order. A use
    /// in a subgraph counts for the node that holds the subgraph.
    pub fn readers(self) -> impl Iterator<Item = Node<'m>> {
        self.uses().iter().filter_map(move |&site| self.graph().reader_of(site))
    }

    /// Whether the value is an output of a graph.
    pub fn is_output(self) -> bool {
        self.data().output_uses > 0
    }

    /// The element type, if the value is known to be a tensor.
    pub fn element(self) -> Option<ElementType> {
        self.ty().element()
    }

    /// The dimensions, if the rank is known.
    pub fn shape(self) -> Option<&'m [Dim]> {
        self.ty().shape()
    }

    /// The contents, if they are the same on every run: those of a weight that cannot be overridden,
    /// of a `Constant`, or of a small result computed from those and from shapes.
    pub fn constant(self) -> Option<&'m Tensor> {
        self.facts().constant()
    }

    pub(crate) fn def(self) -> &'m Def {
        &self.data().def
    }

    pub(crate) fn uses(self) -> &'m [Use] {
        &self.data().uses
    }

    pub(crate) fn facts(self) -> &'m Facts {
        &self.data().facts
    }

    pub(crate) fn ty(self) -> &'m Type {
        &self.facts().ty
    }

    pub(crate) fn declared(self) -> Option<&'m Declaration> {
        self.data().declared.as_deref()
    }

    pub(crate) fn rank(self) -> Option<usize> {
        self.shape().map(<[Dim]>::len)
    }

    /// The contents of an integer or boolean constant.
    pub(crate) fn ints(self) -> Option<Vec<i64>> {
        self.constant()?.ints()
    }

    pub(crate) fn is_initializer(self) -> bool {
        matches!(self.def(), Def::Weight(_) | Def::Overridable(_) | Def::Sparse(_))
    }

    /// Whether the file stores the value: an initializer or a `Constant`'s output. Such a value has no
    /// place in an arena, is never overwritten, and is on every device.
    pub(crate) fn is_weight(self) -> bool {
        self.is_initializer() || self.produced_by(Op::Constant).is_some()
    }

    /// The size of a weight in the file.
    pub(crate) fn stored_bytes(self) -> u64 {
        match self.def() {
            Def::Overridable(tensor) => tensor.byte_size(),
            Def::Sparse(sparse) => sparse.values.byte_size() + sparse.indices.byte_size(),
            _ => self.constant().map_or(0, Tensor::byte_size),
        }
    }

    /// The producer, if it is of this operator.
    pub(crate) fn produced_by(self, op: Op) -> Option<Node<'m>> {
        self.producer().filter(|node| node.op() == op)
    }

    /// The node that reads the value, if that is its only use and in its own graph.
    pub(crate) fn sole_reader(self) -> Option<Node<'m>> {
        let &[Use::Input(node, _)] = self.uses() else { return None };
        Some(self.model.node(node)).filter(|node| node.graph() == self.graph())
    }

    /// [`Value::readers`], once each and in the graph's order.
    pub(crate) fn ordered_readers(self) -> SmallVec<[Node<'m>; 4]> {
        let mut readers: SmallVec<[Node<'m>; 4]> = self.readers().collect();
        readers.sort_by_key(|node| node.position());
        readers.dedup();
        readers
    }

    pub(crate) fn location(self) -> Location {
        Location::item(self)
    }
}

impl fmt::Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "graph {:?}", self.header().name)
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

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "value {:?}", self.name())
    }
}
