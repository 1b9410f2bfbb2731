//! Finds the floats whose last bit matters, because a step would turn it into a whole one.
//!
//! A step is a size, an index, a rounding or a comparison. 100 * 1.3 * 0.9 is 117 in single precision, and
//! 100 * 1.17 is just below, so two scales before a `Floor` must stay two.
//!
//! ```text
//! x -> Conv -> BatchNormalization -> Relu -> Conv -> Mul -> Sigmoid -> Greater
//!      `---------- may be fused ---------'   `---- stay as they are ---'
//! ```
//!
//! The walk goes back from each step by every path, and ends after the first operator that adds up many
//! floats. No runtime promises the last bit of such a sum, so nothing before it can be relied on either.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::ir::{Def, ElementType, Graph, GraphId, Model, Node, NodeId, Op, Value, ValueId};
use crate::ops;

pub(crate) struct Exactness {
    exact: EntitySet<ValueId>,
    /// The calls of each function, by its body.
    calls: FxHashMap<GraphId, Vec<NodeId>>,
}

impl Exactness {
    pub fn of(model: &Model) -> Self {
        let mut exactness = Exactness { exact: EntitySet::new(), calls: FxHashMap::default() };
        if !model.functions().is_empty() {
            for node in model.all_nodes() {
                if let Some(callee) = node.callee() {
                    exactness.calls.entry(callee.body).or_default().push(node.id());
                }
            }
        }
        model.all_nodes().for_each(|node| exactness.add_node(node));
        exactness
    }

    pub fn contains(&self, value: ValueId) -> bool {
        self.exact.contains(value)
    }

    /// Takes in a node that is new, or that reads other values now.
    pub fn add_node(&mut self, node: Node) {
        for (slot, input) in node.inputs().enumerate() {
            if let Some(input) = input.filter(|&input| may_be_float(input) && ops::is_step(node, slot)) {
                self.add_value(input);
            }
        }
        for output in node.outputs().flatten() {
            if self.contains(output.id()) {
                self.sources(output).into_iter().for_each(|source| self.add_value(source));
            }
        }
    }

    /// Marks the value, and all that passes its last bit on to it.
    pub fn add_value(&mut self, value: Value) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if may_be_float(value) && self.exact.insert(value.id()) {
                pending.extend(self.sources(value));
            }
        }
    }

    fn sources<'m>(&self, value: Value<'m>) -> Vec<Value<'m>> {
        let model = value.model();
        match *value.def() {
            Def::Node(producer, slot) => sources_of_result(model.node(producer), slot as usize),
            Def::Input if !value.graph().is_main() => {
                let graph = value.graph();
                let slot = graph.inputs().position(|input| input == value).unwrap_or(0);
                match graph.holder() {
                    Some(holder) => carried_into(holder, graph, slot),
                    None => {
                        let calls = self.calls.get(&graph.id()).into_iter().flatten();
                        calls.filter_map(|&call| model.get_node(call)?.input(slot)).collect()
                    }
                }
            }
            _ => Vec::new(),
        }
    }
}

fn may_be_float(value: Value) -> bool {
    !value.element().is_some_and(|element| element.is_integer() || element == ElementType::Bool)
}

fn sources_of_result(node: Node<'_>, slot: usize) -> Vec<Value<'_>> {
    if let Some(callee) = node.callee() {
        return Vec::from_iter(node.model().graph(callee.body).output(slot));
    }
    if !node.has_subgraphs() {
        return if ops::sums(node) { Vec::new() } else { node.inputs().flatten().collect() };
    }
    match node.op() {
        Op::If | Op::SequenceMap => node.subgraphs().filter_map(|body| body.output(slot)).collect(),
        // Without an iteration, a carried value is what it started as.
        Op::Loop => node.subgraphs().flat_map(|body| carried_into(node, body, slot + 2)).collect(),
        Op::Scan => node.subgraphs().flat_map(|body| carried_into(node, body, slot)).collect(),
        _ => node.inputs().flatten().chain(node.subgraphs().flat_map(Graph::outputs)).collect(),
    }
}

/// What a formal input of a body can be: the holder's input, or a result of the iteration before.
fn carried_into<'m>(holder: Node<'m>, body: Graph<'m>, slot: usize) -> Vec<Value<'m>> {
    // A `Loop`'s body takes the counter, and gives none. The oldest `Scan` takes lengths, and passes none on.
    let result = slot.checked_sub(usize::from(holder.op() == Op::Loop));
    let start = slot + holder.inputs().len().saturating_sub(body.inputs().len());
    holder.input(start).into_iter().chain(result.and_then(|result| body.output(result))).collect()
}
