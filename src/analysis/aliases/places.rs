//! Sets of values that occupy the very same range, at one time or one after another.
//!
//! A set is *fixed* once it lies within something else, or in memory that is not the graph's own. Two
//! fixed sets cannot be joined, so each value ends up with exactly one place.

#[derive(Clone)]
pub(super) struct Places {
    parents: Vec<u32>,
    is_fixed: Vec<bool>,
}

impl Places {
    pub fn new(values: usize) -> Self {
        Places { parents: (0..values as u32).collect(), is_fixed: vec![false; values] }
    }

    /// The value that stands for the set.
    pub fn find(&mut self, value: u32) -> usize {
        let mut value = value as usize;
        while self.parents[value] as usize != value {
            self.parents[value] = self.parents[self.parents[value] as usize];
            value = self.parents[value] as usize;
        }
        value
    }

    pub fn is_fixed(&mut self, value: u32) -> bool {
        let set = self.find(value);
        self.is_fixed[set]
    }

    pub fn fix(&mut self, value: u32) {
        let set = self.find(value);
        self.is_fixed[set] = true;
    }

    pub fn can_join(&mut self, one: u32, other: u32) -> bool {
        !(self.is_fixed(one) && self.is_fixed(other))
    }

    /// The set of `earlier` stands for both.
    pub fn join(&mut self, earlier: u32, later: u32) {
        let (kept, joined) = (self.find(earlier), self.find(later));
        self.parents[joined] = kept as u32;
        self.is_fixed[kept] |= self.is_fixed[joined];
    }
}
