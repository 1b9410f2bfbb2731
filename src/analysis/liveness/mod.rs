//! The one measure of memory: the bytes that are live on each device while a graph runs in some order.
//!
//! Within an allocation only the ranges that are still needed count. Weights and what the graph captures
//! do not count. The branches and loop bodies inside the graph count at the node that holds them.

#[cfg(test)]
mod tests;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::sizes::Sizes;
use super::storage::{Slot, Storage};
use crate::ir::{Alias, Graph, Node, Value};
use crate::solve::pack::{Buffer, LiveRange, live_bytes_by_step};
use timeline::Timeline;

pub(crate) struct Liveness<'m> {
    graph: Graph<'m>,
    order: Vec<Node<'m>>,
    timeline: Timeline,
    /// The live bytes at each moment of the timeline, by device.
    loads: BTreeMap<u32, Vec<u64>>,
    /// A copy of the storage's slots, each with its device.
    slots: Vec<(Slot, u32)>,
}

/// The first time that a device holds the most.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peak<'m> {
    pub device: u32,
    pub bytes: u64,
    /// An index into the order.
    pub step: usize,
    /// `None` only in a graph without nodes.
    pub node: Option<Node<'m>>,
    moment: u32,
}

/// The allocations of one device, as the packer takes them.
#[derive(Default)]
pub(crate) struct DeviceBuffers {
    /// For each buffer, its index in [`Storage::allocations`].
    pub allocations: Vec<usize>,
    pub buffers: Vec<Buffer>,
}

impl<'m> Liveness<'m> {
    /// Measures the graph in its present order.
    pub fn of(graph: Graph<'m>, alias_of: &dyn Fn(Node) -> Option<Alias>, sizes: &Sizes) -> Self {
        Self::in_order(graph, graph.nodes().collect(), &Storage::of(graph, alias_of, sizes))
    }

    /// `order` holds each node of the graph once, and `storage` is of the same graph.
    pub fn in_order(graph: Graph<'m>, order: Vec<Node<'m>>, storage: &Storage) -> Self {
        let timeline = Timeline::new(graph, &order, storage);
        let load = |(device, own): (u32, DeviceBuffers)| (device, live_bytes_by_step(&own.buffers));
        let loads = buffers_of(&timeline, storage).into_iter().map(load).collect();
        let slots = storage.slots.iter().map(|&slot| (slot, storage.allocations[slot.allocation].device));
        Liveness { graph, order, timeline, loads, slots: slots.collect() }
    }

    /// The most bytes that are live on the device while each node of the order runs.
    pub fn by_step(&self, device: u32) -> Vec<u64> {
        let loads = self.loads.get(&device).map_or(&[][..], Vec::as_slice);
        let mut start = 0;
        let most_until = |&last: &u32| {
            let moments = std::mem::replace(&mut start, last as usize + 1)..=last as usize;
            moments.filter_map(|moment| loads.get(moment).copied()).max().unwrap_or(0)
        };
        self.timeline.ends.iter().map(most_until).collect()
    }

    /// The peak of each device that holds a value, in order of device.
    pub fn peaks(&self) -> impl Iterator<Item = Peak<'m>> {
        self.loads.iter().map(|(&device, loads)| {
            let most = loads.iter().zip(0..).min_by_key(|&(&bytes, moment)| (Reverse(bytes), moment));
            let (bytes, moment) = most.map_or((0, 0), |(&bytes, moment)| (bytes, moment));
            let step = self.timeline.ends.partition_point(|&last| last < moment);
            Peak { device, bytes, step, node: self.order.get(step).copied(), moment }
        })
    }

    /// The highest peak of any device.
    pub fn peak(&self) -> Option<Peak<'m>> {
        self.peaks().min_by_key(|peak| Reverse(peak.bytes))
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak().map_or(0, |peak| peak.bytes)
    }

    /// Each stay of a value in memory: its slot, its device, and its steps.
    pub fn lives(&self) -> impl Iterator<Item = (Slot, u32, std::ops::RangeInclusive<usize>)> {
        let step = |moment: u32| self.timeline.ends.partition_point(|&last| last < moment);
        self.timeline.lives.iter().map(move |life| {
            let (slot, device) = self.slots[life.slot];
            (slot, device, step(life.first)..=step(life.last))
        })
    }

    /// The values that are live at a peak with their slots, largest first. One that lies within another is
    /// left out.
    pub fn values_at(&self, peak: &Peak) -> Vec<(Value<'m>, Slot)> {
        let lives = self.timeline.lives.iter().filter(|life| (life.first..=life.last).contains(&peak.moment));
        let mut live: Vec<(Slot, u32)> = lives.map(|life| self.slots[life.slot]).collect();
        live.retain(|(slot, device)| *device == peak.device && slot.bytes > 0);
        live.sort_by_key(|(slot, _)| (slot.allocation, slot.offset, Reverse(slot.bytes)));
        let end = |slot: &Slot| slot.offset.saturating_add(slot.bytes);
        live.dedup_by(|(slot, _), (kept, _)| slot.allocation == kept.allocation && end(slot) <= end(kept));
        live.sort_by_key(|(slot, _)| Reverse(slot.bytes));
        live.into_iter().map(|(slot, _)| (self.graph.model().value(slot.value), slot)).collect()
    }
}

/// What each device's arena must hold when the graph runs in its present order.
pub(crate) fn buffers(graph: Graph, storage: &Storage) -> BTreeMap<u32, DeviceBuffers> {
    buffers_of(&Timeline::new(graph, &graph.nodes().collect::<Vec<_>>(), storage), storage)
}

fn buffers_of(timeline: &Timeline, storage: &Storage) -> BTreeMap<u32, DeviceBuffers> {
    let mut buffers = vec![Buffer::default(); storage.allocations.len()];
    for life in &timeline.lives {
        let Slot { allocation, offset, bytes, .. } = storage.slots[life.slot];
        let ranges = &mut buffers[allocation].ranges;
        match ranges.last_mut() {
            // A chain of overwrites is one range.
            Some(range)
                if (range.offset, range.bytes) == (offset, bytes)
                    && (range.first..=range.last).contains(&life.first) =>
            {
                range.last = range.last.max(life.last);
            }
            _ => {
                ranges.reserve_exact(usize::from(ranges.is_empty()));
                ranges.push(LiveRange { first: life.first, last: life.last, offset, bytes });
            }
        }
    }
    let mut devices: BTreeMap<u32, DeviceBuffers> = BTreeMap::new();
    for (allocation, buffer) in buffers.into_iter().enumerate() {
        let own = devices.entry(storage.allocations[allocation].device).or_default();
        own.allocations.push(allocation);
        own.buffers.push(buffer);
    }
    devices
}
