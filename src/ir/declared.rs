//! What the file says about a value, kept word for word. What is known to be true is in `facts`.

use bytes::Bytes;

use super::{Tensor, Text};

/// A doc string, metadata, and fields that onnxprep carries without reading them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Notes {
    pub doc: Text,
    pub metadata: Vec<(Text, Text)>,
    /// Encoded messages by field number, such as device configurations.
    pub carried: Vec<(u32, Bytes)>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.doc.is_empty() && self.metadata.is_empty() && self.carried.is_empty()
    }
}

/// A field of a message that is carried unread, apart from the tensors that were in a data file.
#[derive(Clone, Debug)]
pub(crate) enum Carried {
    /// The field as the file had it.
    Encoded(Bytes),
    Message(u32, Vec<Carried>),
    Tensor(u32, Tensor),
}

/// A value's entry among a graph's inputs, outputs or `value_info`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Declaration {
    pub ty: Option<DeclaredType>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeclaredType {
    pub kind: DeclaredKind,
    pub denotation: Text,
}

/// Element types are ONNX's numbers, since a file may leave them undefined (0).
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeclaredKind {
    Missing,
    Tensor { element: i32, shape: Option<Vec<DeclaredDim>> },
    Sparse { element: i32, shape: Option<Vec<DeclaredDim>> },
    Sequence(Option<Box<DeclaredType>>),
    Optional(Option<Box<DeclaredType>>),
    Map { key: i32, value: Option<Box<DeclaredType>> },
    Opaque { domain: Text, name: Text },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeclaredDim {
    pub size: DeclaredSize,
    pub denotation: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeclaredSize {
    Open,
    /// Exporters write -1 for an unknown size.
    Number(i64),
    /// Exporters write `?` for an unknown size.
    Name(Text),
}

impl DeclaredSize {
    /// The name, if it ties this dimension to others of that name.
    pub fn symbol(&self) -> Option<&Text> {
        self.label().filter(|name| !is_placeholder(name))
    }

    /// The name by which options can speak of this dimension, which may be a placeholder.
    pub fn label(&self) -> Option<&Text> {
        match self {
            DeclaredSize::Name(name) if !name.is_empty() && name != "?" && name != "-1" => Some(name),
            _ => None,
        }
    }
}

/// Exporters give these names to every size that they do not know.
pub(crate) fn is_placeholder(name: &Text) -> bool {
    ["*", "none", "unk", "dynamic"].iter().any(|word| name.as_bytes().eq_ignore_ascii_case(word.as_bytes()))
}

impl From<DeclaredKind> for DeclaredType {
    fn from(kind: DeclaredKind) -> Self {
        DeclaredType { kind, denotation: Text::EMPTY }
    }
}

impl From<DeclaredSize> for DeclaredDim {
    fn from(size: DeclaredSize) -> Self {
        DeclaredDim { size, denotation: Text::EMPTY }
    }
}

impl DeclaredType {
    /// The dimensions of the tensor, also inside a sequence or an optional.
    pub fn dims_mut(&mut self) -> Option<&mut Vec<DeclaredDim>> {
        match &mut self.kind {
            DeclaredKind::Tensor { shape, .. } | DeclaredKind::Sparse { shape, .. } => shape.as_mut(),
            DeclaredKind::Sequence(inner) | DeclaredKind::Optional(inner) => inner.as_mut()?.dims_mut(),
            DeclaredKind::Missing | DeclaredKind::Map { .. } | DeclaredKind::Opaque { .. } => None,
        }
    }
}
