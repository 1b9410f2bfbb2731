//! Chooses the overwrites: the largest first, and of one value's readers the last.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::allowance::Allowance;
use super::candidates::Overwrite;
use super::flow::Flow;
use super::places::Places;
use super::regions::Regions;
use super::sequence::Sequence;
use super::{Outcome, Refusal};
use crate::ir::Alias;
use crate::ops::{self, AliasRule};

/// After so many failed tries a region is left alone: it may have thousands of readers.
const MOST_FAILURES: u8 = 12;
/// What one comparison of symbolic spans counts for.
const SYMBOLIC_STEPS: usize = 10;

type Numbers = SmallVec<[u32; 4]>;

/// What an overwrite may disturb. It tries each with all its targets before the next.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    Nothing,
    /// Other readers run earlier.
    Order,
    /// Smaller views of the target become copies, too.
    Views,
}

struct Chooser<'a, 's, 'm> {
    flow: &'a Flow<'m>,
    regions: &'a Regions,
    sequence: &'a mut Sequence<'s, 'm>,
    outcomes: &'a mut [Option<Outcome<'m>>],
    places: Places,
    is_overwritten: Vec<bool>,
    failures: Vec<u8>,
    /// For each region in a view that became a copy, that copy. It overlaps only others of the copy.
    copies: FxHashMap<u32, u32>,
    allowance: Allowance,
}

pub(super) fn choose<'m>(
    flow: &Flow<'m>,
    regions: &Regions,
    candidates: &[Overwrite],
    sequence: &mut Sequence<'_, 'm>,
    outcomes: &mut [Option<Outcome<'m>>],
) {
    let mut chooser = Chooser {
        flow,
        regions,
        sequence,
        outcomes,
        places: regions.places.clone(),
        is_overwritten: vec![false; flow.values.len()],
        failures: vec![0; flow.values.len()],
        copies: FxHashMap::default(),
        allowance: Allowance::for_nodes(flow.nodes.len()),
    };
    let mut ranked: Vec<&Overwrite> = candidates.iter().rev().collect();
    ranked.sort_by_key(|candidate| Reverse(flow.bytes[candidate.result as usize]));
    for candidate in ranked {
        let outcome = chooser.decide(candidate);
        chooser.outcomes[candidate.node as usize] = Some(outcome);
    }
}

impl<'m> Chooser<'_, '_, 'm> {
    fn decide(&mut self, candidate: &Overwrite) -> Outcome<'m> {
        // A result in part of a larger allocation would keep that allocation partly alive for longer.
        let mut targets = candidate.targets.clone();
        targets.sort_by_key(|&(_, target)| self.places.is_fixed(target));
        let mut refusal = Refusal::NoOperandFits;
        for effort in [Effort::Nothing, Effort::Order, Effort::Views] {
            for &(slot, target) in targets.iter() {
                let region = self.regions.region_of[target as usize];
                if effort == Effort::Views && self.regions.children[region].is_empty() {
                    continue;
                }
                let tried = self.require_writable(candidate, target).and_then(|()| {
                    self.claim(candidate.node, region, effort)
                        .inspect_err(|_| self.failures[region as usize] += 1)
                });
                match tried {
                    Ok(()) => {
                        self.is_overwritten[region as usize] = true;
                        self.places.join(target, candidate.result);
                        return Ok(Alias::Overwrites(slot));
                    }
                    Err(reason) if effort == Effort::Order => refusal = reason,
                    Err(_) => {}
                }
            }
        }
        Err(refusal)
    }

    /// The checks that take constant time.
    fn require_writable(&mut self, candidate: &Overwrite, target: u32) -> Result<(), Refusal<'m>> {
        let (flow, regions) = (self.flow, self.regions);
        let (node, region) = (flow.node(candidate.node), regions.region_of[target as usize]);
        if regions.is_read_only[region as usize] {
            return Err(Refusal::ReadOnly(flow.value(target)));
        }
        self.require_spare(region)?;
        let mut others = node.inputs().skip(1).flatten().filter_map(|other| flow.number(other));
        if ops::alias_rule(node.op()) == AliasRule::OverwritesFirst
            && others.any(|other| regions.region_of[other as usize] == region)
        {
            return Err(Refusal::SharedOperand(flow.value(target)));
        }
        if !self.places.can_join(target, candidate.result) {
            return Err(Refusal::Placed(flow.value(candidate.result)));
        }
        if self.failures[region as usize] >= MOST_FAILURES { Err(Refusal::TooMuchWork) } else { Ok(()) }
    }

    fn require_spare(&self, region: u32) -> Result<(), Refusal<'m>> {
        match self.regions.outputs.get(&region) {
            Some(&output) => Err(Refusal::Output(self.flow.value(output))),
            None if self.is_overwritten[region as usize] => {
                Err(Refusal::Overwritten(self.flow.value(region)))
            }
            None => Ok(()),
        }
    }

    /// Puts all other readers of the target's memory before the writer, or changes nothing.
    fn claim(&mut self, writer: u32, target: u32, effort: Effort) -> Result<(), Refusal<'m>> {
        let regions = self.regions;
        let mut overlapping = self.overlapping(target)?;
        self.allowance.spend(overlapping.iter().map(|&region| regions.readers[region].len()).sum())?;
        let slices =
            if effort == Effort::Views { self.slices_in_the_way(writer, target)? } else { smallvec![] };
        let copied: FxHashSet<u32> = slices.iter().flat_map(|&slice| regions.within(slice)).collect();
        overlapping.retain(|region| !copied.contains(region));

        let mut readers: Numbers = slices.iter().map(|slice| regions.slicers[slice]).collect();
        for region in overlapping {
            self.require_spare(region)?;
            if region != target && regions.readers[region].contains(&writer) {
                return Err(Refusal::SharedOperand(self.flow.value(target)));
            }
            readers.extend(regions.readers[region].iter().copied().filter(|&reader| reader != writer));
        }
        self.sequence.put_before(readers, writer, effort != Effort::Nothing)?;
        for slice in slices {
            self.outcomes[regions.slicers[&slice] as usize] =
                Some(Err(Refusal::Blocks(self.flow.node(writer))));
            self.copies.extend(regions.within(slice).map(|region| (region, slice)));
        }
        Ok(())
    }

    /// The target, and each region that is not proved to lie apart from it.
    fn overlapping(&mut self, target: u32) -> Result<Numbers, Refusal<'m>> {
        let regions = self.regions;
        let Some(span) = regions.spans.get(&target) else { return Ok(smallvec![target]) };
        let mut near: Numbers = regions.near(span).take(self.allowance.most() + 1).collect();
        let is_symbolic = span.start.known().zip(span.end.known()).is_none();
        self.allowance.spend(near.len() * if is_symbolic { SYMBOLIC_STEPS } else { 1 })?;
        near.retain(|other| {
            *other != target
                && self.copies.get(other) == self.copies.get(&target)
                && !regions.spans[other].is_apart_from(span)
        });
        near.push(target);
        Ok(near)
    }

    /// The views directly within the target that are still needed when the writer runs, if copying
    /// them costs less than the overwrite saves.
    fn slices_in_the_way(&mut self, writer: u32, target: u32) -> Result<Numbers, Refusal<'m>> {
        let (flow, regions) = (self.flow, self.regions);
        self.allowance.spend(regions.within(target).take(self.allowance.most() + 1).count())?;
        let is_late = |&reader: &u32| self.sequence.step_of(reader) >= self.sequence.step_of(writer);
        let is_needed = |region: u32| {
            regions.outputs.contains_key(&region) || regions.readers[region].iter().any(is_late)
        };
        let slices =
            regions.children[target].iter().copied().filter(|child| regions.slicers.contains_key(child));
        let slices: Numbers = slices.filter(|&slice| regions.within(slice).any(is_needed)).collect();
        let cost: u64 = slices.iter().map(|&slice| flow.bytes[slice as usize]).sum();
        let is_cheaper = !slices.is_empty() && cost < flow.bytes[target as usize];
        if is_cheaper { Ok(slices) } else { Err(Refusal::TooMuchWork) }
    }
}
