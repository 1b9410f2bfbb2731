//! Writes a file beside its target, and puts it in place in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::read_at;
use crate::error::{Error, Result};
use crate::ir::{Blob, FileRange};

const BUFFER_BYTES: usize = 256 << 10;

/// Gives `target` this content, or leaves it as it was.
pub(crate) fn replace(target: &Path, content: &[u8]) -> Result<()> {
    let mut replacement = Replacement::new(target)?;
    replacement.write_all(content).map_err(|error| Error::io(target, "write", error))?;
    replacement.commit()
}

/// The folder that holds the file, also for a bare name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The new content of a file. Until [`commit`](Self::commit) the target is untouched, and dropping
/// leaves nothing behind.
pub(crate) struct Replacement {
    target: PathBuf,
    file: BufWriter<File>,
    draft: Draft,
}

enum Draft {
    Named(TempPath),
    /// The target is a device or a pipe, which is written to and never replaced.
    Direct,
}

impl Replacement {
    pub fn new(target: &Path) -> Result<Self> {
        let (file, draft) = open_draft(target).map_err(|error| Error::io(target, "write", error))?;
        Ok(Replacement {
            target: target.to_owned(),
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            draft,
        })
    }

    /// Appends the bytes. Those of a file are copied from the file, and their mapping stays untouched.
    pub fn write_blob(&mut self, blob: &Blob) -> io::Result<()> {
        let Some(FileRange { file, offset }) = &blob.origin else { return self.write_all(&blob.bytes) };
        let length = blob.bytes.len();
        let mut buffer = vec![0; length.min(BUFFER_BYTES)];
        for done in (0..length).step_by(BUFFER_BYTES) {
            let piece = &mut buffer[..BUFFER_BYTES.min(length - done)];
            read_at(file, piece, offset + done as u64)?;
            self.write_all(piece)?;
        }
        Ok(())
    }

    /// Gets all that was written onto the disk. Where several files change together, do this for each
    /// before the first commit, so that a full disk changes none.
    pub fn sync(&mut self) -> Result<()> {
        let synced = self.file.flush().and_then(|()| match self.draft {
            Draft::Direct => Ok(()),
            _ => self.file.get_ref().sync_all(),
        });
        synced.map_err(|error| Error::io(&self.target, "write", error))
    }

    /// Puts the file in the target's place.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        match self.draft {
            Draft::Named(path) => {
                path.persist(&self.target).map_err(|failure| Error::io(&self.target, "write", failure.error))
            }
            Draft::Direct => Ok(()),
        }
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl io::Seek for Replacement {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

fn open_draft(target: &Path) -> io::Result<(File, Draft)> {
    let old = fs::metadata(target).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok((File::options().write(true).open(target)?, Draft::Direct));
    }
    let create = |path: &Path| File::options().write(true).create_new(true).open(path);
    let (file, path) =
        tempfile::Builder::new().prefix(".onnxprep-").make_in(folder_of(target), create)?.into_parts();
    if let Some(old) = old {
        // Some file systems have no permissions, which is no reason to fail.
        let _ = file.set_permissions(old.permissions());
    }
    Ok((file, Draft::Named(path)))
}
