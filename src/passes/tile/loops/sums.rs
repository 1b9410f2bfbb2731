//! Sums a statistic from trip to trip, so that the tensor that it is of never exists whole.
//!
//! ```text
//! piece    . . a b c .      A trip masks the rows that are not its own, reduces along the loop's axis, and
//! masked   0 0 a b c 0      merges the result into a carried value. An outer loop does the same with what
//! merged   (so far, abc)    the inner one gives.
//! ```
//!
//! A variance is carried as the spread around the mean so far, which loses no digits to a large mean.

use std::ops::Range;

use super::{Emitter, Level, Scope, known};
use crate::ir::{ElementType, Op, ValueId};
use crate::ops::forms::Reduce;
use crate::ops::numbers::tensor_of;
use crate::passes::tile::builder::{Builder, Built};
use crate::passes::tile::dataflow::Sum;
use crate::passes::tile::integer::Int;

/// A statistic over some of its axes.
#[derive(Clone, Copy)]
pub(super) struct Partial {
    pub value: ValueId,
    /// `None` where it is not wanted, or is 0 since nothing was summed yet.
    pub variance: Option<ValueId>,
}

/// What one loop carries for one statistic: its value, then for a mean the rows so far, then the variance.
pub(super) struct Accumulator<'p> {
    sum: Sum<'p>,
    element: ElementType,
    axis: usize,
    shape: Vec<Int>,
    /// The rows of a piece.
    rows: Int,
}

/// Arithmetic on tensors of one type.
struct Math<'b, 'e, 'm> {
    builder: &'b mut Builder<'e, 'm>,
    element: ElementType,
}

impl<'p> Emitter<'_, '_, 'p, '_, '_> {
    /// The statistic of a piece over the axes along which no loop runs.
    pub(super) fn start_sum(&mut self, sum: Sum, piece: ValueId) -> Built<Partial> {
        let (stream, reduce) = (&self.flow.streams[sum.stream], &sum.statistic.reduce);
        let mut axes = reduce.axes.clone();
        axes.retain(|&axis| !stream.axes.contains(&Some(axis)));
        if axes.is_empty() {
            return Ok(Partial { value: piece, variance: None });
        }
        let mut math = Math { builder: self.builder, element: known(stream.value.element())? };
        let value = math.reduce(reduce.op, &axes, piece)?;
        if sum.statistic.variance.is_none() {
            return Ok(Partial { value, variance: None });
        }
        let squares = math.squared_distance(piece, value)?;
        Ok(Partial { value, variance: Some(math.reduce(Op::ReduceMean, &axes, squares)?) })
    }

    /// For the first of `levels`, whose body has the shapes of `part`.
    pub(super) fn accumulator(&self, sum: Sum<'p>, levels: &[Level], part: &Scope) -> Built<Accumulator<'p>> {
        let stream = &self.flow.streams[sum.stream];
        let axis = known(stream.axes[levels[0].axis])?;
        let mut shape = part.shapes[sum.stream].clone();
        let rows = shape[axis].clone();
        for &reduced in &sum.statistic.reduce.axes {
            let level = stream.axes.iter().position(|&axis| axis == Some(reduced));
            if level.is_none_or(|level| levels.iter().any(|inner| inner.axis == level)) {
                shape[reduced] = Int::Fixed(1);
            }
        }
        Ok(Accumulator { sum, element: known(stream.value.element())?, axis, shape, rows })
    }
}

impl Accumulator<'_> {
    pub fn stream(&self) -> usize {
        self.sum.stream
    }

    /// How many values it carries.
    pub fn count(&self) -> usize {
        1 + usize::from(self.op() == Op::ReduceMean) + usize::from(self.sum.statistic.variance.is_some())
    }

    pub fn initial_values(&self, builder: &mut Builder) -> Built<Vec<ValueId>> {
        let mut math = Math { builder, element: self.element };
        let start = math.filled(self.neutral(), &self.shape)?;
        let mut values = vec![start];
        if self.op() == Op::ReduceMean {
            values.push(math.number(0.0)?);
        }
        values.extend(self.sum.statistic.variance.map(|_| start));
        Ok(values)
    }

    /// The next carried values, in the body. Of the piece, only the rows `own` count.
    pub fn merge(
        &self,
        builder: &mut Builder,
        carried: &[ValueId],
        piece: Partial,
        own: Range<Int>,
    ) -> Built<Vec<ValueId>> {
        let is_own = self.mask(builder, own)?;
        let mut math = Math { builder, element: self.element };
        let mut next = match self.op() {
            Op::ReduceMean => self.merge_means(&mut math, carried, piece, is_own)?,
            op => {
                let of_piece = self.reduce_own(&mut math, op, piece.value, is_own)?;
                let merging = match op {
                    Op::ReduceMax => Op::Max,
                    Op::ReduceMin => Op::Min,
                    _ => Op::Add,
                };
                vec![math.apply(merging, carried[0], of_piece)?]
            }
        };
        // Unless inference sees that the shape stays, it takes it to be unknown.
        for (next, &carried) in next.iter_mut().zip(carried) {
            if builder.value(*next).ty() != builder.value(carried).ty() {
                *next = builder.reshape(*next, &self.shape)?;
            }
        }
        Ok(next)
    }

    /// The statistic, from the last carried values.
    pub fn result(&self, builder: &mut Builder, carried: &[ValueId]) -> Built<Partial> {
        let mut stated = |value: ValueId| builder.reshape(value, &self.shape);
        Ok(Partial {
            value: stated(carried[0])?,
            variance: carried.get(2).map(|&it| stated(it)).transpose()?,
        })
    }

    fn merge_means(
        &self,
        math: &mut Math,
        carried: &[ValueId],
        piece: Partial,
        is_own: ValueId,
    ) -> Built<Vec<ValueId>> {
        let (old_mean, old_count) = (carried[0], carried[1]);
        let ones = math.builder.cast(is_own, self.element)?;
        let ones = math.builder.reshape(ones, std::slice::from_ref(&self.rows))?;
        let own_count = math.reduce(Op::ReduceSum, &[0], ones)?;
        let count = math.apply(Op::Add, old_count, own_count)?;
        // The first trips of a loop that carries halos may have no rows of their own.
        let one = math.number(1.0)?;
        let divisor = math.apply(Op::Max, count, one)?;
        let old_share = math.apply(Op::Div, old_count, divisor)?;
        let blend = |math: &mut Math, old: ValueId, new: ValueId| {
            let sum = self.reduce_own(math, Op::ReduceSum, new, is_own)?;
            let (old, new) = (math.apply(Op::Mul, old, old_share)?, math.apply(Op::Div, sum, divisor)?);
            math.apply(Op::Add, old, new)
        };

        let mean = blend(math, old_mean, piece.value)?;
        let Some(&old_variance) = carried.get(2) else { return Ok(vec![mean, count]) };
        let mut spread = |of: ValueId, variance: Option<ValueId>| {
            let between = math.squared_distance(of, mean)?;
            variance.map_or(Ok(between), |within| math.apply(Op::Add, between, within))
        };
        let (old, new) = (spread(old_mean, Some(old_variance))?, spread(piece.value, piece.variance)?);
        Ok(vec![mean, count, blend(math, old, new)?])
    }

    /// True for these rows of a piece, in a shape that broadcasts to it.
    fn mask(&self, builder: &mut Builder, own: Range<Int>) -> Built<ValueId> {
        let row = builder.range(&self.rows)?;
        let margin = builder.int(&(&row + 1 - own.start).min(own.end - &row))?;
        let zero = builder.int(&Int::Fixed(0))?;
        let is_own = builder.add(Op::Greater, &[margin, zero])?;
        builder.along_axis(is_own, &self.rows, self.shape.len() - self.axis)
    }

    fn reduce_own(&self, math: &mut Math, op: Op, data: ValueId, is_own: ValueId) -> Built<ValueId> {
        let neutral = math.number(self.neutral())?;
        let masked = math.builder.add(Op::Where, &[is_own.into(), data.into(), neutral.into()])?;
        math.reduce(op, &[self.axis], masked)
    }

    fn op(&self) -> Op {
        self.sum.statistic.reduce.op
    }

    fn neutral(&self) -> f64 {
        match self.op() {
            Op::ReduceMax => f64::NEG_INFINITY,
            Op::ReduceMin => f64::INFINITY,
            _ => 0.0,
        }
    }
}

impl Math<'_, '_, '_> {
    fn apply(&mut self, op: Op, left: ValueId, right: ValueId) -> Built<ValueId> {
        self.builder.add(op, &[left.into(), right.into()])
    }

    fn squared_distance(&mut self, from: ValueId, to: ValueId) -> Built<ValueId> {
        let distance = self.apply(Op::Sub, from, to)?;
        self.apply(Op::Mul, distance, distance)
    }

    fn reduce(&mut self, op: Op, axes: &[usize], data: ValueId) -> Built<ValueId> {
        self.builder.spell(&Reduce { op, axes: axes.to_vec(), keeps_axes: true }, data)
    }

    fn filled(&mut self, number: f64, shape: &[Int]) -> Built<ValueId> {
        self.builder.filled(known(tensor_of(self.element, &[1], &[number]))?, shape)
    }

    fn number(&mut self, number: f64) -> Built<ValueId> {
        self.filled(number, &[Int::Fixed(1)])
    }
}
