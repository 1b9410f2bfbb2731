//! One tensor as a NumPy array.

use std::io::Read;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use crate::ir::{ElementType, Tensor, TensorData, Text};

/// NumPy's letter for each element type that it has. The width completes the name.
const LETTERS: &[(ElementType, &str)] = {
    use ElementType::*;
    &[
        (Bool, "b"),
        (Int8, "i"),
        (Int16, "i"),
        (Int32, "i"),
        (Int64, "i"),
        (Uint8, "u"),
        (Uint16, "u"),
        (Uint32, "u"),
        (Uint64, "u"),
        (Float16, "f"),
        (Float, "f"),
        (Double, "f"),
        (Complex64, "c"),
        (Complex128, "c"),
    ]
};
const CHARACTER_BYTES: usize = 4;

fn element_of(letter: &str, width: usize) -> Option<ElementType> {
    let found = LETTERS.iter().find(|(element, own)| *own == letter && element.width() == Some(width));
    found.map(|(element, _)| *element)
}

/// The type itself if NumPy has it, and otherwise the unsigned integer of its width.
pub(super) fn stand_in(element: ElementType) -> Option<ElementType> {
    if LETTERS.iter().any(|(own, _)| *own == element) {
        Some(element)
    } else {
        element_of("u", element.width()?)
    }
}

pub(super) fn read(mut source: impl Read) -> Result<Tensor, String> {
    let header = NpyHeader::from_reader(&mut source).map_err(|fault| fault.to_string())?;
    let unsupported = || {
        let dtype = header.dtype().descr();
        format!("its type {dtype} is no tensor's; save numbers, booleans or strings (array.astype(str))")
    };
    let DType::Plain(ty) = header.dtype() else { return Err(unsupported()) };
    let width =
        ty.num_bytes().filter(|&width| width > 0 && !ty.uses_pickled_array()).ok_or_else(unsupported)?;
    let (element, unit) = match ty.type_char() {
        TypeChar::UnicodeStr => (Some(ElementType::String), CHARACTER_BYTES),
        TypeChar::ByteStr => (Some(ElementType::String), 1),
        TypeChar::RawData => (element_of("u", width), width),
        TypeChar::Complex => (element_of("c", width), width / 2),
        other => (element_of(other.to_str(), width), width),
    };
    let (element, dims) = (element.ok_or_else(unsupported)?, header.shape());
    let length = Tensor::count_of(dims).and_then(|count| count.checked_mul(width as u64));
    let mut bytes = Vec::new();
    source
        .take(length.unwrap_or(0).saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|fault| fault.to_string())?;
    if length != Some(bytes.len() as u64) {
        return Err(format!("its data does not match its shape {dims:?}"));
    }
    if ty.endianness() == Endianness::Big {
        bytes.chunks_mut(unit).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        bytes = row_major(&bytes, dims, width);
    }
    let data = match element {
        ElementType::String => {
            TensorData::Strings(bytes.chunks(width).map(|cell| text(cell, unit)).collect())
        }
        _ => TensorData::Raw(Bytes::from(bytes).into()),
    };
    Tensor::from_data(element, dims, data).ok_or_else(unsupported)
}

/// A string that is padded with zeros, in characters of `unit` bytes.
fn text(cell: &[u8], unit: usize) -> Text {
    let cell =
        &cell[..cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last + 1).next_multiple_of(unit))];
    if unit == 1 {
        return Text::from_shared(Bytes::copy_from_slice(cell));
    }
    let character = |code: &[u8; CHARACTER_BYTES]| char::from_u32(u32::from_le_bytes(*code));
    cell.as_chunks().0.iter().map(|code| character(code).unwrap_or('\u{fffd}')).collect::<String>().into()
}

fn row_major(column_major: &[u8], dims: &[u64], width: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(column_major.len());
    for mut rest in 0..column_major.len() / width {
        let mut source = 0;
        for &size in dims.iter().rev() {
            source = source * size as usize + rest % size as usize;
            rest /= size as usize;
        }
        bytes.extend_from_slice(&column_major[source * width..][..width]);
    }
    bytes
}

/// `None` for elements that are smaller than a byte.
pub(super) fn write(tensor: &Tensor) -> Option<Vec<u8>> {
    match tensor.data() {
        TensorData::Raw(blob) => {
            let element = stand_in(tensor.element())?;
            let (_, letter) = LETTERS.iter().find(|(own, _)| *own == element)?;
            let mut array = header(&format!("{letter}{}", element.width()?), tensor.dims())?;
            array.extend_from_slice(blob.bytes().ok()?);
            Some(array)
        }
        TensorData::Strings(strings) => {
            let length =
                strings.iter().map(|text| text.to_string_lossy().chars().count()).fold(1, usize::max);
            let mut array = header(&format!("U{length}"), tensor.dims())?;
            for text in strings.iter().map(Text::to_string_lossy) {
                let codes = text.chars().map(u32::from).chain(std::iter::repeat(0));
                array.extend(codes.take(length).flat_map(u32::to_le_bytes));
            }
            Some(array)
        }
    }
}

/// The elements follow the header as they are in memory, which is little-endian.
fn header(dtype: &str, dims: &[u64]) -> Option<Vec<u8>> {
    let dtype = DType::Plain(format!("<{dtype}").parse().ok()?);
    WriteOptions::new_header_only().dtype(dtype).shape(dims).writer(Vec::new()).write_header_only().ok()
}
