//! The ways from a model down to its tensors, for code that must find all tensors and reads nothing else.

use bytes::Bytes;

use super::field;
use super::reader::Field;

/// A kind of message that is a tensor, or may hold one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::onnx) enum Container {
    Model,
    TrainingInfo,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    Tensor,
}

impl Container {
    /// The kind and the content of a field of this message, if a tensor can be in it.
    pub fn inside(self, field: &Field) -> Option<(Container, Bytes)> {
        use Container::*;
        use field::{attribute, function, graph, model, node, sparse_tensor, training_info};
        let kind = match (self, field.number) {
            (Model, model::GRAPH) => Graph,
            (Model, model::FUNCTIONS) => Function,
            (Model, model::TRAINING_INFO) => TrainingInfo,
            (TrainingInfo, training_info::INITIALIZATION | training_info::ALGORITHM) => Graph,
            (Function, function::NODE) | (Graph, graph::NODE) => Node,
            (Function, function::ATTRIBUTE_PROTO) | (Node, node::ATTRIBUTE) => Attribute,
            (Graph, graph::INITIALIZER) => Tensor,
            (Graph, graph::SPARSE_INITIALIZER) => SparseTensor,
            (Attribute, attribute::T | attribute::TENSORS) => Tensor,
            (Attribute, attribute::G | attribute::GRAPHS) => Graph,
            (Attribute, attribute::SPARSE_TENSOR | attribute::SPARSE_TENSORS) => SparseTensor,
            (SparseTensor, sparse_tensor::VALUES | sparse_tensor::INDICES) => Tensor,
            _ => return None,
        };
        Some((kind, field.content.clone()?))
    }
}
