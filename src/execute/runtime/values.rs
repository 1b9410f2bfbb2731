//! Hands tensors to ONNX Runtime and takes them back, without copying their bytes.

use std::ptr::{self, NonNull};
use std::rc::Rc;

use bytes::Bytes;
use ort::AsPointer;
use ort::memory::Allocator;
use ort::value::{DynTensor, DynValue, TensorElementType, ValueType};

use crate::error::{Error, Location, Result};
use crate::execute::datum::{Datum, Operand};
use crate::ir::{DeclaredKind, DeclaredSize, DeclaredType, ElementType, Tensor, TensorData, Text};

macro_rules! elements {
    ($($own:ident $theirs:ident,)*) => { &[$((ElementType::$own, TensorElementType::$theirs)),*] };
}

const ELEMENTS: &[(ElementType, TensorElementType)] = elements! {
    Float Float32, Double Float64, Float16 Float16, Bfloat16 Bfloat16, Bool Bool, String String,
    Int8 Int8, Int16 Int16, Int32 Int32, Int64 Int64, Uint8 Uint8, Uint16 Uint16, Uint32 Uint32, Uint64 Uint64,
    Complex64 Complex64, Complex128 Complex128, Float8E4M3Fn Float8E4M3FN, Float8E4M3Fnuz Float8E4M3FNUZ,
    Float8E5M2 Float8E5M2, Float8E5M2Fnuz Float8E5M2FNUZ, Float8E8M0 Float8E8M0, Float4E2M1 Float4E2M1,
    Int4 Int4, Uint4 Uint4, Int2 Int2, Uint2 Uint2,
};

/// A sequence or a map, which stays in the runtime's own form.
pub(in crate::execute) struct Container(DynValue);

/// A kernel's input. It may point into the operand, which therefore outlives it.
pub(super) enum Lent<'a> {
    Whole(&'a DynValue),
    Wrapped { value: DynValue, _aligned_copy: Vec<u128> },
}

/// A tensor that a kernel gave, as the owner of its bytes.
struct Owner {
    tensor: DynTensor,
    length: usize,
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        match NonNull::new(self.tensor.data_ptr().cast_mut()) {
            // SAFETY: the tensor is in the CPU's memory, has this many bytes, and nothing writes to it.
            Some(data) => unsafe { std::slice::from_raw_parts(data.cast().as_ptr(), self.length) },
            None => &[],
        }
    }
}

impl<'a> Lent<'a> {
    pub fn new(operand: &'a Operand) -> ort::Result<Self> {
        match operand {
            Operand::Borrowed { element, dims, bytes } => Self::of_bytes(*element, dims, bytes),
            Operand::Owned(Datum::Container(container)) => Ok(Lent::Whole(&container.0)),
            Operand::Owned(Datum::Nothing) => Err(ort::Error::new("an input is an empty optional")),
            Operand::Owned(Datum::Tensor(tensor)) => match tensor.data() {
                TensorData::Raw(blob) => {
                    Self::of_bytes(tensor.element(), tensor.dims(), blob.bytes().map_err(ort::Error::wrap)?)
                }
                TensorData::Strings(strings) => {
                    let strings: Vec<String> =
                        strings.iter().map(|text| text.to_string_lossy().into()).collect();
                    let value = ort::value::Tensor::from_string_array((signed(tensor.dims()), &*strings))?;
                    Ok(Lent::Wrapped { value: value.into_dyn(), _aligned_copy: Vec::new() })
                }
            },
        }
    }

    fn of_bytes(element: ElementType, dims: &[u64], bytes: &'a [u8]) -> ort::Result<Self> {
        let theirs = ELEMENTS.iter().find(|(own, _)| *own == element);
        let (_, theirs) = theirs.ok_or_else(|| ort::Error::new(format!("it has no tensors of {element}")))?;
        let is_aligned = bytes.as_ptr().addr().is_multiple_of(element.width().unwrap_or(1));
        let copy: Vec<u128> = if is_aligned { Vec::new() } else { bytemuck::pod_collect_to_vec(bytes) };
        let data = if is_aligned { bytes.as_ptr() } else { copy.as_ptr().cast() };
        let (allocator, shape) = (Allocator::default(), signed(dims));
        // SAFETY: `data` has the bytes of this type and shape for as long as the result lives, and the runtime
        // does not write to a model's inputs.
        let value = unsafe {
            created(&allocator, |out| {
                let (memory, data) = (allocator.memory_info(), data.cast_mut().cast());
                let create = ort::api().CreateTensorWithDataAsOrtValue;
                create(memory.ptr(), data, bytes.len(), shape.as_ptr(), shape.len(), (*theirs).into(), out)
            })?
        };
        Ok(Lent::Wrapped { value, _aligned_copy: copy })
    }

    pub fn value(&self) -> &DynValue {
        match self {
            Lent::Whole(value) => value,
            Lent::Wrapped { value, .. } => value,
        }
    }
}

/// # Safety
///
/// Unless it fails, `create` must store a new value through its argument.
unsafe fn created(
    allocator: &Allocator,
    create: impl FnOnce(*mut *mut ort::sys::OrtValue) -> ort::sys::OrtStatusPtr,
) -> ort::Result<DynValue> {
    let mut raw = ptr::null_mut();
    // SAFETY: the status and the value are new, so nothing else owns them.
    unsafe {
        ort::Error::result_from_status(create(&raw mut raw))?;
        let raw = NonNull::new(raw).ok_or_else(|| ort::Error::new("it gave no value"))?;
        Ok(DynValue::from_ptr(raw, Some(allocator)))
    }
}

fn signed(dims: &[u64]) -> Vec<i64> {
    dims.iter().map(|&size| size as i64).collect()
}

fn own_element(theirs: TensorElementType) -> Option<ElementType> {
    ELEMENTS.iter().find(|(_, other)| *other == theirs).map(|(own, _)| *own)
}

/// What a kernel's model says of the sizes of its inputs.
#[derive(Clone, Copy)]
pub(super) enum InputSizes {
    Open,
    Exact,
}

pub(super) fn declared_type(ty: &ValueType, sizes: InputSizes) -> DeclaredType {
    let size = |&size: &i64| match sizes {
        InputSizes::Open => DeclaredSize::Open.into(),
        InputSizes::Exact => DeclaredSize::Number(size).into(),
    };
    let code = |element: &TensorElementType| own_element(*element).map_or(0, |element| element.code() as i32);
    let any_rank =
        |element| Some(Box::new(DeclaredKind::Tensor { element: code(element), shape: None }.into()));
    let kind = match ty {
        ValueType::Tensor { ty, shape, .. } => {
            DeclaredKind::Tensor { element: code(ty), shape: Some(shape.iter().map(size).collect()) }
        }
        ValueType::Sequence(item) => match &**item {
            ValueType::Tensor { ty, .. } => DeclaredKind::Sequence(any_rank(ty)),
            other => DeclaredKind::Sequence(Some(Box::new(declared_type(other, InputSizes::Open)))),
        },
        ValueType::Map { key, value } => DeclaredKind::Map { key: code(key), value: any_rank(value) },
        ValueType::Optional(item) => {
            DeclaredKind::Optional(Some(Box::new(declared_type(item, InputSizes::Open))))
        }
    };
    kind.into()
}

pub(super) fn datum(value: DynValue) -> ort::Result<Datum> {
    let ValueType::Tensor { ty, shape, .. } = value.dtype() else {
        return Ok(Datum::Container(Rc::new(Container(value))));
    };
    let unknown = || ort::Error::new("it gave a tensor of an unknown type");
    let element = own_element(*ty).ok_or_else(unknown)?;
    let dims: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let data = if element == ElementType::String {
        TensorData::Strings(value.try_extract_strings()?.1.into_iter().map(Text::from).collect())
    } else {
        let tensor: DynTensor = value.downcast()?;
        let length = tensor.size().ok_or_else(unknown)?;
        TensorData::Raw(Bytes::from_owner(Owner { tensor, length }).into())
    };
    Tensor::from_data(element, &dims, data).map(Datum::Tensor).ok_or_else(unknown)
}

/// As [`datum`], with a copy of the bytes. An output of a whole model may lie in an input or in the session.
pub(super) fn owned_datum(value: DynValue) -> ort::Result<Datum> {
    let datum = datum(value)?;
    let Some((tensor, bytes)) = datum.tensor().and_then(|tensor| Some((tensor, tensor.bytes()?))) else {
        return Ok(datum);
    };
    Ok(Operand::Borrowed { element: tensor.element(), dims: tensor.dims(), bytes }.into_datum())
}

impl Container {
    /// The items of a sequence, or the keys and the values of a map.
    pub fn items(&self) -> Result<Vec<Datum>> {
        let (mut allocator, mut count) = (Allocator::default(), 0);
        let raw_allocator = allocator.ptr_mut();
        // SAFETY: the value is a sequence or a map, and each index is below its count.
        let items = unsafe {
            ort::Error::result_from_status((ort::api().GetValueCount)(self.0.ptr(), &raw mut count)).and_then(
                |()| {
                    let item = |index| {
                        datum(created(&allocator, |out| {
                            (ort::api().GetValue)(self.0.ptr(), index, raw_allocator, out)
                        })?)
                    };
                    (0..count as i32).map(item).collect()
                },
            )
        };
        items.map_err(|fault| {
            Error::runtime(Location::NOWHERE, format!("cannot read a sequence or map: {fault}"))
        })
    }
}
