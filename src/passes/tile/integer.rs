//! Formulas over integers that only the run knows, such as lengths and a loop's counter.
//!
//! They are written as arithmetic, and `builder` makes nodes of those that are used. What is fixed is computed
//! at once, so the same formula gives a number where all sizes are numbers.

use std::ops;
use std::rc::Rc;

use crate::ir::{Op, ValueId};
use crate::ops::tiling::Length;

/// One `int64`, or a tensor of them.
#[derive(Clone, Debug)]
pub(super) enum Int {
    Fixed(i64),
    Value(ValueId),
    /// The size of an axis of a value.
    Size(ValueId, usize),
    Formula(Rc<Formula>),
}

#[derive(Debug)]
pub(super) struct Formula {
    pub op: Op,
    pub left: Int,
    pub right: Int,
}

impl Int {
    pub fn fixed(&self) -> Option<i64> {
        if let Int::Fixed(number) = *self { Some(number) } else { None }
    }

    pub fn min(&self, other: impl Into<Int>) -> Int {
        Int::apply(Op::Min, self.clone(), other.into())
    }

    pub fn max(&self, other: impl Into<Int>) -> Int {
        Int::apply(Op::Max, self.clone(), other.into())
    }

    /// The length of a node's output, if this is that of its input.
    pub fn through(&self, length: Length) -> Int {
        let dividend = self * length.times + length.plus;
        if length.extra == 0 { dividend / length.over } else { dividend.max(0) / length.over + length.extra }
    }

    pub fn apply(op: Op, left: Int, right: Int) -> Int {
        match (op, left.fixed(), right.fixed()) {
            (_, Some(a), Some(b)) => Int::Fixed(match op {
                Op::Add => a.saturating_add(b),
                Op::Sub => a.saturating_sub(b),
                Op::Mul => a.saturating_mul(b),
                Op::Div => a.checked_div(b).unwrap_or(0),
                Op::Min => a.min(b),
                _ => a.max(b),
            }),
            (Op::Add | Op::Sub, _, Some(0)) | (Op::Mul | Op::Div, _, Some(1)) => left,
            (Op::Add, Some(0), _) | (Op::Mul, Some(1), _) => right,
            (Op::Sub, _, Some(number)) => left + number.saturating_neg(),
            (Op::Add, _, Some(number)) if left.offset().is_some() => {
                let (base, offset) = left.offset().unwrap_or((&left, 0));
                base + offset.saturating_add(number)
            }
            (Op::Min | Op::Max, ..) if left.is_same_as(&right) => left,
            _ => Int::Formula(Rc::new(Formula { op, left, right })),
        }
    }

    /// Reads `base + number`.
    fn offset(&self) -> Option<(&Int, i64)> {
        let Int::Formula(formula) = self else { return None };
        if formula.op == Op::Add { Some((&formula.left, formula.right.fixed()?)) } else { None }
    }

    fn is_same_as(&self, other: &Int) -> bool {
        match (self, other) {
            (Int::Value(a), Int::Value(b)) => a == b,
            (Int::Size(a, i), Int::Size(b, j)) => (a, i) == (b, j),
            (Int::Formula(a), Int::Formula(b)) => Rc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl From<i64> for Int {
    fn from(number: i64) -> Int {
        Int::Fixed(number)
    }
}

impl From<&Int> for Int {
    fn from(other: &Int) -> Int {
        other.clone()
    }
}

/// Division rounds towards zero, as ONNX's does.
macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Int>> ops::$operator<T> for Int {
            type Output = Int;
            fn $method(self, other: T) -> Int {
                Int::apply(Op::$operator, self, other.into())
            }
        }

        impl<T: Into<Int>> ops::$operator<T> for &Int {
            type Output = Int;
            fn $method(self, other: T) -> Int {
                Int::apply(Op::$operator, self.clone(), other.into())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
