//! The map from rows of an output to rows of an input, in one form for every operator.

use std::ops::Range;

use super::LARGEST;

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

    /// Each block of `output` rows comes from one block of `input` rows.
    pub(super) fn blocks(output: i64, input: i64) -> Reach {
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
