//! What Linux offers for writing files: drafts without a name, copies within the kernel, and an early start of
//! the disk.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags, Mode, OFlags};
use rustix::io::Errno;

use super::mapped::shrank;
use crate::ir::FileRange;

/// A file in the folder that vanishes unless it is given to [`link`], if the system can make one.
pub(super) fn create_unnamed(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Appends `length` bytes of the range to `target`. It gives false, and has copied nothing, where
/// the kernel cannot copy between the two.
pub(super) fn copy_in_kernel(range: &FileRange, length: usize, target: &File) -> io::Result<bool> {
    let (mut offset, mut left) = (range.offset, length);
    while left > 0 {
        match rustix::fs::copy_file_range(&*range.file, Some(&mut offset), target, None, left) {
            Err(Errno::INTR) => {}
            Ok(0) | Err(_) if left == length => return Ok(false),
            Ok(0) => return Err(shrank()),
            Ok(count) => left -= count,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}

/// Allocates the file's blocks at once, which is quicker than with each write. Its size stays.
pub(super) fn reserve(file: &File, bytes: u64) {
    let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, bytes);
}

/// Has the disk start on a range that was just written, and does not wait for it.
pub(super) fn start_writeback(file: &File, offset: u64, bytes: u64) {
    let _ = rustix::fs::fadvise(file, offset, NonZero::new(bytes), Advice::DontNeed);
}
