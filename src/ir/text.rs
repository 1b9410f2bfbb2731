//! Text from a model file, which need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::fmt;

use bytes::Bytes;

use crate::error::Printable;

/// A name or other text of a model. It keeps bytes that are not UTF-8, and is cheap to clone.
///
/// `Display` escapes control characters, so the result is safe to show in a terminal.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Bytes);

impl Text {
    pub(crate) const EMPTY: Text = Text(Bytes::new());

    pub(crate) const fn from_static(text: &'static str) -> Self {
        Text(Bytes::from_static(text.as_bytes()))
    }

    pub(crate) fn from_shared(bytes: Bytes) -> Self {
        Text(bytes)
    }

    pub(crate) fn to_shared(&self) -> Bytes {
        self.0.clone()
    }

    /// The bytes as the file has them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The text, with U+FFFD for what is not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    /// Whether there is no text.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn with_suffix(&self, suffix: &str) -> Text {
        Text([self.as_bytes(), suffix.as_bytes()].concat().into())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Text(Bytes::copy_from_slice(text.as_bytes()))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Text(text.into())
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Printable(&self.to_string_lossy()).to_string())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
