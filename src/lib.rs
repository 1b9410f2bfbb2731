//! Prepares ONNX models for compiling and deploying: simplifies them, orders and plans their memory, and
//! splits them to fit a budget or several devices.
//!
//! Each command is a method of [`Model`]:
//!
//! ```
//! use onnxprep::{Model, RewriteOptions};
//!
//! let mut options = RewriteOptions::default();
//! options.shapes.dims.push(("batch".into(), 8));
//! let (model, summary) = Model::load("models/fold.onnx")?.rewrite(&options)?;
//! assert_eq!((summary.before.nodes, summary.after.nodes), (5, 1));
//! assert_eq!(model.plan()?.arenas()[0].bytes, 8 * 24 * 4);
//! # Ok::<(), onnxprep::Error>(())
//! ```
//!
//! # Features
//!
//! Both are on by default. `cli` is the command. `runtime` loads ONNX Runtime; without it [`Model::run`],
//! [`Model::verify`], and a rewrite that checks or takes samples give [`Error::Runtime`].
//!
//! # The graph builder
//!
//! Read a model through [`Graph`], [`Node`] and [`Value`]. To change it, describe new nodes, edges and
//! constraints in a [`Patch`], and give that to an [`Editor`]. It checks names, slots, types and cycles
//! first, and then applies all of the patch or none. A [`Pass`] is such work under a name.
//!
//! ```
//! use onnxprep::{Model, Patch};
//!
//! let mut model = Model::parse(
//!     r#"<ir_version: 10, opset_import: ["": 18]>
//!     g (float[N,4] x) => (float[N,4] y) { [neg] y = Neg(x) }"#,
//! )?;
//! let (graph, neg) = (model.main(), model.main().nodes().next().unwrap());
//!
//! let mut patch = Patch::new(graph);
//! let (exp, relu) = (patch.add_node("Exp"), patch.add_node("Relu"));
//! patch.set_name(relu, "relu");
//! patch.connect(graph.find_value("y").unwrap(), relu, 0);
//! patch.connect(relu.output(0), exp, 0);
//! patch.add_output(exp.output(0));
//!
//! // With a constraint that closes a cycle, nothing is applied.
//! let mut cyclic = patch.clone();
//! cyclic.order(relu, neg);
//! assert_eq!(model.edit().apply(cyclic).unwrap_err().to_string(), "cycle neg -> relu -> neg");
//!
//! model.edit().apply(patch)?;
//! let output = model.main().outputs().last().unwrap();
//! assert!(output.producer().unwrap().is("Exp"));
//! assert_eq!(output.shape().unwrap()[1].size(), Some(4));
//! # Ok::<(), onnxprep::Error>(())
//! ```

#![warn(missing_docs)]
// Some helpers serve only one feature. A build with both finds what is really unused.
#![cfg_attr(not(all(feature = "cli", feature = "runtime")), allow(dead_code, unused_imports))]

mod analysis;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod convert;
mod edit;
mod error;
mod execute;
mod files;
mod ir;
mod onnx;
mod ops;
mod options;
mod parallel;
mod passes;
mod plan;
mod report;
mod rewrite;
mod solve;
mod split;
mod units;

/// What the command and the Python package share. It is no part of the public API.
#[doc(hidden)]
pub mod frontend {
    pub use crate::onnx::Reads;
    pub use crate::rewrite::{RewriteJob, write_page};
}

pub use edit::{Applied, Editor, NodeRef, Patch, Wire};
pub use error::{EditError, Error, Location};
pub use execute::{OutputDifference, RunOptions, Tensors, Verification, VerifyOptions};
pub use ir::{
    Attribute, Dim, ElementType, Graph, GraphId, Model, Node, NodeId, RareAttribute, Scalar, Tensor, Text,
    Value, ValueId,
};
pub use onnx::{ExternalData, SaveOptions};
pub use options::{
    Batch, InterfaceOptions, Layout, MemoryBudget, Normalization, Precision, RewriteOptions, ShapeOptions,
    Tiles, WeightType,
};
pub use passes::{KeptNodes, Pass, PassInfo, PrecisionSummary, Remark, WeightGroup, passes};
pub use plan::{Arena, Block, Place, Plan, Step};
pub use report::{
    DeviceSummary, Inspection, LowestOpset, MemoryPeak, RuleCount, Snapshot, Summary, ValueSummary,
};
pub use split::{Manifest, Stage};
