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
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    const ERROR_SHARING_VIOLATION: i32 = 32;

    let mut options = File::options();
    options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    loop {
        match options.open(folder.join(".onnxprep-lock")) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}
