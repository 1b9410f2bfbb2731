//! Grows a region: nodes that can be split together, each along the axis that its neighbours imply.
//!
//! No path leaves a region and comes back, so all of it can run at one place in the order.

use std::ops::Range;

use super::sketch::Sketch;
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::tiling::Tiling;

/// A node's step, and the axis of its outputs that is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub step: usize,
    pub axis: usize,
}

pub(super) struct Region<'s, 'm> {
    pub sketch: &'s Sketch<'m>,
    /// The steps that are rearranged: the members, and the nodes among them.
    pub span: Range<usize>,
    seed: Member,
    /// For each step of the span.
    roles: Vec<Role>,
    /// Symbolic sizes, each with an axis of a value that has it and exists before the span.
    known_sizes: Vec<(&'m Dim, Value<'m>, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It does not depend on the region.
    Before,
    Member(usize),
    After,
}

/// What the nodes of the region, and those that they wait for, ask of an earlier node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Nothing,
    Rows(usize),
    Whole,
}

impl<'s, 'm> Region<'s, 'm> {
    /// The largest region around `seed` within `span`.
    pub fn grow(sketch: &'s Sketch<'m>, seed: Member, span: Range<usize>) -> Self {
        let (roles, known_sizes) = (vec![Role::Before; span.len()], known_sizes(sketch, &span));
        let mut region = Region { sketch, span, seed, roles, known_sizes };
        region.roles[seed.step - region.span.start] = Role::Member(seed.axis);
        region.take_readers();
        region.take_producers();
        region.take_readers();
        region
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = Member> {
        self.span.clone().filter_map(|step| Some(Member { step, axis: self.axis_at(step)? }))
    }

    /// The other steps of the span that run before the region.
    pub fn before(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.span.clone().filter(|&step| self.role(step) == Role::Before)
    }

    /// The other steps of the span that run after the region.
    pub fn after(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.span.clone().filter(|&step| self.role(step) == Role::After)
    }

    pub fn tiling(&self, member: Member) -> &'s Tiling {
        self.sketch.steps[member.step].tiling(member.axis).expect("a member can be split along its axis")
    }

    /// Whether something outside the region needs the contents of a member's output.
    pub fn is_exit(&self, value: Value) -> bool {
        let is_member = |node| self.sketch.step_of(node).is_some_and(|step| self.axis_at(step).is_some());
        value.is_output() || value.readers().any(|reader| !is_member(reader) && !self.can_answer(reader))
    }

    /// The `Shape` nodes that must get their answer elsewhere, since what they read no longer exists
    /// whole, or not yet.
    pub fn shape_queries(&self) -> Vec<Node<'m>> {
        let moved = self.span.clone().filter(|&step| self.role(step) != Role::Before);
        let outputs = moved.flat_map(|step| self.sketch.steps[step].node.outputs().flatten());
        outputs.flat_map(Value::ordered_readers).filter(|&reader| self.can_answer(reader)).collect()
    }

    /// A value from before the region, and its axis that has this size.
    pub fn holder_of(&self, size: &Dim) -> Option<(Value<'m>, usize)> {
        self.known_sizes.iter().find(|known| known.0 == size).map(|&(_, value, axis)| (value, axis))
    }

    fn can_answer(&self, node: Node) -> bool {
        let is_at_hand = |size: &Dim| size.known().is_some() || self.holder_of(size).is_some();
        let answer = || node.output(0)?.facts().elements().filter(|sizes| !sizes.is_empty());
        node.op() == Op::Shape
            && !node.is_constrained()
            && !node.annotations().excludes("tile")
            && answer().is_some_and(|sizes| sizes.iter().all(is_at_hand))
    }

    fn role(&self, step: usize) -> Role {
        let index = step.checked_sub(self.span.start);
        index.and_then(|index| self.roles.get(index).copied()).unwrap_or(Role::Before)
    }

    fn axis_at(&self, step: usize) -> Option<usize> {
        if let Role::Member(axis) = self.role(step) { Some(axis) } else { None }
    }

    fn shares_place(&self, node: Node) -> bool {
        let (own, seed) = (node.annotations(), self.sketch.steps[self.seed.step].node.annotations());
        (own.device, own.stage, own.context()) == (seed.device, seed.stage, seed.context())
    }

    /// The axis along which the step, split along `axis`, cuts the input in this slot.
    fn cut(&self, step: usize, axis: usize, slot: Option<usize>) -> Option<usize> {
        *self.sketch.steps[step].tiling(axis)?.cuts.get(slot?)?
    }

    /// Takes in each node that reads the region only by rows, and notes which others depend on it.
    fn take_readers(&mut self) {
        for index in self.span.clone() {
            let step = &self.sketch.steps[index];
            let awaited = step.waits_for.iter().filter(|&&(earlier, _)| self.role(earlier) != Role::Before);
            if self.axis_at(index).is_some() || awaited.clone().next().is_none() || self.can_answer(step.node)
            {
                continue;
            }
            let reads_rows = |&axis: &usize| {
                awaited.clone().all(|&(earlier, slot)| {
                    self.axis_at(earlier).is_some_and(|given| self.cut(index, axis, slot) == Some(given))
                })
            };
            let axis = step.axes().find(reads_rows).filter(|_| self.shares_place(step.node));
            self.roles[index - self.span.start] = axis.map_or(Role::After, Role::Member);
        }
    }

    /// Takes in each node of which the region needs only rows, directly and through all other nodes.
    fn take_producers(&mut self) {
        let mut demands = vec![Demand::Nothing; self.span.len()];
        for index in self.span.clone().rev() {
            let (step, demand) = (&self.sketch.steps[index], demands[index - self.span.start]);
            if let Demand::Rows(axis) = demand
                && step.tiling(axis).is_some()
                && self.shares_place(step.node)
            {
                self.roles[index - self.span.start] = Role::Member(axis);
            }
            let axis = self.axis_at(index);
            if axis.is_none() && (demand == Demand::Nothing || self.can_answer(step.node)) {
                continue;
            }
            for &(earlier, slot) in step.waits_for.iter().filter(|wait| wait.0 >= self.span.start) {
                let asked =
                    axis.and_then(|axis| self.cut(index, axis, slot)).map_or(Demand::Whole, Demand::Rows);
                let all = &mut demands[earlier - self.span.start];
                *all = if *all == Demand::Nothing || *all == asked { asked } else { Demand::Whole };
            }
        }
    }
}

/// Graph inputs come first, since asking for their shape keeps nothing alive.
fn known_sizes<'m>(sketch: &Sketch<'m>, span: &Range<usize>) -> Vec<(&'m Dim, Value<'m>, usize)> {
    const MOST: usize = 32;
    let model = sketch.graph.model();
    let mut known: Vec<(&Dim, Value, usize)> = Vec::new();
    if model.header.assumptions.max_dims.is_empty() {
        return known;
    }
    let nodes = sketch.steps[span.clone()].iter().map(|step| step.node).filter(|node| node.op() != Op::Shape);
    let is_earlier = |value: &Value| {
        value.producer().and_then(|node| sketch.step_of(node)).is_some_and(|at| at < span.start)
    };
    for value in model.main().inputs().chain(nodes.flat_map(Node::inputs).flatten().filter(is_earlier)) {
        for (axis, size) in value.shape().unwrap_or_default().iter().enumerate() {
            if size.known().is_none() && known.len() < MOST && known.iter().all(|other| other.0 != size) {
                known.push((size, value, axis));
            }
        }
    }
    known
}
