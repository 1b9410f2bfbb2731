//! The `onnxprep` domain. Only this module knows that a `Relu` with an alias is spelt `ReluInplace`.

mod define;
mod read;

pub(super) use define::Definitions;
pub(super) use read::read_operator;

pub(super) const DOMAIN: &str = crate::ir::OWN_DOMAIN;
pub(super) const VERSION: i64 = 1;
pub(super) const OVERWRITES: &str = "overwrites";

const INPLACE: &str = "Inplace";
const VIEW: &str = "View";
