//! ONNX files: lifting them into the IR and lowering it again. No other module sees the wire format.

mod annotations;
mod data_file;
mod domain;
mod external;
mod head_start;
mod lift;
mod load;
mod lower;
mod overlap;
mod save;
#[cfg(test)]
mod tests;
mod text;
mod wire;

pub(crate) use head_start::HeadStart;
pub(crate) use lower::kernel_model;
pub use overlap::Reads;
pub use save::{ExternalData, SaveOptions};
pub(crate) use text::is_text_path;

/// How deep subgraphs may lie in one another.
const MOST_NESTING: usize = 64;
