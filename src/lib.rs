//! onnxprep.

mod analysis;
mod check;
#[doc(hidden)]
pub mod cli;
mod device_memory;
mod edit;
mod error;
mod execute;
mod files;
mod ir;
mod onnx;
mod ops;
mod options;
mod passes;
mod placement_file;
mod plan;
mod report;
mod rewrite;
mod solve;
mod split;

pub use edit::{Applied, Editor, NodeRef, Patch, Wire};
pub use error::{EditError, Error, Location};
pub use execute::{RunOptions, Tensors, Verification, VerifyOptions};
pub use ir::{
    Attribute, Dim, ElementType, Graph, GraphId, Model, Node, NodeId, RareAttribute, Scalar, Tensor, Text,
    Value, ValueId,
};
pub use onnx::{ExternalData, SaveOptions};
pub use options::{MemoryBudget, RewriteOptions, ShapeOptions};
pub use passes::{Pass, PassInfo, Remark, passes};
pub use plan::{Arena, Plan};
pub use report::{DeviceSummary, RuleCount, Snapshot, Summary};
pub use split::{Manifest, Stage};
