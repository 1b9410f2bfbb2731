//! Grows a region: nodes that can be split together, each along the axes that its neighbours imply.
//!
//! ```text
//!   x (source)                     The region grows from a seed: first to the nodes that read it only by
//!   |                              rows, then to those of which it needs only rows. Every other node of
//!   Conv ----> ReduceMean along W  its span runs before or after it, so no path leaves it and comes back.
//!   |   phase 0     | small exit
//!   |          Sigmoid(mean) . . . One exception keeps statistics from ending a region. A node that needs a
//!   |               |              small result whole runs between two phases, and the large values wait
//!   Mul <-----------+              for the next phase in pieces.
//!   |   phase 1
//!   y (exit)
//! ```
//!
//! A loop has no phases. It sums statistics as it goes, and what needs them runs in a later region.

use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::integer::Int;
use super::prepare::Statistic;
use super::profile::Profile;
use super::quantized;
use crate::ir::{Node, Op, Value};
use crate::ops::{self, Call};
use crate::options::Tiles;

/// A result counts as small if the seed's is this many times as large.
const SMALL_SHARE: u64 = 8;
/// How often a region is grown again without the nodes that would break up a quantized group.
const MOST_REGROWTHS: usize = 8;

/// The axes of a value that are split: one, or two for nested loops.
pub(super) type Axes = SmallVec<[usize; 2]>;

/// A node's step, and the axes of its outputs that are split.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub step: usize,
    pub axes: Axes,
}

pub(super) struct Region<'p, 'm> {
    pub profile: &'p Profile<'m>,
    /// The steps that are rearranged: the members, and the nodes among them.
    pub span: Range<usize>,
    seed: Member,
    /// For each step of the span.
    roles: Vec<Role>,
    phases: Vec<usize>,
    /// Steps that may not be members.
    banned: FxHashSet<usize>,
}

#[derive(Clone, PartialEq, Eq)]
enum Role {
    /// It does not depend on the region.
    Before,
    Member(Axes),
    /// It runs whole, at the start of its phase.
    Between,
    /// It belongs to a statistic that the loop sums.
    Summed,
    After,
}

/// What the members, and the nodes that they wait for, ask of an earlier node.
#[derive(Clone, PartialEq, Eq)]
enum Demand {
    Nothing,
    Rows(Axes),
    Whole,
}

impl<'p, 'm> Region<'p, 'm> {
    /// The largest region around `seed` within `span`, if there is one that runtimes would still fuse.
    pub fn grow(profile: &'p Profile<'m>, seed: &Member, span: Range<usize>) -> Option<Self> {
        let (roles, phases, banned) = Default::default();
        let mut region = Region { profile, span, seed: seed.clone(), roles, phases, banned };
        for _ in 0..MOST_REGROWTHS {
            region.roles = vec![Role::Before; region.span.len()];
            region.set_role(seed.step, Role::Member(seed.axes.clone()));
            region.take_readers();
            region.take_producers();
            region.take_readers();
            let steps = region.members().map(|member| member.step);
            let torn: Vec<usize> = steps.filter(|&step| quantized::is_torn(&region, step)).collect();
            if torn.is_empty() {
                region.assign_phases();
                region.take_statistics();
                return Some(region);
            }
            if torn.contains(&seed.step) {
                return None;
            }
            region.banned.extend(torn);
        }
        None
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = Member> {
        self.span.clone().filter_map(|step| Some(Member { step, axes: self.axes_at(step)?.clone() }))
    }

    /// The steps that the split replaces: the members, and the statistics that a loop sums.
    pub fn replaced(&self) -> impl Iterator<Item = usize> {
        self.span.clone().filter(|&step| self.is_replaced(step))
    }

    /// The statistics of a member's output that the loop sums.
    pub fn statistics_of(&self, value: Value) -> impl Iterator<Item = &'m Statistic> {
        let all = self.profile.setting.statistics.get(&value.id()).into_iter().flatten().copied();
        all.filter(|statistic| *self.role(self.steps_of(statistic)[0]) == Role::Summed)
    }

    /// The other steps of the span that run before the region.
    pub fn before(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.with_role(Role::Before)
    }

    /// The steps that run between the region's phases.
    pub fn between(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.with_role(Role::Between)
    }

    /// The other steps of the span that run after the region.
    pub fn after(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.with_role(Role::After)
    }

    pub fn phase(&self, step: usize) -> usize {
        self.phases[step - self.span.start]
    }

    pub fn has(&self, node: Node) -> bool {
        self.profile.step_of(node).is_some_and(|step| self.is_replaced(step))
    }

    /// Whether a member's output must exist whole.
    pub fn is_exit(&self, value: Value) -> bool {
        value.is_output() || self.is_read_outside(value)
    }

    pub fn is_read_outside(&self, value: Value) -> bool {
        value.readers().any(|reader| !self.has(reader) && self.answer(reader).is_none())
    }

    /// Whether a member reads only some rows of the input in this slot.
    pub fn is_cut(&self, step: usize, slot: usize) -> bool {
        self.axes_at(step).is_some_and(|axes| self.cuts(step, axes, slot).iter().any(Option::is_some))
    }

    /// Whether a node between the phases reads the value.
    pub fn is_read_between(&self, value: Value) -> bool {
        let mut steps = value.readers().filter_map(|reader| self.profile.step_of(reader));
        steps.any(|step| *self.role(step) == Role::Between)
    }

    /// The `Shape` nodes that must get their answer elsewhere, since what they read no longer exists
    /// whole, or not yet.
    pub fn shape_queries(&self) -> Vec<(Node<'m>, Vec<Int>)> {
        let moved = self.span.clone().filter(|&step| *self.role(step) != Role::Before);
        let outputs = moved.flat_map(|step| self.profile.steps[step].node.outputs().flatten());
        let readers = outputs.flat_map(Value::ordered_readers);
        readers.filter_map(|reader| Some((reader, self.answer(reader)?))).collect()
    }

    /// The length of an axis, if it can be computed before the region runs.
    pub fn length(&self, value: Value, axis: usize) -> Option<Int> {
        if let Some(fixed) = value.shape()?.get(axis)?.known() {
            return Some(Int::Fixed(fixed));
        }
        let traced = self.profile.lengths().get(value, axis);
        let is_ready = |step: usize| step < self.span.end && *self.role(step) == Role::Before;
        traced.last_step.is_none_or(is_ready).then_some(traced.length)
    }

    /// The axes along which a step, split along `axes`, cuts the input in this slot. `None` where it reads
    /// all of one.
    pub fn cuts(&self, step: usize, axes: &Axes, slot: usize) -> SmallVec<[Option<usize>; 2]> {
        let cut = |&axis: &usize| *self.profile.steps[step].cuts(axis)?.get(slot)?;
        axes.iter().map(cut).collect()
    }

    /// What a `Shape` node gives, if that follows from values before the span.
    fn answer(&self, node: Node) -> Option<Vec<Int>> {
        if node.op() != Op::Shape || node.is_constrained() || node.annotations().excludes("tile") {
            return None;
        }
        let value = node.input(0)?;
        let axes = ops::shape_range(&Call::of(node), value.rank()?);
        let length = |axis: usize| {
            let traced = self.profile.lengths().get(value, axis);
            traced.last_step.is_none_or(|step| step < self.span.start).then_some(traced.length)
        };
        if axes.is_empty() { None } else { axes.map(length).collect() }
    }

    fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> {
        self.span.clone().filter(move |&step| *self.role(step) == role)
    }

    fn role(&self, step: usize) -> &Role {
        let index = step.checked_sub(self.span.start);
        index.and_then(|index| self.roles.get(index)).unwrap_or(&Role::Before)
    }

    fn set_role(&mut self, step: usize, role: Role) {
        self.roles[step - self.span.start] = role;
    }

    fn axes_at(&self, step: usize) -> Option<&Axes> {
        if let Role::Member(axes) = self.role(step) { Some(axes) } else { None }
    }

    fn is_replaced(&self, step: usize) -> bool {
        matches!(self.role(step), Role::Member(_) | Role::Summed)
    }

    /// A node of another graph has no step, and lies outside any span.
    fn steps_of(&self, statistic: &Statistic) -> SmallVec<[usize; 4]> {
        let step_of = |&node| self.profile.step_of(self.profile.graph.model().node(node));
        statistic.nodes.iter().map(|node| step_of(node).unwrap_or(usize::MAX)).collect()
    }

    /// Takes in each statistic of a member that reduces all the axes that are split.
    fn take_statistics(&mut self) {
        let statistics = &self.profile.setting.statistics;
        if statistics.is_empty() {
            return;
        }
        for Member { step, axes } in self.members().collect::<Vec<_>>() {
            let outputs = self.profile.steps[step].node.outputs().flatten();
            for statistic in outputs.filter_map(|output| statistics.get(&output.id())).flatten() {
                let steps = self.steps_of(statistic);
                let is_free = |&step: &usize| *self.role(step) == Role::After && self.may_join(step);
                if axes.iter().all(|axis| statistic.reduce.axes.contains(axis)) && steps.iter().all(is_free) {
                    steps.into_iter().for_each(|step| self.set_role(step, Role::Summed));
                }
            }
        }
    }

    fn may_join(&self, step: usize) -> bool {
        let place = |step: usize| {
            let annotations = self.profile.steps[step].node.annotations();
            (annotations.device, annotations.stage, annotations.context())
        };
        place(step) == place(self.seed.step) && !self.banned.contains(&step)
    }

    /// Takes in each node that reads the region only by rows, and notes which others depend on it.
    fn take_readers(&mut self) {
        for step in self.span.clone() {
            let waits_for = &self.profile.steps[step].waits_for;
            let is_independent = waits_for.iter().all(|&(earlier, _)| *self.role(earlier) == Role::Before);
            if !is_independent
                && self.axes_at(step).is_none()
                && self.answer(self.profile.steps[step].node).is_none()
            {
                self.set_role(step, self.role_of_reader(step));
            }
        }
    }

    fn role_of_reader(&self, step: usize) -> Role {
        // Each input slot that reads a member, with the axes along which that is split.
        let mut from_members: SmallVec<[(usize, &Axes); 4]> = SmallVec::new();
        for &(earlier, slot) in &self.profile.steps[step].waits_for {
            match (self.role(earlier), slot) {
                (Role::Before, _) | (Role::Between, Some(_)) => {}
                (Role::Member(axes), Some(slot)) => from_members.push((slot, axes)),
                _ => return Role::After,
            }
        }
        let own = &self.profile.steps[step];
        let reads_rows = |level: usize, axis: usize| {
            let cuts = own.cuts(axis);
            from_members
                .iter()
                .all(|&(slot, given)| cuts.is_some_and(|cuts| cuts[slot] == Some(given[level])))
        };
        if !from_members.is_empty() && self.may_join(step) {
            let axis_for = |level: usize| own.axes().find(|&axis| reads_rows(level, axis));
            if let Some(axes) = (0..self.seed.axes.len()).map(axis_for).collect() {
                return Role::Member(axes);
            }
        }
        let mut read_whole = from_members.iter().filter_map(|&(slot, _)| own.node.input(slot));
        let has_phases = self.profile.setting.tiles == Tiles::Unrolled;
        if has_phases && read_whole.all(|value| self.is_small(value)) { Role::Between } else { Role::After }
    }

    fn is_small(&self, value: Value) -> bool {
        let of_seed = self.profile.steps[self.seed.step].node.output(0).and_then(|it| self.profile.bytes(it));
        self.profile.bytes(value).zip(of_seed).is_some_and(|(own, of_seed)| own <= of_seed / SMALL_SHARE)
    }

    /// Takes in each node of which the region needs only rows, directly and through all other nodes.
    fn take_producers(&mut self) {
        let (profile, start) = (self.profile, self.span.start);
        let mut demands = vec![Demand::Nothing; self.span.len()];
        for step in self.span.clone().rev() {
            let own = &profile.steps[step];
            let demand = demands[step - start].clone();
            if let Demand::Rows(axes) = &demand
                && axes.iter().all(|&axis| own.cuts(axis).is_some())
                && own.waits_for.iter().all(|&(earlier, _)| self.axes_at(earlier).is_none())
                && self.may_join(step)
            {
                self.set_role(step, Role::Member(axes.clone()));
            }
            let axes = self.axes_at(step);
            if axes.is_none() && (demand == Demand::Nothing || self.answer(own.node).is_some()) {
                continue;
            }
            for &(earlier, slot) in own.waits_for.iter().filter(|wait| wait.0 >= start) {
                let cuts =
                    axes.zip(slot).and_then(|(axes, slot)| self.cuts(step, axes, slot).into_iter().collect());
                let asked = cuts.map_or(Demand::Whole, Demand::Rows);
                let all = &mut demands[earlier - start];
                *all = if *all == Demand::Nothing || *all == asked { asked } else { Demand::Whole };
            }
        }
    }

    /// A node starts a new phase if it reads a member whole. One that no member waits for runs afterwards.
    fn assign_phases(&mut self) {
        let (profile, start) = (self.profile, self.span.start);
        let awaited = |step: usize| {
            profile.steps[step].waits_for.iter().map(|wait| wait.0).filter(move |&it| it >= start)
        };
        self.phases = vec![0; self.span.len()];
        if self.between().next().is_none() {
            return;
        }
        for step in self.span.clone() {
            let is_between = *self.role(step) == Role::Between;
            let phase_after =
                |earlier| self.phase(earlier) + usize::from(is_between && self.axes_at(earlier).is_some());
            if *self.role(step) != Role::Before {
                self.phases[step - start] = awaited(step).map(phase_after).max().unwrap_or(0);
            }
        }
        // For each step, the last phase that would be early enough for all that wait for it.
        let mut deadlines: Vec<Option<usize>> = vec![None; self.span.len()];
        for step in self.span.clone().rev() {
            match (self.role(step), deadlines[step - start]) {
                (Role::Between, None) => self.set_role(step, Role::After),
                (Role::Member(_), Some(deadline)) if self.expands(step) => {
                    self.phases[step - start] = deadline
                }
                _ => {}
            }
            let is_between = *self.role(step) == Role::Between;
            if is_between || self.axes_at(step).is_some() {
                for earlier in awaited(step) {
                    let deadline =
                        self.phase(step) - usize::from(is_between && self.axes_at(earlier).is_some());
                    let known = &mut deadlines[earlier - start];
                    *known = Some(known.map_or(deadline, |known| known.min(deadline)));
                }
            }
        }
    }

    /// Whether the node gives more than it reads, so that it is best computed late.
    fn expands(&self, step: usize) -> bool {
        let node = self.profile.steps[step].node;
        let bytes = |value: Value| self.profile.counted_bytes(value);
        let read = node.inputs().flatten().map(bytes).fold(0, u64::saturating_add);
        // A quantized group stays in one phase.
        node.output(0).is_some_and(|output| bytes(output) > read && !quantized::is_quantized(output))
    }
}
