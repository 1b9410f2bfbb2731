//! When each byte of the arenas was last written.

use super::Place;

/// A segment tree over the spans between the edges of all places. Times only grow, and 0 is "never".
pub(super) struct Writes {
    edges: Vec<(u32, u64)>,
    /// For each tree node, the last write that covered all of it.
    covering: Vec<u32>,
    /// For each tree node, the last write that was recorded at it or below it.
    within: Vec<u32>,
}

impl Writes {
    pub fn new(places: impl Iterator<Item = Place>) -> Self {
        let mut edges: Vec<_> =
            places.flat_map(|at| [(at.device, at.offset), (at.device, at.end())]).collect();
        edges.sort_unstable();
        edges.dedup();
        let nodes = 2 * edges.len().next_power_of_two();
        Writes { edges, covering: vec![0; nodes], within: vec![0; nodes] }
    }

    pub fn record(&mut self, place: Place, time: u32) {
        for (node, is_covered) in self.nodes_of(place) {
            self.within[node] = time;
            if is_covered {
                self.covering[node] = time;
            }
        }
    }

    /// The last write to any byte of the place.
    pub fn last(&self, place: Place) -> u32 {
        let time = |(node, is_covered)| if is_covered { self.within[node] } else { self.covering[node] };
        self.nodes_of(place).map(time).max().unwrap_or(0)
    }

    /// The tree nodes that meet the place, down to those that it covers.
    fn nodes_of(&self, place: Place) -> impl Iterator<Item = (usize, bool)> + use<> {
        let span_at = |byte| self.edges.partition_point(|&edge| edge < (place.device, byte));
        let (start, end) = (span_at(place.offset), span_at(place.end()));
        let mut pending = smallvec::SmallVec::<[_; 32]>::new();
        pending.extend((start < end).then_some((1, 0, self.covering.len() / 2)));
        std::iter::from_fn(move || {
            let (node, low, high) = pending.pop()?;
            let (middle, is_covered) = (usize::midpoint(low, high), start <= low && high <= end);
            pending.extend((!is_covered && start < middle).then_some((2 * node, low, middle)));
            pending.extend((!is_covered && middle < end).then_some((2 * node + 1, middle, high)));
            Some((node, is_covered))
        })
    }
}
