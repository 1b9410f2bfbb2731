//! Writes a file beside its target, and puts it in place in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::rename::{beside, put_in_place};
use super::spool::Spool;
use super::{Meter, system};
use crate::error::{Error, Result};
use crate::ir::Blob;

const BUFFER_BYTES: usize = 256 << 10;
const LEAST_KERNEL_COPY: usize = 32 << 10;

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

/// Gets the renames in the file's folder onto the disk, so that a power cut cannot reorder them with
/// later ones. Not every system can do that.
pub(crate) fn sync_folder_of(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// The new content of a file. Until [`commit`](Self::commit) the target is untouched, and dropping
/// leaves nothing behind.
pub(crate) struct Replacement {
    target: PathBuf,
    file: BufWriter<Spool>,
    draft: Draft,
}

enum Draft {
    /// It has no name until it is complete, so that even a kill leaves nothing behind.
    Unnamed,
    Named(TempPath),
    /// The target is a device or a pipe, which is written to and never replaced.
    Direct,
}

impl Replacement {
    pub fn new(target: &Path) -> Result<Self> {
        let (file, draft) = open_draft(target).map_err(|error| Error::io(target, "write", error))?;
        Ok(Replacement::around(target, file, draft))
    }

    /// One that has no name before it is complete, if the system can make that.
    pub fn unnamed(target: &Path) -> Option<Self> {
        let file = (!is_stream(target)).then(|| system::create_unnamed(folder_of(target)))??;
        Some(Replacement::around(target, file, Draft::Unnamed))
    }

    fn around(target: &Path, file: File, draft: Draft) -> Self {
        let file = BufWriter::with_capacity(BUFFER_BYTES, Spool::new(file));
        let replacement = Replacement { target: target.to_owned(), file, draft };
        replacement.take_permissions_of(target);
        replacement
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Whether the target is a device or a pipe.
    pub fn is_stream(&self) -> bool {
        matches!(self.draft, Draft::Direct)
    }

    /// Gives the new file the permissions of `other`, if that exists.
    pub fn take_permissions_of(&self, other: &Path) {
        if let Some(other) = fs::metadata(other).ok().filter(|_| !self.is_stream()) {
            // Some file systems have no permissions, which is no reason to fail.
            let _ = self.file.get_ref().file().set_permissions(other.permissions());
        }
    }

    /// Tells the file system how large the file will be.
    pub fn reserve(&self, bytes: u64) {
        if !self.is_stream() {
            self.file.get_ref().reserve(bytes);
        }
    }

    /// Writes `head` over the first bytes, drops all after `length`, and goes on from there.
    pub fn restart(&mut self, head: &[u8], length: u64) -> io::Result<()> {
        self.file.flush()?;
        self.file.get_mut().restart(head, length)
    }

    /// Appends the bytes. Those of a file are copied from the file, and do not stay in memory.
    pub fn write_blob(&mut self, blob: &Blob, meter: &Meter) -> io::Result<()> {
        if blob.len() >= LEAST_KERNEL_COPY
            && let Some(range) = blob.origin()
        {
            self.file.flush()?;
            if self.file.get_mut().copy(&range, blob.len())? {
                meter.advance(blob.len());
                return Ok(());
            }
        }
        blob.stream(|piece| {
            meter.advance(piece.len());
            self.write_all(piece)
        })
    }

    /// Gets all that was written onto the disk. Where several files change together, do this for each
    /// before the first commit, so that a full disk changes none.
    pub fn sync(&mut self) -> Result<()> {
        let synced = self.file.flush().and_then(|()| match self.draft {
            Draft::Direct => Ok(()),
            _ => self.file.get_mut().sync(),
        });
        synced.map_err(|error| Error::io(&self.target, "write", error))
    }

    /// Does all of a commit that a full disk can stop, so that only the rename is left. The draft then has a
    /// name, which a kill would leave behind.
    pub fn prepare_commit(&mut self) -> Result<()> {
        self.sync()?;
        if let Draft::Unnamed = self.draft {
            let named = beside(&self.target, |path| system::link(self.file.get_ref().file(), path));
            let named = named.map_err(|error| Error::io(&self.target, "write", error))?;
            self.draft = Draft::Named(named.into_temp_path());
        }
        Ok(())
    }

    /// Puts the file in the target's place.
    pub fn commit(mut self) -> Result<()> {
        self.prepare_commit()?;
        let Draft::Named(path) = self.draft else { return Ok(()) };
        put_in_place(path, &self.target).map_err(|error| Error::io(&self.target, "write", error))
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn is_stream(target: &Path) -> bool {
    // `/dev/stdout` is a link, which leads to a regular file when the output is redirected.
    let is_descriptor = target.is_symlink()
        && ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new).contains(&folder_of(target));
    is_descriptor || fs::metadata(target).is_ok_and(|old| !old.is_file())
}

fn open_draft(target: &Path) -> io::Result<(File, Draft)> {
    if is_stream(target) {
        return Ok((File::options().append(true).open(target)?, Draft::Direct));
    }
    if let Some(file) = system::create_unnamed(folder_of(target)) {
        return Ok((file, Draft::Unnamed));
    }
    let (file, path) = beside(target, |path| File::create_new(path))?.into_parts();
    Ok((file, Draft::Named(path)))
}
