//! onnxprep.

mod analysis;
mod check;
#[doc(hidden)]
pub mod cli;
mod edit;
mod error;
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

pub use edit::{Applied, Editor, NodeRef, Patch, Wire};
pub use error::{EditError, Error, Location};
pub use ir::{
    Attribute, Dim, ElementType, Graph, GraphId, Model, Node, NodeId, RareAttribute, Scalar, Tensor, Text,
    Value, ValueId,
};
pub use onnx::{ExternalData, SaveOptions};
pub use options::{MemoryBudget, RewriteOptions, ShapeOptions};
pub use passes::{Pass, PassInfo, Remark, passes};
pub use plan::{Arena, Plan};
pub use report::{RuleCount, Snapshot, Summary};
