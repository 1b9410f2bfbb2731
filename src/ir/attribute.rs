//! Node attributes.

use std::sync::Arc;

use super::{DeclaredType, GraphId, SparseTensor, Tensor, Text};

/// The value of a node attribute. Make one with `from`: of an `i64`, an `f32`, a `&str`, a [`Tensor`],
/// or a `Vec` of `i64` or `f32`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are ONNX's attribute types")]
pub enum Attribute {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Floats(Vec<f32>),
    String(Text),
    Strings(Vec<Text>),
    Tensor(Tensor),
    Tensors(Vec<Tensor>),
    Graph(GraphId),
    Graphs(Vec<GraphId>),
    /// A sparse tensor, a type, or a reference to an attribute of the enclosing function.
    Rare(RareAttribute),
}

/// An attribute of a kind that passes carry and do not read.
#[derive(Clone, Debug, PartialEq)]
pub struct RareAttribute(pub(crate) Arc<Rare>);

#[derive(Debug, PartialEq)]
pub(crate) enum Rare {
    Sparse(SparseTensor),
    Sparses(Vec<SparseTensor>),
    Type(DeclaredType),
    Types(Vec<DeclaredType>),
    /// Stands for the caller's attribute `name`, whose `AttributeType` number is `kind`.
    Reference {
        name: Text,
        kind: i32,
    },
}

impl Attribute {
    pub(crate) fn rare(&self) -> Option<&Rare> {
        match self {
            Attribute::Rare(rare) => Some(&rare.0),
            _ => None,
        }
    }

    pub(crate) fn graphs(&self) -> &[GraphId] {
        match self {
            Attribute::Graph(graph) => std::slice::from_ref(graph),
            Attribute::Graphs(graphs) => graphs,
            _ => &[],
        }
    }
}

/// Floats compare bit for bit, so 0.0 and -0.0 differ.
impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        use Attribute::*;
        match (self, other) {
            (Int(a), Int(b)) => a == b,
            (Ints(a), Ints(b)) => a == b,
            (Float(a), Float(b)) => a.to_bits() == b.to_bits(),
            (Floats(a), Floats(b)) => a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits())),
            (String(a), String(b)) => a == b,
            (Strings(a), Strings(b)) => a == b,
            (Tensor(a), Tensor(b)) => a == b,
            (Tensors(a), Tensors(b)) => a == b,
            (Graph(a), Graph(b)) => a == b,
            (Graphs(a), Graphs(b)) => a == b,
            (Rare(a), Rare(b)) => a == b,
            _ => false,
        }
    }
}

macro_rules! attribute_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Attribute {
            fn from(value: $source) -> Self {
                Attribute::$variant(value.into())
            }
        }
    )*};
}

attribute_from!(i64 => Int, Vec<i64> => Ints, f32 => Float, Vec<f32> => Floats, &str => String, Tensor => Tensor);

impl From<Rare> for Attribute {
    fn from(rare: Rare) -> Self {
        Attribute::Rare(RareAttribute(Arc::new(rare)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedAttribute {
    pub name: Text,
    pub value: Attribute,
    pub doc: Option<Box<Text>>,
}

/// A node's attributes, in the file's order. A getter gives `None` for a missing name or another type.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes(pub Vec<NamedAttribute>);

impl Attributes {
    pub fn iter(&self) -> std::slice::Iter<'_, NamedAttribute> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Attribute>) {
        match self.0.iter_mut().find(|attribute| attribute.name == name) {
            Some(attribute) => attribute.value = value.into(),
            None => self.0.push(NamedAttribute { name: name.into(), value: value.into(), doc: None }),
        }
    }

    /// [`set`](Self::set), for chaining.
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.set(name, value);
        self
    }

    /// Each reference to a caller's attribute becomes the first of `arguments` with that name, or goes.
    pub fn resolved(&self, arguments: &Attributes) -> Attributes {
        let resolved = |attribute: &NamedAttribute| match attribute.value.rare() {
            Some(Rare::Reference { name, .. }) => {
                let given = arguments.iter().find(|given| given.name == *name)?;
                Some(NamedAttribute { value: given.value.clone(), ..attribute.clone() })
            }
            _ => Some(attribute.clone()),
        };
        Attributes(self.iter().filter_map(resolved).collect())
    }

    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        let index = self.iter().position(|attribute| attribute.name == name)?;
        Some(self.0.remove(index).value)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attribute::Int(value) = self.get(name)? { Some(*value) } else { None }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attribute::Ints(values) = self.get(name)? { Some(values) } else { None }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        if let Attribute::Float(value) = self.get(name)? { Some(*value) } else { None }
    }

    /// A string attribute. One that is not UTF-8 reads as U+FFFD, which matches no keyword.
    pub fn string(&self, name: &str) -> Option<&str> {
        let Attribute::String(text) = self.get(name)? else { return None };
        Some(str::from_utf8(text.as_bytes()).unwrap_or("\u{fffd}"))
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        if let Attribute::Tensor(tensor) = self.get(name)? { Some(tensor) } else { None }
    }

    /// Whether any stands for an attribute of the enclosing function.
    pub fn refer_to_caller(&self) -> bool {
        self.iter().any(|attribute| matches!(attribute.value.rare(), Some(Rare::Reference { .. })))
    }

    pub fn graph(&self, name: &str) -> Option<GraphId> {
        if let Attribute::Graph(graph) = self.get(name)? { Some(*graph) } else { None }
    }

    pub fn graphs(&self) -> impl Iterator<Item = GraphId> + '_ {
        self.iter().flat_map(|attribute| attribute.value.graphs()).copied()
    }
}

/// The same names and values, in any order.
impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        let is_in_other = |a: &NamedAttribute| other.iter().any(|b| a.name == b.name && a.value == b.value);
        self.0.len() == other.0.len() && self.iter().all(is_in_other)
    }
}
