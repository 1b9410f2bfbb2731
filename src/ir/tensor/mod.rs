//! Constant tensors, whose bytes stay in the mapped file, or uncomputed, until someone needs the numbers.

mod blob;
mod block;
mod packed;
mod recipe;
mod reshape;
mod scan;
pub(crate) mod strided;

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;

pub(crate) use blob::{Blob, FileRange, MappedFile};
pub(crate) use block::{Block, Blocks};
pub(crate) use recipe::Recipe;

use super::{ElementType, Notes, Text};

/// A constant tensor. Cloning shares its contents.
#[derive(Clone)]
pub struct Tensor(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    element: ElementType,
    dims: Box<[u64]>,
    data: TensorData,
    label: Option<Box<(Text, Notes)>>,
}

#[derive(Clone)]
pub(crate) enum TensorData {
    /// Little-endian and packed, as in `raw_data`. It may be unaligned.
    Raw(Blob),
    Strings(Arc<[Text]>),
}

mod sealed {
    pub trait Sealed: bytemuck::Pod + Send + Sync {}
}

/// A Rust type that holds one tensor element: the integers, `f32` and `f64`.
pub trait Scalar: sealed::Sealed {
    /// The element type that it stands for.
    const ELEMENT: ElementType;
}

macro_rules! scalars {
    ($($rust:ty => $element:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Scalar for $rust {
            const ELEMENT: ElementType = ElementType::$element;
        }
    )*};
}

scalars!(f32 => Float, f64 => Double, half::f16 => Float16, half::bf16 => Bfloat16, i8 => Int8, i16 => Int16,
    i32 => Int32, i64 => Int64, u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64);

/// Lets a `Vec` of numbers serve as bytes without a copy, and keeps its alignment.
struct Numbers<T>(Vec<T>);

impl<T: Scalar> AsRef<[u8]> for Numbers<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// A tensor of these dimensions, or `None` if `values` has another number of elements.
    pub fn new<T: Scalar>(dims: &[u64], values: Vec<T>) -> Option<Self> {
        Self::from_bytes(T::ELEMENT, dims, Bytes::from_owner(Numbers(values)))
    }

    /// A tensor of rank 1.
    pub fn vector<T: Scalar>(values: Vec<T>) -> Self {
        Self::new(&[values.len() as u64], values).expect("a vector is as long as its values")
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Scalar>(value: T) -> Self {
        Self::new(&[], vec![value]).expect("a scalar has one value")
    }

    /// A tensor of `bool`, or `None` if `values` has another number of elements.
    pub fn bools(dims: &[u64], values: &[bool]) -> Option<Self> {
        Self::from_bytes(ElementType::Bool, dims, values.iter().copied().map(u8::from).collect())
    }

    pub(crate) fn from_bytes(element: ElementType, dims: &[u64], bytes: Bytes) -> Option<Self> {
        Self::from_data(element, dims, TensorData::Raw(bytes.into()))
    }

    /// `None` unless the data has exactly the size that the type and dimensions demand.
    pub(crate) fn from_data(element: ElementType, dims: &[u64], data: TensorData) -> Option<Self> {
        let count = Self::count_of(dims)?;
        let fits = match &data {
            TensorData::Raw(blob) => element.bytes_for(count) == Some(blob.len() as u64),
            TensorData::Strings(strings) => element == ElementType::String && strings.len() as u64 == count,
        };
        fits.then(|| Tensor(Arc::new(Parts { element, dims: dims.into(), data, label: None })))
    }

    /// The number of elements, or `None` if the nonzero dimensions multiply past `i64`.
    pub(crate) fn count_of(dims: &[u64]) -> Option<u64> {
        let mut nonzero = dims.iter().map(|&dim| i64::try_from(dim.max(1)).ok());
        let product = nonzero.try_fold(1i64, |product, dim| product.checked_mul(dim?))?;
        Some(if dims.contains(&0) { 0 } else { product as u64 })
    }

    /// The same bytes, untouched, under other dimensions.
    pub(crate) fn reshaped(&self, dims: &[u64]) -> Option<Self> {
        let same_count = Self::count_of(dims)? == self.count();
        Self::from_data(self.element(), dims, self.0.data.clone()).filter(|_| same_count)
    }

    /// Attaches the name, doc string and metadata that the file gives the tensor itself.
    pub(crate) fn labelled(mut self, name: Text, notes: Notes) -> Self {
        if !name.is_empty() || !notes.is_empty() {
            Arc::make_mut(&mut self.0).label = Some(Box::new((name, notes)));
        }
        self
    }

    pub(crate) fn label(&self) -> Option<&(Text, Notes)> {
        self.0.label.as_deref()
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.0.element
    }

    /// The dimensions, outermost first.
    pub fn dims(&self) -> &[u64] {
        &self.0.dims
    }

    /// The elements in row-major order, or `None` if they are not of type `T` or can no longer be read.
    pub fn values<T: Scalar>(&self) -> Option<Cow<'_, [T]>> {
        if self.element() != T::ELEMENT {
            return None;
        }
        let bytes = self.bytes()?;
        Some(match bytemuck::try_cast_slice(bytes) {
            Ok(aligned) => Cow::Borrowed(aligned),
            Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
        })
    }

    pub(crate) fn count(&self) -> u64 {
        self.dims().iter().product()
    }

    pub(crate) fn data(&self) -> &TensorData {
        &self.0.data
    }

    /// The packed elements, which then stay in memory: [`Tensor::read`] takes a block. Strings have none,
    /// and neither has a recipe whose source cannot be read.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        self.blob().and_then(Blob::bytes).ok()
    }

    fn blob(&self) -> io::Result<&Blob> {
        match self.data() {
            TensorData::Raw(blob) => Ok(blob),
            TensorData::Strings(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub(crate) fn byte_size(&self) -> u64 {
        match self.data() {
            TensorData::Raw(blob) => blob.len() as u64,
            TensorData::Strings(strings) => strings.iter().map(|text| text.as_bytes().len() as u64).sum(),
        }
    }

    /// The elements of an integer or boolean tensor. `None` for other types, and past `i64`.
    pub(crate) fn ints(&self) -> Option<Vec<i64>> {
        fn widen<T: Scalar + TryInto<i64>>(tensor: &Tensor) -> Option<Vec<i64>> {
            tensor.values::<T>()?.iter().map(|&value| value.try_into().ok()).collect()
        }
        match self.element() {
            ElementType::Int64 => widen::<i64>(self),
            ElementType::Int32 => widen::<i32>(self),
            ElementType::Int16 => widen::<i16>(self),
            ElementType::Int8 => widen::<i8>(self),
            ElementType::Uint64 => widen::<u64>(self),
            ElementType::Uint32 => widen::<u32>(self),
            ElementType::Uint16 => widen::<u16>(self),
            ElementType::Uint8 => widen::<u8>(self),
            ElementType::Bool => Some(self.bytes()?.iter().map(|&byte| i64::from(byte != 0)).collect()),
            _ => None,
        }
    }

    /// The elements of a tensor of 16- to 64-bit floats, exactly.
    pub(crate) fn floats(&self) -> Option<Vec<f64>> {
        fn widen<T: Scalar + Into<f64>>(tensor: &Tensor) -> Option<Vec<f64>> {
            Some(tensor.values::<T>()?.iter().map(|&value| value.into()).collect())
        }
        match self.element() {
            ElementType::Float => widen::<f32>(self),
            ElementType::Double => widen::<f64>(self),
            ElementType::Float16 => widen::<half::f16>(self),
            ElementType::Bfloat16 => widen::<half::bf16>(self),
            _ => None,
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element(), self.dims())
    }
}

/// A sparse tensor, which is carried and never expanded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SparseTensor {
    pub values: Tensor,
    pub indices: Tensor,
    pub dims: Vec<u64>,
}
