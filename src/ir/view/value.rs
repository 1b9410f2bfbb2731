//! What can be read of a value.

use std::fmt;

use smallvec::SmallVec;

use super::{Graph, Node, Value};
use crate::error::Location;
use crate::ir::{Declaration, Def, Dim, ElementType, Facts, Op, Tensor, Text, Type, Use};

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

    /// Whether it is a weight that is worth writing ahead of the nodes.
    pub(crate) fn is_large_weight(self) -> bool {
        const LEAST_BYTES: u64 = 64 << 10;
        self.stored_bytes() >= LEAST_BYTES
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

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "value {:?}", self.name())
    }
}
