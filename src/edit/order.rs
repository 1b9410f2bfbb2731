//! Finds where a patch's nodes go, or the cycle that it would make.
//!
//! The layout is always a valid order. So only an edge that points backwards needs a search, and only
//! among the nodes between its ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::patch::{NodeKey, Source};
use super::resolve::Resolved;
use crate::error::EditError;
use crate::ir::{Graph, GraphId, Model, Node, NodeId, Use, ValueId, Why};

/// Nodes to lay out one after another in `graph`, after `previous` or at the start.
pub(super) struct Run {
    pub graph: GraphId,
    pub previous: Option<NodeId>,
    pub nodes: Vec<NodeKey>,
}

#[derive(Clone, Copy)]
struct Arc {
    from: NodeKey,
    to: NodeKey,
    is_constraint: bool,
}

/// The run for the patch's graph, then one for each outer graph in which nodes must move.
pub(super) fn arrange(model: &Model, patch: &Resolved) -> Result<Vec<Run>, EditError> {
    let graph = model.graph(patch.graph);
    let (arcs, captured) = new_arcs(graph, patch);
    let new_nodes = (0..patch.nodes.len()).map(NodeKey::New).collect();
    let mut runs = vec![arrange_graph(graph, patch, new_nodes, arcs)?];
    for holder in graph.scopes().filter_map(Graph::holder) {
        let late = captured
            .iter()
            .filter(|node| node.graph() == holder.graph() && node.position() >= holder.position());
        let to = NodeKey::Existing(holder.id());
        let arcs: Vec<Arc> =
            late.map(|node| Arc { from: NodeKey::Existing(node.id()), to, is_constraint: false }).collect();
        if !arcs.is_empty() {
            runs.push(arrange_graph(holder.graph(), patch, Vec::new(), arcs)?);
        }
    }
    Ok(runs)
}

/// The dependencies that the patch adds within its graph, and the outer nodes whose outputs it reads.
fn new_arcs<'m>(graph: Graph<'m>, patch: &Resolved) -> (Vec<Arc>, Vec<Node<'m>>) {
    let model = graph.model();
    let written: FxHashMap<ValueId, Source> = patch.written.iter().copied().collect();
    let mut captured = Vec::new();
    let mut producer = |source: Source| {
        let source =
            if let Source::Value(id) = source { written.get(&id).copied().unwrap_or(source) } else { source };
        match source {
            Source::Output(target, _) => Some(target),
            Source::Constant(_) => None,
            Source::Value(id) => {
                let node = model.value(id).producer()?;
                captured.extend(Some(node).filter(|node| node.graph() != graph));
                (node.graph() == graph).then(|| NodeKey::Existing(node.id()))
            }
        }
    };
    let mut arcs: Vec<Arc> =
        patch.constraints.iter().map(|&(from, to)| Arc { from, to, is_constraint: true }).collect();
    let data = |from, to| Arc { from, to, is_constraint: false };
    for (index, inputs) in patch.inputs.iter().enumerate() {
        arcs.extend(
            inputs.iter().flatten().filter_map(|&source| Some(data(producer(source)?, NodeKey::New(index)))),
        );
    }
    arcs.extend(
        patch
            .rewired
            .iter()
            .filter_map(|&(node, _, source)| Some(data(producer(source)?, NodeKey::Existing(node)))),
    );
    let rewired = rewired_slots(patch);
    for &(value, source) in patch.written.iter().chain(&patch.redirected) {
        let Some(from) = producer(source) else { continue };
        let kept = model.value(value).uses().iter().filter(
            |site| !matches!(site, Use::Input(node, slot) if rewired.contains(&(*node, *slot as usize))),
        );
        arcs.extend(
            kept.filter_map(|&site| graph.reader_of(site))
                .map(|reader| data(from, NodeKey::Existing(reader.id()))),
        );
    }
    (arcs, captured)
}

fn rewired_slots(patch: &Resolved) -> FxHashSet<(NodeId, usize)> {
    patch.rewired.iter().map(|&(node, slot, _)| (node, slot)).collect()
}

fn arrange_graph(
    graph: Graph,
    patch: &Resolved,
    mut nodes: Vec<NodeKey>,
    mut arcs: Vec<Arc>,
) -> Result<Run, EditError> {
    let model = graph.model();
    let existing = |target| if let NodeKey::Existing(id) = target { Some(model.node(id)) } else { None };
    let ends = arcs.iter().map(|arc| (existing(arc.from), existing(arc.to)));
    let unsettled =
        ends.filter(|(from, to)| from.zip(*to).is_none_or(|(from, to)| from.position() >= to.position()));
    let latest_source = unsettled.clone().filter_map(|(from, _)| from).max_by_key(|node| node.position());
    let earliest_reader = unsettled.filter_map(|(_, to)| to).min_by_key(|node| node.position());

    let previous = match (latest_source, earliest_reader) {
        (Some(last), Some(first)) if last.position() >= first.position() => {
            let window: Vec<Node> =
                std::iter::successors(Some(first), |node| node.next().filter(|_| *node != last)).collect();
            arcs.extend(lasting_arcs(&window, patch));
            nodes.extend(window.iter().map(|node| NodeKey::Existing(node.id())));
            first.previous()
        }
        _ => {
            let latest = earliest_reader.map_or(graph.last_node(), Node::previous);
            let replaced = patch.replaced.first().map(|&id| model.node(id));
            let wish = replaced
                .into_iter()
                .chain(latest_source)
                .max_by_key(|node| node.position())
                .filter(|_| replaced.is_some());
            wish.filter(|wish| earliest_reader.is_none_or(|reader| wish.position() < reader.position()))
                .or(latest)
        }
    };
    let nodes = sort(&nodes, &arcs)
        .map_err(|cycle| EditError::Cycle(cycle.iter().map(|&node| patch.label(model, node)).collect()))?;
    Ok(Run { graph: graph.id(), previous: previous.map(Node::id), nodes })
}

/// The present dependencies of these nodes that the patch leaves as they are.
fn lasting_arcs(window: &[Node], patch: &Resolved) -> Vec<Arc> {
    let handed: FxHashSet<ValueId> =
        patch.written.iter().chain(&patch.redirected).map(|&(value, _)| value).collect();
    let rewired = rewired_slots(patch);
    let mut arcs = Vec::new();
    for &node in window {
        let to = NodeKey::Existing(node.id());
        let inputs = node.inputs().enumerate().filter(|&(slot, _)| !rewired.contains(&(node.id(), slot)));
        let read = inputs.filter_map(|(_, input)| input).chain(node.captures());
        let producers =
            read.filter(|value| !handed.contains(&value.id())).filter_map(|value| value.producer());
        arcs.extend(producers.map(|producer| Arc {
            from: NodeKey::Existing(producer.id()),
            to,
            is_constraint: false,
        }));
        // Derived constraints go with the aliases, before any patch is applied.
        let constraints = node.after().iter().filter(|edge| edge.why == Why::User);
        arcs.extend(constraints.map(|edge| Arc {
            from: NodeKey::Existing(edge.node),
            to,
            is_constraint: true,
        }));
    }
    arcs
}

/// Kahn's algorithm, with ties in the order given. Arcs from or to other nodes are ignored.
fn sort(nodes: &[NodeKey], arcs: &[Arc]) -> Result<Vec<NodeKey>, Vec<NodeKey>> {
    let index: FxHashMap<NodeKey, usize> = nodes.iter().copied().zip(0..).collect();
    let inner =
        arcs.iter().filter_map(|arc| Some((*index.get(&arc.from)?, *index.get(&arc.to)?, arc.is_constraint)));
    let mut inner: Vec<(usize, usize, bool)> = inner.collect();
    inner.sort_unstable();
    let mut waiting = vec![0usize; nodes.len()];
    inner.iter().for_each(|&(_, to, _)| waiting[to] += 1);
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&node| waiting[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(nodes[node]);
        let leaving =
            inner[inner.partition_point(|arc| arc.0 < node)..].iter().take_while(|arc| arc.0 == node);
        for &(_, to, _) in leaving {
            waiting[to] -= 1;
            ready.extend((waiting[to] == 0).then_some(Reverse(to)));
        }
    }
    match waiting.iter().position(|&count| count > 0) {
        None => Ok(order),
        Some(stuck) => {
            Err(cycle_above(stuck, &inner, &waiting).into_iter().map(|node| nodes[node]).collect())
        }
    }
}

/// Walks back from a node that never became ready. If a constraint is on the cycle, it closes it.
fn cycle_above(stuck: usize, arcs: &[(usize, usize, bool)], waiting: &[usize]) -> Vec<usize> {
    let blocked = arcs.iter().filter(|arc| waiting[arc.0] > 0);
    let blocker: FxHashMap<usize, (usize, bool)> =
        blocked.map(|&(from, to, is_constraint)| (to, (from, is_constraint))).collect();
    let back = |from: usize| std::iter::successors(Some(from), |node| Some(blocker[node].0));
    let on_cycle = back(stuck).nth(waiting.len()).expect("every stuck node has a blocker");
    let start = back(on_cycle).take(waiting.len()).find(|node| blocker[node].1).unwrap_or(on_cycle);
    let mut cycle = vec![start];
    cycle.extend(back(start).skip(1).take_while(|&node| node != start));
    cycle.push(start);
    cycle.reverse();
    cycle
}
