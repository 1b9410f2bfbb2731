//! A loop whose trips overlap: each runs the unchanged nodes on a window, and keeps the rows that are right.
//!
//! ```text
//! source   |-------------------------|      A node pads at the ends of the window. At an end of the source that
//! trip 0   |=========..|                    is what the whole does, and elsewhere it spoils only the halo (..).
//! trip 1          |..=======..|             All windows have one size, so the last one is moved back. A short
//! trip 2                   |..=======|      source is one window, and then the loop does just what the model did.
//! ```
//!
//! Where a node wraps around, each window starts and ends with the source's own first and last rows, in a wider halo.

use super::geometry::Geometry;
use super::join::Collector;
use super::{Emitter, Level, Results, Scope, known};
use crate::ir::ValueId;
use crate::passes::tile::builder::Built;
use crate::passes::tile::integer::Int;

/// More rows than any window has. OpenVINO computes sizes in 32 bits.
const TO_THE_END: i64 = 1 << 30;

/// The windows of one run, in units.
pub(super) struct Windows {
    pub trips: Int,
    /// From the start of one to that of the next.
    pub stride: Int,
    pub size: Int,
    /// Where the last one starts.
    last_start: Int,
    /// The lead's rows in each, which include those that are left over after its last whole unit.
    pub rows: Int,
}

impl Windows {
    /// As few as advance by at most `most_units`, and then as small as can be.
    pub fn over(geometry: &Geometry, most_units: i64, lead_length: &Int) -> Windows {
        let (rate, halo) = (geometry.rates[geometry.lead], geometry.halo());
        let units = lead_length / rate;
        let further = (&units - (halo + 1)).max(0);
        let trips = &further / most_units + 1;
        // This limit and that of the rows always hold. They are written out for the plan, which needs bounds.
        let stride = (further / &trips + 1).min(most_units);
        let size = (&stride + halo).min(&units);
        let last_start = units - &size;
        let rows = match rate {
            1 => size.clone(),
            _ => (lead_length - &last_start * rate).min((most_units + halo + 1) * rate - 1).max(0),
        };
        Windows { trips, stride, size, last_start, rows }
    }

    fn start(&self, trip: &Int) -> Int {
        (trip * &self.stride).min(&self.last_start)
    }

    /// The source's row for each of a window's, whose first `head` and last `tail` units are the source's own.
    fn rows_with_ends(&self, rows: &Int, start: &Int, (head, tail): (i64, i64), rate: i64) -> Int {
        let is_past = |units: Int| (rows / (units * rate).max(1)).min(1);
        let (past_head, in_tail) = (is_past(head.into()), is_past(&self.size - tail));
        rows + (past_head * start + in_tail * (&self.last_start - start)) * rate
    }
}

impl Emitter<'_, '_, '_, '_, '_> {
    pub(super) fn overlapping_loop(
        &mut self,
        geometry: &Geometry,
        levels: &[Level],
        scope: &Scope,
    ) -> Built<Results> {
        let (flow, inner) = (self.flow, &levels[1..]);
        let windows = Windows::over(geometry, levels[0].units, &scope.lead_length(flow, geometry)?);
        let mut part = scope.along(flow, geometry, &windows.rows);

        let mut collector = Collector::new(self, geometry, levels, &part)?;
        let initial_values = collector.initial_values(self)?;
        let open = self.builder.open_loop(&windows.trips, &initial_values)?;
        self.bodies.push(open.body);
        let trip = self.builder.counter(&open)?;
        let start = windows.start(&trip);
        for ((stream, origin), &rate) in flow.streams.iter().zip(&mut part.origins).zip(&geometry.rates) {
            if let Some(axis) = stream.axes[geometry.level] {
                origin[axis] = &start * rate;
            }
        }
        for source in flow.sources() {
            let Some(axis) = flow.streams[source].axes[geometry.level] else { continue };
            let (whole, shape) = (known(scope.values[source])?, &part.shapes[source]);
            let window = match geometry.ends {
                None => self.window(whole, axis, &part.origins[source][axis], shape, geometry)?,
                Some(ends) => {
                    let rows = self.builder.range(&shape[axis])?;
                    let rows = windows.rows_with_ends(&rows, &start, ends, geometry.rates[source]);
                    self.builder.gather(whole, axis, &rows)?
                }
            };
            if !inner.is_empty() {
                self.count_as_its_stream(source, &[window]);
            }
            part.values[source] = Some(window);
        }
        let pieces = self.nest(inner, &part)?;

        // Each trip keeps the units from the end of its front halo to that of the next trip.
        let kept = &trip * &windows.stride - &start + geometry.before;
        let is_last = (&trip + 1) / &windows.trips;
        let own_rows = |exit: usize| {
            let rate = geometry.rates[exit];
            trip.min(1) * &kept * rate..(&kept + &windows.stride) * rate + &is_last * TO_THE_END
        };
        collector.collect(self, &open.carried, pieces, own_rows)?;
        let outputs = self.builder.close_loop(&open, &collector.carried, &collector.scanned)?;

        let locate = |exit: usize, row: &Int| {
            let rate = geometry.rates[exit];
            let trip =
                ((row - geometry.before * rate).max(0) / (&windows.stride * rate)).min(&windows.trips - 1);
            let within = row - windows.start(&trip) * rate;
            (trip, within)
        };
        collector.join(self, &outputs, scope, &part, locate)
    }

    /// The part of `source` that starts at the row `first`, and has this shape.
    fn window(
        &mut self,
        source: ValueId,
        axis: usize,
        first: &Int,
        shape: &[Int],
        geometry: &Geometry,
    ) -> Built<ValueId> {
        // `Gather` tells every inference the size, which a plan needs. But along the last axis it copies element by element.
        if axis + 1 < shape.len() || geometry.halo() == 0 || !geometry.is_unbounded {
            let rows = self.builder.range(&shape[axis])? + first;
            return self.builder.gather(source, axis, &rows);
        }
        let window = self.builder.slice(source, axis, first, first + &shape[axis])?;
        let stated = self.builder.reshape(window, shape)?;
        self.builder.same_size.push((window, stated));
        Ok(stated)
    }
}
