//! Looks at all of a tensor block by block, so that a large one never has to be in memory.

use std::io;

use bytes::Bytes;

use super::block::{Block, Blocks};
use super::recipe::cut;
use super::{Tensor, TensorData};
use crate::parallel;

/// The elements in a block that is read to tell tensors apart cheaply.
const SAMPLE_ELEMENTS: usize = 64;
/// Up to this size, looking at the bytes where they are is quicker than reading them.
const LARGEST_GLANCE: u64 = 1 << 10;

impl Tensor {
    /// The dimensions and the width that blocks refer to. Packed elements are read as a row of bytes.
    fn grid(&self) -> (Vec<u64>, usize) {
        match self.element().width() {
            Some(width) => (self.dims().into(), width),
            None => (vec![self.byte_size()], 1),
        }
    }

    /// Blocks that make up the tensor, in no stated order.
    pub(crate) fn blocks(&self) -> Blocks {
        self.blocks_as(self.is_transposed())
    }

    /// The same blocks for all tensors of its type and shape, where one of them may be transposed.
    pub(crate) fn blocks_as(&self, is_transposed: bool) -> Blocks {
        cut(&self.grid().0, is_transposed)
    }

    /// Small blocks from the start, the middle and the end.
    pub(crate) fn samples(&self) -> Vec<Block> {
        let blocks = Blocks::rows(&self.grid().0, SAMPLE_ELEMENTS);
        match blocks.count() {
            ..=3 => blocks.iter().collect(),
            count => [0, count / 2, count - 1].map(|number| blocks.get(number)).into(),
        }
    }

    /// The bytes of one block. Strings have none.
    pub(crate) fn read(&self, block: &Block) -> io::Result<Bytes> {
        let (dims, width) = self.grid();
        self.blob()?.read(&dims, width, block)
    }

    /// One block, as a tensor in memory. The elements must be whole bytes.
    pub(crate) fn part(&self, block: &Block) -> io::Result<Tensor> {
        let part = Tensor::from_bytes(self.element(), &block.dims(), self.read(block)?);
        part.ok_or_else(|| io::ErrorKind::Unsupported.into())
    }

    /// The scalar that every element equals, bit for bit. It stops reading where one differs.
    pub(crate) fn repeated_element(&self) -> Option<Tensor> {
        let width = self.element().width()?;
        let first = self.read(&Blocks::rows(self.dims(), 1).iter().next()?).ok()?;
        let is_filled = |block: Block| {
            self.read(&block).is_ok_and(|bytes| bytes.chunks_exact(width).all(|element| element == first))
        };
        if !self.samples().into_iter().chain(self.blocks().iter()).all(is_filled) {
            return None;
        }
        Tensor::from_bytes(self.element(), &[], first)
    }
}

/// Bit for bit, so 0.0 and -0.0 differ and a NaN equals itself. Labels do not count.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        if self.element() != other.element() || self.dims() != other.dims() {
            return false;
        }
        match (self.data(), other.data()) {
            (TensorData::Strings(own), TensorData::Strings(others)) => own == others,
            (TensorData::Raw(own), TensorData::Raw(others)) if own.is(others) => true,
            _ if self.byte_size() <= LARGEST_GLANCE => self.bytes() == other.bytes(),
            _ => {
                let blocks = self.blocks_as(self.is_transposed() || other.is_transposed());
                let is_same =
                    |block| matches!((self.read(&block), other.read(&block)), (Ok(a), Ok(b)) if a == b);
                let require_same = |number| if is_same(blocks.get(number)) { Ok(()) } else { Err(()) };
                self.samples().into_iter().all(is_same)
                    && parallel::in_order(blocks.count(), require_same, Ok).is_ok()
            }
        }
    }
}
