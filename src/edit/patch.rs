//! The graph builder: a batch of changes that is described first, and checked and applied later.

use crate::ir::{
    Attribute, Attributes, Graph, GraphId, Node, NodeId, NodeSpec, Op, Tensor, Text, Value, ValueId,
};
use crate::ops::Lack;

/// New nodes, edges and constraints for one graph. Building it checks nothing and changes nothing:
/// [`Editor::apply`](crate::Editor::apply) does all of it, or none.
///
/// Nodes may be added in any order. Edges and constraints may join new nodes and existing ones.
#[derive(Clone, Debug)]
pub struct Patch {
    pub(super) graph: GraphId,
    pub(super) opset: i64,
    pub(super) nodes: Vec<NewNode>,
    pub(super) constants: Vec<(Text, Tensor)>,
    pub(super) edges: Vec<Edge>,
    pub(super) handovers: Vec<Handover>,
    pub(super) constraints: Vec<(NodeRef, NodeRef)>,
    pub(super) replaced: Vec<NodeId>,
    pub(super) new_outputs: Vec<Wire>,
    /// Whether a setter was given a node that the patch did not add.
    pub(super) misdirected: bool,
    /// Why the opset could not spell a node that was asked for.
    pub(super) unspelled: Option<Lack>,
    pub(super) changes_rounding: bool,
}

/// A node of the model, or one that a [`Patch`] adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeRef(pub(super) NodeKey);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum NodeKey {
    New(usize),
    Existing(NodeId),
}

/// The start of an edge: a value of the model, a node's output slot, or a new constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wire(pub(super) Source);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Value(ValueId),
    Output(NodeKey, usize),
    Constant(usize),
}

#[derive(Clone, Debug)]
pub(super) struct NewNode {
    pub spec: NodeSpec,
    /// The name that the caller gave, until it is resolved against the graph's opset.
    pub op_type: Option<String>,
    pub output_count: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub from: Wire,
    pub to: NodeRef,
    pub slot: usize,
    pub may_displace: bool,
}

/// `to` stands in for `value`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Handover {
    pub value: ValueId,
    pub to: Wire,
    /// Whether `to` must become the value's producer.
    pub is_write: bool,
}

impl NodeRef {
    /// The value in this output slot. For a new node it is created on first use, and named after the
    /// node and the slot.
    pub fn output(self, slot: usize) -> Wire {
        Wire(Source::Output(self.0, slot))
    }
}

impl From<NodeId> for NodeRef {
    fn from(node: NodeId) -> Self {
        NodeRef(NodeKey::Existing(node))
    }
}

impl From<Node<'_>> for NodeRef {
    fn from(node: Node<'_>) -> Self {
        node.id().into()
    }
}

impl From<ValueId> for Wire {
    fn from(value: ValueId) -> Self {
        Wire(Source::Value(value))
    }
}

impl From<Value<'_>> for Wire {
    fn from(value: Value<'_>) -> Self {
        value.id().into()
    }
}

impl Patch {
    /// An empty patch for this graph.
    pub fn new(graph: Graph<'_>) -> Self {
        let (nodes, constants, edges, handovers, constraints, replaced, new_outputs, misdirected) =
            Default::default();
        Patch {
            graph: graph.id(),
            opset: graph.opset(),
            nodes,
            constants,
            edges,
            handovers,
            constraints,
            replaced,
            new_outputs,
            misdirected,
            unspelled: None,
            changes_rounding: false,
        }
    }

    /// A patch for the node's graph that [replaces](Self::replace) the node.
    pub fn replacing(node: Node<'_>) -> Self {
        let mut patch = Patch::new(node.graph());
        patch.replace(node);
        patch
    }

    /// Declares that the patch does this node's work. The new nodes take over its annotations and its
    /// constraints, in both directions. It is removed unless something still reads one of its outputs.
    pub fn replace(&mut self, node: Node<'_>) {
        self.replaced.push(node.id());
    }

    /// Adds a node of a standard operator, such as `"Relu"`, with no edges yet.
    pub fn add_node(&mut self, op_type: &str) -> NodeRef {
        let spec = NodeSpec::new(Op::Other, Attributes::default());
        self.nodes.push(NewNode { spec, op_type: Some(op_type.to_owned()), output_count: 1 });
        NodeRef(NodeKey::New(self.nodes.len() - 1))
    }

    /// Adds a weight.
    pub fn add_constant(&mut self, tensor: Tensor) -> Wire {
        self.add_named_constant(Text::from_static("constant"), tensor)
    }

    /// Names a new node. A name that is taken gets a suffix.
    pub fn set_name(&mut self, node: NodeRef, name: &str) {
        self.configure(node, |new| new.spec.name = name.into());
    }

    /// Sets an attribute of a new node. It may not hold a graph.
    pub fn set_attribute(&mut self, node: NodeRef, name: &str, value: impl Into<Attribute>) {
        self.configure(node, |new| new.spec.attributes.set(name, value));
    }

    /// Gives a new node this many outputs, read or not. Otherwise it has as many as the patch uses.
    pub fn set_output_count(&mut self, node: NodeRef, count: usize) {
        self.configure(node, |new| new.output_count = count);
    }

    /// Adds an edge into an input slot, which must be free.
    pub fn connect(&mut self, from: impl Into<Wire>, to: impl Into<NodeRef>, slot: usize) {
        self.edges.push(Edge { from: from.into(), to: to.into(), slot, may_displace: false });
    }

    /// Makes an existing node read something else in this slot.
    pub fn reconnect(&mut self, from: impl Into<Wire>, to: Node<'_>, slot: usize) {
        self.edges.push(Edge { from: from.into(), to: to.into(), slot, may_displace: true });
    }

    /// Makes a new node's output, or a new constant, the definition of an existing value. The patch
    /// must [replace](Self::replace) the value's present producer.
    pub fn write(&mut self, from: Wire, value: Value<'_>) {
        self.handovers.push(Handover { value: value.id(), to: from, is_write: true });
    }

    /// Makes all that reads `value` now, in subgraphs too, read `to` instead. A graph output keeps its
    /// name, through an `Identity` if need be.
    pub fn redirect(&mut self, value: Value<'_>, to: impl Into<Wire>) {
        self.handovers.push(Handover { value: value.id(), to: to.into(), is_write: false });
    }

    /// Adds the constraint that `first` runs before `second`.
    pub fn order(&mut self, first: impl Into<NodeRef>, second: impl Into<NodeRef>) {
        self.constraints.push((first.into(), second.into()));
    }

    /// Adds an output to the model. The patch must be for the main graph.
    pub fn add_output(&mut self, from: impl Into<Wire>) {
        self.new_outputs.push(from.into());
    }

    pub(super) fn configure(&mut self, node: NodeRef, change: impl FnOnce(&mut NewNode)) {
        match node.0 {
            NodeKey::New(index) if index < self.nodes.len() => change(&mut self.nodes[index]),
            _ => self.misdirected = true,
        }
    }
}

/// Shorthands for the built-in passes.
impl Patch {
    /// Declares that the last bits of the floats that the patch gives may differ from those that it replaces.
    pub(crate) fn change_rounding(&mut self) {
        self.changes_rounding = true;
    }

    /// The nodes that the patch replaces.
    pub(crate) fn replaced(&self) -> &[NodeId] {
        &self.replaced
    }

    /// Adds a node with its inputs, and gives its first output.
    pub(crate) fn add(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item = Wire>,
        attributes: Attributes,
    ) -> Wire {
        self.add_spec(NodeSpec::new(op, attributes), inputs.into_iter().map(Some)).output(0)
    }

    /// Adds a node whose inputs may be omitted.
    pub(crate) fn add_spec(
        &mut self,
        spec: NodeSpec,
        inputs: impl IntoIterator<Item = Option<Wire>>,
    ) -> NodeRef {
        self.nodes.push(NewNode { spec, op_type: None, output_count: 1 });
        let node = NodeRef(NodeKey::New(self.nodes.len() - 1));
        for (slot, input) in inputs.into_iter().enumerate() {
            input.into_iter().for_each(|input| self.connect(input, node, slot));
        }
        node
    }

    /// Replaces a node by one with its operator, name, attributes and notes, but these inputs.
    pub(crate) fn rebuild(
        &mut self,
        node: Node<'_>,
        inputs: impl IntoIterator<Item = Option<Wire>>,
    ) -> NodeRef {
        self.replace(node);
        let copy = self.add_spec(NodeSpec { annotations: None, ..node.spec().clone() }, inputs);
        self.set_output_count(
            copy,
            node.outputs().rposition(|output| output.is_some()).map_or(1, |last| last + 1),
        );
        copy
    }

    /// A weight with this name, or with a suffix if the name is taken.
    pub(crate) fn add_named_constant(&mut self, name: Text, tensor: Tensor) -> Wire {
        self.constants.push((name, tensor));
        Wire(Source::Constant(self.constants.len() - 1))
    }

    pub(crate) fn add_ints(&mut self, values: impl Into<Vec<i64>>) -> Wire {
        self.add_constant(Tensor::vector(values.into()))
    }
}
