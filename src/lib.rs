//! onnxprep.

mod analysis;
mod edit;
mod error;
mod ir;
mod ops;

pub use error::{EditError, Error, Location};
pub use ir::{
    Attribute, Dim, ElementType, Graph, GraphId, Model, Node, NodeId, RareAttribute, Scalar, Tensor, Text,
    Value, ValueId,
};

pub struct Patch;
