//! Why a node gets no alias.

use std::fmt;

use crate::ir::{Node, Value};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal<'m> {
    Excluded,
    NoOperandFits,
    NoWholeBytes,
    NotOneRange,
    OffsetFromData,
    OffsetFromBound,
    OtherDevice(Value<'m>),
    ReadOnly(Value<'m>),
    Output(Value<'m>),
    Placed(Value<'m>),
    Overwritten(Value<'m>),
    SharedOperand(Value<'m>),
    /// The value has a reader that depends on the node.
    ReadLater(Node<'m>),
    Annotated(Node<'m>),
    Unplaced(Node<'m>),
    RaisesPeak(Node<'m>),
    /// A view that would keep this larger overwrite from happening.
    Blocks(Node<'m>),
    TooMuchWork,
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Excluded => write!(f, "it is excluded"),
            Refusal::NoOperandFits => write!(f, "no operand is proved to have the result's size"),
            Refusal::NoWholeBytes => write!(f, "its elements are not known to be whole bytes"),
            Refusal::NotOneRange => write!(f, "it is not proved to take contiguous ranges"),
            Refusal::OffsetFromData => write!(f, "an offset depends on data"),
            Refusal::OffsetFromBound => write!(f, "an offset depends on a bounded dimension"),
            Refusal::OtherDevice(value) => write!(f, "{value} is on another device"),
            Refusal::ReadOnly(value) => {
                write!(f, "{value} lies in a weight, an input that is not donated, or a captured value")
            }
            Refusal::Output(value) => write!(f, "it would change {value}, which is an output"),
            Refusal::Placed(value) => write!(f, "{value} would have to be in two places"),
            Refusal::Overwritten(value) => write!(f, "another node overwrites {value}"),
            Refusal::SharedOperand(value) => write!(f, "another operand overlaps {value}"),
            Refusal::ReadLater(node) => write!(f, "{node} reads that memory, and must run later"),
            Refusal::Annotated(node) => {
                write!(f, "running {node} first would go against a priority or an exclusion")
            }
            Refusal::Unplaced(node) => {
                write!(f, "running {node} first could change devices; run the pass place")
            }
            Refusal::RaisesPeak(node) => write!(f, "running {node} first would raise the memory peak"),
            Refusal::Blocks(node) => write!(f, "{node} saves more by overwriting that memory"),
            Refusal::TooMuchWork => write!(f, "too many nodes would have to be examined"),
        }
    }
}
