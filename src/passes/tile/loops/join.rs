//! Makes the exits of a loop whole, in one of two ways.
//!
//! - Each trip crops its piece and appends it to a sequence, which is concatenated in the end.
//! - The loop stacks the pieces as they are, all of one size, and a `Gather` picks each row from its trip.

use std::ops::Range;

use super::geometry::Geometry;
use super::sums::Accumulator;
use super::{Emitter, Level, Results, Scope, known};
use crate::ir::{Op, ValueId};
use crate::passes::tile::builder::Built;
use crate::passes::tile::integer::Int;

/// With fewer elements in a row, an index for each row would rival the tensor itself.
const LEAST_ROW: i64 = 8;

pub(super) struct Collector<'p> {
    level: usize,
    accumulators: Vec<Accumulator<'p>>,
    /// An empty sequence for each exit. None if the pieces are stacked.
    sequences: Vec<ValueId>,
    /// What the body gives as carried values, and as scan outputs.
    pub carried: Vec<ValueId>,
    pub scanned: Vec<ValueId>,
}

impl<'p> Collector<'p> {
    /// For the first of `levels`, whose body has the shapes of `part`.
    pub fn new(
        emitter: &mut Emitter<'_, '_, 'p, '_, '_>,
        geometry: &Geometry,
        levels: &[Level],
        part: &Scope,
    ) -> Built<Self> {
        let accumulators = emitter.flow.sums.iter().map(|&sum| emitter.accumulator(sum, levels, part));
        let accumulators = accumulators.collect::<Built<_>>()?;
        let mut sequences = Vec::new();
        if emitter.joins_by_sequence(geometry) {
            for exit in emitter.flow.exits() {
                let element = known(emitter.flow.streams[exit].value.element())?;
                sequences.push(emitter.builder.add_with(Op::SequenceEmpty, &[], "dtype", element.code())?);
            }
        }
        Ok(Collector {
            level: geometry.level,
            accumulators,
            sequences,
            carried: Vec::new(),
            scanned: Vec::new(),
        })
    }

    /// The first values that the loop carries.
    pub fn initial_values(&self, emitter: &mut Emitter) -> Built<Vec<ValueId>> {
        let mut values = Vec::new();
        for accumulator in &self.accumulators {
            values.extend(accumulator.initial_values(emitter.builder)?);
        }
        values.extend(&self.sequences);
        Ok(values)
    }

    /// Takes what a trip gives, in the body. `own_rows` says which rows of a stream the trip is to give.
    pub fn collect(
        &mut self,
        emitter: &mut Emitter,
        mut carried: &[ValueId],
        Results { exits: pieces, sums }: Results,
        own_rows: impl Fn(usize) -> Range<Int>,
    ) -> Built<()> {
        for (accumulator, piece) in self.accumulators.iter().zip(sums) {
            let (so_far, rows) =
                (known(carried.split_off(..accumulator.count()))?, own_rows(accumulator.stream()));
            self.carried.extend(accumulator.merge(emitter.builder, so_far, piece, rows)?);
        }
        if self.sequences.is_empty() {
            self.scanned = pieces;
            return Ok(());
        }
        for ((exit, piece), &sequence) in emitter.flow.exits().zip(pieces).zip(carried) {
            let rows = own_rows(exit);
            let cropped = emitter.builder.slice(piece, self.axis(emitter, exit)?, rows.start, rows.end)?;
            emitter.builder.uncounted.push(cropped);
            self.carried.push(emitter.builder.add(Op::SequenceInsert, &[sequence.into(), cropped.into()])?);
        }
        Ok(())
    }

    /// Joins what the loop gives for each exit. `locate` finds the trip that has a row, and the row's place there.
    pub fn join(
        &self,
        emitter: &mut Emitter,
        mut outputs: &[ValueId],
        whole: &Scope,
        part: &Scope,
        locate: impl Fn(usize, &Int) -> (Int, Int),
    ) -> Built<Results> {
        let mut sums = Vec::new();
        for accumulator in &self.accumulators {
            sums.push(accumulator.result(emitter.builder, known(outputs.split_off(..accumulator.count()))?)?);
        }
        let mut joined = Vec::new();
        for (exit, &pieces) in emitter.flow.exits().zip(outputs) {
            let (axis, shape) = (self.axis(emitter, exit)?, &whole.shapes[exit]);
            let first_new = emitter.builder.values.len();
            if self.sequences.is_empty() {
                let place = locate(exit, &emitter.builder.range(&shape[axis])?);
                joined.push(pick_rows(emitter, exit, pieces, axis, shape, &part.shapes[exit][axis], place)?);
            } else {
                joined.push(concatenate(emitter, exit, pieces, axis, shape)?);
            }
            let mut made = emitter.builder.values[first_new..].to_vec();
            made.push(pieces);
            emitter.count_as_its_stream(exit, &made);
        }
        Ok(Results { exits: joined, sums })
    }

    fn axis(&self, emitter: &Emitter, exit: usize) -> Built<usize> {
        known(emitter.flow.streams[exit].axes[self.level])
    }
}

impl Emitter<'_, '_, '_, '_, '_> {
    /// A budget leaves out inputs and outputs without a bound, and with them these copies of their rows.
    pub(super) fn count_as_its_stream(&mut self, stream: usize, copies: &[ValueId]) {
        let value = self.flow.streams[stream].value;
        if self.region.profile.setting.sizes.bytes(value) == Some(0) {
            self.builder.uncounted.extend(copies);
        }
    }
}

fn concatenate(
    emitter: &mut Emitter,
    exit: usize,
    sequence: ValueId,
    axis: usize,
    shape: &[Int],
) -> Built<ValueId> {
    let builder = &mut *emitter.builder;
    let whole = builder.along(Op::ConcatFromSequence, axis, &[sequence.into()])?;
    let (value, is_outermost) = (emitter.flow.streams[exit].value, builder.scopes.len() == 1);
    // A `Reshape` tells inference the sizes again. Into an output, runtimes would make a copy for it.
    if is_outermost && value.graph().is_main() && !emitter.region.is_read_outside(value) {
        builder.same_size.push((sequence, value.id()));
        return Ok(whole);
    }
    let stated = builder.reshape(whole, shape)?;
    let heir = if is_outermost { value.id() } else { stated };
    builder.same_size.extend([(sequence, heir), (whole, heir)]);
    Ok(stated)
}

/// `stacked` has an axis of trips before those of a piece, which has `rows` along `axis`.
fn pick_rows(
    emitter: &mut Emitter,
    exit: usize,
    stacked: ValueId,
    axis: usize,
    shape: &[Int],
    rows: &Int,
    (trip, within): (Int, Int),
) -> Built<ValueId> {
    let (value, profile) = (emitter.flow.streams[exit].value, emitter.region.profile);
    let row =
        (axis + 1..shape.len()).filter_map(|inner| profile.rows(value, inner)).fold(1, i64::saturating_mul);
    let builder = &mut *emitter.builder;
    let (outer, inner) = (&shape[..axis], &shape[axis + 1..]);
    if row < LEAST_ROW {
        let order: Vec<i64> =
            (1..=axis).chain([0]).chain(axis + 1..=shape.len()).map(|it| it as i64).collect();
        let beside = if axis == 0 {
            stacked
        } else {
            builder.add_with(Op::Transpose, &[stacked.into()], "perm", order)?
        };
        let merged = builder.reshape(beside, &[outer, &[Int::Size(stacked, 0) * rows], inner].concat())?;
        return builder.gather(merged, axis, &(trip * rows + within));
    }
    // As a matrix with a line for each row of each piece, it needs one copy only.
    let product = |sizes: &[Int]| sizes.iter().fold(Int::Fixed(1), |count, size| count * size);
    let blocks = product(outer);
    let matrix = match builder.target().has(Op::Flatten) {
        true => builder.along(Op::Flatten, axis + 2, &[stacked.into()])?,
        false => builder.reshape(stacked, &[Int::Size(stacked, 0) * &blocks * rows, product(inner)])?,
    };
    let mut lines = trip * (&blocks * rows) + within;
    if axis > 0 {
        let starts = builder.range(&blocks)? * rows;
        let starts = builder.computed(&starts)?;
        lines = lines + Int::Value(builder.reshape(starts, &[outer, &[Int::Fixed(1)]].concat())?);
    }
    let picked = builder.gather(matrix, 0, &lines)?;
    if inner.len() == 1 { Ok(picked) } else { builder.reshape(picked, shape) }
}
