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
