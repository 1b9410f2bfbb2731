//! The memory that a plan runs in. Bytes that no value holds can be poisoned, so that a stale read shows.

use std::collections::BTreeMap;
use std::ops::Range;

use memmap2::MmapMut;

use crate::error::{Error, Location, Result};
use crate::plan::{Arena, Place};

/// As a float of any width this is NaN, which spreads to whatever is computed from it.
const POISON: u8 = 0xff;

pub(super) struct Arenas {
    devices: BTreeMap<u32, Memory>,
    poisons: bool,
}

struct Memory {
    bytes: MmapMut,
    /// From each key to the next, this many values hold the bytes.
    holders: BTreeMap<u64, u32>,
}

impl Arenas {
    pub fn new(arenas: &[Arena], poisons: bool) -> Result<Self> {
        let mut devices = BTreeMap::new();
        // Of two arenas for one device, the checker takes the first.
        for arena in arenas.iter().rev() {
            let mut bytes =
                MmapMut::map_anon(usize::try_from(arena.bytes).unwrap_or(usize::MAX)).map_err(|error| {
                    let cause = format!("cannot allocate an arena of {} bytes: {error}", arena.bytes);
                    Error::unmet(Location::NOWHERE, cause)
                })?;
            if poisons {
                bytes.fill(POISON);
            }
            devices.insert(arena.device, Memory { bytes, holders: BTreeMap::from([(0, 0)]) });
        }
        Ok(Arenas { devices, poisons })
    }

    pub fn get(&self, place: Place) -> &[u8] {
        &self.devices[&place.device].bytes[range(place.offset, place.end())]
    }

    pub fn get_mut(&mut self, place: Place) -> &mut [u8] {
        &mut self.memory(place).bytes[range(place.offset, place.end())]
    }

    pub fn hold(&mut self, place: Place) {
        if self.poisons {
            self.memory(place).count(place, 1);
        }
    }

    pub fn release(&mut self, place: Place) {
        if self.poisons {
            self.memory(place).count(place, -1);
        }
    }

    fn memory(&mut self, place: Place) -> &mut Memory {
        self.devices.get_mut(&place.device).expect("the checker has found each place's arena")
    }
}

impl Memory {
    fn count(&mut self, place: Place, change: i32) {
        for edge in [place.offset, place.end()] {
            self.holders.insert(edge, self.holders_before(edge + 1));
        }
        let mut end = place.end();
        for (&start, holders) in self.holders.range_mut(place.offset..end).rev() {
            *holders = holders.saturating_add_signed(change);
            if *holders == 0 {
                self.bytes[range(start, end)].fill(POISON);
            }
            end = start;
        }
        for edge in [place.offset, place.end()] {
            if edge > 0 && self.holders.get(&edge) == Some(&self.holders_before(edge)) {
                self.holders.remove(&edge);
            }
        }
    }

    fn holders_before(&self, byte: u64) -> u32 {
        self.holders.range(..byte).next_back().map_or(0, |(_, &holders)| holders)
    }
}

fn range(start: u64, end: u64) -> Range<usize> {
    start as usize..end as usize
}

#[test]
fn only_bytes_that_nothing_holds_are_poisoned() {
    let place = |offset, bytes| Place { device: 0, offset, bytes };
    let mut arenas = Arenas::new(&[Arena { device: 0, bytes: 6, live_bytes: 6 }], true).unwrap();
    arenas.get_mut(place(0, 5)).fill(1);
    arenas.hold(place(0, 5));
    arenas.hold(place(1, 2));
    arenas.release(place(0, 5));
    assert_eq!(arenas.get(place(0, 6)), [POISON, 1, 1, POISON, POISON, POISON]);
    arenas.release(place(1, 2));
    assert_eq!(arenas.get(place(0, 6)), [POISON; 6]);
}
