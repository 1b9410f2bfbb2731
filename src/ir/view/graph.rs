//! What can be read of a graph.

use std::fmt;

use super::{Graph, Node, Value};
use crate::ir::{GraphHeader, Model, NodeId, Owner, Use};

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

impl fmt::Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "graph {:?}", self.header().name)
    }
}
