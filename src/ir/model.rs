//! The model's storage: one set of arenas for the main graph, subgraphs and function bodies.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::layout::Layout;
use super::names::Names;
use super::{
    Alias, Annotations, Assumptions, Attributes, Declaration, Facts, ForeignOp, Notes, Op, OrderEdge,
    SparseTensor, Tensor, Text,
};

/// Identifies a graph of one [`Model`]: the main graph, a subgraph or a function's body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GraphId(u32);
entity_impl!(GraphId, "graph");

/// Identifies a node of one [`Model`]. It is never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);
entity_impl!(NodeId, "node");

/// Identifies a value of one [`Model`]. It is never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(u32);
entity_impl!(ValueId, "value");

/// An ONNX model, with the inferred type of every value. Cloning shares the weights.
#[derive(Clone)]
pub struct Model {
    pub(crate) header: Header,
    pub(super) functions: IndexMap<ForeignOp, Function>,
    pub(super) graphs: PrimaryMap<GraphId, GraphData>,
    pub(super) nodes: PrimaryMap<NodeId, NodeData>,
    pub(super) values: PrimaryMap<ValueId, ValueData>,
    pub(super) layout: Layout,
    pub(super) value_names: Names,
    pub(super) node_names: Names,
}

/// What a model states outside its graphs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    pub ir_version: i64,
    pub opsets: Vec<Opset>,
    pub producer_name: Text,
    pub producer_version: Text,
    pub domain: Text,
    pub model_version: Option<i64>,
    pub notes: Notes,
    pub training_info: Vec<super::Carried>,
    pub assumptions: Assumptions,
    /// What the rewrite in progress must fit. No file holds it.
    pub toolchain: super::Toolchain,
    /// Whether any weight came from an external file.
    pub had_external_data: bool,
    /// The file that the model was loaded from, whose weights saving must not harm.
    pub source: Option<std::path::PathBuf>,
}

/// An opset import. The default domain is empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Opset {
    pub domain: Text,
    pub version: i64,
}

/// A user's local function. Those of the `onnxprep` domain exist only in files.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub body: GraphId,
    pub opsets: Vec<Opset>,
    /// The attributes that have no default.
    pub parameters: Vec<Text>,
    pub defaults: Attributes,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GraphHeader {
    pub name: Text,
    pub notes: Notes,
}

/// What a graph belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Model,
    Function,
    Node(NodeId),
    /// Not yet attached to its node, or removed with it.
    Nobody,
}

#[derive(Clone)]
pub(super) struct GraphData {
    pub header: GraphHeader,
    pub owner: Owner,
    /// The version of the default domain in force, or 0 if it is not imported.
    pub opset: i64,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<Operand>,
    /// In order of creation. It may list values that have since been removed or moved elsewhere.
    pub weights: Vec<ValueId>,
}

/// A value as one reader holds it. `link` is the reader's index in the value's uses, so that a use
/// is removed in constant time however many there are.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: ValueId,
    pub link: u32,
}

/// All of a node but its edges.
#[derive(Clone, Debug)]
pub(crate) struct NodeSpec {
    pub op: Op,
    /// Set exactly where `op` is [`Op::Other`].
    pub foreign: Option<Arc<ForeignOp>>,
    pub name: Text,
    pub attributes: Attributes,
    pub alias: Option<Alias>,
    pub annotations: Option<Box<Annotations>>,
    pub notes: Option<Box<Notes>>,
}

impl NodeSpec {
    pub fn new(op: Op, attributes: Attributes) -> Self {
        NodeSpec {
            op,
            foreign: None,
            name: Text::EMPTY,
            attributes,
            alias: None,
            annotations: None,
            notes: None,
        }
    }
}

#[derive(Clone)]
pub(super) struct NodeData {
    pub spec: NodeSpec,
    /// `None` once the node is removed.
    pub graph: Option<GraphId>,
    pub inputs: SmallVec<[Option<Operand>; 3]>,
    pub outputs: SmallVec<[Option<ValueId>; 2]>,
    pub after: SmallVec<[OrderEdge; 2]>,
    pub before: SmallVec<[OrderEdge; 2]>,
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub(crate) enum Def {
    /// This output slot of this node.
    Node(NodeId, u32),
    /// A formal input of its graph.
    Input,
    /// An initializer.
    Weight(Tensor),
    /// An input with a default. The caller may override it, so its contents are not known.
    Overridable(Tensor),
    /// A sparse initializer, which may be listed as an input too.
    Sparse(Arc<SparseTensor>),
    /// Not yet given a producer, or removed.
    Nothing,
}

/// One place that reads a value. It may lie in a subgraph of the value's graph: a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    /// This input slot of this node.
    Input(NodeId, u32),
    /// This output of this graph.
    Output(GraphId, u32),
}

#[derive(Clone)]
pub(super) struct ValueData {
    pub name: Text,
    pub graph: GraphId,
    pub def: Def,
    pub facts: Facts,
    pub declared: Option<Box<Declaration>>,
    pub uses: SmallVec<[Use; 2]>,
    /// How many of `uses` are graph outputs.
    pub output_uses: u32,
}

impl Model {
    pub(crate) const MAIN: GraphId = GraphId(0);

    /// A model with an empty main graph.
    pub(crate) fn new(header: Header, main: GraphHeader) -> Self {
        let opset =
            header.opsets.iter().find(|opset| opset.domain.is_empty()).map_or(0, |opset| opset.version);
        let mut model = Model {
            header,
            functions: IndexMap::new(),
            graphs: PrimaryMap::new(),
            nodes: PrimaryMap::new(),
            values: PrimaryMap::new(),
            layout: Layout::default(),
            value_names: Names::default(),
            node_names: Names::default(),
        };
        model.add_graph(main, opset);
        model.graphs[Self::MAIN].owner = Owner::Model;
        model
    }

    pub(crate) fn functions(&self) -> &IndexMap<ForeignOp, Function> {
        &self.functions
    }

    /// The number of node ids ever given out, for sizing side tables.
    pub(crate) fn node_capacity(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a value of another graph was given the same name.
    pub(crate) fn is_value_name_shared(&self, value: ValueId) -> bool {
        self.value_names.is_shared(&self.values[value].name)
    }

    pub(crate) fn has_graph(&self, graph: GraphId) -> bool {
        self.graphs.get(graph).is_some_and(|graph| graph.owner != Owner::Nobody)
    }

    pub(crate) fn has_node(&self, node: NodeId) -> bool {
        self.nodes.get(node).is_some_and(|node| node.graph.is_some())
    }

    pub(crate) fn has_value(&self, value: ValueId) -> bool {
        self.values.get(value).is_some_and(|value| !matches!(value.def, Def::Nothing))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model").field("nodes", &self.main().nodes().count()).finish_non_exhaustive()
    }
}
