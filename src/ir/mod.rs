//! The intermediate representation. It holds every valid ONNX model, and knows no protobuf and no I/O.
//!
//! Read it through the views ([`Graph`], [`Node`], [`Value`]). Only `edit` and lifting call the
//! mutators in `mutate`.

mod annotations;
mod attribute;
mod declared;
mod dim;
mod element;
mod facts;
mod layout;
mod model;
mod mutate;
mod names;
mod op;
mod tensor;
mod text;
mod verify;
mod view;

pub use attribute::{Attribute, RareAttribute};
pub use dim::Dim;
pub use element::ElementType;
pub use model::{GraphId, Model, NodeId, ValueId};
pub use tensor::{Scalar, Tensor};
pub use text::Text;
pub use view::{Graph, Node, Value};

pub(crate) use annotations::{Alias, Annotations, Assumptions, OrderEdge, Why};
pub(crate) use attribute::{Attributes, NamedAttribute, Rare};
pub(crate) use declared::{
    Carried, Declaration, DeclaredDim, DeclaredKind, DeclaredSize, DeclaredType, Notes, is_placeholder,
};
pub(crate) use dim::{Bounds, Relations, Shape, Symbol, Unrelatable, gcd};
pub(crate) use facts::{Contents, Facts, Type};
pub(crate) use model::{Def, Function, GraphHeader, Header, NodeSpec, Opset, Owner, Use};
pub(crate) use op::{ForeignOp, NEWEST_OPSET, OLDEST_OPSET, OWN_DOMAIN, Op, Toolchain};
pub(crate) use tensor::{
    Blob, Block, Blocks, FileRange, MappedFile, Recipe, SparseTensor, TensorData, strided,
};
pub(crate) use verify::verify;
