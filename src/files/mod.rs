//! Files of any format: reading without loading, telling what a file is, and replacing one atomically.

mod kind;
mod mapped;
mod replace;

pub(crate) use kind::foreign_kind;
pub(crate) use mapped::{Mapped, read_at};
pub(crate) use replace::{Replacement, folder_of, replace};
