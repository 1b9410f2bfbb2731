//! A changed weight is a recipe until it is written: how to compute any block of it from other tensors.
//!
//! Saving asks for a few blocks at a time, one on each core. Each recipe asks its sources for just the blocks
//! that it needs, down to the file, so no tensor on the way is ever whole in memory:
//!
//! ```text
//! output file  ←  scaled          ←  transposed      ←  input file
//!                 [0..8, 32..64]     [0..8, 32..64]     [32..64, 0..8]
//! ```
//!
//! A row of a transposed tensor is a column of the file, which is slow to read alone. So such a tensor is
//! computed in square tiles, and a band of tiles is gathered before it is written.

use std::io;
use std::sync::{Arc, Once, OnceLock};

use bytes::Bytes;

use super::blob::pick;
use super::block::{Block, Blocks};
use super::{Blob, Tensor, TensorData, packed};
use crate::ir::ElementType;
use crate::parallel;

/// A tensor up to this size is computed at once.
const LARGEST_SMALL_BYTES: u64 = 64 << 10;
/// The elements in a block of rows and in a tile. Both stay in the cache.
const BLOCK_ELEMENTS: usize = 64 << 10;
const TILE_ELEMENTS: usize = 256 << 10;
/// The largest buffer. The wider a band is, the fewer reads it takes.
const BAND_BYTES: usize = 32 << 20;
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

    /// Whether it [packs](packed) the elements of its only source.
    fn packs(&self) -> bool {
        false
    }
}

pub(crate) struct Computed {
    recipe: Box<dyn Recipe>,
    sources: Vec<Tensor>,
    pub(super) dims: Vec<u64>,
    pub(super) width: usize,
    /// Whether this recipe or any before it transposes.
    pub(super) is_transposed: bool,
    /// How many recipes run for an element, on average.
    steps: f64,
    /// All the bytes, once someone has needed them together.
    pub(super) whole: OnceLock<Bytes>,
}

impl Computed {
    pub(super) fn len(&self) -> usize {
        self.dims.iter().product::<u64>() as usize * self.width
    }

    /// Gives `take` all the bytes in order.
    pub(super) fn stream(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.recipe.packs() {
            return packed::stream(self.sources[0].blob()?, take);
        }
        if !self.is_transposed {
            let blocks = cut(&self.dims, false);
            let compute = |number| self.compute(&blocks.get(number));
            return parallel::in_order(blocks.count(), compute, |bytes| take(&bytes));
        }
        let mut buffer = Vec::new();
        for band in Blocks::rows(&self.dims, BAND_BYTES / self.width).iter() {
            buffer.resize(band.count() * self.width, 0);
            let tiles = cut(&band.dims(), true);
            let compute = |number| {
                let tile = tiles.get(number);
                self.compute(&band.within(&tile)).map(|bytes| (tile, bytes))
            };
            parallel::in_order(tiles.count(), compute, |(tile, bytes)| {
                tile.paste(&bytes, self.width, &band.dims(), &mut buffer);
                Ok(())
            })?;
            buffer.chunks(BLOCK_ELEMENTS * self.width).try_for_each(&mut *take)?;
        }
        Ok(())
    }

    pub(super) fn compute(&self, block: &Block) -> io::Result<Bytes> {
        match self.whole.get() {
            Some(bytes) => Ok(pick(bytes, &self.dims, self.width, block)),
            None => self.recipe.compute(&self.sources, block),
        }
    }
}

/// The blocks in which a tensor is read quickly.
pub(super) fn cut(dims: &[u64], is_transposed: bool) -> Blocks {
    if is_transposed { Blocks::tiles(dims, TILE_ELEMENTS) } else { Blocks::rows(dims, BLOCK_ELEMENTS) }
}

/// glibc gives freed memory back to the system once that is twice the largest allocation freed so far. Each
/// block would then be faulted in anew, which doubles the time. One larger allocation, untouched, prevents it.
fn keep_freed_blocks() {
    static DONE: Once = Once::new();
    DONE.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(BAND_BYTES / 4))));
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
        let blob = Blob::Computed(Arc::new(Computed {
            is_transposed: recipe.transposes() || sources.iter().any(Tensor::is_transposed),
            recipe: Box::new(recipe),
            sources,
            dims: dims.into(),
            width: element.width()?,
            steps,
            whole: OnceLock::new(),
        }));
        if size as u64 > LARGEST_SMALL_BYTES && steps <= MOST_STEPS {
            keep_freed_blocks();
            return Self::from_data(element, dims, TensorData::Raw(blob));
        }
        let mut bytes = Vec::with_capacity(size);
        blob.append_to(&mut bytes).ok()?;
        Self::from_bytes(element, dims, bytes.into())
    }

    /// Whether what is made of it should be a recipe.
    pub(crate) fn is_large(&self) -> bool {
        self.byte_size() > LARGEST_SMALL_BYTES
    }

    /// Whether it is a recipe whose rows are columns in memory or in a file.
    pub(crate) fn is_transposed(&self) -> bool {
        self.computed().is_some_and(|computed| computed.is_transposed)
    }

    fn computed(&self) -> Option<&Computed> {
        match self.data() {
            TensorData::Raw(Blob::Computed(computed)) => Some(computed),
            _ => None,
        }
    }
}
