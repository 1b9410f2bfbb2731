//! What is expected of a tensor's magnitudes.
//!
//! No bound can be proved for a network's activations. They are taken to be *ordinary*: up to about a thousand,
//! with nothing that matters far below 1. An estimate says how a value departs from that, and why.

use super::Reason;
use crate::ir::{ElementType, ValueId};
use crate::ops::floats::Extent;
use crate::ops::numbers::Precision;

pub(super) const ORDINARY: f64 = 1024.0;
/// What a normalization leaves, before its scale.
pub(super) const NORMALIZED: f64 = 32.0;
/// The original does not overflow either.
pub(super) const UNBOUNDED: f64 = f32::MAX as f64;
/// What stands in for a length or an integer that has no bound.
pub(super) const LONG: f64 = (1 << 24) as f64;
/// A negative constant from this magnitude on may be a mask. BERT's is -10,000.
const LEAST_MASK: f64 = 1e4;

/// The latest stage of the model that a value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Constants,
    /// Inputs and integers, which are exact so far.
    Inputs,
    /// The results of long products and of tables, which 16 bits round anyway.
    Layers,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// The largest finite magnitude.
    pub size: f64,
    /// The smallest magnitude that must be told from zero.
    pub fine: f64,
    pub origin: Origin,
    /// What made it other than ordinary.
    pub cause: Option<Reason>,
    /// Whether the cause has since been mixed with ordinary values, so that it is only a suspicion.
    pub is_remote: bool,
    /// Whether it is large only where a large negative constant shuts elements out.
    pub is_mask: bool,
    /// The numbers, if they are those of a constant.
    pub extent: Option<Extent>,
    /// The value of which this is a polynomial, so that their product is a power.
    pub base: Option<ValueId>,
}

impl Estimate {
    pub fn up_to(size: f64, origin: Origin) -> Self {
        Estimate {
            size,
            fine: 1.0,
            origin,
            cause: None,
            is_remote: false,
            is_mask: false,
            extent: None,
            base: None,
        }
    }

    pub fn ordinary(origin: Origin) -> Self {
        Estimate::up_to(ORDINARY, origin)
    }

    pub fn of_constant(extent: Extent) -> Self {
        let size = extent.peak();
        let plain = Estimate { extent: Some(extent), ..Estimate::up_to(size, Origin::Constants) };
        let is_mask = extent.low <= -LEAST_MASK && extent.high <= ORDINARY;
        let fine = if size == 0.0 { 1.0 } else { size.min(1.0) };
        let estimate = Estimate { fine, is_mask, ..plain };
        match is_mask {
            _ if estimate.fits_half() => estimate,
            true => estimate.because(Reason::Mask),
            false => estimate.because(Reason::Constant),
        }
    }

    pub fn because(self, cause: Reason) -> Self {
        Estimate { cause: Some(cause), is_remote: false, ..self }
    }

    /// The one number that all elements are.
    pub fn uniform(&self) -> Option<f64> {
        self.extent.filter(|extent| extent.low == extent.high).map(|extent| extent.low)
    }

    /// A value that holds elements of both, or their sums.
    pub fn joined(self, other: Estimate) -> Self {
        let fine = match (self.size, other.size) {
            (0.0, _) => other.fine,
            (_, 0.0) => self.fine,
            _ => self.fine.max(other.fine),
        };
        let (larger, smaller) = if self.size >= other.size { (self, other) } else { (other, self) };
        let telling = if larger.cause.is_some() || fine > smaller.fine { larger } else { smaller };
        let is_harmless = |it: Estimate| it.is_mask || it.size <= half().largest;
        Estimate {
            size: larger.size,
            fine,
            origin: self.origin.max(other.origin),
            is_mask: (self.is_mask || other.is_mask) && is_harmless(self) && is_harmless(other),
            extent: None,
            base: None,
            ..telling
        }
    }

    /// After a multiplication by constants of these magnitudes.
    pub fn scaled(self, largest: f64, typical: f64) -> Self {
        let size = (self.size * largest).min(UNBOUNDED);
        let fine = if typical == 0.0 { 1.0 } else { (self.fine * typical).min(UNBOUNDED) };
        let scaled = Estimate { size, fine, extent: None, ..self };
        if self.fits_half() && !scaled.fits_half() { scaled.because(Reason::Constant) } else { scaled }
    }

    pub fn fits_half(&self) -> bool {
        self.lies_within(&half())
    }

    fn lies_within(&self, limits: &Precision) -> bool {
        self.size <= limits.largest && self.fine >= limits.least_normal
    }

    /// Why the value cannot have this type, if it cannot.
    ///
    /// `bfloat16` has the range for squares, sums and positions, but not the digits. So only constants and
    /// samples are held to its own limits.
    pub fn misfit(&self, element: ElementType) -> Option<Reason> {
        if self.fits_half() {
            return None;
        }
        let cause = self.cause.unwrap_or(Reason::Constant);
        let is_range_enough =
            self.is_mask || matches!(cause, Reason::Constant | Reason::Mask | Reason::Sample);
        if is_range_enough && Precision::of(element).is_some_and(|limits| self.lies_within(&limits)) {
            return None;
        }
        Some(if self.is_mask { Reason::Mask } else { cause })
    }
}

pub(super) fn half() -> Precision {
    Precision::of(ElementType::Float16).expect("it is a type of floats")
}
