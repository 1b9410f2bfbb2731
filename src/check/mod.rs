//! The independent checkers. Each shares no logic with the pass whose result it judges.

pub(crate) mod aliases;
mod placement;
pub(crate) mod views;

pub(crate) use placement::check_placement;
