//! Counts the bytes that a long step has read or written, for another thread to show.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Its clones share the counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter {
    done: Arc<AtomicU64>,
    total: Arc<AtomicU64>,
}

impl Meter {
    pub fn start(&self, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub fn advance(&self, bytes: usize) {
        self.done.fetch_add(bytes as u64, Relaxed);
    }

    /// The bytes done and those to do in all, while a step is counting.
    pub fn read(&self) -> Option<(u64, u64)> {
        let total = self.total.load(Relaxed);
        (total > 0).then(|| (self.done.load(Relaxed), total))
    }
}
