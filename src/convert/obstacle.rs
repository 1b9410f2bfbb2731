//! Why an operation cannot be written in some way.

use std::fmt;

use crate::ops::Lack;

pub(super) type Outcome<T> = Result<T, Obstacle>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Obstacle {
    Lack(Lack),
    UnknownType,
    UnknownRank,
    UnknownSize,
    /// The operand of this name is known only at run time.
    Computed(&'static str),
    /// Something that cannot be said otherwise, as a clause.
    Feature(&'static str),
    /// The node is not valid, or the editor refuses to change it.
    Refused(String),
    /// A workaround or an expansion is meant for other cases.
    Unsuited,
}

/// For use with `?`.
pub(super) fn require(holds: bool, obstacle: Obstacle) -> Outcome<()> {
    if holds { Ok(()) } else { Err(obstacle) }
}

impl Obstacle {
    pub fn malformed() -> Self {
        Obstacle::Refused("its operands are not valid".into())
    }

    pub fn yields_to_fixed_shapes(&self) -> bool {
        matches!(self, Obstacle::UnknownRank | Obstacle::UnknownSize | Obstacle::Computed(_))
    }
}

impl From<Lack> for Obstacle {
    fn from(lack: Lack) -> Self {
        Obstacle::Lack(lack)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Lack(lack) => write!(f, "{lack}"),
            Obstacle::UnknownType => write!(f, "the type of an input is not known"),
            Obstacle::UnknownRank => write!(f, "the rank of an input is not known"),
            Obstacle::UnknownSize => write!(f, "a size is known only at run time"),
            Obstacle::Computed(name) => write!(f, "the operand {name:?} is known only at run time"),
            Obstacle::Feature(clause) => write!(f, "{clause}"),
            Obstacle::Refused(cause) => write!(f, "{cause}"),
            Obstacle::Unsuited => write!(f, "it has no expansion"),
        }
    }
}
