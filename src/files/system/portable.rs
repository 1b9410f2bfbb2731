//! Declines what `linux.rs` offers, so that callers take their portable way.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::ir::FileRange;

pub(super) fn create_unnamed(_: &Path) -> Option<File> {
    None
}

pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn copy_in_kernel(_: &FileRange, _: usize, _: &File) -> io::Result<bool> {
    Ok(false)
}

pub(super) fn reserve(_: &File, _: u64) {}

pub(super) fn start_writeback(_: &File, _: u64, _: u64) {}

/// Options for a file that Windows deletes when its last user closes it, also after a kill.
#[cfg(windows)]
pub(super) fn deleted_on_closing() -> std::fs::OpenOptions {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;

    let mut options = File::options();
    options.read(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    options
}
