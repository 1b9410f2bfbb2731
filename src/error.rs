//! The one error type, and where in a model an error or a remark points.

use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. Its `Display` is one plain message: the place, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: cannot {action}: {source}", Printable(&path.to_string_lossy()))]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What was tried, such as "write".
        action: &'static str,
        /// The system's error.
        source: std::io::Error,
    },
    /// A model, plan or other input is malformed, or past a limit.
    #[error("{at}{}", Printable(cause))]
    #[non_exhaustive]
    Invalid {
        /// Where the fault is.
        at: Location,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The input is sound, but the request cannot be met: an option that does not suit the model,
    /// a size that is unknown, a budget out of reach.
    #[error("{at}{}", Printable(cause))]
    #[non_exhaustive]
    Unmet {
        /// What stands in the way.
        at: Location,
        /// Why, and what to do.
        cause: String,
    },
    /// Two models that should agree do not, or a model's aliases are unsafe.
    #[error("{at}{}", Printable(cause))]
    #[non_exhaustive]
    Mismatch {
        /// The first value or node that is wrong.
        at: Location,
        /// How it is wrong.
        cause: String,
    },
    /// ONNX Runtime is missing, or failed.
    #[error("{at}{}", Printable(cause))]
    #[non_exhaustive]
    Runtime {
        /// The node that was running, if any.
        at: Location,
        /// The runtime's message, or how to install it.
        cause: String,
    },
    /// A patch was refused. The model is as it was.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// One of onnxprep's own checks rejected its own result. Nothing was written.
    #[error("{at}{}. This is a fault in onnxprep; please report it", Printable(cause))]
    #[non_exhaustive]
    Internal {
        /// Where the check failed.
        at: Location,
        /// The check, and what it found.
        cause: String,
    },
}

impl Error {
    pub(crate) fn io(path: &Path, action: &'static str, source: std::io::Error) -> Self {
        Error::Io { path: path.to_owned(), action, source }
    }

    pub(crate) fn invalid(at: Location, cause: impl Into<String>) -> Self {
        Error::Invalid { at, cause: cause.into() }
    }

    pub(crate) fn unmet(at: Location, cause: impl Into<String>) -> Self {
        Error::Unmet { at, cause: cause.into() }
    }

    pub(crate) fn mismatch(at: Location, cause: impl Into<String>) -> Self {
        Error::Mismatch { at, cause: cause.into() }
    }

    pub(crate) fn runtime(at: Location, cause: impl Into<String>) -> Self {
        Error::Runtime { at, cause: cause.into() }
    }

    pub(crate) fn internal(at: Location, cause: impl Into<String>) -> Self {
        Error::Internal { at, cause: cause.into() }
    }

    /// Names the file that the error is about, unless it names one already.
    #[must_use]
    pub fn in_file(mut self, path: &Path) -> Self {
        match &mut self {
            Error::Invalid { at, .. }
            | Error::Unmet { at, .. }
            | Error::Mismatch { at, .. }
            | Error::Runtime { at, .. }
            | Error::Internal { at, .. } => {
                at.file.get_or_insert_with(|| path.to_owned());
            }
            Error::Io { .. } | Error::Edit(_) => {}
        }
        self
    }
}

/// Why a [`Patch`](crate::Patch) was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// The patch names a node that is not in its graph.
    #[error("unknown node: {0}")]
    UnknownNode(String),
    /// The patch names a value that does not exist, or that its graph cannot see.
    #[error("unknown value: {0}")]
    UnknownValue(String),
    /// Two edges end in one input slot, or start two values from one output slot.
    #[error("taken slot: {0}")]
    TakenSlot(String),
    /// A value would have two producers.
    #[error("second producer: {0}")]
    SecondProducer(String),
    /// A new node's inputs do not suit its operator, or a value would change its type.
    #[error("type error: {0}")]
    Type(String),
    /// Data edges, captured values and constraints form this cycle. The first node comes again last.
    #[error("cycle {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// The user's annotations forbid it: an exclusion, a constraint, or different devices.
    #[error("{0}")]
    Forbidden(String),
}

/// A file, and a node or value in it. Either part may be absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    file: Option<PathBuf>,
    item: Option<String>,
}

impl Location {
    pub(crate) const NOWHERE: Location = Location { file: None, item: None };

    pub(crate) fn file(path: &Path) -> Self {
        Location { file: Some(path.to_owned()), item: None }
    }

    /// `item` reads like `node "conv1" (Conv)` or `tensor "weight"`.
    pub(crate) fn item(item: impl fmt::Display) -> Self {
        Location { file: None, item: Some(item.to_string()) }
    }
}

/// Each part that is present, followed by a colon and a space.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", Printable(&file.to_string_lossy()))?;
        }
        self.item.iter().try_for_each(|item| write!(f, "{}: ", Printable(item)))
    }
}

/// Shows text from a user's file with control characters escaped, so that it cannot drive a terminal.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reorders_text = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        self.0.chars().try_for_each(|c| {
            if c.is_control() || reorders_text(c) {
                write!(f, "{}", c.escape_default())
            } else {
                write!(f, "{c}")
            }
        })
    }
}

/// The first few names, in quotes.
pub(crate) fn listing(names: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("\"{name}\"")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
