//! A small language for the subgraphs that rules look for, so that a rule reads like its formula.
//!
//! ```text
//! const X: Capture = Capture("x");
//! let gelu = X * (erf(X / SQRT_2) + 1.0) * 0.5;
//! let x = gelu.at(node)?[X];
//! ```
//!
//! - A capture matches any value, and the same one wherever it comes again.
//! - A number matches a constant of one element, within the rounding of its type.
//! - The operands of a commutative operator match in either order.
//! - A product matches in any grouping. Its numbers are multiplied up, a division by a number is a factor,
//!   and so are squares and cubes by `Pow`.
//! - `a | b` matches either.

mod matcher;
#[cfg(test)]
mod tests;

use std::ops::{Add, BitOr, Div, Mul, Sub};

pub(crate) use matcher::Match;

use crate::ir::Op;

/// A name for a part of a pattern, by which the match gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capture(pub &'static str);

#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    Any(Capture),
    Number(Number),
    /// An operator and its leading inputs. Further inputs and the attributes are the rule's to check.
    Node(Op, Vec<Pattern>),
    Product(Number, Vec<Pattern>),
    Either(Box<[Pattern; 2]>),
    Named(Capture, Box<Pattern>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Is(f64),
    Any(Capture),
}

/// Matches any one number. As a factor it is 1 where the product has no number.
pub(crate) fn number(name: Capture) -> Pattern {
    Pattern::Number(Number::Any(name))
}

pub(crate) fn unary(op: Op, input: impl Into<Pattern>) -> Pattern {
    Pattern::Node(op, vec![input.into()])
}

pub(crate) fn binary(op: Op, left: impl Into<Pattern>, right: impl Into<Pattern>) -> Pattern {
    Pattern::Node(op, vec![left.into(), right.into()])
}

macro_rules! functions {
    ($($name:ident $op:ident,)*) => {$(
        #[doc = concat!("A `", stringify!($op), "` whose first input matches.")]
        pub(crate) fn $name(input: impl Into<Pattern>) -> Pattern {
            unary(Op::$op, input)
        }
    )*};
}

functions! {
    cast Cast, clip Clip, erf Erf, exp Exp, hard_sigmoid HardSigmoid, log Log, neg Neg, not Not,
    pad Pad, reciprocal Reciprocal, reduce_max ReduceMax, reduce_mean ReduceMean, reduce_sum ReduceSum,
    reduce_sum_square ReduceSumSquare, reshape Reshape, slice Slice, softplus Softplus, sqrt Sqrt, tanh Tanh,
    transpose Transpose,
}

impl Pattern {
    /// Captures the value that this part matches.
    pub fn named(self, name: Capture) -> Pattern {
        Pattern::Named(name, Box::new(self))
    }

    fn into_product(self) -> (Number, Vec<Pattern>) {
        match self {
            Pattern::Product(coefficient, factors) => (coefficient, factors),
            Pattern::Number(number) => (number, Vec::new()),
            factor => (Number::Is(1.0), vec![factor]),
        }
    }

    fn times(self, other: Pattern) -> Pattern {
        let ((left, mut factors), (right, more)) = (self.into_product(), other.into_product());
        factors.extend(more);
        let coefficient = match (left, right) {
            (Number::Is(left), Number::Is(right)) => Number::Is(left * right),
            (open, Number::Is(1.0)) | (Number::Is(1.0), open) => open,
            _ => unreachable!("a product with a captured number has no other"),
        };
        Pattern::Product(coefficient, factors)
    }

    fn over(self, divisor: Pattern) -> Pattern {
        match divisor {
            Pattern::Number(Number::Is(number)) => self.times(number.recip().into()),
            divisor => binary(Op::Div, self, divisor),
        }
    }
}

impl From<Capture> for Pattern {
    fn from(name: Capture) -> Self {
        Pattern::Any(name)
    }
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        Pattern::Number(Number::Is(number))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $build:expr;)*) => {$(
        operators!(@for Pattern, $operator $method $build);
        operators!(@for Capture, $operator $method $build);
    )*};
    (@for $left:ty, $operator:ident $method:ident $build:expr) => {
        impl<Right: Into<Pattern>> $operator<Right> for $left {
            type Output = Pattern;
            fn $method(self, right: Right) -> Pattern {
                let build: fn(Pattern, Pattern) -> Pattern = $build;
                build(self.into(), right.into())
            }
        }
    };
}

operators! {
    Add add |a, b| binary(Op::Add, a, b);
    Sub sub |a, b| binary(Op::Sub, a, b);
    Mul mul Pattern::times;
    Div div Pattern::over;
    BitOr bitor |a, b| Pattern::Either(Box::new([a, b]));
}
