//! The bytes of a tensor: in memory, in a mapped file, or still to be computed.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::block::Block;
use super::recipe::Computed;
use super::reshape;
use super::strided::{self, places};

/// The most that is read from a file at once for the sake of short runs, and the size of a streamed chunk.
const CHUNK_BYTES: usize = 256 << 10;
/// Reading over a gap of this size is quicker than a second read.
const LARGEST_GAP: usize = 4 << 10;

#[derive(Clone)]
pub(crate) enum Blob {
    Memory(Bytes),
    /// A slice of the file's mapping. Reading it through the file leaves the mapping untouched, so that large
    /// weights never count as resident memory.
    Mapped(Bytes, Arc<dyn MappedFile>),
    Computed(Arc<Computed>),
}

/// What the IR needs of a mapped file. Each `part` is a slice of its mapping.
pub(crate) trait MappedFile: Send + Sync {
    /// Copies the part, and does not leave it in memory.
    fn read(&self, part: &[u8], target: &mut [u8]) -> io::Result<()>;

    /// Where the part starts, unless the file has been closed.
    fn range(&self, part: &[u8]) -> Option<FileRange>;
}

#[derive(Clone)]
pub(crate) struct FileRange {
    pub file: Arc<File>,
    pub offset: u64,
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        Blob::Memory(bytes)
    }
}

impl Blob {
    pub fn len(&self) -> usize {
        match self {
            Blob::Memory(bytes) | Blob::Mapped(bytes, _) => bytes.len(),
            Blob::Computed(computed) => computed.len(),
        }
    }

    /// All the bytes at once, which then stay in memory.
    pub fn bytes(&self) -> io::Result<&[u8]> {
        let computed = match self {
            Blob::Memory(bytes) | Blob::Mapped(bytes, _) => return Ok(bytes),
            Blob::Computed(computed) => computed,
        };
        if let Some(bytes) = computed.whole.get() {
            return Ok(bytes);
        }
        let mut bytes = Vec::with_capacity(self.len());
        self.append_to(&mut bytes)?;
        Ok(computed.whole.get_or_init(|| bytes.into()))
    }

    pub fn append_to(&self, target: &mut Vec<u8>) -> io::Result<()> {
        self.stream(|chunk| io::Write::write_all(target, chunk))
    }

    /// The place in an open file that holds just these bytes.
    pub fn origin(&self) -> Option<FileRange> {
        let Blob::Mapped(bytes, file) = self else { return None };
        file.range(bytes)
    }

    /// Gives `take` the bytes chunk by chunk, so that they need not be in memory together.
    pub fn stream(&self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        match self {
            Blob::Memory(bytes) => bytes.chunks(CHUNK_BYTES).try_for_each(take),
            Blob::Mapped(bytes, file) => {
                let mut buffer = Vec::new();
                bytes.chunks(CHUNK_BYTES).try_for_each(|chunk| {
                    buffer.resize(chunk.len(), 0);
                    file.read(chunk, &mut buffer)?;
                    take(&buffer)
                })
            }
            Blob::Computed(computed) => computed.stream(&mut take),
        }
    }

    /// Whether both are the very same bytes, which is known without reading them.
    pub fn is(&self, other: &Blob) -> bool {
        match (self, other) {
            (Blob::Computed(own), Blob::Computed(other)) => Arc::ptr_eq(own, other),
            (Blob::Memory(own) | Blob::Mapped(own, _), Blob::Memory(other) | Blob::Mapped(other, _)) => {
                std::ptr::eq(&**own, &**other)
            }
            _ => false,
        }
    }

    /// A block of the bytes, taken as a tensor of these dimensions with elements of `width` bytes.
    pub(super) fn read(&self, dims: &[u64], width: usize, block: &Block) -> io::Result<Bytes> {
        match self {
            Blob::Memory(bytes) => Ok(pick(bytes, dims, width, block)),
            Blob::Mapped(bytes, file) => gather(bytes, &**file, dims, width, block),
            Blob::Computed(computed) => reshape::read(computed, dims, block),
        }
    }
}

pub(super) fn pick(bytes: &Bytes, dims: &[u64], width: usize, block: &Block) -> Bytes {
    let (first, axes) = block.walk(dims);
    strided::view(bytes, width, first, &axes)
}

/// Reads each run of adjacent elements, and runs that lie close together in one go.
fn gather(
    bytes: &[u8],
    file: &dyn MappedFile,
    dims: &[u64],
    width: usize,
    block: &Block,
) -> io::Result<Bytes> {
    let (first, axes, run) = block.runs(dims);
    let run = run * width;
    let mut starts = places(first, &axes).map(|place| place * width).peekable();
    let mut gathered = vec![0; block.count() * width];
    let (mut unfilled, mut offsets, mut buffer) = (&mut gathered[..], Vec::new(), Vec::new());
    while let Some(start) = starts.next() {
        let mut end = start + run;
        offsets.clear();
        offsets.push(0);
        while let Some(next) =
            starts.next_if(|next| next - end <= LARGEST_GAP && next + run - start <= CHUNK_BYTES)
        {
            offsets.push(next - start);
            end = next + run;
        }
        let (targets, rest) = unfilled.split_at_mut(offsets.len() * run);
        unfilled = rest;
        if offsets.len() == 1 {
            file.read(&bytes[start..end], targets)?;
            continue;
        }
        buffer.resize(end - start, 0);
        file.read(&bytes[start..end], &mut buffer)?;
        for (target, &offset) in targets.chunks_exact_mut(run).zip(&offsets) {
            target.copy_from_slice(&buffer[offset..][..run]);
        }
    }
    Ok(gathered.into())
}
