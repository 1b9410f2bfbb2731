//! Searches over plain integers. They import nothing else of onnxprep, and stop after a count of steps.

pub(crate) mod order;
pub(crate) mod pack;
pub(crate) mod partition;
mod random;
pub(crate) mod stages;

pub(crate) use random::Random;
