//! Files of any format: reading without loading, telling what a file is, and replacing one atomically.

mod kind;
mod lock;
mod mapped;
mod meter;
mod rename;
mod replace;
mod spool;
#[cfg_attr(target_os = "linux", path = "system/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "system/portable.rs")]
mod system;
mod text;

pub(crate) use kind::foreign_kind;
pub(crate) use lock::FolderLock;
pub(crate) use mapped::{Mapped, read_at};
pub(crate) use meter::Meter;
pub(crate) use rename::remove;
pub(crate) use replace::{Replacement, folder_of, replace, sync_folder_of};
pub(crate) use text::read_text;
