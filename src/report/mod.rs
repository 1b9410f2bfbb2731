//! What a model is and what a rewrite did to it, as data and as text.

mod devices;
mod snapshot;
mod summary;
mod table;

pub use devices::DeviceSummary;
pub(crate) use devices::device_summaries;
pub use snapshot::Snapshot;
pub use summary::{RuleCount, Summary};
pub(crate) use table::size;
