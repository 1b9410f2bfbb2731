//! Analyses. They read the IR and never change it.

pub(crate) mod aliases;
pub(crate) mod exactness;
pub(crate) mod filled;
pub(crate) mod footprint;
pub(crate) mod guardedness;
pub(crate) mod held_sizes;
pub(crate) mod items;
pub(crate) mod liveness;
pub(crate) mod multiplications;
pub(crate) mod placement;
pub(crate) mod precision;
pub(crate) mod shapes;
pub(crate) mod sizes;
pub(crate) mod storage;
pub(crate) mod typical;
