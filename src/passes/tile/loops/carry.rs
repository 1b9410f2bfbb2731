//! A loop that hands halos on: each trip computes new rows of every stream, and nothing twice.
//!
//! ```text
//!            carried  new rows                Early streams run ahead of late ones by the halos in between, so
//! input      . . . .  a b c d                 the first trips start above row 0, and the last run past the end.
//! operand        . .  a b c d                 What is computed there means nothing. Before a node that pads, a
//! Conv of 3        x  x x x     one behind    `Gather` puts the padding in its place.
//! ```
//!
//! All shapes are the same in every trip.

use super::body::node_on_a_part;
use super::geometry::{Geometry, units_for};
use super::join::Collector;
use super::{Emitter, Level, Results, Scope, known};
use crate::ir::{ElementType, Op, Tensor, Value, ValueId};
use crate::ops::numbers::tensor_of;
use crate::ops::tiling::{Padding, Part, PartialNode, Rows, Sliding};
use crate::passes::tile::builder::{Built, Input};
use crate::passes::tile::dataflow::{Dataflow, Stage, Stream};
use crate::passes::tile::integer::Int;

/// With more rows than this in its halo, a region is not searched for lengths at which it broadcasts.
const MOST_TRIED_LENGTHS: i64 = 2048;
/// How many places within a unit are tried as the end of a piece.
const MOST_PHASES: i64 = 32;

pub(super) struct Carry {
    /// For each stream, the row at which its pieces end, counted from the start of a unit.
    leads: Vec<i64>,
    /// For each stream, how many of its rows a trip hands on.
    pub carried: Vec<i64>,
    /// By how many units the first trip starts above row 0.
    warm_up: i64,
}

/// A stream's rows at hand in a trip.
#[derive(Clone, Copy)]
struct Buffer {
    piece: ValueId,
    carried: Option<ValueId>,
}

/// Where a trip stands.
struct Trip<'t> {
    geometry: &'t Geometry,
    carry: &'t Carry,
    units: i64,
    /// The units that earlier trips have advanced by.
    done: Int,
    whole: &'t Scope,
    part: &'t Scope,
}

impl Carry {
    /// `None` if a node's borders cannot be had by padding its input.
    pub fn of(flow: &Dataflow, geometry: &Geometry) -> Option<Carry> {
        let is_last_axis =
            |stream: &Stream| stream.axes[geometry.level].map(|axis| axis + 1) == stream.value.rank();
        if flow.streams.iter().any(is_last_axis)
            || !flow.stages.iter().all(|stage| can_carry(flow, stage, geometry))
            || may_broadcast(flow, geometry)
        {
            return None;
        }
        // Coarse streams advance by whole rows, so where the exits' pieces end decides how far ahead they must be.
        let exit = flow.results().next()?;
        let phases = geometry.rates[exit].min(MOST_PHASES);
        let all =
            (0..phases).filter_map(|phase| Carry::ending_at(flow, geometry, |rate| phase * rate / phases));
        all.min_by_key(|carry| -carry.first_rows(geometry, exit, 1).start)
    }

    /// `end` says for an exit of some rate at which row of a unit its pieces end.
    fn ending_at(flow: &Dataflow, geometry: &Geometry, end: impl Fn(i64) -> i64) -> Option<Carry> {
        let mut needs: Vec<Option<i64>> = vec![None; flow.streams.len()];
        flow.results().for_each(|exit| needs[exit] = Some(end(geometry.rates[exit])));
        for stage in flow.stages.iter().rev() {
            let sliding = geometry.sliding(stage);
            let wanted = stage.outputs.iter().filter_map(|&output| needs[output]).max();
            let end = sliding.reach.aligned(wanted.unwrap_or(0));
            stage.outputs.iter().for_each(|&output| needs[output] = Some(end));
            for input in geometry.inputs_of(stage) {
                needs[input] = needs[input].max(Some(sliding.reach.end(end) + margin(sliding)));
            }
        }
        let leads: Vec<i64> = needs.into_iter().map(|need| need.unwrap_or(0)).collect();
        let mut carried = vec![0; flow.streams.len()];
        for stage in &flow.stages {
            let (sliding, next) = (geometry.sliding(stage), leads[stage.outputs[0]]);
            let first_read = sliding.reach.of(&(next..next + 1)).start - margin(sliding);
            for input in geometry.inputs_of(stage) {
                carried[input] = carried[input].max(leads[input] - first_read);
            }
        }
        let streams = leads.iter().zip(&geometry.rates).filter(|&(_, &rate)| rate > 0);
        let warm_up = streams.map(|(&lead, &rate)| units_for(lead, rate)).max()?;
        Some(Carry { leads, carried, warm_up })
    }

    /// The rows of a stream that the first trip computes.
    fn first_rows(&self, geometry: &Geometry, stream: usize, units: i64) -> Rows {
        let start = self.leads[stream] - self.warm_up * geometry.rates[stream];
        start..start + units * geometry.rates[stream]
    }

    /// How many trips it takes until all exits are complete. `lengths` has each stream's.
    pub fn trips(&self, flow: &Dataflow, geometry: &Geometry, units: i64, lengths: &[Int]) -> Int {
        let for_exit = |exit: usize| {
            let rows = self.first_rows(geometry, exit, units);
            (&lengths[exit] - (rows.start + 1)).max(0) / (rows.end - rows.start) + 1
        };
        flow.results().map(for_exit).reduce(|a, b| a.max(b)).unwrap_or(Int::Fixed(1))
    }
}

/// How far from the rows that a node reaches its padding may be taken.
fn margin(sliding: &Sliding) -> i64 {
    if let Padding::Edge(rows) | Padding::Reflect(rows) = sliding.padding { rows } else { 0 }
}

fn can_carry(flow: &Dataflow, stage: &Stage, geometry: &Geometry) -> bool {
    let (node, sliding) = (stage.step.node, geometry.sliding(stage));
    // A row that means nothing must not stop the run, as a divisor of 0 or a wrong index would.
    let is_integer = |stream: usize| !flow.streams[stream].value.element().is_some_and(ElementType::is_float);
    if matches!(node.op(), Op::Div | Op::Mod | Op::Gather) && stage.streams_read().any(is_integer) {
        return false;
    }
    let can_pad = match sliding.padding {
        Padding::Other | Padding::Wrap(..) => false,
        Padding::Zero => {
            zero_point(flow, stage).is_none_or(|zero| zero.ty().count().is_some_and(|count| count == 1))
        }
        Padding::Constant(_) => flow.dequantizer(stage, 0).is_none(),
        Padding::None | Padding::Edge(_) | Padding::Reflect(_) => true,
    };
    can_pad && sliding.without_padding(node, stage.axes[geometry.level], &(0..sliding.reach.over)).is_ok()
}

/// What stands for 0 in the stage's first input, if that is quantized.
fn zero_point<'m>(flow: &Dataflow<'_, 'm>, stage: &Stage<'_, 'm>) -> Option<Value<'m>> {
    let node = stage.step.node;
    let own = matches!(node.op(), Op::ConvInteger | Op::QLinearConv).then_some(node);
    flow.dequantizer(stage, 0).or(own)?.input(2)
}

/// Whether at some length a stream has one row and is broadcast along the axis, which no piece would show.
fn may_broadcast(flow: &Dataflow, geometry: &Geometry) -> bool {
    let doubtful: Vec<&Stage> =
        flow.stages.iter().filter(|stage| geometry.sliding(stage).may_broadcast).collect();
    let longest = (geometry.halo() + 1) * geometry.rates[geometry.lead];
    let broadcasts_at = |length: i64| {
        let lengths = geometry.lengths(flow, &Int::Fixed(length));
        let is = |stream: usize, test: fn(i64) -> bool| lengths[stream].fixed().is_some_and(test);
        let runs = flow.stages.iter().all(|stage| is(stage.outputs[0], |rows| rows > 0));
        let stretches = |stage: &&Stage| {
            is(stage.outputs[0], |rows| rows > 1)
                && geometry.inputs_of(stage).any(|it| is(it, |rows| rows == 1))
        };
        runs && doubtful.iter().any(stretches)
    };
    let has_slack = flow.stages.iter().any(|stage| geometry.sliding(stage).slack > 0);
    !doubtful.is_empty() && (has_slack || longest > MOST_TRIED_LENGTHS || (1..longest).any(broadcasts_at))
}

impl<'p, 'm> Emitter<'_, '_, 'p, 'm, '_> {
    pub(super) fn carrying_loop(
        &mut self,
        geometry: &Geometry,
        level: Level,
        scope: &Scope,
    ) -> Built<Results> {
        let (flow, units) = (self.flow, level.units);
        let carry = known(Carry::of(flow, geometry))?;
        let lengths = geometry.lengths(flow, &scope.lead_length(flow, geometry)?);
        let piece_rows: Vec<Int> = geometry.rates.iter().map(|rate| Int::Fixed(units * rate)).collect();
        let part = scope.with_lengths(flow, geometry, &piece_rows);

        let handed_on: Vec<usize> =
            (0..flow.streams.len()).filter(|&stream| carry.carried[stream] > 0).collect();
        let mut collector = Collector::new(self, geometry, &[level], &part)?;
        let mut initial_values = collector.initial_values(self)?;
        let collected = initial_values.len();
        for &stream in &handed_on {
            let shape = self.shape_with_rows(&part, geometry, stream, carry.carried[stream])?;
            initial_values.push(self.builder.filled(self.zero_of(stream)?, &shape)?);
        }
        let open = self.builder.open_loop(&carry.trips(flow, geometry, units, &lengths), &initial_values)?;
        self.bodies.push(open.body);
        let done = self.builder.counter(&open)? * units;
        let trip = Trip { geometry, carry: &carry, units, done, whole: scope, part: &part };

        let mut carried = vec![None; flow.streams.len()];
        for (&stream, &input) in handed_on.iter().zip(&open.carried[collected..]) {
            carried[stream] = Some(input);
        }
        let buffers = self.carrying_body(&trip, &carried)?;
        let pieces = self.results(|stream| Some(buffers[stream]?.piece))?;
        let own_rows = |exit: usize| {
            let above = Int::Fixed(0) - trip.offset(exit) - trip.first_rows(exit).start;
            above.max(0)..(above + &lengths[exit]).max(0)
        };
        collector.collect(self, &open.carried, pieces, own_rows)?;
        let mut next_values = collector.carried.clone();
        for &stream in &handed_on {
            next_values.push(self.rows_to_hand_on(&trip, stream, known(buffers[stream])?)?);
        }
        let mut outputs = self.builder.close_loop(&open, &next_values, &collector.scanned)?;
        outputs.drain(collected..next_values.len());

        let locate = |exit: usize, row: &Int| {
            let rows = trip.first_rows(exit);
            let (place, per_trip) = (row - rows.start, rows.end - rows.start);
            let trip = &place / per_trip;
            let within = place - &trip * per_trip;
            (trip, within)
        };
        collector.join(self, &outputs, scope, &part, locate)
    }

    /// Computes each stream's new rows. `carried` has the rows that the trip before handed on.
    fn carrying_body(&mut self, trip: &Trip, carried: &[Option<ValueId>]) -> Built<Vec<Option<Buffer>>> {
        let (flow, geometry) = (self.flow, trip.geometry);
        let mut buffers: Vec<Option<Buffer>> = vec![None; flow.streams.len()];
        for source in flow.sources() {
            let mut piece = known(trip.whole.values[source])?;
            if let Some(axis) = flow.streams[source].axes[geometry.level] {
                let rows = self.row_numbers(trip, source, &trip.first_rows(source))?;
                piece = self.builder.gather(
                    piece,
                    axis,
                    &rows.min(&trip.whole.shapes[source][axis] - 1).max(0),
                )?;
            }
            buffers[source] = Some(Buffer { piece, carried: carried[source] });
        }
        for stage in &flow.stages {
            let (node, axis, sliding) =
                (stage.step.node, stage.axes[geometry.level], geometry.sliding(stage));
            let rows = trip.first_rows(stage.outputs[0]);
            let read = sliding.reach.of(&rows);
            let mut operands = Vec::new();
            for &stream in &stage.inputs {
                let operand =
                    stream.map(|stream| self.operand(trip, stage, stream, known(buffers[stream])?, &read));
                operands.push(operand.transpose()?);
            }
            let partial = match node.op() {
                Op::Slice => known(node_on_a_part(stage))?,
                _ => known(sliding.without_padding(node, axis, &rows).ok())?,
            };
            let mut frame = trip.part.frame(stage);
            if let Some(input) = stage.inputs[0].filter(|_| sliding.part != Part::Same) {
                frame.origin[axis] = trip.offset(stage.outputs[0]) + rows.start;
                frame.input_origin[axis] = trip.offset(input) + read.start;
                frame.carried_axis = Some(axis);
            }
            if let PartialNode { crop: Some(_), .. } = partial {
                frame.shape[axis] = Int::Fixed((read.end - read.start) * sliding.reach.over);
            }
            let crop = partial.crop.clone();
            for (&output, mut piece) in
                stage.outputs.iter().zip(self.copy_stage(stage, partial, &operands, &frame)?)
            {
                if let Some(crop) = &crop {
                    piece = self.builder.slice(piece, axis, crop.start, crop.end)?;
                }
                buffers[output] = Some(Buffer { piece, carried: carried[output] });
            }
        }
        Ok(buffers)
    }

    /// The rows of a stream that the stage reads, padded. `read` has them for the first trip.
    fn operand(
        &mut self,
        trip: &Trip,
        stage: &Stage<'p, 'm>,
        stream: usize,
        buffer: Buffer,
        read: &Rows,
    ) -> Built<ValueId> {
        let Some(axis) = self.flow.streams[stream].axes[trip.geometry.level] else { return Ok(buffer.piece) };
        let (new, held) = (trip.first_rows(stream), trip.held_rows(stream));
        let padding = &trip.geometry.sliding(stage).padding;
        if *padding == Padding::None {
            return self.rows_of(buffer, axis, read, &new, &held);
        }
        let rows = self.row_numbers(trip, stream, read)?;
        let last = &trip.whole.shapes[stream][axis] - 1;
        let inside = rows.min(&last).max(0);
        let held_count = held.end - held.start;
        let place_of = |rows: Int| (rows - trip.offset(stream) - held.start).min(held_count - 1).max(0);
        let mut parts = buffer.parts();
        let places = match padding {
            Padding::Edge(_) => place_of(inside),
            Padding::Reflect(_) => place_of(inside * 2 - &rows),
            _ => {
                parts.push(self.row_of_padding(trip, stage, stream)?.into());
                self.own_or_padding(
                    &rows,
                    &inside,
                    read.start - held.start..read.end - held.start,
                    held_count,
                )?
            }
        };
        let all = self.builder.concat(axis, &parts)?;
        self.builder.gather(all, axis, &places)
    }

    /// The places `own` for the rows that are `inside` the image, and the place `padding`, which is later, for others.
    fn own_or_padding(&mut self, rows: &Int, inside: &Int, own: Rows, padding: i64) -> Built<Int> {
        let target = self.builder.target();
        if !target.has(Op::Equal) || !target.has(Op::Where) {
            let own = self.builder.add(Op::Range, &[own.start, own.end, 1].map(Input::Scalar))?;
            let distance = (rows - inside).max(inside - rows);
            return Ok((distance * padding + Int::Value(own)).min(padding));
        }
        let compared = [self.builder.int(rows)?, self.builder.int(inside)?];
        let is_inside = self.builder.add(Op::Equal, &compared)?;
        let choices = [is_inside.into(), Input::Vector(own.collect()), Input::Vector(vec![padding])];
        Ok(Int::Value(self.builder.add(Op::Where, &choices)?))
    }

    /// `wanted` of the rows `held`, of which the last are `new`.
    fn rows_of(
        &mut self,
        buffer: Buffer,
        axis: usize,
        wanted: &Rows,
        new: &Rows,
        held: &Rows,
    ) -> Built<ValueId> {
        let (data, rows) = match buffer.carried {
            Some(carried) if wanted.end <= new.start => (carried, held.start..new.start),
            _ if wanted.start >= new.start => (buffer.piece, new.clone()),
            _ => (self.builder.concat(axis, &buffer.parts())?, held.clone()),
        };
        if *wanted == rows {
            return Ok(data);
        }
        self.builder.slice(data, axis, wanted.start - rows.start, wanted.end - rows.start)
    }

    fn rows_to_hand_on(&mut self, trip: &Trip, stream: usize, buffer: Buffer) -> Built<ValueId> {
        let axis = known(self.flow.streams[stream].axes[trip.geometry.level])?;
        let (new, held, count) =
            (trip.first_rows(stream), trip.held_rows(stream), trip.carry.carried[stream]);
        let next = self.rows_of(buffer, axis, &(held.end - count..held.end), &new, &held)?;
        // Unless inference sees that the shape stays, it takes it to be unknown.
        if self.builder.value(next).ty() == self.builder.value(known(buffer.carried)?).ty() {
            return Ok(next);
        }
        let shape = self.shape_with_rows(trip.part, trip.geometry, stream, count)?;
        self.builder.reshape(next, &shape)
    }

    /// The numbers of the rows in this trip that are `first` in the first trip.
    fn row_numbers(&mut self, trip: &Trip, stream: usize, first: &Rows) -> Built<Int> {
        let numbers = self.builder.add(Op::Range, &[first.start, first.end, 1].map(Input::Scalar))?;
        Ok(Int::Value(numbers) + trip.offset(stream))
    }

    fn row_of_padding(&mut self, trip: &Trip, stage: &Stage<'p, 'm>, stream: usize) -> Built<ValueId> {
        let shape = self.shape_with_rows(trip.part, trip.geometry, stream, 1)?;
        match (&trip.geometry.sliding(stage).padding, zero_point(self.flow, stage)) {
            (Padding::Constant(fill), _) => self.builder.filled(known(fill.reshaped(&[1]))?, &shape),
            (_, Some(zero)) => {
                let shape = self.builder.vector(&shape)?;
                self.builder.add(Op::Expand, &[zero.id().into(), shape])
            }
            (_, None) => self.builder.filled(self.zero_of(stream)?, &shape),
        }
    }

    fn zero_of(&self, stream: usize) -> Built<Tensor> {
        known(self.flow.streams[stream].value.element().and_then(|element| tensor_of(element, &[1], &[0.0])))
    }

    fn shape_with_rows(
        &self,
        scope: &Scope,
        geometry: &Geometry,
        stream: usize,
        rows: i64,
    ) -> Built<Vec<Int>> {
        let mut shape = scope.shapes[stream].clone();
        shape[known(self.flow.streams[stream].axes[geometry.level])?] = Int::Fixed(rows);
        Ok(shape)
    }
}

impl Buffer {
    fn parts(self) -> Vec<Input> {
        self.carried.into_iter().chain([self.piece]).map(Input::Value).collect()
    }
}

impl Trip<'_> {
    fn first_rows(&self, stream: usize) -> Rows {
        self.carry.first_rows(self.geometry, stream, self.units)
    }

    /// The new rows of the first trip, and those that are carried into it.
    fn held_rows(&self, stream: usize) -> Rows {
        let new = self.first_rows(stream);
        new.start - self.carry.carried[stream]..new.end
    }

    /// By how many rows a stream has moved since the first trip.
    fn offset(&self, stream: usize) -> Int {
        &self.done * self.geometry.rates[stream]
    }
}
