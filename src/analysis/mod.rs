//! Analyses. They read the IR and never change it.

pub(crate) mod homes;
pub(crate) mod shapes;
