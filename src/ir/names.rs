//! The one source of fresh names.

use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Text;

/// Every name that a model has ever had. A name is not freed when its bearer goes, so a fresh name
/// never means something that the original file meant otherwise.
///
/// Names are only listed until something asks about them, which planning and inspecting never do.
#[derive(Clone, Default)]
pub(super) struct Names {
    listed: Vec<Text>,
    entries: OnceLock<FxHashMap<Text, Entry>>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    bearers: u32,
    last_suffix: u32,
}

impl Names {
    pub fn claim(&mut self, name: &Text) {
        match self.entries.get_mut() {
            _ if name.is_empty() => {}
            Some(entries) => entries.entry(name.clone()).or_default().bearers += 1,
            None => self.listed.push(name.clone()),
        }
    }

    pub fn release(&mut self, name: &Text) {
        if let Some(entry) = self.entries_mut().get_mut(name) {
            entry.bearers -= 1;
        }
    }

    pub fn is_shared(&self, name: &Text) -> bool {
        self.entries().get(name).is_some_and(|entry| entry.bearers > 1)
    }

    /// `base`, or else `base_1`, `base_2` and so on.
    pub fn fresh(&mut self, base: Text) -> Text {
        let (entries, mut name) = (self.entries_mut(), base.clone());
        while entries.contains_key(&name) {
            let entry = entries.entry(base.clone()).or_default();
            entry.last_suffix += 1;
            name = base.with_suffix(&format!("_{}", entry.last_suffix));
        }
        entries.insert(name.clone(), Entry::default());
        name
    }

    fn entries(&self) -> &FxHashMap<Text, Entry> {
        self.entries.get_or_init(|| {
            let mut entries =
                FxHashMap::<Text, Entry>::with_capacity_and_hasher(self.listed.len(), FxBuildHasher);
            self.listed.iter().for_each(|name| entries.entry(name.clone()).or_default().bearers += 1);
            entries
        })
    }

    fn entries_mut(&mut self) -> &mut FxHashMap<Text, Entry> {
        self.entries();
        self.listed = Vec::new();
        self.entries.get_mut().expect("they were just counted")
    }
}
