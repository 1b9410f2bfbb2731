//! A tensor in a formula, and the arithmetic on it. Each operator writes a node, so that `x * tanh(softplus(x))`
//! is the expansion itself.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::builder::{Builder, Source};
use super::obstacle::{Obstacle, Outcome};
use super::operation::Operation;
use crate::ir::{Dim, ElementType, Facts, Op, Tensor};
use crate::ops::numbers::tensor_of;

#[derive(Clone, Copy)]
pub(super) struct Term<'b> {
    pub builder: &'b Builder,
    pub source: Source,
    pub facts: &'b Facts,
}

/// A term, or a number that takes the type of the term beside it.
pub(super) trait Operand<'b> {
    fn beside(self, other: Term<'b>) -> Term<'b>;
}

impl<'b> Operand<'b> for Term<'b> {
    fn beside(self, _: Term<'b>) -> Term<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Term<'b>) -> Term<'b> {
        match other.element() {
            Ok(element) => other.builder.numbers(element, &[], &[self]),
            Err(_) => other.builder.constant(Tensor::scalar(self)).cast_like(other),
        }
    }
}

impl Builder {
    pub fn numbers(&self, element: ElementType, dims: &[u64], numbers: &[f64]) -> Term<'_> {
        let tensor =
            tensor_of(element, dims, numbers).ok_or(Obstacle::Feature("its type cannot hold a constant"));
        self.or_fail(tensor.map(|tensor| self.constant(tensor)))
    }
}

impl<'b> Term<'b> {
    pub fn element(self) -> Outcome<ElementType> {
        self.facts.ty.element().ok_or(Obstacle::UnknownType)
    }

    pub fn dims(self) -> Outcome<&'b [Dim]> {
        self.facts.ty.shape().ok_or(Obstacle::UnknownRank)
    }

    pub fn rank(self) -> Outcome<usize> {
        Ok(self.dims()?.len())
    }

    pub fn fixed_size(self, axis: usize) -> Outcome<i64> {
        self.dims()?.get(axis).ok_or_else(Obstacle::malformed)?.known().ok_or(Obstacle::UnknownSize)
    }

    /// A scalar of the same type.
    pub fn number(self, number: f64) -> Term<'b> {
        number.beside(self)
    }

    /// An operation on this term alone.
    pub fn op(self, op: Op) -> Operation<'b> {
        self.builder.op(op, [self])
    }

    pub fn binary(self, op: Op, other: impl Operand<'b>) -> Term<'b> {
        self.builder.op(op, [self, other.beside(self)]).output()
    }

    pub fn cast(self, element: ElementType) -> Term<'b> {
        if self.element() == Ok(element) {
            self
        } else {
            self.op(Op::Cast).with("to", element.code()).output()
        }
    }

    pub fn cast_like(self, other: Term<'b>) -> Term<'b> {
        match other.element() {
            Ok(element) => self.cast(element),
            Err(_) => self.binary(Op::CastLike, other),
        }
    }

    /// In single precision, if it has less.
    pub fn widened(self) -> Term<'b> {
        match self.element() {
            Ok(ElementType::Float16 | ElementType::Bfloat16) => self.cast(ElementType::Float),
            Ok(_) => self,
            Err(obstacle) => self.builder.or_fail(Err(obstacle)),
        }
    }

    /// Writes no node for a factor of 1.
    pub fn scaled(self, factor: f64) -> Term<'b> {
        if factor == 1.0 { self } else { self * factor }
    }

    pub fn plus(self, other: Option<Term<'b>>) -> Term<'b> {
        other.map_or(self, |other| self + other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Term<'b> {
        self.binary(Op::Max, other)
    }

    pub fn min(self, other: impl Operand<'b>) -> Term<'b> {
        self.binary(Op::Min, other)
    }

    pub fn clip(self, low: impl Operand<'b>, high: impl Operand<'b>) -> Term<'b> {
        self.builder.op(Op::Clip, [self, low.beside(self), high.beside(self)]).output()
    }

    pub fn less(self, other: impl Operand<'b>) -> Term<'b> {
        self.binary(Op::Less, other)
    }

    pub fn greater(self, other: impl Operand<'b>) -> Term<'b> {
        self.binary(Op::Greater, other)
    }

    pub fn equal(self, other: impl Operand<'b>) -> Term<'b> {
        self.binary(Op::Equal, other)
    }

    pub fn matmul(self, other: Term<'b>) -> Term<'b> {
        self.binary(Op::MatMul, other)
    }

    /// `then` where this is true, and elsewhere `otherwise`.
    pub fn choose(self, then: Term<'b>, otherwise: impl Operand<'b>) -> Term<'b> {
        self.builder.op(Op::Where, [self, then, otherwise.beside(then)]).output()
    }

    /// The axes stay, with a size of 1.
    pub fn reduce(self, op: Op, axes: &[i64]) -> Term<'b> {
        if axes.is_empty() { self } else { self.binary(op, self.builder.ints(axes)) }
    }

    pub fn sum(self, axes: &[i64]) -> Term<'b> {
        self.reduce(Op::ReduceSum, axes)
    }

    pub fn mean(self, axes: &[i64]) -> Term<'b> {
        self.reduce(Op::ReduceMean, axes)
    }
}

macro_rules! functions {
    ($($name:ident $op:ident),*) => {$(
        pub(super) fn $name(x: Term<'_>) -> Term<'_> {
            x.op(Op::$op).output()
        }
    )*};
}

functions!(abs Abs, erf Erf, exp Exp, floor Floor, log Log, relu Relu, round Round, sigmoid Sigmoid,
    softplus Softplus, sqrt Sqrt, tanh Tanh);

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'b, R: Operand<'b>> $name<R> for Term<'b> {
            type Output = Term<'b>;
            fn $method(self, other: R) -> Term<'b> {
                self.binary(Op::$op, other)
            }
        }

        impl<'b> $name<Term<'b>> for f64 {
            type Output = Term<'b>;
            fn $method(self, other: Term<'b>) -> Term<'b> {
                self.beside(other).binary(Op::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl<'b> Neg for Term<'b> {
    type Output = Term<'b>;
    fn neg(self) -> Term<'b> {
        self.op(Op::Neg).output()
    }
}

impl<'b> Not for Term<'b> {
    type Output = Term<'b>;
    fn not(self) -> Term<'b> {
        self.op(Op::Not).output()
    }
}
