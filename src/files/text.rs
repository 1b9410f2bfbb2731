//! Reads a text file as editors and shells save it.

use std::path::Path;

use crate::error::{Error, Result};

/// The text is UTF-8, unless a byte order mark says UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, "read", error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
