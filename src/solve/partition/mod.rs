//! Cuts a sequence of steps into one run for each device.
//!
//! A device's load is the weights that its steps read, plus its peak of live bytes. A first dynamic program
//! finds the least possible load of the fullest device. A second one takes, of the cuts within 5% of that,
//! the one that copies least.

mod blocks;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use blocks::Blocks;
use search::Search;

/// The work to share out, in one order. Several orders of the same work must have the same items.
pub(crate) struct Sequence {
    pub steps: Vec<Step>,
    pub items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// The device, if it is settled.
    pub pin: Option<u32>,
    /// The bytes that are live while the step runs, if all steps run on one device.
    pub live: u64,
    /// Whether the step must be in the same run as the one before it.
    pub is_glued: bool,
}

/// Something that steps read.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub kind: Kind,
    pub bytes: u64,
    /// The cost of one copy.
    pub toll: u64,
    /// The steps that make or read it, rising.
    pub steps: Vec<u32>,
    /// Whether it stays live after the last step.
    pub is_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Takes room on each device that reads it, and is never copied.
    Weight,
    /// Live from the start.
    Input,
    /// Made by its first step.
    Made,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The index of the sequence that was cut.
    pub sequence: usize,
    /// The device of each of its steps.
    pub devices: Vec<u32>,
}

/// Shares the steps among the devices below `devices`, which all pins must be. On a tie an earlier sequence
/// wins. `capacity` only narrows the choice: if nothing fits it, the result is the best balance.
pub(crate) fn partition(sequences: &[Sequence], devices: u32, capacity: Option<u64>) -> Option<Partition> {
    let blocks: Vec<Blocks> = sequences.iter().map(|sequence| Blocks::new(sequence, devices)).collect();
    let mut searches = Vec::new();
    for (index, blocks) in blocks.iter().enumerate() {
        searches.extend(line_ups(blocks, devices).into_iter().map(|line| (index, Search::new(blocks, line))));
    }
    let best = searches.iter().map(|(_, search)| search.least_fullest()).min()?;
    let cheapest = |limit: u64, capacity: u64| {
        let cuts =
            searches.iter().filter_map(|(index, search)| Some((*index, search.cheapest(limit, capacity)?)));
        cuts.min_by_key(|(_, cut)| cut.tolls)
    };
    let near_best = cheapest(best.saturating_add(best / 20), capacity.unwrap_or(u64::MAX));
    let (sequence, cut) = near_best.or_else(|| cheapest(best, u64::MAX))?;
    Some(Partition { sequence, devices: without_gaps(&sequences[sequence], cut.devices) })
}

/// The orders in which devices may take their runs: by number, and by where their pinned steps are.
fn line_ups(blocks: &Blocks, devices: u32) -> Vec<Vec<u32>> {
    let steps = &blocks.sequence.steps;
    let mut pins: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, step) in steps.iter().enumerate() {
        step.pin.into_iter().for_each(|device| pins.entry(device).or_default().push(index));
    }
    let free: Vec<u32> =
        (0..devices).filter(|device| !pins.contains_key(device)).take(blocks.count()).collect();
    let by_number: Vec<u32> =
        free.iter().chain(pins.keys()).copied().collect::<BTreeSet<_>>().into_iter().collect();
    let mut middles: Vec<(usize, u32)> =
        pins.iter().map(|(&device, own)| (own[(own.len() - 1) / 2], device)).collect();
    middles.sort_unstable();
    let (mut by_pins, mut next) = (free, 0);
    for (middle, device) in middles {
        let place = (middle * by_number.len() / steps.len()).clamp(next, by_pins.len());
        by_pins.insert(place, device);
        next = place + 1;
    }
    let mut line_ups = vec![by_number, by_pins];
    line_ups.dedup();
    line_ups
}

/// Puts pinned steps on their devices, and gives the other devices that are used the lowest numbers.
fn without_gaps(sequence: &Sequence, runs: Vec<u32>) -> Vec<u32> {
    let mut numbers: BTreeMap<u32, u32> =
        sequence.steps.iter().filter_map(|step| step.pin).map(|pin| (pin, pin)).collect();
    let pinned: BTreeSet<u32> = numbers.keys().copied().collect();
    let mut spare = (0..).filter(|device| !pinned.contains(device));
    let mut number = |run: u32| *numbers.entry(run).or_insert_with(|| spare.next().unwrap_or(run));
    sequence.steps.iter().zip(runs).map(|(step, run)| step.pin.unwrap_or_else(|| number(run))).collect()
}
