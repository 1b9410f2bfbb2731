//! `Slice`, whose limits were attributes, and `Split`, whose sizes were.

use super::{Form, Spelling};
use crate::ir::{Dim, Op};
use crate::ops::{Call, Lack};

/// No axis is this long, so a limit beyond it is a way of writing "to the end".
const FAR: i64 = 1 << 62;

/// The axes that a `Slice` names. Starts and ends that are not known are [`Dim::UNKNOWN`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    pub axes: Vec<SliceAxis>,
}

/// One axis of a `Slice`, as the node gives it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SliceAxis {
    pub axis: usize,
    pub start: Dim,
    pub end: Dim,
    pub step: i64,
}

/// The elements `first`, `first + step` and so on, `count` in all.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SliceRange {
    pub first: Dim,
    pub count: Dim,
}

/// Sizes that are not known are [`Dim::UNKNOWN`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Split {
    pub axis: usize,
    pub sizes: Vec<Dim>,
}

impl Form for Slice {
    const OPS: &[Op] = &[Op::Slice];

    fn parse(call: &Call) -> Option<Self> {
        let rank = call.shape(0)?.len();
        let (starts, ends) = (call.partly_known_list("starts")?, call.partly_known_list("ends")?);
        let count = starts.len();
        let axes = call.axes(rank)?.unwrap_or_else(|| (0..count).collect());
        let steps = call.int_list("steps")?.unwrap_or_else(|| vec![1; count]);
        if [ends.len(), axes.len(), steps.len()] != [count; 3] || count > rank || steps.contains(&0) {
            return None;
        }
        let parts = axes.into_iter().zip(starts).zip(ends).zip(steps);
        let axes = parts.map(|(((axis, start), end), step)| SliceAxis { axis, start, end, step });
        Some(Slice { axes: axes.collect() })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let mut spelling = Spelling::new(Op::Slice, opset)?;
        spelling.set_sizes("starts", self.axes.iter().map(|slice| &slice.start))?;
        spelling.set_sizes("ends", self.axes.iter().map(|slice| &slice.end))?;
        spelling.set_axes(self.axes.iter().map(|slice| slice.axis))?;
        if self.axes.iter().any(|slice| slice.step != 1) {
            spelling.set_ints("steps", self.axes.iter().map(|slice| slice.step).collect())?;
        }
        Ok(spelling)
    }
}

impl Form for Split {
    const OPS: &[Op] = &[Op::Split];

    fn parse(call: &Call) -> Option<Self> {
        let axis = call.axis(0)?;
        let (length, count) = (&call.shape(0)?[axis], call.output_count);
        let sizes = match call.list("split") {
            None => vec![Dim::UNKNOWN; count],
            Some(Some(sizes)) if !sizes.is_empty() => sizes,
            // The last part takes what is left.
            Some(_) if call.attributes.int("num_outputs").is_some() => {
                let part = length.ceil_div(&(count as i64).into());
                let mut sizes = vec![part.clone(); count.saturating_sub(1)];
                sizes.push(length - part * sizes.len() as i64);
                sizes
            }
            Some(_) => vec![length.floor_div(&(count as i64).into()); count],
        };
        Some(Split { axis, sizes })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let mut spelling = Spelling::new(Op::Split, opset)?;
        spelling.set_sizes("split", &self.sizes)?;
        spelling.attributes.set("axis", self.axis as i64);
        spelling.output_count = self.sizes.len();
        Ok(spelling)
    }
}

impl SliceAxis {
    /// What the slice takes from an axis of this size.
    pub fn range(&self, size: &Dim) -> SliceRange {
        let (low, high) = if self.step > 0 { (0, size.clone()) } else { (-1, size - 1) };
        // ONNX Runtime also reads the largest 32-bit number as "to the end".
        let is_far = |index: i64| index >= FAR || index == i64::from(i32::MAX) && size.known() < Some(index);
        // ONNX Runtime runs backwards to the start where the standard gives nothing.
        if self.step < 0 && (self.end == i64::MAX || self.end == i64::from(i32::MAX)) {
            return SliceRange { first: Dim::UNKNOWN, count: Dim::UNKNOWN };
        }
        let clamp = |index: &Dim, low: i64| match index.known() {
            Some(far) if far >= FAR => high.clone(),
            Some(far) if far <= -FAR => high.min(&low.into()),
            _ if size.is_at_most(index) => high.clone(),
            _ if index.is_at_most(&(-1).into()) => (index + size).max(&low.into()).min(&high),
            _ if Dim::from(0).is_at_most(index) => index.min(&high),
            _ => {
                let is_negative = (index * -1).max(&0.into()).min(&1.into());
                (index + size * is_negative).max(&low.into()).min(&high)
            }
        };
        let (first, end) = (clamp(&self.start, 0), clamp(&self.end, low));
        let runs_to_end = self.step > 0 && self.end.known().is_some_and(is_far);
        let end = if runs_to_end { high.clone() } else { end };
        let (near, far) = if self.step > 0 { (&first, &end) } else { (&end, &first) };
        let span = match (self.start.known(), self.end.known()) {
            // Written with the size once, so that a bound of the size gives a tight bound of the span.
            (Some(start @ 1..), Some(end)) if self.step > 0 && start <= end && first.known().is_none() => {
                let rest = (size - start).max(&0.into());
                if runs_to_end { rest } else { rest.min(&(end - start).into()) }
            }
            (Some(start @ ..=-1), _) if runs_to_end && start > -FAR => size.min(&(-start).into()),
            _ if near.is_at_most(far) => far - near,
            _ => (far - near).max(&0.into()),
        };
        SliceRange { count: span.ceil_div(&self.step.saturating_abs().into()), first }
    }
}
