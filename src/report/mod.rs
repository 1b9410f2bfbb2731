//! What a model is and what a rewrite did to it, as data and as text.

mod snapshot;
mod summary;
mod table;

pub use snapshot::Snapshot;
pub use summary::{RuleCount, Summary};
