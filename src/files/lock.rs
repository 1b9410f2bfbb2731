//! Lets one writer at a time change a folder.
//!
//! A model and its data file, or stages and their manifest, are several files under names that depend on what
//! the folder holds. Two writers that looked at the same time would choose the same names.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// An advisory lock among processes and threads, held from [`acquire`](Self::acquire) until it is dropped.
/// The system releases it if the process is killed.
pub(crate) struct FolderLock {
    folder: PathBuf,
    held: OnceCell<Option<File>>,
}

impl FolderLock {
    /// Takes no lock yet, so that work which needs none can overlap with another writer's.
    pub fn new(folder: &Path) -> Self {
        FolderLock { folder: folder.to_owned(), held: OnceCell::new() }
    }

    /// Waits for other writers, unless the lock is held already. Some file systems have no locks, which is no
    /// reason to fail.
    pub fn acquire(&self) {
        self.held.get_or_init(|| lock(&self.folder).ok());
    }
}

#[cfg(not(windows))]
fn lock(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    loop {
        match folder.lock() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(|()| folder),
        }
    }
}

/// Windows cannot lock a folder. A file that only one can open, and that goes when it is closed, stands in.
#[cfg(windows)]
fn lock(folder: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    /// Access is denied for a moment while the last holder's file is deleted, and for good in a read-only folder.
    const MOST_DENIALS: u32 = 10;

    let mut options = super::system::deleted_on_closing();
    options.write(true).create(true).share_mode(0);
    let mut denials = 0;
    loop {
        match options.open(folder.join(".onnxprep-lock")) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => denials = 0,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && denials < MOST_DENIALS => {
                denials += 1
            }
            outcome => return outcome,
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
