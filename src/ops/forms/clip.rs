//! `Clip`, whose limits were attributes.

use super::{Form, Spelling};
use crate::ir::{ElementType, Op};
use crate::ops::numbers::{Precision, only_number, tensor_of};
use crate::ops::{Call, Lack};

/// A limit that does nothing is infinite. One that a node leaves out is the largest finite number of a
/// floating-point type, so it does clip an infinity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Clip {
    pub element: ElementType,
    pub low: f64,
    pub high: f64,
}

impl Form for Clip {
    const OPS: &[Op] = &[Op::Clip];

    fn parse(call: &Call) -> Option<Self> {
        let element = call.element(0)?;
        let mut largest = Precision::of(element).map_or(f64::INFINITY, |limits| limits.largest);
        if call.slot_named("max").is_none() {
            // Attributes are single floats, and so are their defaults.
            largest = largest.min(f32::MAX.into());
        }
        let limit = |name, default| call.tensor(name)?.map_or(Some(default), |given| only_number(&given));
        Some(Clip { element, low: limit("min", -largest)?, high: limit("max", largest)? })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let mut spelling = Spelling::new(Op::Clip, opset)?;
        for (name, limit) in [("min", self.low), ("max", self.high)] {
            if limit.is_infinite() && !self.element.is_float() {
                continue;
            }
            let scalar = tensor_of(self.element, &[], &[limit]);
            let scalar = scalar.ok_or(Lack::Spelling("the type cannot hold a limit"))?;
            spelling.set(name, scalar, limit as f32)?;
        }
        Ok(spelling)
    }
}
