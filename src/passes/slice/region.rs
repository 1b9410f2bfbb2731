//! Finds the nodes before a slice that need to compute only a part.
//!
//! The walk goes backwards, last node first. A node joins once all of its readers have, and gives the hull
//! of the rows that they need. Then the nodes before the first product leave again, since cutting there saves
//! no multiplication.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::demand::{Demand, at_long_sizes, likely_share};
use super::step::Step;
use super::wanted;
use crate::ir::{Node, NodeId, Use, Value, ValueId};
use crate::ops::tiling::tiled_outputs;
use crate::ops::{self, Call};
use crate::passes::rules::neighbours::MOST_READERS;

/// A node that needs more of its rows than this stays whole.
const LARGEST_SHARE: f64 = 0.875;
/// How often the walk starts again, without a node that turned out to need a cut that cannot be made.
const MOST_WALKS: usize = 8;

pub(super) struct Region<'m> {
    pub source: Value<'m>,
    /// The `Slice`s and `Gather`s, which are all that reads the source.
    pub ends: Vec<Node<'m>>,
    /// What they need together.
    pub wanted: Demand,
    /// In the graph's order.
    pub steps: Vec<Step<'m>>,
}

/// What the readers of a value that have joined need of it, and how many of its uses they are.
struct Needs {
    hull: Option<Demand>,
    uses: usize,
}

impl<'m> Region<'m> {
    /// The region before this node's selection along the axis, if it saves multiplications.
    pub fn before(end: Node<'m>, axis: usize) -> Option<Self> {
        let source = end.input(0)?;
        if source.uses().len() > MOST_READERS || source.graph() != end.graph() {
            return None;
        }
        let mut wanted = wanted::demand(end, axis)?;
        let mut ends = Vec::new();
        for &site in source.uses() {
            let Use::Input(reader, 0) = site else { return None };
            let reader = source.model().node(reader);
            if reader.graph() != source.graph() {
                return None;
            }
            wanted = wanted.hull(&wanted::demand(reader, axis)?)?;
            ends.push(reader);
        }
        ends.sort_by_key(|end| end.position());
        let mut barred = FxHashSet::default();
        for _ in 0..MOST_WALKS {
            let steps = walk(source, &wanted, &barred);
            let stuck = uncuttable(&steps);
            if stuck.is_empty() {
                let steps = after_first_products(steps);
                return (!steps.is_empty()).then_some(Region { source, ends, wanted, steps });
            }
            barred.extend(stuck);
        }
        None
    }

    /// About how many multiplications a run is spared.
    pub fn saving(&self) -> f64 {
        let products = self.steps.iter().filter(|step| ops::multiplies(step.node.op()));
        let spared = |step: &Step| {
            let result = step.node.output(0)?;
            let whole = ops::arithmetic(&Call::of(step.node), Some(result.ty()))?;
            let likely = result.shape().map_or(1.0, |shape| likely_share(shape, step.gives.axis));
            Some(at_long_sizes(&whole) * likely * (1.0 - step.gives.share()))
        };
        products.filter_map(spared).sum()
    }
}

fn walk<'m>(source: Value<'m>, wanted: &Demand, barred: &FxHashSet<NodeId>) -> Vec<Step<'m>> {
    let first = Needs { hull: Some(wanted.clone()), uses: source.uses().len() };
    let mut needs = FxHashMap::from_iter([(source.id(), first)]);
    let mut pending = BTreeMap::from_iter(source.producer().map(|node| (node.position(), node)));
    let mut steps = Vec::new();
    while let Some((_, node)) = pending.pop_last() {
        let Some(wanted) = demand_on(node, &needs) else { continue };
        if barred.contains(&node.id()) || wanted.share() > LARGEST_SHARE {
            continue;
        }
        let Some(step) = Step::of(node, wanted) else { continue };
        for (input, need) in step.inputs().filter(|(input, _)| input.graph() == source.graph()) {
            let all = needs.entry(input.id()).or_insert(Needs { hull: Some(need.clone()), uses: 0 });
            *all = Needs { hull: all.hull.as_ref().and_then(|hull| hull.hull(need)), uses: all.uses + 1 };
            pending.extend(input.producer().map(|producer| (producer.position(), producer)));
        }
        steps.push(step);
    }
    steps.reverse();
    steps
}

/// What the node's readers need, unless one of them needs a whole output.
fn demand_on(node: Node, needs: &FxHashMap<ValueId, Needs>) -> Option<Demand> {
    let mut hull: Option<Demand> = None;
    for output in tiled_outputs(node).flatten().filter(|output| !output.uses().is_empty()) {
        let needs = needs.get(&output.id()).filter(|needs| needs.uses == output.uses().len())?;
        let need = needs.hull.as_ref()?;
        hull = Some(hull.as_ref().unwrap_or(need).hull(need)?);
    }
    hull
}

/// The nodes at the region's edge that read a merged axis, from which no `Slice` can take the rows.
fn uncuttable(steps: &[Step]) -> Vec<NodeId> {
    let mut inside = FxHashSet::default();
    let mut stuck = Vec::new();
    for step in steps {
        if step.inputs().all(|(input, need)| need.is_plain() || is_made_by(input, &inside)) {
            inside.insert(step.node.id());
        } else {
            stuck.push(step.node.id());
        }
    }
    stuck
}

/// Keeps the products and all after them, and before them what leads to an axis that can be cut.
fn after_first_products(mut steps: Vec<Step<'_>>) -> Vec<Step<'_>> {
    let mut kept = FxHashSet::default();
    for step in &steps {
        if ops::multiplies(step.node.op()) || step.inputs().any(|(input, _)| is_made_by(input, &kept)) {
            kept.insert(step.node.id());
        }
    }
    for step in steps.iter().rev() {
        if kept.contains(&step.node.id()) {
            let merged = step.inputs().filter(|(_, need)| !need.is_plain());
            kept.extend(merged.filter_map(|(input, _)| input.producer()).map(Node::id));
        }
    }
    steps.retain(|step| kept.contains(&step.node.id()));
    steps
}

fn is_made_by(value: Value, nodes: &FxHashSet<NodeId>) -> bool {
    value.producer().is_some_and(|producer| nodes.contains(&producer.id()))
}
