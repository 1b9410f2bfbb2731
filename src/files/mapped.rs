//! A file's contents as bytes that cost no memory until they are touched.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use crate::error::{Error, Result};
use crate::ir::{Blob, FileRange, MappedFile};

/// A smaller file is read whole, which spares a mapping and a descriptor.
const LEAST_MAPPED: u64 = 64 << 10;
/// A pipe cannot be mapped, and might never end.
const MOST_PIPED: u64 = 2 << 30;

pub(crate) struct Mapped {
    pub bytes: Bytes,
    /// What is behind the bytes, unless they are in memory.
    backing: Option<Arc<Backing>>,
}

struct Backing {
    mapping: Arc<Mmap>,
    /// Absent where a model has too many files to keep open.
    file: Option<Arc<File>>,
}

impl From<Bytes> for Mapped {
    fn from(bytes: Bytes) -> Self {
        Mapped { bytes, backing: None }
    }
}

impl Mapped {
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path).map_err(|error| Error::io(path, "read", error))
    }

    pub fn try_open(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory; name a file in it"));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() < LEAST_MAPPED {
            let mut content = Vec::new();
            if file.take(MOST_PIPED).read_to_end(&mut content)? as u64 == MOST_PIPED {
                return Err(io::Error::other("it is not a regular file, and gives 2 GiB or more"));
            }
            return Ok(Bytes::from(content).into());
        }
        // SAFETY: the mapping is read-only, and onnxprep replaces files by renaming. That no other
        // program writes to the file meanwhile is a documented condition of `Model::load`.
        let mapping = Arc::new(unsafe { Mmap::map(&file)? });
        let bytes = Bytes::from_owner(SharedMapping(mapping.clone()));
        Ok(Mapped { bytes, backing: Some(Arc::new(Backing { mapping, file: Some(Arc::new(file)) })) })
    }

    pub fn is_open(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.file.is_some())
    }

    /// Gives the descriptor back. The bytes stay valid.
    pub fn close(&mut self) {
        if let Some(backing) = &mut self.backing {
            *backing = Arc::new(Backing { mapping: backing.mapping.clone(), file: None });
        }
    }

    /// The file and the offset in it, if `part` is a slice of the mapping.
    pub fn locate(&self, part: &[u8]) -> Option<(&Arc<File>, u64)> {
        self.backing.as_ref()?.locate(part)
    }

    pub fn blob(&self, bytes: Bytes) -> Blob {
        match &self.backing {
            Some(backing) if backing.holds(&bytes) => Blob::Mapped(bytes, backing.clone()),
            _ => Blob::Memory(bytes),
        }
    }
}

impl Backing {
    fn holds(&self, part: &[u8]) -> bool {
        self.mapping.as_ptr_range().contains(&part.as_ptr())
    }

    fn locate(&self, part: &[u8]) -> Option<(&Arc<File>, u64)> {
        if !self.holds(part) {
            return None;
        }
        Some((self.file.as_ref()?, (part.as_ptr().addr() - self.mapping.as_ptr().addr()) as u64))
    }
}

impl MappedFile for Backing {
    fn read(&self, part: &[u8], target: &mut [u8]) -> io::Result<()> {
        if let Some((file, offset)) = self.locate(part) {
            return read_at(file, target, offset).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => shrank(),
                _ => error,
            });
        }
        target.copy_from_slice(part);
        release(&self.mapping);
        Ok(())
    }

    fn range(&self, part: &[u8]) -> Option<FileRange> {
        self.locate(part).map(|(file, offset)| FileRange { file: file.clone(), offset })
    }
}

pub(super) fn shrank() -> io::Error {
    io::Error::other("the input shrank while it was being read")
}

struct SharedMapping(Arc<Mmap>);

impl AsRef<[u8]> for SharedMapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Drops the mapping's pages from resident memory. They come back from the file when touched.
fn release(mapping: &Mmap) {
    // SAFETY: the mapping is shared and read-only, so no content is lost.
    #[cfg(unix)]
    let _ = unsafe { mapping.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    #[cfg(not(unix))]
    let _ = mapping;
}

/// Fills the buffer from `offset` on. Several threads may share the file.
#[cfg(unix)]
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
