//! A changed weight is a recipe until it is written: how to compute any block of it from other tensors.
//!
//! Saving asks for one block after another. Each recipe asks its sources for just the blocks that it needs,
//! down to the file, so no tensor on the way is ever whole in memory:
//!
//! ```text
//! output file  ←  scaled  ←  transposed  ←  input file
//!                 rows 0..64     rows 0..64       columns 0..64
//! ```

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::blob::{CHUNK_BYTES, pick};
use super::block::{Block, Blocks};
use super::{Blob, Tensor, TensorData, reshape};
use crate::ir::ElementType;

/// A tensor up to this size is computed at once.
const LARGEST_SMALL_BYTES: u64 = 64 << 10;
/// The elements in a block that stays in the cache, and in one of a transposed tensor. The second is a narrow
/// column of the file, and the wider it is, the fewer reads it takes.
const BLOCK_ELEMENTS: usize = CHUNK_BYTES / size_of::<f32>();
const TRANSPOSED_BLOCK_ELEMENTS: usize = 4 << 20;
/// A tensor that takes more recipes for each element is computed at once. This bounds the depth of the stack,
/// and the work that is repeated where recipes share a source.
const MOST_STEPS: f64 = 32.0;

/// A pure function from a block to its bytes. It may run at any time, more than once, and on any thread.
pub(crate) trait Recipe: Send + Sync + 'static {
    /// It fails only if reading a source does: what it cannot compute must be refused before.
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes>;

    /// Whether a block of whole rows is a block of short rows in a source.
    fn transposes(&self) -> bool {
        false
    }
}

pub(crate) struct Computed {
    recipe: Box<dyn Recipe>,
    sources: Vec<Tensor>,
    dims: Vec<u64>,
    width: usize,
    block_elements: usize,
    /// How many recipes run for an element, on average.
    steps: f64,
    /// All the bytes, once someone has needed them together.
    pub(super) whole: OnceLock<Bytes>,
}

impl Computed {
    pub(super) fn len(&self) -> usize {
        self.dims.iter().product::<u64>() as usize * self.width
    }

    pub(super) fn blocks(&self) -> Blocks {
        Blocks::new(&self.dims, self.block_elements)
    }

    pub(super) fn compute(&self, block: &Block) -> io::Result<Bytes> {
        match self.whole.get() {
            Some(bytes) => Ok(pick(bytes, &self.dims, self.width, block)),
            None => self.recipe.compute(&self.sources, block),
        }
    }

    /// A block of the tensor under other dimensions.
    pub(super) fn read_as(&self, dims: &[u64], block: &Block) -> io::Result<Bytes> {
        reshape::read(&self.dims, dims, self.width, block, &|cover| self.compute(cover))
    }
}

impl Tensor {
    /// The tensor that a recipe makes of its sources. `None` unless its elements are whole bytes, or if it
    /// is computed at once and a source cannot be read.
    pub(crate) fn from_recipe(
        element: ElementType,
        dims: &[u64],
        sources: Vec<Tensor>,
        recipe: impl Recipe,
    ) -> Option<Self> {
        let count = Self::count_of(dims)?;
        let size = usize::try_from(element.bytes_for(count)?).ok()?;
        let steps_of = |source: &Tensor| {
            let share = (source.count() as f64 / count as f64).min(1.0);
            source.computed().map_or(0.0, |computed| computed.steps * share)
        };
        let steps = 1.0 + sources.iter().map(steps_of).sum::<f64>();
        let own_block = if recipe.transposes() { TRANSPOSED_BLOCK_ELEMENTS } else { BLOCK_ELEMENTS };
        let blob = Blob::Computed(Arc::new(Computed {
            recipe: Box::new(recipe),
            block_elements: sources.iter().map(Tensor::block_elements).fold(own_block, usize::max),
            sources,
            dims: dims.into(),
            width: element.width()?,
            steps,
            whole: OnceLock::new(),
        }));
        if size as u64 > LARGEST_SMALL_BYTES && steps <= MOST_STEPS {
            return Self::from_data(element, dims, TensorData::Raw(blob));
        }
        let mut bytes = Vec::with_capacity(size);
        blob.stream(|chunk| io::Write::write_all(&mut bytes, chunk)).ok()?;
        Self::from_bytes(element, dims, bytes.into())
    }

    /// Whether what is made of it should be a recipe.
    pub(crate) fn is_large(&self) -> bool {
        self.byte_size() > LARGEST_SMALL_BYTES
    }

    /// The size of block in which it is read quickly.
    pub(crate) fn block_elements(&self) -> usize {
        self.computed().map_or(BLOCK_ELEMENTS, |computed| computed.block_elements)
    }

    fn computed(&self) -> Option<&Computed> {
        match self.data() {
            TensorData::Raw(Blob::Computed(computed)) => Some(computed),
            _ => None,
        }
    }
}
