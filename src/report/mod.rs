//! What a model is and what a rewrite did to it, as data, as text and as a page.

mod devices;
mod inspection;
mod page;
mod peak;
mod precision;
mod snapshot;
mod summary;
mod table;
mod weights;

pub use devices::DeviceSummary;
pub(crate) use devices::device_summaries;
pub use inspection::{Inspection, LowestOpset};
pub use peak::{MemoryPeak, ValueSummary};
pub use snapshot::Snapshot;
pub use summary::{RuleCount, Summary};
