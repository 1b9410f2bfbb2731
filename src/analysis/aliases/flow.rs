//! One graph with its nodes and values numbered from 0.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::sizes::Sizes;
use crate::ir::{Graph, Node, NodeId, Op, Value, ValueId};
use crate::solve::order::{Buffer, Lists};

/// What a tensor of unknown rank is taken to hold, so that it is not worth nothing.
const UNKNOWN_BYTES: u64 = 4096;

pub(super) struct Flow<'m> {
    pub graph: Graph<'m>,
    pub nodes: Vec<Node<'m>>,
    /// The graph's own values but for weights: the inputs, then the outputs of each node.
    pub values: Vec<Value<'m>>,
    /// Of each value, true or nominal.
    pub bytes: Vec<u64>,
    /// For each node, those that data or a constraint puts directly before it.
    pub after: Lists,
    /// For each node, the values whose contents it or its subgraphs read.
    pub reads: Lists,
    numbers: FxHashMap<ValueId, u32>,
}

impl<'m> Flow<'m> {
    pub fn new(graph: Graph<'m>, nodes: Vec<Node<'m>>, sizes: &Sizes) -> Self {
        let results = nodes.iter().flat_map(|node| node.outputs().flatten());
        let values: Vec<Value> = graph.inputs().chain(results).filter(|value| !value.is_weight()).collect();
        let numbers: FxHashMap<ValueId, u32> = values.iter().map(|value| value.id()).zip(0..).collect();
        let node_numbers: FxHashMap<NodeId, u32> = nodes.iter().map(|node| node.id()).zip(0..).collect();
        let (mut after, mut reads) = (Lists::default(), Lists::default());
        for node in &nodes {
            let read: SmallVec<[Value; 4]> = node.reads().collect();
            let producers = read.iter().filter_map(|value| Some(value.producer()?.id()));
            let earlier = producers.chain(node.after().iter().map(|edge| edge.node));
            after.push_set(earlier.filter_map(|first| node_numbers.get(&first).copied()));
            let contents = read.iter().filter(|_| !matches!(node.op(), Op::Shape | Op::Size));
            reads.push_set(contents.filter_map(|value| numbers.get(&value.id()).copied()));
        }
        let size = |&value: &Value| sizes.bytes(value).unwrap_or(UNKNOWN_BYTES).min(Buffer::LARGEST);
        Flow { graph, nodes, bytes: values.iter().map(size).collect(), values, after, reads, numbers }
    }

    pub fn node(&self, number: u32) -> Node<'m> {
        self.nodes[number as usize]
    }

    pub fn value(&self, number: u32) -> Value<'m> {
        self.values[number as usize]
    }

    /// `None` for a weight or a captured value.
    pub fn number(&self, value: Value) -> Option<u32> {
        self.numbers.get(&value.id()).copied()
    }

    /// The inputs that belong to the caller.
    pub fn lent_inputs(&self) -> impl Iterator<Item = u32> {
        let is_lent = self.graph.is_main() && !self.graph.model().header.assumptions.donate_inputs;
        self.graph.inputs().filter(move |_| is_lent).filter_map(|input| self.number(input))
    }
}
