//! The map from rows of an output to rows of an input, in one form for every operator.

use std::ops::Range;

use super::{COMBINES, LARGEST, Obstacle, UNKNOWN_OPERANDS};
use crate::ir::{Dim, Node, Op, gcd};
use crate::ops::{Follows, WindowAxis};

pub(crate) type Rows = Range<i64>;

/// Output row `r` depends on the input rows from `(r * times + low) / over` to `(r * times + high) / over`,
/// both rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reach {
    pub(super) times: i64,
    pub(super) over: i64,
    pub(super) low: i64,
    pub(super) high: i64,
    /// Pieces meet at rows that, with `phase` added, are multiples of `over`.
    pub(super) phase: i64,
    /// Pieces meet only from this row to `last_border`, so that none lies wholly in the padding.
    pub(super) first_border: i64,
    pub(super) last_border: i64,
}

impl Reach {
    pub(super) const SAME: Reach =
        Reach { times: 1, over: 1, low: 0, high: 0, phase: 0, first_border: 0, last_border: i64::MAX };

    /// For an input axis of the size `input`, which an output axis of the size `output` follows in this way.
    pub(super) fn of(node: Node, follows: &Follows, input: &Dim, output: &Dim) -> Result<Reach, Obstacle> {
        if matches!(follows, Follows::Same(_)) && input == output {
            return Ok(Reach::SAME);
        }
        let (Some(input @ 1..LARGEST), Some(output)) = (input.known(), output.known()) else {
            return Err("its borders along the axis depend on a size that is not fixed");
        };
        match *follows {
            Follows::Outermost(_) => match gcd(output, input) {
                1 => Err("it scatters the positions along the axis"),
                common => Ok(Reach::blocks(output / common, input / common)),
            },
            Follows::Offset { .. } if node.op() != Op::Slice => Err(COMBINES),
            Follows::Offset { ref first, step: step @ 1..LARGEST, .. } => {
                let first = small(first)?;
                Ok(Reach { times: step, low: first, high: first, ..Reach::SAME })
            }
            Follows::Offset { .. } => Err("it reverses the axis"),
            Follows::Padded { ref before, ref after, .. } => {
                let mode = node.attributes().string("mode").unwrap_or("constant");
                Reach::padded(mode, small(before)?, small(after)?, input)
            }
            Follows::Window { window, ceil_mode, .. } => {
                let mut reach = Reach::window(window, input);
                if ceil_mode {
                    // The last window may hang over the padding, and alone it would be larger than its input.
                    reach.last_border = reach.last_border.min(output - 2);
                }
                Ok(reach)
            }
            Follows::TransposedWindow { window, .. } => Ok(Reach::transposed_window(window, input)),
            Follows::Scaled { factor, halo, .. } => {
                Ok(Reach { over: factor, low: -halo * factor, high: halo * factor, ..Reach::SAME })
            }
            _ => Err(UNKNOWN_OPERANDS),
        }
    }

    fn padded(mode: &str, before: i64, after: i64, length: i64) -> Result<Reach, Obstacle> {
        // A piece at a border holds all the rows that the padding is made from.
        let (first_rows, last_rows) = match mode {
            "constant" => (1, 1),
            "edge" if before.min(after) >= 0 => (1, 1),
            "reflect" if before.min(after) >= 0 => (before + 1, after + 1),
            _ => return Err(COMBINES),
        };
        let (first_border, last_border) = (before + first_rows, before + length - last_rows);
        Ok(Reach { low: -before, high: -before, first_border, last_border, ..Reach::SAME })
    }

    fn window(window: WindowAxis, length: i64) -> Reach {
        let WindowAxis { stride, pad_before, .. } = window;
        let high = window.extent() - 1 - pad_before;
        let first_border = 1 - high.min(0).div_euclid(stride);
        let last_border = (length - 1 + pad_before) / stride;
        Reach { times: stride, low: -pad_before, high, first_border, last_border, ..Reach::SAME }
    }

    fn transposed_window(window: WindowAxis, length: i64) -> Reach {
        let WindowAxis { stride, pad_before, .. } = window;
        let low = pad_before + (stride - window.extent()).min(0);
        let last_border = length * stride - 1 - low;
        Reach { over: stride, low, high: pad_before, phase: pad_before, last_border, ..Reach::SAME }
    }

    /// Each block of `output` rows comes from one block of `input` rows.
    fn blocks(output: i64, input: i64) -> Reach {
        Reach { times: input, over: output, high: input - 1, ..Reach::SAME }
    }

    pub(super) fn start(&self, start: i64) -> i64 {
        (start * self.times + self.low).div_euclid(self.over)
    }

    /// Where the input rows end for output rows that end here. The map goes on beyond both borders.
    pub fn end(&self, end: i64) -> i64 {
        ((end.max(-LARGEST) - 1) * self.times + self.high).div_euclid(self.over) + 1
    }

    pub(super) fn next_border(&self, row: i64, rows: i64) -> i64 {
        let row = row.min(rows).max(self.first_border);
        let aligned = row + (-row - self.phase).rem_euclid(self.over);
        if aligned > self.last_border { rows } else { aligned.min(rows) }
    }
}

fn small(amount: &Dim) -> Result<i64, Obstacle> {
    amount.known().filter(|amount| (-LARGEST..LARGEST).contains(amount)).ok_or(UNKNOWN_OPERANDS)
}
