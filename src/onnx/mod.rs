//! ONNX files: lifting them into the IR and lowering it again. No other module sees the wire format.

mod annotations;
mod data_file;
mod domain;
mod external;
mod lift;
mod load;
mod lower;
mod save;
#[cfg(test)]
mod tests;
mod text;
mod wire;

pub(crate) use data_file::require_apart;
pub(crate) use lower::kernel_model;
pub use save::{ExternalData, SaveOptions};

/// How deep subgraphs may lie in one another.
const MOST_NESTING: usize = 64;
