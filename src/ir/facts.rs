//! What is known to be true of a value on every valid run: its type, and perhaps its contents.

use std::fmt;
use std::sync::Arc;

use super::{Bounds, DeclaredDim, DeclaredKind, DeclaredSize, DeclaredType, Dim, ElementType, Shape, Tensor};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Facts {
    pub ty: Type,
    pub contents: Contents,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Type {
    /// Not known, or a map, a sparse tensor or an opaque type.
    #[default]
    Unknown,
    /// Without a shape, even the rank is unknown.
    Tensor {
        element: ElementType,
        shape: Option<Shape>,
    },
    Sequence(Box<Type>),
    Optional(Box<Type>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Contents {
    #[default]
    Unknown,
    /// A weight, or a small result that inference has computed.
    Constant(Tensor),
    /// The elements of a small integer or boolean tensor in row-major order, some of them not numbers.
    Symbolic(Arc<[Dim]>),
}

impl From<Type> for Facts {
    fn from(ty: Type) -> Self {
        Facts { ty, contents: Contents::Unknown }
    }
}

impl From<Tensor> for Facts {
    fn from(tensor: Tensor) -> Self {
        Facts { ty: Type::fixed(tensor.element(), tensor.dims()), contents: Contents::Constant(tensor) }
    }
}

impl Facts {
    pub fn constant(&self) -> Option<&Tensor> {
        match &self.contents {
            Contents::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The elements of an integer or boolean tensor, whether constant or symbolic.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        match &self.contents {
            Contents::Unknown => None,
            Contents::Constant(tensor) => Some(tensor.ints()?.into_iter().map(Dim::from).collect()),
            Contents::Symbolic(elements) => Some(elements.to_vec()),
        }
    }
}

impl Type {
    pub fn tensor(element: ElementType, shape: impl IntoIterator<Item = Dim>) -> Type {
        Type::Tensor { element, shape: Some(shape.into_iter().collect()) }
    }

    pub fn fixed(element: ElementType, dims: &[u64]) -> Type {
        Type::tensor(element, dims.iter().map(|&dim| i64::try_from(dim).map_or(Dim::UNKNOWN, Dim::from)))
    }

    pub fn element(&self) -> Option<ElementType> {
        match self {
            Type::Tensor { element, .. } => Some(*element),
            _ => None,
        }
    }

    pub fn shape(&self) -> Option<&[Dim]> {
        match self {
            Type::Tensor { shape, .. } => shape.as_deref(),
            _ => None,
        }
    }

    /// The shape, if every dimension is a number.
    pub fn fixed_shape(&self) -> Option<Vec<u64>> {
        self.shape()?.iter().map(Dim::size).collect()
    }

    /// The number of elements, as an expression.
    pub fn count(&self) -> Option<Dim> {
        Some(Dim::product(self.shape()?))
    }

    /// The most bytes that a tensor of this type takes within `bounds`.
    pub fn max_bytes(&self, bounds: &Bounds) -> Option<u64> {
        let mut count = Some(1u64);
        for dim in self.shape()? {
            match dim.upper_bound(bounds) {
                Some(..=0) => return self.element()?.bytes_for(0),
                most => count = count.zip(most).and_then(|(count, most)| count.checked_mul(most as u64)),
            }
        }
        self.element()?.bytes_for(count?)
    }

    /// Whether no value can have both types.
    pub fn contradicts(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Unknown, _) | (_, Type::Unknown) => false,
            (Type::Tensor { element: a, shape: Some(x) }, Type::Tensor { element: b, shape: Some(y) }) => {
                let differ = |(x, y): (&Dim, &Dim)| x.known().zip(y.known()).is_some_and(|(x, y)| x != y);
                a != b || x.len() != y.len() || x.iter().zip(y).any(differ)
            }
            (Type::Tensor { element: a, .. }, Type::Tensor { element: b, .. }) => a != b,
            (Type::Sequence(a), Type::Sequence(b)) | (Type::Optional(a), Type::Optional(b)) => {
                a.contradicts(b)
            }
            (Type::Optional(a), b) | (b, Type::Optional(a)) => a.contradicts(b),
            _ => true,
        }
    }

    /// What is true of a value that has one of the two types.
    pub fn either(&self, other: &Type) -> Type {
        match (self, other) {
            (Type::Tensor { element: a, shape: x }, Type::Tensor { element: b, shape: y }) if a == b => {
                let common = |(x, y): (&Dim, &Dim)| x.either(y);
                let shapes = x.as_ref().zip(y.as_ref()).filter(|(x, y)| x.len() == y.len());
                Type::Tensor {
                    element: *a,
                    shape: shapes.map(|(x, y)| x.iter().zip(y).map(common).collect()),
                }
            }
            (Type::Sequence(a), Type::Sequence(b)) => Type::Sequence(Box::new(a.either(b))),
            (Type::Optional(a), Type::Optional(b)) => Type::Optional(Box::new(a.either(b))),
            (Type::Optional(a), b) | (b, Type::Optional(a)) => Type::Optional(Box::new(a.either(b))),
            _ => Type::Unknown,
        }
    }

    /// The shape of the tensor, also inside a sequence or an optional.
    pub fn inner_shape_mut(&mut self) -> Option<&mut Option<Shape>> {
        match self {
            Type::Unknown => None,
            Type::Tensor { shape, .. } => Some(shape),
            Type::Sequence(item) | Type::Optional(item) => item.inner_shape_mut(),
        }
    }

    /// The type with only those dimensions that pass the test, and the rest unknown.
    pub fn keeping(mut self, keep: impl Fn(&Dim) -> bool) -> Type {
        let dims = self.inner_shape_mut().into_iter().flatten().flatten();
        dims.filter(|dim| !keep(dim)).for_each(|dim| *dim = Dim::UNKNOWN);
        self
    }

    /// The type with not even a rank.
    pub fn shapeless(mut self) -> Type {
        self.inner_shape_mut().map(Option::take);
        self
    }

    /// Takes a declaration as true. Open dimensions become [`Dim::UNKNOWN`].
    pub fn from_declared(declared: &DeclaredType) -> Type {
        let inner =
            |inner: &Option<Box<_>>| Box::new(inner.as_deref().map_or(Type::Unknown, Type::from_declared));
        let dim = |dim: &DeclaredDim| match (&dim.size, dim.size.symbol()) {
            (&DeclaredSize::Number(size), _) if size >= 0 => Dim::from(size),
            (_, Some(name)) => Dim::named(name.clone()),
            _ => Dim::UNKNOWN,
        };
        match &declared.kind {
            DeclaredKind::Tensor { element, shape } => match ElementType::from_code(i64::from(*element)) {
                Some(element) => {
                    Type::Tensor { element, shape: shape.as_ref().map(|dims| dims.iter().map(dim).collect()) }
                }
                None => Type::Unknown,
            },
            DeclaredKind::Sequence(item) => Type::Sequence(inner(item)),
            DeclaredKind::Optional(item) => Type::Optional(inner(item)),
            _ => Type::Unknown,
        }
    }

    /// The type as a file can state it. An expression becomes an open dimension.
    pub fn to_declared(&self) -> Option<DeclaredType> {
        let dim = |dim: &Dim| match (dim.size(), dim.name()) {
            (Some(size), _) => DeclaredSize::Number(size as i64).into(),
            (_, Some(name)) => DeclaredSize::Name(name.clone()).into(),
            _ => DeclaredSize::Open.into(),
        };
        let kind = match self {
            Type::Unknown => return None,
            Type::Tensor { element, shape } => DeclaredKind::Tensor {
                element: element.code() as i32,
                shape: shape.as_ref().map(|dims| dims.iter().map(dim).collect()),
            },
            Type::Sequence(item) => DeclaredKind::Sequence(Some(Box::new(item.to_declared()?))),
            Type::Optional(item) => DeclaredKind::Optional(Some(Box::new(item.to_declared()?))),
        };
        Some(kind.into())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Unknown => write!(f, "?"),
            Type::Tensor { element, shape: None } => write!(f, "{element}[..]"),
            Type::Tensor { element, shape: Some(dims) } => {
                write!(f, "{element}[{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(","))
            }
            Type::Sequence(item) => write!(f, "seq({item})"),
            Type::Optional(item) => write!(f, "optional({item})"),
        }
    }
}
