//! Measures and rearranges terms. A size is a vector of one integer, and a constant wherever it is known.

use std::ops::Range;

use super::builder::Builder;
use super::obstacle::Obstacle;
use super::term::Term;
use super::versions;
use crate::ir::{ElementType, Op, Tensor};

/// The end of a slice that runs to the end.
pub(super) const END: i64 = i64::MAX;

pub(super) fn listed(axes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    axes.into_iter().map(|axis| axis as i64).collect()
}

impl Builder {
    pub fn size(&self, size: i64) -> Term<'_> {
        self.ints([size])
    }

    pub fn concat<'b>(&'b self, parts: impl IntoIterator<Item = Term<'b>>, axis: i64) -> Term<'b> {
        match parts.into_iter().collect::<Vec<_>>() {
            parts if parts.is_empty() => self.ints([]),
            parts if parts.len() == 1 => parts[0],
            parts => self.op(Op::Concat, parts).with("axis", axis).output(),
        }
    }

    pub fn product<'b>(&'b self, sizes: impl IntoIterator<Item = Term<'b>>) -> Term<'b> {
        sizes.into_iter().reduce(|a, b| a * b).unwrap_or_else(|| self.size(1))
    }
}

impl<'b> Term<'b> {
    pub fn shape(self) -> Term<'b> {
        self.op(Op::Shape).output()
    }

    pub fn size(self, axis: usize) -> Term<'b> {
        match self.fixed_size(axis) {
            Ok(size) => self.builder.size(size),
            Err(_) => self.shape().gather(self.builder.size(axis as i64), 0),
        }
    }

    pub fn sizes(self, axes: Range<usize>) -> Vec<Term<'b>> {
        axes.map(|axis| self.size(axis)).collect()
    }

    pub fn is_empty(self) -> bool {
        self.dims().is_ok_and(|dims| dims == [0])
    }

    /// One element of a list of integers, as a size.
    pub fn element_at(self, index: usize) -> Term<'b> {
        self.gather(self.builder.size(index as i64), 0).cast(ElementType::Int64)
    }

    /// A tensor whose shape this is.
    pub fn filled(self, element: ElementType, number: f64) -> Term<'b> {
        let value = self.builder.numbers(element, &[1], &[number]);
        value
            .facts
            .constant()
            .map_or(value, |value| self.op(Op::ConstantOfShape).with("value", value.clone()).output())
    }

    /// The integers from 0 up to this size.
    pub fn positions(self) -> Term<'b> {
        let scalar = |number: i64| self.builder.constant(Tensor::scalar(number));
        self.builder.op(Op::Range, [scalar(0), self.gather(scalar(0), 0), scalar(1)]).output()
    }

    /// The sizes are meant as they are: a 0 is an empty axis.
    pub fn reshape(self, sizes: impl IntoIterator<Item = Term<'b>>) -> Term<'b> {
        let reshape = self.builder.op(Op::Reshape, [self, self.builder.concat(sizes, 0)]);
        if versions::copying_zeros_is_harmless(&reshape) {
            return reshape.output();
        }
        reshape.with("allowzero", 1).output()
    }

    /// In `target`, 0 copies the input's size and -1 takes what is left.
    pub fn view(self, target: impl Into<Vec<i64>>) -> Term<'b> {
        self.binary(Op::Reshape, self.builder.ints(target))
    }

    pub fn transpose(self, order: &[usize]) -> Term<'b> {
        if order.is_sorted() {
            return self;
        }
        self.op(Op::Transpose).with("perm", listed(order.iter().copied())).output()
    }

    pub fn swap_axes(self, first: usize, second: usize) -> Term<'b> {
        self.builder.or_fail(self.rank().and_then(|rank| {
            if first.max(second) >= rank {
                return Err(Obstacle::malformed());
            }
            let mut order: Vec<usize> = (0..rank).collect();
            order.swap(first, second);
            Ok(self.transpose(&order))
        }))
    }

    pub fn unsqueeze(self, axes: &[i64]) -> Term<'b> {
        if axes.is_empty() { self } else { self.binary(Op::Unsqueeze, self.builder.ints(axes)) }
    }

    pub fn squeeze(self, axes: &[i64]) -> Term<'b> {
        if axes.is_empty() { self } else { self.binary(Op::Squeeze, self.builder.ints(axes)) }
    }

    /// A vector as a tensor that broadcasts along this axis of a tensor of this rank.
    pub fn along(self, axis: usize, rank: usize) -> Term<'b> {
        self.unsqueeze(&listed(1..rank.saturating_sub(axis)))
    }

    pub fn expand(self, shape: Term<'b>) -> Term<'b> {
        self.binary(Op::Expand, shape)
    }

    /// Repeats an axis whole (`a b a b`), or each of its elements (`a a b b`). `times` is a size.
    pub fn repeat(self, axis: usize, times: Term<'b>, each_element: bool) -> Term<'b> {
        if times.facts.constant().and_then(Tensor::ints) == Some(vec![1]) {
            return self;
        }
        self.builder.or_fail(self.rank().map(|rank| {
            let new_axis = axis + usize::from(each_element);
            let spread = [times].into_iter().chain((new_axis..rank).map(|_| self.builder.size(1)));
            let repeated = self.unsqueeze(&[new_axis as i64]).expand(self.builder.concat(spread, 0));
            let mut sizes = self.sizes(0..rank);
            sizes[axis] = sizes[axis] * times;
            repeated.reshape(sizes)
        }))
    }

    pub fn gather(self, indices: Term<'b>, axis: usize) -> Term<'b> {
        self.builder.op(Op::Gather, [self, indices]).with("axis", axis as i64).output()
    }

    pub fn slice(self, axis: usize, start: i64, end: i64) -> Term<'b> {
        self.slice_between(axis, self.builder.size(start), self.builder.size(end))
    }

    pub fn slice_between(self, axis: usize, start: Term<'b>, end: Term<'b>) -> Term<'b> {
        self.builder.op(Op::Slice, [self, start, end, self.builder.size(axis as i64)]).output()
    }

    pub fn strided(self, axis: usize, start: i64, end: i64, step: i64) -> Term<'b> {
        let operands = [start, end, axis as i64, step].map(|number| self.builder.size(number));
        self.builder.op(Op::Slice, [self].into_iter().chain(operands)).output()
    }

    pub fn reversed(self, axis: usize) -> Term<'b> {
        self.strided(axis, -1, i64::MIN, -1)
    }

    /// Adds this many of `fill` at the two ends of an axis.
    pub fn pad_axis(self, axis: usize, before: Term<'b>, after: Term<'b>, fill: f64) -> Term<'b> {
        let amounts = self.builder.concat([before, after], 0);
        self.builder.op(Op::Pad, [self, amounts, self.number(fill), self.builder.size(axis as i64)]).output()
    }

    /// `amounts` has the sizes before each axis, and then those after.
    pub fn pad(self, amounts: Term<'b>) -> Term<'b> {
        self.binary(Op::Pad, amounts)
    }
}
