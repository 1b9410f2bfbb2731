//! Shape rules, a file per family, and what they share.

pub(super) mod attention;
pub(super) mod create;
pub(super) mod index;
pub(super) mod layout;
pub(super) mod learning;
pub(super) mod matrix;
pub(super) mod reduce;
pub(super) mod resize;
pub(super) mod runtime;
pub(super) mod sequence;
pub(super) mod signal;
pub(super) mod window;

use smallvec::smallvec;

use super::schema::Schema;
use super::{Call, axis_in};
use crate::ir::{Dim, ElementType, Shape};

/// A shape with more axes counts as unknown, so that no number from a file sizes an allocation.
pub(super) const HIGHEST_RANK: usize = 64;

/// Why a rule gives no shape.
pub(super) enum Stop {
    Unknown,
    /// No run can succeed, for this reason.
    Invalid(String),
}

pub(super) type Inferred<T> = Result<T, Stop>;

trait OrStop<T> {
    fn or_unknown(self) -> Inferred<T>;
    fn or_invalid(self, cause: &str) -> Inferred<T>;
}

impl<T> OrStop<T> for Option<T> {
    fn or_unknown(self) -> Inferred<T> {
        self.ok_or(Stop::Unknown)
    }

    fn or_invalid(self, cause: &str) -> Inferred<T> {
        self.ok_or_else(|| Stop::Invalid(cause.into()))
    }
}

fn require(condition: bool, cause: &str) -> Inferred<()> {
    condition.then_some(()).or_invalid(cause)
}

/// A shape of which only the rank is known.
fn open(rank: usize) -> Shape {
    smallvec![Dim::UNKNOWN; rank]
}

fn joined(parts: &[&[Dim]]) -> Shape {
    parts.iter().copied().flatten().cloned().collect()
}

fn with_size(shape: &[Dim], axis: usize, size: Dim) -> Shape {
    let mut shape = Shape::from(shape);
    shape[axis] = size;
    shape
}

fn checked_axis(axis: i64, rank: usize) -> Inferred<usize> {
    axis_in(axis, rank).ok_or_else(|| Stop::Invalid(format!("there is no axis {axis} in a rank of {rank}")))
}

/// Of two sizes that a valid run makes equal, the one that says more.
fn same_size(a: &Dim, b: &Dim) -> Inferred<Dim> {
    match (a.known(), b.known()) {
        (Some(a), Some(b)) if a != b => Err(Stop::Invalid(format!("the sizes {a} and {b} must be equal"))),
        _ => Ok(if a != b && b.vagueness() < a.vagueness() { b } else { a }.clone()),
    }
}

/// The size, if the standard and ONNX Runtime agree on it.
fn agreed(by_standard: Dim, by_runtime: Dim) -> Dim {
    if by_standard == by_runtime { by_standard } else { Dim::UNKNOWN }
}

fn broadcast(a: &[Dim], b: &[Dim]) -> Inferred<Shape> {
    broadcast_by(Dim::broadcast, a, b)
}

fn broadcast_by(join: fn(&Dim, &Dim) -> Option<Dim>, a: &[Dim], b: &[Dim]) -> Inferred<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let refusal = || Stop::Invalid(format!("the shapes {a:?} and {b:?} do not broadcast"));
        *size = join(size, other).ok_or_else(refusal)?;
    }
    Ok(shape)
}

impl<'a> Call<'a> {
    fn dims(&self, slot: usize) -> Inferred<&'a [Dim]> {
        self.shape(slot).or_unknown()
    }

    /// The shape of an input that must have this rank.
    fn ranked(&self, slot: usize, rank: usize) -> Inferred<Shape> {
        match self.shape(slot) {
            None => Ok(open(rank)),
            Some(shape) if shape.len() == rank => Ok(shape.into()),
            Some(shape) => Err(Stop::Invalid(format!("input {slot} has rank {}, not {rank}", shape.len()))),
        }
    }

    fn sizes<const RANK: usize>(&self, slot: usize) -> Inferred<[Dim; RANK]> {
        let shape = self.ranked(slot, RANK)?;
        Ok(std::array::from_fn(|axis| shape[axis].clone()))
    }

    /// The shape of an input that must have at least this rank.
    fn at_least(&self, slot: usize, rank: usize) -> Inferred<&'a [Dim]> {
        match self.dims(slot)? {
            shape if shape.len() >= rank => Ok(shape),
            _ => Err(Stop::Invalid(format!("input {slot} must have a rank of {rank} or more"))),
        }
    }

    /// The elements of an input that holds a shape or the like. Any of them may be unknown.
    fn vector(&self, slot: usize) -> Inferred<Shape> {
        let facts = self.input(slot).or_unknown()?;
        let is_integer = facts.ty.element().is_none_or(ElementType::is_integer);
        require(is_integer, "its sizes and axes must be integers")?;
        let length = facts.ty.count().and_then(|count| count.size());
        let length = length.filter(|&length| length <= 2 * HIGHEST_RANK as u64).or_unknown()?;
        Ok(facts.elements().map_or_else(|| open(length as usize), Shape::from))
    }

    /// The one element of an integer input, which may be unknown.
    pub(super) fn scalar(&self, slot: usize) -> Dim {
        match self.vector(slot).as_deref() {
            Ok([only]) => only.clone(),
            _ => Dim::UNKNOWN,
        }
    }

    /// The one element of a constant of floats.
    pub(super) fn float_scalar(&self, slot: usize) -> Option<f64> {
        self.constant(slot).filter(|tensor| tensor.count() == 1)?.floats()?.pop()
    }

    fn checked_axis(&self, default: i64, rank: usize) -> Inferred<usize> {
        checked_axis(self.int("axis", default), rank)
    }

    /// An axis out of range is an error.
    fn check_axes(&self, rank: usize) -> Inferred<()> {
        let axes = self.int_list("axes").flatten().unwrap_or_default();
        axes.into_iter().try_for_each(|axis| checked_axis(axis, rank).map(drop))
    }

    /// An integer attribute as a size, which is unknown if the attribute is absent.
    fn size(&self, name: &str) -> Dim {
        self.attributes.int(name).map_or(Dim::UNKNOWN, Dim::from)
    }
}

pub(super) fn unknown(_: &Call) -> Inferred<Shape> {
    Err(Stop::Unknown)
}

pub(super) fn scalar(_: &Call) -> Inferred<Shape> {
    Ok(Shape::new())
}

pub(super) fn like_first(call: &Call) -> Inferred<Shape> {
    Ok(call.dims(0)?.into())
}

/// An output like input 0, and then its scale and its zero point.
pub(super) fn with_scalars(call: &Call) -> Inferred<Vec<Shape>> {
    Ok(vec![like_first(call)?, Shape::new(), Shape::new()])
}

pub(super) fn broadcast_inputs(call: &Call) -> Inferred<Shape> {
    broadcast_slots(call, 0..call.inputs.len())
}

pub(super) fn broadcast_slots(call: &Call, slots: impl IntoIterator<Item = usize>) -> Inferred<Shape> {
    slots.into_iter().try_fold(Shape::new(), |shape, slot| broadcast(&shape, call.dims(slot)?))
}

pub(super) fn quantized(call: &Call) -> Option<ElementType> {
    match call.int("output_dtype", 0) {
        _ if call.input(2).is_some() => call.element(2),
        0 => Some(ElementType::Uint8),
        code => ElementType::from_code(code),
    }
}

/// The element type of a `Dropout`'s mask.
pub(super) fn mask(call: &Call) -> Option<ElementType> {
    let allowed = Schema::of(call.op, call.opset)?.output(1)?.allowed;
    if allowed == ElementType::Bool.into() { Some(ElementType::Bool) } else { call.element(0) }
}
