//! Grows a region of nodes that are to work in another layout, counts the moves at its edges, and rewrites it.

use std::collections::{VecDeque, hash_map};
use std::ops::{Add, Sub};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::layout::Layout;
use super::operators::Relaid;
use crate::analysis::sizes::NOMINAL_DIM;
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, NodeId, Tensor, Use, Value, ValueId};
use crate::ops;
use crate::passes::rules::MOST_COPIED_BYTES;
use crate::passes::rules::moves::Move;
use crate::passes::rules::neighbours::MOST_READERS;

/// A larger region is rewritten in stretches, which keeps the work linear.
const MOST_NODES: usize = 64;

pub(super) struct Region<'m> {
    /// The move that the search started from.
    seed: Node<'m>,
    layout: Layout,
    nodes: IndexMap<NodeId, Relaid<'m>, FxBuildHasher>,
}

/// What a rewrite adds. It is negative where it removes more.
#[derive(Clone, Copy, Default)]
struct Cost {
    moves: i64,
    /// The elements that those moves copy. A reshape copies none.
    elements: i128,
}

/// How a value from outside comes into the layout.
enum Entry<'m> {
    Constant,
    /// By a move from the value itself, or from what an earlier move read.
    Moved(Value<'m>, Move),
}

/// How a value that is made inside reaches its readers outside.
struct Exits<'m> {
    /// The moves that read it, each with one that does its work from the new layout.
    merged: Vec<(Node<'m>, Move)>,
    /// For all other readers, if there are any.
    plain: Option<Move>,
}

impl<'m> Region<'m> {
    /// The region around `start` that saves most, if one saves anything.
    pub fn best(seed: Node<'m>, start: Value<'m>, layout: Layout) -> Option<Self> {
        let mut region = Region { seed, layout, nodes: IndexMap::default() };
        let (mut total, mut best) = (Cost::default(), None);
        let (mut pending, mut seen) = (VecDeque::from([start]), FxHashSet::default());
        while region.nodes.len() < MOST_NODES
            && let Some(value) = pending.pop_front()
        {
            if value.uses().len() > MOST_READERS || value.constant().is_some() {
                continue;
            }
            for node in value.ordered_readers().into_iter().chain(value.producer()) {
                let Some(added) = seen.insert(node.id()).then(|| region.add(node)).flatten() else {
                    continue;
                };
                total = total + added;
                // Of two regions that save the same, the larger leaves no move in the middle of a formula.
                if total.moves < 0
                    && total.elements <= 0
                    && best.is_none_or(|(moves, _)| total.moves <= moves)
                {
                    best = Some((total.moves, region.nodes.len()));
                }
                let relaid = &region.nodes[&node.id()];
                pending.extend(relaid.data());
                if relaid.reduced.is_none() {
                    pending.extend(node.outputs().flatten());
                }
            }
        }
        region.nodes.truncate(best?.1);
        Some(region)
    }

    /// Takes the node in if it can, and gives what that adds to the cost.
    fn add(&mut self, node: Node<'m>) -> Option<Cost> {
        if !self.may_change(node) {
            return None;
        }
        let relaid = Relaid::of(node, &self.layout)?;
        let mut values: Vec<Value> = relaid.data().chain(node.outputs().flatten()).collect();
        values.sort_by_key(|value| value.id());
        values.dedup();
        let cost_of_values = |region: &Self| {
            values.iter().try_fold(Cost::default(), |sum, &value| Some(sum + region.cost(value)?))
        };
        let before = cost_of_values(self)?;
        self.nodes.insert(node.id(), relaid);
        let after = cost_of_values(self);
        if after.is_none() {
            self.nodes.pop();
        }
        Some(after? - before)
    }

    fn may_change(&self, node: Node) -> bool {
        node.graph() == self.seed.graph()
            && node.annotations() == self.seed.annotations()
            && !node.is_constrained()
    }

    fn maker(&self, value: Value) -> Option<&Relaid<'m>> {
        self.nodes.get(&value.producer()?.id())
    }

    /// Whether this use reads the value in the new layout.
    fn is_inside(&self, site: Use) -> bool {
        matches!(site, Use::Input(reader, slot) if self.nodes.get(&reader).is_some_and(|it| it.reads_data(slot as usize)))
    }

    fn is_read_inside(&self, value: Value) -> bool {
        if value.uses().len() > MOST_READERS {
            return self.nodes.values().any(|relaid| relaid.data().any(|data| data == value));
        }
        value.uses().iter().any(|&site| self.is_inside(site))
    }

    /// `None` if the value cannot be had in the layouts in which it is read.
    fn cost(&self, value: Value<'m>) -> Option<Cost> {
        let moves = if self.maker(value).is_some() {
            let Exits { merged, plain } = self.exits(value)?;
            let added = merged.iter().map(|exit| &exit.1).chain(&plain).map(Move::node_count).sum::<usize>();
            added as i64 - merged.len() as i64
        } else if !self.is_read_inside(value) {
            0
        } else if let Entry::Moved(source, entry) = self.entry(value)? {
            let frees_earlier_move = source != value && value.uses().iter().all(|&site| self.is_inside(site));
            entry.node_count() as i64 - i64::from(frees_earlier_move)
        } else {
            0
        };
        let copies = moves != 0 && self.layout.order().is_some();
        let nominal =
            |size: &Dim| size.substitute(&|_| Some(NOMINAL_DIM.into())).known().unwrap_or(NOMINAL_DIM);
        let count =
            |shape: &[Dim]| shape.iter().fold(1i64, |count, size| count.saturating_mul(nominal(size)));
        let elements = if copies { i128::from(count(value.shape()?)) * i128::from(moves) } else { 0 };
        Some(Cost { moves, elements })
    }

    fn entry(&self, value: Value<'m>) -> Option<Entry<'m>> {
        let shape = value.shape()?;
        if let Some(tensor) = value.constant() {
            self.layout.shape(shape)?;
            let is_cheap = tensor.byte_size() <= MOST_COPIED_BYTES || value.uses().len() == 1;
            return (is_cheap && tensor.element().width().is_some()).then_some(Entry::Constant);
        }
        let earlier = value.producer().filter(|&earlier| self.may_change(earlier));
        let Some((earlier, merged)) = earlier.and_then(|node| Some((node, self.layout.entry_through(node)?)))
        else {
            return Some(Entry::Moved(value, self.layout.entry(shape)?));
        };
        // A move between two parts of the region would be counted twice.
        let source = earlier.input(0).filter(|&source| self.maker(source).is_none())?;
        Some(Entry::Moved(source, merged))
    }

    fn exits(&self, value: Value<'m>) -> Option<Exits<'m>> {
        let reduced = self.maker(value)?.reduced.as_ref();
        if value.uses().len() > MOST_READERS || reduced.is_some() && self.is_read_inside(value) {
            return None;
        }
        let layout = reduced.unwrap_or(&self.layout);
        layout.shape(value.shape()?)?;
        let mut exits = Exits { merged: Vec::new(), plain: None };
        for &site in value.uses().iter().filter(|&&site| !self.is_inside(site)) {
            let later = if let Use::Input(later, 0) = site { Some(value.model().node(later)) } else { None };
            let later = later.filter(|&later| self.may_change(later));
            match later.and_then(|later| Some((later, layout.exit_through(later)?))) {
                Some((later, _)) if self.is_read_inside(later.output(0)?) => return None,
                Some(merged) => exits.merged.push(merged),
                None => exits.plain = Some(layout.exit(value.shape()?)?),
            }
        }
        Some(exits)
    }

    pub fn rewrite(&self) -> Option<Patch> {
        let mut nodes: Vec<&Relaid> = self.nodes.values().collect();
        nodes.sort_by_key(|relaid| relaid.node.position());
        let mut patch = Patch::new(self.seed.graph());
        let mut laid_out: FxHashMap<ValueId, Wire> = FxHashMap::default();
        for relaid in nodes {
            for value in relaid.data() {
                if let hash_map::Entry::Vacant(place) = laid_out.entry(value.id()) {
                    place.insert(self.bring_in(&mut patch, value)?);
                }
            }
            if relaid.changes_rounding() {
                patch.change_rounding();
            }
            let new = relaid.emit(&mut patch, &|value| laid_out[&value.id()])?;
            for (slot, value) in relaid.node.outputs().enumerate() {
                laid_out.insert(value?.id(), new.output(slot));
                self.bring_out(&mut patch, value?, new.output(slot))?;
            }
        }
        Some(patch)
    }

    fn bring_in(&self, patch: &mut Patch, value: Value<'m>) -> Option<Wire> {
        if let Entry::Moved(source, entry) = self.entry(value)? {
            return Some(entry.emit(patch, source));
        }
        if self.layout.entry(value.shape()?) == Some(Move::Nothing) {
            return Some(value.into());
        }
        let tensor = self.constant_in_layout(value.constant()?, value.shape()?)?;
        Some(patch.add_named_constant(value.name().clone(), tensor))
    }

    fn constant_in_layout(&self, tensor: &Tensor, shape: &[Dim]) -> Option<Tensor> {
        let dims = |shape: Vec<Dim>| shape.iter().map(Dim::size).collect::<Option<Vec<u64>>>();
        match self.layout.order() {
            Some(order) => ops::transposed(&tensor.reshaped(&dims(self.layout.padded(shape)?)?)?, &order),
            None => tensor.reshaped(&dims(self.layout.shape(shape)?)?),
        }
    }

    fn bring_out(&self, patch: &mut Patch, value: Value<'m>, laid_out: Wire) -> Option<()> {
        let Exits { merged, plain } = self.exits(value)?;
        for (later, exit) in merged {
            let result = exit.emit(patch, laid_out);
            patch.replace(later);
            patch.redirect(later.output(0)?, result);
        }
        if let Some(exit) = plain {
            let result = exit.emit(patch, laid_out);
            patch.redirect(value, result);
        }
        Some(())
    }
}

impl Add for Cost {
    type Output = Cost;
    fn add(self, other: Cost) -> Cost {
        Cost { moves: self.moves + other.moves, elements: self.elements + other.elements }
    }
}

impl Sub for Cost {
    type Output = Cost;
    fn sub(self, other: Cost) -> Cost {
        Cost { moves: self.moves - other.moves, elements: self.elements - other.elements }
    }
}
