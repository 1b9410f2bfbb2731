//! Merges nodes that give the same values, in one ordered walk of a graph and its subgraphs.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::Log;
use crate::edit::{Editor, Patch};
use crate::ir::{Graph, GraphId, Node, NodeId, Op};

/// Bounds the comparisons for one node, where many have one fingerprint and must stay apart.
const MOST_COLLISIONS: usize = 64;

/// What makes two nodes the same.
pub(super) struct Equivalence {
    pub rule: &'static str,
    /// Equal for equivalent nodes. `None` for a node that is never merged.
    pub fingerprint: fn(Node) -> Option<u64>,
    /// Whether the first node gives all that the second does, slot by slot.
    pub stands_for: fn(Node, Node) -> bool,
}

/// Readers move before they are looked at, so whole chains are merged in one walk. Does nothing for a subgraph,
/// which the walk of its root covers.
pub(super) fn merge(editor: &mut Editor, root: GraphId, log: &mut Log, equivalence: &Equivalence) {
    if editor.model().graph(root).holder().is_some() {
        return;
    }
    let mut seen: FxHashMap<u64, SmallVec<[NodeId; 1]>> = FxHashMap::default();
    let mut pending: Vec<NodeId> = editor.model().graph(root).node_ids();
    pending.reverse();
    while let Some(id) = pending.pop() {
        let model = editor.model();
        let Some(node) = model.get_node(id) else { continue };
        pending.extend(node.subgraphs().flat_map(|body| body.node_ids().into_iter().rev()));
        // An output that has a duplicate is left as an `Identity`, which must not be merged in turn.
        let is_candidate = node.op() != Op::Identity && !node.annotations().excludes(log.pass);
        let Some(print) = is_candidate.then(|| (equivalence.fingerprint)(node)).flatten() else { continue };
        let earlier = seen.entry(print).or_default();
        earlier.retain(|first| model.get_node(*first).is_some_and(|first| sees(node.graph(), first)));
        let equals = earlier.iter().map(|&first| model.node(first));
        let equals = equals.filter(|&first| (equivalence.stands_for)(first, node));
        let best =
            equals.map(|first| (first.id(), obstacle(first, node))).min_by_key(|found| found.1.is_some());
        let at = if best.is_some() && log.explains() { node.to_string() } else { String::new() };
        match best.map(|(first, obstacle)| obstacle.map_or_else(|| absorb(editor, first, id), Err)) {
            Some(Ok(())) => {
                log.made(equivalence.rule, at);
                continue;
            }
            Some(Err(reason)) => log.refused(equivalence.rule, at, reason),
            None => {}
        }
        if earlier.len() < MOST_COLLISIONS {
            earlier.push(id);
        }
    }
}

fn sees(graph: Graph, earlier: Node) -> bool {
    graph.scopes().any(|scope| scope == earlier.graph())
}

fn obstacle(first: Node, second: Node) -> Option<String> {
    if let Err(setting) = first.annotations().joined(second.annotations()) {
        return Some(format!("it and its duplicate have different {setting}"));
    }
    let crossed = second.graph().scopes().take_while(|scope| *scope != first.graph());
    let mut involved = crossed.filter_map(Graph::holder).chain([first, second]);
    (first.graph() != second.graph() && involved.any(|node| !node.annotations().is_empty()))
        .then(|| "its duplicate is in an outer graph, and annotations lie between them".to_owned())
}

fn absorb(editor: &mut Editor, first: NodeId, second: NodeId) -> Result<(), String> {
    let (kept, duplicate) = (editor.model().node(first), editor.model().node(second));
    let joined = kept.annotations().joined(duplicate.annotations())?;
    let mut patch = Patch::replacing(duplicate);
    for (old, new) in duplicate.outputs().zip(kept.outputs()) {
        if let Some((old, new)) = old.zip(new) {
            patch.redirect(old, new);
        }
    }
    editor.apply(patch).map_err(|error| error.to_string())?;
    editor.take_over_annotations(first, joined);
    Ok(())
}
