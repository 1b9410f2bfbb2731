//! Read-only handles to graphs, nodes and values. They are `Copy`, and compare by identity.

mod graph;
mod node;
mod value;

use std::fmt;

use super::model::{GraphData, NodeData, ValueData};
use super::{GraphId, Model, NodeId, Use, ValueId};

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

    /// The value that this place reads, unless it is omitted.
    pub(crate) fn read_at(&self, site: Use) -> Option<Value<'_>> {
        match site {
            Use::Input(node, slot) => self.node(node).input(slot as usize),
            Use::Output(graph, slot) => self.graph(graph).output(slot as usize),
        }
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
