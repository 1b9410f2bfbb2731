//! The one source of fresh names.

use rustc_hash::FxHashMap;

use super::Text;

/// Every name that a model has ever had. A name is not freed when its bearer goes, so a fresh name
/// never means something that the original file meant otherwise.
#[derive(Clone, Default)]
pub(super) struct Names(FxHashMap<Text, Entry>);

#[derive(Clone, Copy, Default)]
struct Entry {
    bearers: u32,
    last_suffix: u32,
}

impl Names {
    pub fn claim(&mut self, name: &Text) {
        if !name.is_empty() {
            self.0.entry(name.clone()).or_default().bearers += 1;
        }
    }

    pub fn release(&mut self, name: &Text) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.bearers -= 1;
        }
    }

    pub fn is_shared(&self, name: &Text) -> bool {
        self.0.get(name).is_some_and(|entry| entry.bearers > 1)
    }

    /// `base`, or else `base_1`, `base_2` and so on.
    pub fn fresh(&mut self, base: Text) -> Text {
        let mut name = base.clone();
        while self.0.contains_key(&name) {
            let entry = self.0.entry(base.clone()).or_default();
            entry.last_suffix += 1;
            name = base.with_suffix(&format!("_{}", entry.last_suffix));
        }
        self.0.insert(name.clone(), Entry::default());
        name
    }
}
