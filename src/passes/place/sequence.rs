//! States the main graph, in some order, as the plain numbers that the partition works on.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::roles::{Role, Roles};
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::analysis::storage::Storage;
use crate::ir::{Def, Graph, Node, NodeId, Op, Value, ValueId};
use crate::ops::Target;
use crate::solve::partition::{Item, Kind, Sequence, Step};

/// The toll of a value without a known rank or size, which makes a poor input for a stage.
const UNSIZED_TOLL: u64 = 1 << 36;
/// The attention that reads a cache follows its update within this many steps.
const MOST_CACHE_STEPS: usize = 64;

/// The orders worth cutting. The file's order follows a model's layers. Depth first from the outputs keeps
/// parallel branches apart, where the file interleaves them. In both, what is recomputed comes late.
pub(super) fn orders<'m>(graph: Graph<'m>, roles: &Roles) -> Vec<Vec<Node<'m>>> {
    let as_in_file = graph.nodes().filter(|&node| matches!(roles.get(node), Role::Step | Role::Follows(_)));
    let from_outputs = graph.outputs().filter_map(Value::producer);
    let mut orders = vec![depth_first(graph, as_in_file), depth_first(graph, from_outputs)];
    orders.dedup();
    orders
}

/// Each node right after what it needs: the goals in turn, and then all other nodes.
fn depth_first<'m>(graph: Graph<'m>, goals: impl Iterator<Item = Node<'m>>) -> Vec<Node<'m>> {
    let (mut order, mut seen, mut stack) = (Vec::new(), EntitySet::new(), Vec::new());
    for goal in goals.chain(graph.nodes()) {
        stack.push((goal, false));
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready {
                order.push(node);
            } else if seen.insert(node.id()) {
                stack.push((node, true));
                let start = stack.len();
                stack.extend(node.predecessors().map(|earlier| (earlier, false)));
                stack[start..].reverse();
            }
        }
    }
    order
}

pub(super) struct Measures<'a, 'm> {
    pub graph: Graph<'m>,
    pub roles: &'a Roles,
    pub sizes: &'a Sizes,
    pub storage: &'a Storage,
}

impl<'m> Measures<'_, 'm> {
    /// One step for each node of the order that has that role.
    pub fn sequence(&self, order: &[Node<'m>]) -> Sequence {
        let (mut steps, mut live) = (Vec::new(), 0);
        let mut index: SecondaryMap<NodeId, u32> = SecondaryMap::new();
        for (&node, bytes) in order.iter().zip(self.live_bytes(order)) {
            live = bytes.max(live);
            if self.roles.is_step(node) {
                index[node.id()] = steps.len() as u32;
                steps.push(Step { pin: self.pin(node), live: std::mem::take(&mut live), is_glued: false });
            }
        }
        let (mut items, mut glue_until) = (Vec::new(), vec![0; steps.len()]);
        for (value, touches) in self.touches(order, &index) {
            if let Some((&first, &last)) = touches.first().zip(touches.last()) {
                let is_near = (last - first) as usize <= MOST_CACHE_STEPS;
                if is_near && is_cache(value) || Target::of(self.graph).copier(value).is_none() {
                    glue_until[first as usize] = last.max(glue_until[first as usize]);
                }
                items.push(self.item(value, touches));
            }
        }
        let mut reach = 0;
        for (position, step) in steps.iter_mut().enumerate().skip(1) {
            reach = glue_until[position - 1].max(reach);
            step.is_glued = position <= reach as usize;
        }
        Sequence { steps, items }
    }

    /// The bytes on all devices together, while each node runs.
    fn live_bytes(&self, order: &[Node<'m>]) -> Vec<u64> {
        let liveness = Liveness::in_order(self.graph, order.to_vec(), self.storage);
        let mut totals = vec![0u64; order.len()];
        for device in liveness.peaks().map(|peak| peak.device) {
            totals
                .iter_mut()
                .zip(liveness.by_step(device))
                .for_each(|(total, own)| *total = total.saturating_add(own));
        }
        totals
    }

    /// A node whose subgraph holds a placed node joins it there.
    fn pin(&self, node: Node) -> Option<u32> {
        if node.op() == Op::DeviceCopy {
            return Some(self.sizes.placement.node(node));
        }
        let mut inner = node.subgraphs().flat_map(Graph::with_subgraphs).flat_map(Graph::nodes);
        node.annotations().device.or_else(|| inner.find_map(|node| node.annotations().device))
    }

    /// Each value, with the steps that make it or need it. Weights in a subgraph count for its holder.
    fn touches(&self, order: &[Node<'m>], index: &SecondaryMap<NodeId, u32>) -> Vec<(Value<'m>, Vec<u32>)> {
        let mut touches: SecondaryMap<ValueId, Vec<u32>> = SecondaryMap::new();
        for &node in order {
            let step = match self.roles.get(node) {
                Role::Step => index[node.id()],
                Role::Follows(leader) => index[*leader],
                Role::Weight | Role::Recomputed(_) => continue,
            };
            let inner = node.subgraphs().flat_map(Graph::with_subgraphs).flat_map(Graph::values);
            let own = node.outputs().flatten().chain(inner.filter(|value| value.is_weight())).map(Value::id);
            own.chain(node.reads().flat_map(|value| self.roles.sources(value)))
                .for_each(|id| touches[id].push(step));
        }
        let model = self.graph.model();
        let touched = touches.iter_mut().filter(|(_, steps)| !steps.is_empty()).map(|(id, steps)| {
            steps.sort_unstable();
            steps.dedup();
            (model.value(id), std::mem::take(steps))
        });
        touched.collect()
    }

    fn item(&self, value: Value, steps: Vec<u32>) -> Item {
        let size = self.sizes.bytes(value);
        let (kind, bytes, toll) = match value.def() {
            _ if value.is_weight() => (Kind::Weight, value.stored_bytes(), 0),
            Def::Input => (Kind::Input, size.unwrap_or(0), size.unwrap_or(UNSIZED_TOLL)),
            _ => (Kind::Made, size.unwrap_or(0), size.unwrap_or(UNSIZED_TOLL)),
        };
        Item { kind, bytes, toll, steps, is_output: value.is_output() }
    }
}

/// Whether the value is an input of the model with new entries, and goes out again: a key-value cache.
fn is_cache(value: Value) -> bool {
    let updates = |node: Node| {
        matches!(node.op(), Op::Concat | Op::TensorScatter | Op::ScatterND | Op::ScatterElements)
            && node.input(0).is_some_and(|past| matches!(past.def(), Def::Input))
    };
    value.is_output() && value.producer().is_some_and(updates)
}
