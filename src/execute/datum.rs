//! The contents of a value outside the arenas.

use std::rc::Rc;

use bytes::Bytes;

use super::runtime::Container;
use crate::error::Result;
use crate::ir::{ElementType, SparseTensor, Tensor, TensorData};

#[derive(Clone)]
pub(super) enum Datum {
    Tensor(Tensor),
    /// A sequence or a map.
    Container(Rc<Container>),
    /// An optional without an element. One with an element is that element.
    Nothing,
}

/// A datum or a range of an arena, as a kernel takes it.
pub(super) enum Operand<'a> {
    Borrowed { element: ElementType, dims: &'a [u64], bytes: &'a [u8] },
    Owned(Datum),
}

impl Datum {
    pub fn tensor(&self) -> Option<&Tensor> {
        if let Datum::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The tensors in it. Each level of a sequence or map adds `.INDEX` to the name.
    pub fn flattened(&self, name: &str) -> Result<Vec<(String, Tensor)>> {
        Ok(match self {
            Datum::Tensor(tensor) => vec![(name.to_owned(), tensor.clone())],
            Datum::Nothing => Vec::new(),
            Datum::Container(container) => {
                let items = container.items()?.into_iter().enumerate();
                let nested = items.map(|(index, item)| item.flattened(&format!("{name}.{index}")));
                nested.collect::<Result<Vec<_>>>()?.concat()
            }
        })
    }
}

impl Operand<'_> {
    pub fn into_datum(self) -> Datum {
        match self {
            Operand::Owned(datum) => datum,
            Operand::Borrowed { element, dims, bytes } => {
                let copy = Tensor::from_bytes(element, dims, Bytes::copy_from_slice(bytes));
                Datum::Tensor(copy.expect("an arena holds as many bytes as the dimensions say"))
            }
        }
    }
}

/// Zeroed bytes for a tensor, unless they cannot be had.
fn zeroed(element: ElementType, dims: &[u64]) -> Option<memmap2::MmapMut> {
    memmap2::MmapMut::map_anon(usize::try_from(element.bytes_for(Tensor::count_of(dims)?)?).ok()?).ok()
}

pub(super) fn zeros(element: ElementType, dims: &[u64]) -> Option<Tensor> {
    match element {
        ElementType::String => Tensor::from_data(element, dims, TensorData::Strings([].into())),
        _ => Tensor::from_bytes(element, dims, Bytes::from_owner(zeroed(element, dims)?)),
    }
}

/// The tensors along a new first axis. `None` unless they have one type and shape.
pub(super) fn stacked(slices: &[Tensor]) -> Option<Tensor> {
    let (element, dims) = (slices.first()?.element(), slices.first()?.dims());
    let (mut bytes, mut strings) = (Vec::new(), Vec::new());
    for slice in slices {
        match slice.data() {
            _ if (slice.element(), slice.dims()) != (element, dims) => return None,
            TensorData::Raw(blob) => bytes.extend_from_slice(blob.bytes().ok()?),
            TensorData::Strings(own) => strings.extend_from_slice(own),
        }
    }
    let data = match element {
        ElementType::String => TensorData::Strings(strings.into()),
        _ => TensorData::Raw(Bytes::from(bytes).into()),
    };
    Tensor::from_data(element, &[&[slices.len() as u64], dims].concat(), data)
}

/// `None` if an index is out of range, or the elements are not whole bytes.
pub(super) fn densified(sparse: &SparseTensor) -> Option<Tensor> {
    let (element, indices) = (sparse.values.element(), sparse.indices.ints()?);
    let (width, mut dense) = (element.width()?, zeroed(element, &sparse.dims)?);
    let extents = if sparse.indices.dims().len() == 2 {
        sparse.dims.clone()
    } else {
        vec![Tensor::count_of(&sparse.dims)?]
    };
    for (index, value) in indices.chunks(extents.len().max(1)).zip(sparse.values.bytes()?.chunks(width)) {
        let step = |flat: u64, (&at, &extent): (&i64, &u64)| {
            Some(flat * extent + u64::try_from(at).ok().filter(|&at| at < extent)?)
        };
        let start = index.iter().zip(&extents).try_fold(0, step)? as usize * width;
        dense.get_mut(start..start + width)?.copy_from_slice(value);
    }
    Tensor::from_bytes(element, &sparse.dims, Bytes::from_owner(dense))
}
