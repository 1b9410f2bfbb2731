//! The two dynamic programs, for one order of the steps and one order of the devices.

use std::rc::Rc;

use super::blocks::{Blocks, Bystanders, RunSums};
use super::{Item, Kind};

pub(super) struct Search<'a> {
    blocks: &'a Blocks<'a>,
    /// The devices, in the order in which they take their runs. A run may be empty.
    line_up: Vec<u32>,
    bystanders: Bystanders,
    /// Serves every device without pinned steps.
    vacant: Rc<Device>,
}

pub(super) struct Cut {
    /// The tolls of all copies, plus an amount that is the same for every cut.
    pub tolls: u64,
    /// For each step, the device whose run it is in.
    pub devices: Vec<u32>,
}

/// What runs add to a device, given what its pinned steps have brought there.
struct Device {
    pinned_weights: u64,
    weights: RunSums,
    tolls: RunSums,
}

impl Device {
    fn new(blocks: &Blocks, number: Option<u32>) -> Self {
        let is_pinned_here =
            |&step: &u32| number.is_some() && blocks.sequence.steps[step as usize].pin == number;
        let is_here = |item: &Item| item.steps.iter().any(is_pinned_here);
        let weight = |item: &Item| if item.kind == Kind::Weight { item.bytes } else { 0 };
        let here = blocks.sequence.items.iter().filter(|item| is_here(item));
        Device {
            pinned_weights: here.map(weight).fold(0, u64::saturating_add),
            weights: blocks.touched(|item| if is_here(item) { 0 } else { weight(item) }),
            tolls: blocks.touched(|item| if is_here(item) { 0 } else { item.toll }),
        }
    }
}

/// The blocks from some start to `end`, on one device.
struct Run {
    end: usize,
    load: u64,
    arena: u64,
    tolls: u64,
}

/// The best way to cover the blocks up to some end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cover {
    tolls: u64,
    /// The sum of the squared loads, which breaks ties in favour of balance.
    unevenness: u128,
    last_start: usize,
}

impl<'a> Search<'a> {
    pub fn new(blocks: &'a Blocks<'a>, line_up: Vec<u32>) -> Self {
        Search {
            blocks,
            line_up,
            bystanders: blocks.bystanders(),
            vacant: Rc::new(Device::new(blocks, None)),
        }
    }

    /// The least possible load of the fullest device.
    pub fn least_fullest(&self) -> u64 {
        let count = self.blocks.count();
        let mut fullest = vec![u64::MAX; count + 1];
        fullest[0] = 0;
        for device in self.devices() {
            let mut next = vec![u64::MAX; count + 1];
            for (start, &so_far) in fullest.iter().enumerate().filter(|&(_, &so_far)| so_far < u64::MAX) {
                for run in
                    self.runs(&device, start).take_while(|run| run.end == start || run.load <= fullest[count])
                {
                    next[run.end] = next[run.end].min(so_far.max(run.load));
                }
            }
            fullest = next;
        }
        fullest[count]
    }

    /// The cut that copies least, of those whose loads are within `limit` and safely within `capacity`.
    pub fn cheapest(&self, limit: u64, capacity: u64) -> Option<Cut> {
        // An arena is an estimate here, and packing may leave gaps in it.
        let fits = |run: &Run| run.load <= limit && run.load.saturating_add(run.arena / 4) <= capacity;
        let count = self.blocks.count();
        let mut covers = vec![vec![None; count + 1]];
        covers[0][0] = Some(Cover { tolls: 0, unevenness: 0, last_start: 0 });
        for (index, device) in self.devices().enumerate() {
            let mut next: Vec<Option<Cover>> = vec![None; count + 1];
            for (start, so_far) in covers[index].iter().enumerate() {
                let Some(so_far) = so_far else { continue };
                for run in self.runs(&device, start).take_while(fits) {
                    let cover = Cover {
                        tolls: so_far.tolls.saturating_add(run.tolls),
                        unevenness: so_far.unevenness.saturating_add(u128::from(run.load).pow(2)),
                        last_start: start,
                    };
                    next[run.end] = Some(next[run.end].map_or(cover, |known| known.min(cover)));
                }
            }
            covers.push(next);
        }
        let (mut of_block, mut end) = (vec![0; count], count);
        for (covers, &device) in covers[1..].iter().zip(&self.line_up).rev() {
            let start = covers[end]?.last_start;
            of_block[start..end].fill(device);
            end = start;
        }
        let devices = self.blocks.of_step.iter().map(|&block| of_block[block]).collect();
        Some(Cut { tolls: covers.last()?[count]?.tolls, devices })
    }

    /// The tables of a device with pinned steps are large, so they are made one at a time.
    fn devices(&self) -> impl Iterator<Item = Rc<Device>> {
        self.line_up.iter().map(|&number| {
            let has_pins = self.blocks.sequence.steps.iter().any(|step| step.pin == Some(number));
            if has_pins { Rc::new(Device::new(self.blocks, Some(number))) } else { Rc::clone(&self.vacant) }
        })
    }

    /// Each run from this start, the empty one first. A longer run never has less load.
    fn runs(&self, device: &Device, start: usize) -> impl Iterator<Item = Run> {
        let mut peak = 0u64;
        (start..=self.blocks.count()).map(move |end| {
            if end > start {
                peak = peak.max(self.blocks.peaks[end - 1]);
            }
            let arena = peak.saturating_sub(self.bystanders.of(start, end));
            let weights = device.pinned_weights.saturating_add(device.weights.of(start, end));
            Run { end, load: weights.saturating_add(arena), arena, tolls: device.tolls.of(start, end) }
        })
    }
}
