//! Finds the nodes whose sizes must stay hidden, lest the model stop loading.
//!
//! A runtime infers shapes through every subgraph when it loads a model, and refuses the model if a node
//! does not fit. A branch that is never taken may hold such a node, as long as the runtime cannot tell:
//!
//! ```text
//! x[n,3,4] -> Shape -> ... -> Tile -> If (never): Squeeze axis 2     loads: the Tile's shape is computed
//! x[n,3,4] ----- constant --> Tile -> If (never): Squeeze axis 2     does not load
//! ```
//!
//! The same happens after a node whose size the runtime infers wrongly. So nothing that leads to such a node
//! may reveal more than the original does.

use cranelift_entity::EntitySet;

use super::shapes;
use crate::ir::{Graph, Model, Node, NodeId, Op, Value};
use crate::ops;

/// A tensor of more elements is data, and no list of sizes.
const LONGEST_LIST: u64 = 128;

/// The nodes that lead to a node on which a runtime would give up if it knew more.
#[derive(Clone, Default)]
pub(crate) struct Hidden {
    nodes: EntitySet<NodeId>,
    /// What makes them hidden, as sentences for the user.
    pub causes: Vec<String>,
}

impl Hidden {
    /// For all that the model shows as it is.
    pub fn of(model: &Model) -> Self {
        let mut hidden = Hidden::for_disputes(model);
        hidden.add_failures(model, model);
        hidden
    }

    /// For the nodes that ONNX's inference gets wrong.
    pub fn for_disputes(model: &Model) -> Self {
        let mut hidden = Hidden::default();
        let mut misled = EntitySet::new();
        for node in model.main().with_subgraphs().into_iter().flat_map(Graph::nodes) {
            if ops::misleads_onnx(node) && !misled.contains(node.id()) {
                hidden.causes.push(format!("ONNX's shape inference may be wrong about {node}"));
                hidden.add(descendants(node, &mut misled));
            }
        }
        hidden
    }

    /// Adds what leads, in `model`, to the trouble that shows in `rewritten`, which was made from it.
    /// Returns whether that is anything new.
    pub fn add_revealed(&mut self, model: &Model, rewritten: &Model) -> bool {
        self.add_failures(model, rewritten) || self.add_disputes(model, rewritten)
    }

    /// For the subgraphs that cannot run.
    fn add_failures(&mut self, model: &Model, rewritten: &Model) -> bool {
        let count = self.causes.len();
        for failure in shapes::guarded_failures(rewritten) {
            let roots: Vec<Node> = match (failure.call, failure.guard) {
                (Some(call), _) => Vec::from_iter(model.get_node(call)),
                (None, Some(guard)) if model.has_graph(guard) => model.graph(guard).nodes().collect(),
                _ => continue,
            };
            if roots.iter().any(|root| !self.contains(root.id())) {
                let node = rewritten.node(failure.node);
                self.causes.push(format!("{node} is in a subgraph that cannot run: {}", failure.cause));
                self.add(roots);
            }
        }
        self.causes.len() > count
    }

    /// For the disputes that only `rewritten` has.
    fn add_disputes(&mut self, model: &Model, rewritten: &Model) -> bool {
        let found = Hidden::for_disputes(rewritten);
        let is_new = |node: &Node| found.contains(node.id()) && !self.contains(node.id());
        let roots: Vec<Node> = model.all_nodes().filter(is_new).collect();
        if roots.is_empty() {
            return false;
        }
        self.causes.extend(found.causes);
        self.add(roots);
        true
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes.contains(node)
    }

    /// Whether an edit of this node could reveal a size. Arithmetic on data reveals none.
    pub fn forbids(&self, node: Node) -> bool {
        let is_data = |value: Value| {
            let is_list = value.rank().is_none_or(|rank| rank <= 1)
                && value
                    .ty()
                    .count()
                    .and_then(|count| count.size())
                    .is_none_or(|count| count <= LONGEST_LIST);
            value.element().is_some() && !is_list
        };
        let is_harmless = || {
            let operands = node.inputs().flatten().filter(|input| !input.is_weight());
            let computes = !ops::only_moves(node.op()) && node.op() != Op::Other;
            computes && operands.chain(node.outputs().flatten()).all(is_data)
        };
        self.contains(node.id()) && !matches!(node.op(), Op::Constant | Op::Identity) && !is_harmless()
    }

    /// Adds these nodes, all that they hold or call, and all that they are computed from.
    fn add(&mut self, mut pending: Vec<Node>) {
        while let Some(node) = pending.pop() {
            if !self.nodes.insert(node.id()) {
                continue;
            }
            let body = node.callee().map(|callee| node.model().graph(callee.body));
            pending.extend(node.subgraphs().chain(body).flat_map(Graph::nodes));
            for value in node.inputs().flatten().chain(node.subgraphs().flat_map(Graph::outputs)) {
                let is_formal = value.producer().is_none() && !value.is_weight();
                pending.extend(if is_formal { value.graph().holder() } else { value.producer() });
            }
        }
    }
}

/// The node and all that is computed from it, but for those that were seen before.
fn descendants<'m>(node: Node<'m>, seen: &mut EntitySet<NodeId>) -> Vec<Node<'m>> {
    let (mut found, mut pending) = (Vec::new(), vec![node]);
    while let Some(node) = pending.pop() {
        if seen.insert(node.id()) {
            found.push(node);
            pending.extend(node.outputs().flatten().flat_map(Value::readers));
            pending.extend(node.graph().holder());
        }
    }
    found
}
