//! Many short lists in one allocation.

use std::ops::Index;

#[derive(Clone, Debug)]
pub(crate) struct Lists<T = u32> {
    items: Vec<T>,
    /// List `i` is `items[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Lists { items: Vec::new(), bounds: vec![0] }
    }
}

impl<T> Lists<T> {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.bounds.push(self.items.len());
    }
}

impl Lists {
    /// Adds a list, sorted and without repeats.
    pub fn push_set(&mut self, list: impl IntoIterator<Item = u32>) {
        let mut set: smallvec::SmallVec<[u32; 8]> = list.into_iter().collect();
        set.sort_unstable();
        set.dedup();
        self.push(set);
    }

    /// `count` lists, from pairs of a list's number and an item. Items keep their order.
    pub fn from_pairs(count: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Lists {
        let mut bounds = vec![0; count + 2];
        pairs.clone().for_each(|(list, _)| bounds[list as usize + 2] += 1);
        (2..bounds.len()).for_each(|list| bounds[list] += bounds[list - 1]);
        let mut items = vec![0; bounds.pop().unwrap_or(0)];
        for (list, item) in pairs {
            let next = &mut bounds[list as usize + 1];
            items[*next] = item;
            *next += 1;
        }
        Lists { items, bounds }
    }

    /// For each number below `count`, the lists that hold it.
    pub fn inverted(&self, count: usize) -> Lists {
        let pairs = (0..self.len() as u32).flat_map(|list| self[list].iter().map(move |&item| (item, list)));
        Lists::from_pairs(count, pairs)
    }
}

impl<T> Index<u32> for Lists<T> {
    type Output = [T];

    fn index(&self, list: u32) -> &[T] {
        &self.items[self.bounds[list as usize]..self.bounds[list as usize + 1]]
    }
}
