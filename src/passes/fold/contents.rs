//! Computes shape tensors with fewer nodes, where inference knows their elements as expressions.

use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::edit::{Editor, Patch, Wire};
use crate::ir::{Attributes, Contents, Dim, ElementType, Node, NodeId, Op, Tensor, Value, ValueId};
use crate::ops::Target;
use crate::passes::common_subexpressions::{self, Equivalence};
use crate::passes::rules::{Action, Edited, Rule};

/// How many values above a node are looked at for a shorter way.
const SEARCH_WIDTH: usize = 32;

const SAME_CONTENTS: Equivalence = Equivalence {
    rule: "same-contents",
    fingerprint: |node| Some(FxBuildHasher.hash_one(expressions(node)?)),
    stands_for: |first, second| first.output(0).map(Value::facts) == second.output(0).map(Value::facts),
};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "shorten",
        summary: "A chain that picks sizes from a shape becomes one `Shape` or `Gather`, or both",
        action: Action::Edit(&[], shorten),
    },
    Rule {
        name: SAME_CONTENTS.rule,
        summary: "Shape tensors that are provably equal are computed once",
        action: Action::Graph(|editor, graph, log| {
            common_subexpressions::merge(editor, graph, log, &SAME_CONTENTS)
        }),
    },
];

/// The elements of a plain node's only output, if each is known and some are not numbers.
fn expressions(node: Node<'_>) -> Option<&[Dim]> {
    let elements = symbolic(node.output(0)?)?;
    let is_plain = node.outputs().len() == 1
        && !node.has_subgraphs()
        && !matches!(node.op(), Op::Other | Op::DeviceCopy);
    (is_plain && !elements.iter().any(Dim::is_unknown)).then_some(elements)
}

fn symbolic(value: Value<'_>) -> Option<&[Dim]> {
    if let Contents::Symbolic(elements) = &value.facts().contents { Some(elements) } else { None }
}

/// Another way to a value: from `source`, perhaps its shape, and of that perhaps some elements.
struct Route<'m> {
    source: Value<'m>,
    shape_range: Option<std::ops::Range<usize>>,
    picks: Option<Tensor>,
}

fn shorten(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let patch = follow(shortest_route(node)?, node)?;
    Some(editor.apply(patch).map_err(|error| error.to_string()).map(|applied| {
        // A late `Shape` would keep its tensor alive.
        for &new in &applied.order {
            if editor.model().node(new).op() == Op::Shape {
                editor.hoist_node(new);
            }
        }
        applied.order
    }))
}

/// The route that removes most nodes, if any removes more than it adds.
fn shortest_route(node: Node<'_>) -> Option<Route<'_>> {
    let (wanted, output) = (expressions(node)?, node.output(0)?);
    if freed_nodes(node, None).len() < 2 {
        return None;
    }
    let routes = ancestors(node)
        .flat_map(|source| [by_picking(source, output, wanted), by_shape(source, output, wanted)]);
    let routes = routes.flatten().filter_map(|route| {
        let added = usize::from(route.shape_range.is_some()) + usize::from(route.picks.is_some());
        let removed = freed_nodes(node, Some(route.source));
        let saved = removed.len().checked_sub(added)?;
        // A tensor that is made only to be measured is worth as many small nodes.
        let makes_data = |&id: &NodeId| node.model().node(id).output(0).is_some_and(is_data);
        (saved > 0 || removed.iter().any(makes_data)).then_some((std::cmp::Reverse(saved), route))
    });
    routes.min_by_key(|(saved, _)| *saved).map(|(_, route)| route)
}

fn is_data(value: Value) -> bool {
    value.rank() > Some(1) && value.facts().contents == Contents::Unknown
}

fn follow(route: Route, node: Node) -> Option<Patch> {
    let mut patch = Patch::replacing(node);
    let mut result = Wire::from(route.source);
    if let Some(range) = route.shape_range {
        let mut attributes = Attributes::default();
        if Some(range.len()) != route.source.rank() {
            attributes = attributes.with("start", range.start as i64).with("end", range.end as i64);
        }
        result = patch.add(Op::Shape, [result], attributes);
    }
    if let Some(picks) = route.picks {
        let picks = patch.add_constant(picks);
        result = patch.add(Op::Gather, [result, picks], Attributes::default());
    }
    patch.redirect(node.output(0)?, result);
    Some(patch)
}

fn by_picking<'m>(source: Value<'m>, output: Value, wanted: &[Dim]) -> Option<Route<'m>> {
    let offered = symbolic(source)?;
    if source.element() != output.element() {
        return None;
    }
    if source.facts() == output.facts() && !output.is_output() {
        return Some(Route { source, shape_range: None, picks: None });
    }
    let picks = positions(offered, output, wanted)?;
    (source.rank() == Some(1)).then_some(Route { source, shape_range: None, picks: Some(picks) })
}

fn by_shape<'m>(source: Value<'m>, output: Value, wanted: &[Dim]) -> Option<Route<'m>> {
    // Capturing an outer tensor would keep it alive until the subgraph has run.
    if output.element() != Some(ElementType::Int64) || source.graph() != output.graph() {
        return None;
    }
    let shape = source.shape()?;
    let may_cut = Target::of(output.graph()).has_attribute(Op::Shape, "start") || wanted.len() == shape.len();
    let start = shape.windows(wanted.len().max(1)).position(|run| run == wanted);
    Some(match start {
        Some(start) if may_cut && output.rank() == Some(1) => {
            Route { source, shape_range: Some(start..start + wanted.len()), picks: None }
        }
        _ => Route {
            source,
            shape_range: Some(0..shape.len()),
            picks: Some(positions(shape, output, wanted)?),
        },
    })
}

/// The indices with which a `Gather` of `offered` gives the output.
fn positions(offered: &[Dim], output: Value, wanted: &[Dim]) -> Option<Tensor> {
    let indices =
        wanted.iter().map(|size| offered.iter().position(|other| other == size).map(|index| index as i64));
    Tensor::new(&output.ty().fixed_shape()?, indices.collect::<Option<_>>()?)
}

/// The values that the node is computed from, nearest first.
fn ancestors(node: Node<'_>) -> impl Iterator<Item = Value<'_>> {
    let mut found: IndexSet<ValueId, FxBuildHasher> = IndexSet::default();
    let (mut reader, mut visited) = (Some(node), 0);
    loop {
        let inputs = reader.into_iter().flat_map(|reader| reader.inputs().take(SEARCH_WIDTH).flatten());
        found.extend(inputs.filter(|input| input.constant().is_none()).map(Value::id));
        if found.len() >= SEARCH_WIDTH {
            break;
        }
        let Some(&next) = found.get_index(visited) else { break };
        // Reaching past a node with annotations could cross to another device.
        reader = node
            .model()
            .value(next)
            .producer()
            .filter(|above| above.op() != Op::DeviceCopy && above.annotations() == node.annotations());
        visited += 1;
    }
    found.into_iter().map(move |id| node.model().value(id))
}

/// Nodes that go if this one does and `kept` stays.
fn freed_nodes(node: Node, kept: Option<Value>) -> Vec<NodeId> {
    let mut lost_uses: FxHashMap<ValueId, usize> = FxHashMap::default();
    let mut dying: Vec<NodeId> = vec![node.id()];
    let mut visited = 0;
    while visited < SEARCH_WIDTH
        && let Some(&next) = dying.get(visited)
    {
        for input in node.model().node(next).inputs().take(SEARCH_WIDTH).flatten() {
            let lost = lost_uses.entry(input.id()).or_default();
            *lost += 1;
            let goes = |above: &Node| {
                above.outputs().len() == 1
                    && !matches!(above.op(), Op::Other | Op::Constant)
                    && !above.has_subgraphs()
                    && !above.is_constrained()
                    && !above.annotations().excludes("fold")
            };
            if *lost == input.uses().len() && Some(input) != kept {
                dying.extend(input.producer().filter(goes).map(Node::id));
            }
        }
        visited += 1;
    }
    dying
}
