//! The types in which large weights can be stored.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Location};

/// A narrow type for stored weights. It parses from `float16` (or `fp16`), `int8` and `int4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WeightType {
    /// IEEE half precision.
    Float16,
    /// 8 bits, with a scale for each channel.
    Int8,
    /// 4 bits, with a scale and a zero point for each block of 32. What is no product's matrix of whole
    /// blocks gets `Int8`.
    Int4,
}

impl FromStr for WeightType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "float16" | "fp16" | "f16" | "half" => Ok(WeightType::Float16),
            "int8" | "i8" => Ok(WeightType::Int8),
            "int4" | "i4" => Ok(WeightType::Int4),
            _ => {
                let cause = format!("{text:?} is no type to store weights in; write float16, int8 or int4");
                Err(Error::invalid(Location::NOWHERE, cause))
            }
        }
    }
}

impl fmt::Display for WeightType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            WeightType::Float16 => "float16",
            WeightType::Int8 => "int8",
            WeightType::Int4 => "int4",
        })
    }
}
