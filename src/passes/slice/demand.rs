//! The part of a value that its readers need. Positions along the sliced axis are called rows.

use std::ops::Range;
use std::rc::Rc;

use crate::ir::{Bounds, Dim, Value};

/// What an open size is taken to be when a saving is weighed.
const LONG: i64 = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rows {
    /// These rows of an axis whose size is fixed.
    Range(Range<i64>),
    /// The same for rows that lie apart.
    Picked(Rc<[i64]>),
    /// So many rows from the start of an open axis, or all that it has. So only an empty axis gives no rows.
    First(i64),
    /// The same from its end.
    Last(i64),
}

/// Some rows of an axis. A `Reshape` may have merged that axis with others, as in `[batch * tokens, 768]`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Demand {
    pub axis: usize,
    pub rows: Rows,
    /// How many rows there are. The axis has the size `outer * length * inner`.
    pub length: Dim,
    pub outer: Dim,
    pub inner: Dim,
}

impl Demand {
    /// Rows of an axis that is merged with no other.
    pub fn plain(value: Value, axis: usize, rows: Rows) -> Option<Demand> {
        let length = value.shape()?.get(axis)?.clone();
        Some(Demand { axis, rows, length, outer: 1.into(), inner: 1.into() })
    }

    pub fn is_plain(&self) -> bool {
        self.outer == 1 && self.inner == 1
    }

    pub fn is_open(&self) -> bool {
        matches!(self.rows, Rows::First(_) | Rows::Last(_))
    }

    /// The size of the axis with only these rows.
    pub fn size(&self) -> Dim {
        let count = match &self.rows {
            Rows::Range(range) => Dim::from(range.end - range.start),
            Rows::Picked(rows) => Dim::from(rows.len() as i64),
            Rows::First(most) | Rows::Last(most) => self.length.min(&Dim::from(*most)),
        };
        &self.outer * count * &self.inner
    }

    pub fn shape_of(&self, value: Value) -> Option<Vec<Dim>> {
        let mut shape = value.shape()?.to_vec();
        shape[self.axis] = self.size();
        Some(shape)
    }

    /// The share of the rows that is needed.
    pub fn share(&self) -> f64 {
        let length = self.length.upper_bound(&Bounds::new());
        let (count, length) = match self.rows {
            Rows::First(most) | Rows::Last(most) => {
                (most, length.unwrap_or(LONG.max(most.saturating_mul(2))))
            }
            Rows::Range(ref range) => (range.end - range.start, length.unwrap_or(0)),
            Rows::Picked(ref rows) => (rows.len() as i64, length.unwrap_or(0)),
        };
        count as f64 / length.max(1) as f64
    }

    /// One demand that covers both, from which each can be cut.
    pub fn hull(&self, other: &Demand) -> Option<Demand> {
        if self == other {
            return Some(self.clone());
        }
        if self.axis != other.axis || !self.is_plain() || !other.is_plain() {
            return None;
        }
        let rows = match (&self.rows, &other.rows) {
            (Rows::Range(a), Rows::Range(b)) => Rows::Range(a.start.min(b.start)..a.end.max(b.end)),
            (&Rows::First(a), &Rows::First(b)) => Rows::First(a.max(b)),
            (&Rows::Last(a), &Rows::Last(b)) => Rows::Last(a.max(b)),
            _ => return None,
        };
        Some(Demand { rows, ..self.clone() })
    }
}

/// A count of operations, with each open size long.
pub(super) fn at_long_sizes(count: &Dim) -> f64 {
    // A product that overflows is large.
    count.substitute(&|_| Some(LONG.into())).known().unwrap_or(i64::MAX) as f64
}

/// The share of [`at_long_sizes`] that a result has for one item, where the batch is open and is not what is cut.
pub(super) fn likely_share(shape: &[Dim], cut_axis: usize) -> f64 {
    match shape {
        [batch, _, _, ..] if cut_axis > 0 && batch.symbol().is_some() => 1.0 / LONG as f64,
        _ => 1.0,
    }
}
