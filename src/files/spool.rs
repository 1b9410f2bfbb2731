//! A file that goes to the disk while it is being written, so that the sync at its end has little left to do.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use super::mapped::shrank;
use super::system;
use crate::ir::FileRange;

/// The disk is started after this many bytes.
const STRETCH: usize = 4 << 20;

pub(super) struct Spool {
    file: File,
    /// The bytes that the disk was started on.
    started: u64,
    /// Those that were written since.
    waiting: usize,
    is_synced: bool,
}

impl Spool {
    pub fn new(file: File) -> Self {
        Spool { file, started: 0, waiting: 0, is_synced: false }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn reserve(&self, bytes: u64) {
        if bytes >= STRETCH as u64 {
            system::reserve(&self.file, bytes);
        }
    }

    /// Appends `length` bytes of the range. It gives false, and has copied nothing, where the kernel cannot copy.
    pub fn copy(&mut self, range: &FileRange, length: usize) -> io::Result<bool> {
        for done in (0..length).step_by(STRETCH) {
            let rest = FileRange { file: range.file.clone(), offset: range.offset + done as u64 };
            let count = STRETCH.min(length - done);
            match system::copy_in_kernel(&rest, count, &self.file)? {
                true => self.note_written(count),
                false if done == 0 => return Ok(false),
                false => return Err(shrank()),
            }
        }
        Ok(true)
    }

    /// Writes `head` over the first bytes, drops all after `length`, and goes on from there.
    pub fn restart(&mut self, head: &[u8], length: u64) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(head)?;
        self.file.set_len(length)?;
        self.file.seek(SeekFrom::Start(length))?;
        self.started = self.started.min(length);
        self.waiting = (length - self.started) as usize;
        self.is_synced = false;
        Ok(())
    }

    /// Waits until the disk has all that was written.
    pub fn sync(&mut self) -> io::Result<()> {
        if !self.is_synced {
            self.file.sync_all()?;
            self.is_synced = true;
        }
        Ok(())
    }

    fn note_written(&mut self, count: usize) {
        self.is_synced = false;
        self.waiting += count;
        if self.waiting >= STRETCH {
            let bytes = std::mem::take(&mut self.waiting) as u64;
            system::start_writeback(&self.file, self.started, bytes);
            self.started += bytes;
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&count| self.note_written(count))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
