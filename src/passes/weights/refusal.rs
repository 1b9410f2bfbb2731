//! Why a large weight stays as it is.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Refusal {
    Quantized,
    NoWider,
    Overridable,
    Output,
    /// A node of this operator reads it in some way that is not known to bear rounding.
    Reader(String),
    Call,
    Step,
    ShortChannels,
    CrossedLookups,
    NotFinite,
    OutOfRange,
    /// The editor's reason.
    Forbidden(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Refusal::Quantized => "it is quantized already",
            Refusal::NoWider => "it has 16 bits already",
            Refusal::Overridable => "callers may override it; --freeze-initializers makes it a constant",
            Refusal::Output => "it is an output",
            Refusal::Reader(operator) => {
                return write!(f, "{operator} reads it, which may need exact numbers");
            }
            Refusal::Call => "it is passed to a function; --inline-functions shows how it is used",
            Refusal::Step => "it leads to a size, an index or a comparison",
            Refusal::ShortChannels => "its channels are too short to pay for their scales",
            Refusal::CrossedLookups => "it is looked up along two axes",
            Refusal::NotFinite => "it holds NaN or infinity",
            Refusal::OutOfRange => "its numbers are too large or too small for the narrow type",
            Refusal::Forbidden(reason) => reason,
        })
    }
}
