//! The 16-bit types in which a model can compute.

use std::str::FromStr;

use crate::error::{Error, Location};

/// A 16-bit type for weights and arithmetic. It parses from `float16` or `bfloat16`, and from `fp16` or `bf16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE half precision: three decimal digits, and numbers up to 65,504.
    Float16,
    /// The range of float32, with two decimal digits.
    Bfloat16,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "float16" | "fp16" | "f16" | "half" => Ok(Precision::Float16),
            "bfloat16" | "bf16" => Ok(Precision::Bfloat16),
            _ => {
                let cause = format!("{text:?} is no precision to convert to; write float16 or bfloat16");
                Err(Error::invalid(Location::NOWHERE, cause))
            }
        }
    }
}
