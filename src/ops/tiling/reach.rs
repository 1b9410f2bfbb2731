//! The map from rows of an output to rows of an input, in one form for every operator.

use std::ops::Range;

use super::{COMBINES, LARGEST, NOT_FIXED, Obstacle, UNKNOWN_OPERANDS};
use crate::ir::{Dim, Node, Op, gcd};
use crate::ops::{Follows, WindowAxis};

pub(crate) type Rows = Range<i64>;

pub(super) const SCATTERS: Obstacle = "it scatters the positions along the axis";

/// Output row `r` depends on the input rows from `(r * times + low) / over` to `(r * times + high) / over`,
/// both rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reach {
    pub times: i64,
    pub over: i64,
    low: i64,
    high: i64,
    /// Pieces meet at rows that, with `phase` added, are multiples of `over`.
    phase: i64,
    /// Pieces meet only from this row to `last_border`, so that none lies wholly in the padding.
    first_border: i64,
    last_border: i64,
}

impl Reach {
    pub(super) const SAME: Reach =
        Reach { times: 1, over: 1, low: 0, high: 0, phase: 0, first_border: 0, last_border: i64::MAX };

    /// Row `r` is the input's row `first + r * step`.
    pub(super) fn offset(first: i64, step: i64) -> Reach {
        Reach { times: step, low: first, high: first, ..Reach::SAME }
    }

    pub(super) fn window(window: WindowAxis) -> Reach {
        let high = window.extent() - 1 - window.pad_before;
        Reach { times: window.stride, low: -window.pad_before, high, ..Reach::SAME }
    }

    /// For a window whose pad before the first row is any amount up to `pad_before`.
    pub(super) fn anywhere_in(window: WindowAxis) -> Reach {
        Reach { high: window.extent() - 1, ..Reach::window(window) }
    }

    pub(super) fn transposed_window(window: WindowAxis) -> Reach {
        let WindowAxis { stride, pad_before, .. } = window;
        let low = pad_before + (stride - window.extent()).min(0);
        Reach { over: stride, low, high: pad_before, phase: pad_before, ..Reach::SAME }
    }

    pub(super) fn scaled(factor: i64, halo: i64) -> Reach {
        Reach { over: factor, low: -halo * factor, high: halo * factor, ..Reach::SAME }
    }

    /// For `up` output rows from every `down` input rows, whose samples stray by up to `halo` of those.
    pub(super) fn resampled(up: i64, down: i64, halo: i64) -> Reach {
        Reach { times: down, over: up, low: -halo * up, high: down + halo * up, ..Reach::SAME }
    }

    /// For a reshape that turns `input` rows into `output` rows, in as small blocks as can be.
    pub(super) fn blocks(input: i64, output: i64) -> Reach {
        let common = gcd(input, output);
        Reach { times: input / common, over: output / common, high: input / common - 1, ..Reach::SAME }
    }

    /// With the borders of an input axis of the size `input`, which an axis of the size `output` follows.
    pub(super) fn within(
        node: Node,
        follows: &Follows,
        input: &Dim,
        output: &Dim,
    ) -> Result<Reach, Obstacle> {
        match follows {
            Follows::Same(_) if input == output => return Ok(Reach::SAME),
            Follows::SameOrBroadcast(_) => return Err("an input may or may not be broadcast along the axis"),
            _ => {}
        }
        let (Some(input @ 1..LARGEST), Some(output)) = (input.known(), output.known()) else {
            return Err(NOT_FIXED);
        };
        match *follows {
            Follows::Outermost(_) if gcd(input, output) == 1 => Err(SCATTERS),
            Follows::Outermost(_) => Ok(Reach::blocks(input, output)),
            Follows::Offset { .. } if node.op() != Op::Slice => Err(COMBINES),
            Follows::Offset { ref first, step: step @ 1..LARGEST, .. } => {
                Ok(Reach::offset(small(first)?, step))
            }
            Follows::Offset { .. } => Err("it reverses the axis"),
            Follows::Padded { ref before, ref after, .. } => {
                let mode = node.attributes().string("mode").unwrap_or("constant");
                Reach::padded(mode, small(before)?, small(after)?, input)
            }
            Follows::Window { window, ceil_mode, .. } => {
                let reach = Reach::window(window);
                let first_border = 1 - reach.high.min(0).div_euclid(window.stride);
                let mut last_border = (input - 1 + window.pad_before) / window.stride;
                if ceil_mode {
                    // The last window may hang over the padding, and alone it would be larger than its input.
                    last_border = last_border.min(output - 2);
                }
                Ok(Reach { first_border, last_border, ..reach })
            }
            Follows::TransposedWindow { window, .. } => {
                let reach = Reach::transposed_window(window);
                Ok(Reach { last_border: input * window.stride - 1 - reach.low, ..reach })
            }
            Follows::Scaled { factor, halo, .. } => Ok(Reach::scaled(factor, halo)),
            _ => Err(UNKNOWN_OPERANDS),
        }
    }

    fn padded(mode: &str, before: i64, after: i64, length: i64) -> Result<Reach, Obstacle> {
        // A piece at a border holds all the rows that the padding is made from.
        let (first_rows, last_rows) = match mode {
            "constant" => (1, 1),
            "edge" if before.min(after) >= 0 => (1, 1),
            "reflect" if before.min(after) >= 0 => (before + 1, after + 1),
            "wrap" => return Err("it wraps around the axis, which only pieces in a Loop can (--tiles loop)"),
            _ => return Err(COMBINES),
        };
        let (first_border, last_border) = (before + first_rows, before + length - last_rows);
        Ok(Reach { first_border, last_border, ..Reach::offset(-before, 1) })
    }

    /// The input rows that these output rows read. The map goes on beyond both borders.
    pub fn of(&self, rows: &Rows) -> Rows {
        (rows.start * self.times + self.low).div_euclid(self.over)..self.end(rows.end)
    }

    /// Where the input rows end for output rows that end here.
    pub fn end(&self, end: i64) -> i64 {
        ((end.max(-LARGEST) - 1) * self.times + self.high).div_euclid(self.over) + 1
    }

    /// The first row from this one on at which a block of output rows starts.
    pub fn aligned(&self, row: i64) -> i64 {
        row + (-row - self.phase).rem_euclid(self.over)
    }

    pub(super) fn previous_border(&self, row: i64) -> i64 {
        let aligned = self.aligned(row.min(self.last_border) - self.over + 1);
        if aligned < self.first_border { 0 } else { aligned.max(0) }
    }

    pub(super) fn next_border(&self, row: i64, rows: i64) -> i64 {
        let aligned = self.aligned(row.min(rows).max(self.first_border));
        if aligned > self.last_border { rows } else { aligned.min(rows) }
    }
}

/// An offset that is fixed, and small enough to multiply.
pub(super) fn small(amount: &Dim) -> Result<i64, Obstacle> {
    match amount.known() {
        Some(amount) if (-LARGEST..LARGEST).contains(&amount) => Ok(amount),
        _ => Err(UNKNOWN_OPERANDS),
    }
}
