//! The `copy-merge` pass: joins device copies that share a producer, then those that share a first reader.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::context::{Context, Log};
use super::pass::{PassInfo, Phase};
use crate::analysis::placement::{self, Route};
use crate::edit::{Editor, Patch, copy_spec};
use crate::error::{EditError, Result};
use crate::ir::{Annotations, Graph, GraphId, Model, Node, NodeId, Op, ValueId};

const NAME: &str = "copy-merge";
/// Parts that stay out of a merge try again among themselves, this often at most.
const MOST_ROUNDS: usize = 8;

/// What the copies of one group have in common, besides their context.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Bond {
    Node(NodeId),
    Input(ValueId),
}

type FindBond = fn(Node) -> Option<Bond>;

const RULES: [(&str, FindBond); 2] = [("by-producer", common_producer), ("by-consumer", first_reader)];

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Arrange, run)],
    switches: &[RULES[0].0, RULES[1].0],
    ..PassInfo::new(NAME, "Merges device copies by producer and by consumer")
};

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let graphs = editor.model().main().with_subgraphs();
    let has_stages = |graph: &Graph| graph.nodes().any(|node| node.annotations().stage.is_some());
    let is_pipelined = cx.options.pipeline || graphs.iter().any(has_stages);
    for graph in graphs.into_iter().map(Graph::id).collect::<Vec<_>>() {
        for (rule, find_bond) in RULES.into_iter().filter(|(rule, _)| cx.options.runs_rule(NAME, rule)) {
            for group in groups(editor.model(), graph, find_bond) {
                let mut merger = Merger { editor, log: &mut cx.log, rule };
                if is_pipelined {
                    merger.refuse(group[0], "the stages run concurrently");
                } else {
                    merger.merge_group(group);
                }
            }
        }
    }
    Ok(())
}

fn common_producer(copy: Node) -> Option<Bond> {
    let mut bonds = copy.inputs().flatten().map(|input| match input.producer() {
        Some(producer) => Bond::Node(producer.id()),
        None => Bond::Input(input.id()),
    });
    let first = bonds.next()?;
    bonds.all(|bond| bond == first).then_some(first)
}

/// Only for single copies. The results of a subgraph are read by its holder, after all its nodes.
fn first_reader(copy: Node) -> Option<Bond> {
    if copy.outputs().len() != 1 {
        return None;
    }
    let first = copy.output(0)?.readers().min_by_key(|reader| reader.position());
    Some(Bond::Node(first.or(copy.graph().holder())?.id()))
}

/// The groups of two or more copies, each in the graph's order.
fn groups(model: &Model, graph: GraphId, find_bond: FindBond) -> Vec<Vec<NodeId>> {
    let mut groups: IndexMap<_, Vec<NodeId>, FxBuildHasher> = IndexMap::default();
    for copy in model.graph(graph).nodes().filter(|node| node.op() == Op::DeviceCopy) {
        if let Some(bond) = find_bond(copy) {
            groups.entry((bond, copy.annotations().context())).or_default().push(copy.id());
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

struct Merger<'a, 'm> {
    editor: &'a mut Editor<'m>,
    log: &'a mut Log,
    rule: &'static str,
}

impl Merger<'_, '_> {
    fn merge_group(&mut self, group: Vec<NodeId>) {
        let model = self.editor.model();
        let (excluded, mut parts): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|&part| model.node(part).annotations().excludes(NAME));
        excluded.into_iter().for_each(|part| self.refuse(part, "it excludes this pass"));
        for _ in 0..MOST_ROUNDS {
            let Some((&first, others)) = parts.split_first() else { return };
            let mut left_out = Vec::new();
            let merged = self.absorb(first, others, &mut left_out);
            if merged != first {
                self.log.made(self.rule, self.editor.model().node(merged));
            }
            parts = left_out;
        }
    }

    /// Merges into `merged` each part that closes no cycle, and gives the result. Halving finds the others.
    fn absorb(&mut self, merged: NodeId, parts: &[NodeId], left_out: &mut Vec<NodeId>) -> NodeId {
        if parts.is_empty() {
            return merged;
        }
        match (self.merge(&[&[merged], parts].concat()), parts) {
            (Ok(merged), _) => merged,
            (Err(reason), &[part]) => {
                self.refuse(part, reason);
                left_out.push(part);
                merged
            }
            (Err(_), _) => {
                let (first, second) = parts.split_at(parts.len() / 2);
                let merged = self.absorb(merged, first, left_out);
                self.absorb(merged, second, left_out)
            }
        }
    }

    fn merge(&mut self, ids: &[NodeId]) -> Result<NodeId, EditError> {
        let parts: Vec<Node> = ids.iter().map(|&id| self.editor.model().node(id)).collect();
        let members: FxHashSet<&NodeId> = ids.iter().collect();
        if parts.iter().flat_map(|part| part.after()).any(|edge| members.contains(&edge.node)) {
            return Err(EditError::Forbidden("a constraint orders it against another part".to_owned()));
        }
        let routes: Vec<Route> = parts.iter().flat_map(|&part| placement::routes(part)).collect();
        let ends = routes.iter().map(|route| (route.source, route.destination));
        let mut patch = Patch::new(parts[0].graph());
        parts.iter().for_each(|&part| patch.replace(part));
        let inputs = routes.iter().map(|route| Some(route.input.into()));
        let merged = patch.add_spec(copy_spec(ends, joined_annotations(&parts)?), inputs);
        routes.iter().enumerate().for_each(|(slot, route)| patch.write(merged.output(slot), route.output));
        Ok(self.editor.apply(patch)?.order[0])
    }

    fn refuse(&mut self, copy: NodeId, reason: impl std::fmt::Display) {
        self.log.refused(self.rule, self.editor.model().node(copy), reason);
    }
}

/// A copy's devices are in its attributes, so a device annotation keeps no parts apart.
fn joined_annotations(parts: &[Node]) -> Result<Annotations, EditError> {
    let of = |part: &Node| Annotations { device: None, ..part.annotations().clone() };
    let joined = parts[1..].iter().try_fold(of(&parts[0]), |joined, part| joined.joined(&of(part)));
    joined.map_err(|setting| EditError::Forbidden(format!("the copies have different {setting}")))
}
