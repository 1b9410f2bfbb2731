//! The order of the nodes while overwrites are chosen, and the moves that they need.

use std::ops::Range;

use smallvec::SmallVec;

use super::Refusal;
use super::allowance::Allowance;
use super::flow::Flow;
use crate::analysis::placement::Placement;
use crate::solve::order::{Problem, Timeline};

pub(super) struct Sequence<'a, 'm> {
    flow: &'a Flow<'m>,
    placement: &'a Placement,
    /// Most graphs need no move, so memory is measured only when one does.
    demand: &'a dyn Fn() -> &'a Problem,
    timeline: Option<(Timeline<'a>, Vec<u64>)>,
    /// For each node, the readers of what it overwrites.
    readers: Vec<SmallVec<[u32; 4]>>,
    allowance: Allowance,
}

impl<'a, 'm> Sequence<'a, 'm> {
    pub fn new(flow: &'a Flow<'m>, placement: &'a Placement, demand: &'a dyn Fn() -> &'a Problem) -> Self {
        let count = flow.nodes.len();
        let readers = vec![SmallVec::new(); count];
        Sequence { flow, placement, demand, timeline: None, readers, allowance: Allowance::for_nodes(count) }
    }

    pub fn step_of(&self, node: u32) -> usize {
        self.timeline.as_ref().map_or(node as usize, |(timeline, _)| timeline.step_of(node))
    }

    pub fn nodes(&self, steps: Range<usize>) -> Vec<u32> {
        match &self.timeline {
            Some((timeline, _)) => timeline.order()[steps].to_vec(),
            None => steps.map(|step| step as u32).collect(),
        }
    }

    pub fn readers_before(&self, writer: u32) -> &[u32] {
        &self.readers[writer as usize]
    }

    /// From now on the readers come before the writer. After a refusal nothing has changed.
    pub fn put_before(
        &mut self,
        readers: SmallVec<[u32; 4]>,
        writer: u32,
        may_move: bool,
    ) -> Result<(), Refusal<'m>> {
        let last = readers.iter().copied().max_by_key(|&reader| self.step_of(reader));
        if let Some(last) = last.filter(|&last| self.step_of(last) > self.step_of(writer)) {
            if !may_move {
                return Err(Refusal::ReadLater(self.flow.node(last)));
            }
            self.make_way(&readers, self.step_of(writer)..self.step_of(last) + 1)?;
        }
        self.readers[writer as usize] = readers;
        Ok(())
    }

    /// The window runs from the writer to the last reader. Either the writer sinks with all that
    /// depends on it, or the readers rise with all that they depend on.
    fn make_way(&mut self, readers: &[u32], window: Range<usize>) -> Result<(), Refusal<'m>> {
        self.allowance.spend(window.len())?;
        let nodes = self.nodes(window.clone());
        let edges = nodes.iter().map(|&node| self.flow.after[node].len() + self.readers_before(node).len());
        self.allowance.spend(edges.sum())?;
        let inside = |&node: &u32| self.step_of(node).checked_sub(window.start);
        let earlier =
            |node: u32| self.flow.after[node].iter().chain(self.readers_before(node)).filter_map(inside);

        let mut must_follow = vec![true; nodes.len()];
        for (index, &node) in nodes.iter().enumerate().skip(1) {
            must_follow[index] = earlier(node).any(|first| must_follow[first]);
        }
        let mut may_follow = vec![true; nodes.len()];
        for index in readers.iter().filter_map(inside) {
            if must_follow[index] {
                return Err(Refusal::ReadLater(self.flow.node(nodes[index])));
            }
            may_follow[index] = false;
        }
        for (index, &node) in nodes.iter().enumerate().rev() {
            if !may_follow[index] {
                earlier(node).for_each(|first| may_follow[first] = false);
            }
        }

        let last = self.flow.node(nodes[nodes.len() - 1]);
        if self.placement.is_partial() {
            return Err(Refusal::Unplaced(last));
        }
        if !self.may_reorder(window.clone()) {
            return Err(Refusal::Annotated(last));
        }
        let is_moved =
            [must_follow, may_follow].iter().any(|follows| self.try_order(window.start, &nodes, follows));
        if is_moved { Ok(()) } else { Err(Refusal::RaisesPeak(last)) }
    }

    /// Whether no order of the window passes a node that excludes scheduling, or runs a node while one of
    /// a higher priority is ready.
    fn may_reorder(&self, window: Range<usize>) -> bool {
        let nodes = self.nodes(window.start..self.flow.nodes.len().min(window.end + 1));
        let (inside, next) = nodes.split_at(window.len());
        let priority = |&node: &u32| self.flow.node(node).annotations().priority.unwrap_or(0.0);
        let own = priority(&inside[0]);
        let is_pinned = |&node: &u32| self.flow.node(node).annotations().excludes("schedule");
        inside.iter().all(|node| priority(node) == own && !is_pinned(node))
            && next.iter().all(|node| priority(node) <= own)
    }

    /// Runs the nodes that `follows` marks after the others, unless that raises a peak.
    fn try_order(&mut self, start: usize, nodes: &[u32], follows: &[bool]) -> bool {
        let (timeline, peaks) = self.timeline.get_or_insert_with(|| {
            let timeline = Timeline::new((self.demand)(), (0..self.flow.nodes.len() as u32).collect());
            let peaks = timeline.peaks();
            (timeline, peaks)
        });
        let part = |late: bool| nodes.iter().zip(follows).filter(move |(_, follows)| **follows == late);
        let moved: Vec<u32> = part(false).chain(part(true)).map(|(&node, _)| node).collect();
        timeline.rearrange(start, &moved);
        let fits = |step| timeline.during(step).iter().zip(peaks.iter()).all(|(load, peak)| load <= peak);
        let is_kept = (start..start + nodes.len()).all(fits);
        if !is_kept {
            timeline.rearrange(start, nodes);
        }
        is_kept
    }
}
