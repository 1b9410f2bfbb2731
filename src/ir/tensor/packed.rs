//! Tensors of 4 bits, made from tensors with a byte for each element, and the way back.
//!
//! Two elements share a byte, the first in its low half. Rows of an odd length share bytes too, so the
//! recipe sees one long row.

use std::io;

use bytes::Bytes;

use super::strided::places;
use super::{Blob, Block, Recipe, Tensor};
use crate::ir::ElementType;

struct Packed;

impl Recipe for Packed {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let count = sources[0].count();
        let row = sources[0].reshaped(&[count]).ok_or(io::ErrorKind::InvalidInput)?;
        let elements = 2 * block.0[0].start..(2 * block.0[0].end).min(count as usize);
        Ok(pack(&row.read(&block.with(0, elements))?).into())
    }

    fn packs(&self) -> bool {
        true
    }
}

/// Its source is the packed bytes, as one row.
struct Unpacked {
    dims: Vec<u64>,
    bits: usize,
    is_signed: bool,
}

impl Recipe for Unpacked {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let (per_byte, spare_bits) = (8 / self.bits, 8 - self.bits);
        let (first, axes, run) = block.runs(&self.dims);
        let mut elements = Vec::with_capacity(block.count());
        for start in places(first, &axes) {
            let span = start / per_byte..(start + run).div_ceil(per_byte);
            let bytes = sources[0].read(&Block(Vec::from([span.clone()])))?;
            elements.extend((start..start + run).map(|place| {
                let on_top =
                    bytes[place / per_byte - span.start] << (spare_bits - place % per_byte * self.bits);
                if self.is_signed { (on_top as i8 >> spare_bits) as u8 } else { on_top >> spare_bits }
            }));
        }
        Ok(elements.into())
    }
}

/// Packs the source as it streams by, since only the source knows in which blocks it is quick to compute.
pub(super) fn stream(source: &Blob, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut unpaired = None;
    source.stream(|mut elements| {
        if let (Some(first), [second, rest @ ..]) = (unpaired, elements) {
            take(&pack(&[first, *second]))?;
            elements = rest;
        }
        let (pairs, rest) = elements.split_at(elements.len() & !1);
        unpaired = rest.first().copied();
        take(&pack(pairs))
    })?;
    take(&pack(unpaired.as_slice()))
}

fn pack(elements: &[u8]) -> Vec<u8> {
    let (pairs, rest) = elements.as_chunks::<2>();
    let mut bytes = Vec::with_capacity(elements.len().div_ceil(2));
    bytes.extend(pairs.iter().map(|[low, high]| low & 0xf | high << 4));
    bytes.extend(rest.iter().map(|low| low & 0xf));
    bytes
}

impl Tensor {
    /// A tensor of `int4`, or `None` if `values` has another number of elements, or one outside -8 to 7.
    pub fn int4(dims: &[u64], values: &[i8]) -> Option<Self> {
        if !values.iter().all(|value| (-8..8).contains(value)) {
            return None;
        }
        Self::new(dims, values.to_vec())?.packed(ElementType::Int4)
    }

    /// A tensor of `uint4`, or `None` if `values` has another number of elements, or one over 15.
    pub fn uint4(dims: &[u64], values: &[u8]) -> Option<Self> {
        if values.iter().any(|&value| value > 15) {
            return None;
        }
        Self::new(dims, values.to_vec())?.packed(ElementType::Uint4)
    }

    /// The low halves of this tensor's one-byte elements, as elements of a 4-bit type.
    pub(crate) fn packed(&self, element: ElementType) -> Option<Self> {
        let bytes =
            Self::from_recipe(ElementType::Uint8, &[self.count().div_ceil(2)], vec![self.clone()], Packed)?;
        Self::from_data(element, self.dims(), bytes.data().clone())
    }

    /// The elements as `int8`, if they are integers of less than a byte.
    pub(crate) fn unpacked(&self) -> Option<Self> {
        let (bits, is_signed) = match self.element() {
            ElementType::Int2 => (2, true),
            ElementType::Uint2 => (2, false),
            ElementType::Int4 => (4, true),
            ElementType::Uint4 => (4, false),
            _ => return None,
        };
        let bytes = Self::from_data(ElementType::Uint8, &[self.byte_size()], self.data().clone())?;
        let recipe = Unpacked { dims: self.dims().to_vec(), bits, is_signed };
        Self::from_recipe(ElementType::Int8, self.dims(), vec![bytes], recipe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_tensor_with_odd_rows_is_the_same_streamed_and_in_blocks() {
        let values: Vec<u8> = (0..7 * 65_537u32).map(|number| (number % 13) as u8).collect();
        let expected: Vec<u8> =
            values.chunks(2).map(|pair| pair[0] + 16 * pair.get(1).unwrap_or(&0)).collect();
        // As a recipe, the source streams in chunks of an odd length.
        let source = Tensor::from_recipe(ElementType::Uint8, &[7, 65_537], vec![], Numbers(values)).unwrap();
        let packed = source.packed(ElementType::Uint4).unwrap();
        let blocks: Vec<u8> = packed.blocks().iter().flat_map(|block| packed.read(&block).unwrap()).collect();
        assert!(blocks == expected);
        assert!(packed.bytes().unwrap() == expected);
    }

    #[test]
    fn unpacking_gives_the_elements_again() {
        let values: Vec<i8> = (0..7 * 65_537).map(|number| (number % 13 - 8) as i8).collect();
        let plain = Tensor::new(&[7, 65_537], values.clone()).unwrap();
        let unpacked = Tensor::int4(&[7, 65_537], &values).unwrap().unpacked().unwrap();
        let block = Block(vec![1..4, 3..8]);
        assert_eq!(unpacked.read(&block).unwrap(), plain.read(&block).unwrap());
        assert!(unpacked.bytes() == plain.bytes());

        let pairs = Tensor::from_bytes(ElementType::Uint2, &[3], vec![0b10_00_11].into()).unwrap();
        assert_eq!(pairs.unpacked().unwrap().ints(), Some(vec![3, 0, 2]));
    }

    struct Numbers(Vec<u8>);

    impl Recipe for Numbers {
        fn compute(&self, _: &[Tensor], block: &Block) -> io::Result<Bytes> {
            Tensor::new(&[7, 65_537], self.0.clone()).unwrap().read(block)
        }
    }
}
