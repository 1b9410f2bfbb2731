//! Reads the operands that moved between attributes and inputs over the opsets, in one form for all.
//!
//! Each reader gives `None` if the operands are not known before the run, or are not valid.

use super::Call;
use crate::ir::{Dim, Op};

/// An axis counted from the front.
pub(crate) fn axis_in(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis.checked_add(rank as i64)? } else { axis })
        .ok()
        .filter(|&axis| axis < rank)
}

/// The amounts before and after each axis, as ONNX lists them: all that come before, then all that come after.
pub(crate) fn flat_pads(amounts: &[(i64, i64)]) -> Vec<i64> {
    amounts.iter().map(|pair| pair.0).chain(amounts.iter().map(|pair| pair.1)).collect()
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

/// What a `Pad` adds before and after each axis of its input. A negative amount crops.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PadAmounts(pub Vec<(Dim, Dim)>);

/// The spatial axes of a convolution or pool.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window<'a> {
    pub axes: Vec<WindowAxis>,
    /// The `auto_pad` attribute. Under `SAME_UPPER` and `SAME_LOWER`, the axes' pads are not filled in.
    pub auto_pad: &'a str,
    pub ceil_mode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct WindowAxis {
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pad_before: i64,
    pub pad_after: i64,
}

impl WindowAxis {
    /// The distance from the first tap to just past the last.
    pub fn extent(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }
}

impl SliceAxis {
    /// What the slice takes from an axis of this size.
    pub fn range(&self, size: &Dim) -> SliceRange {
        let (low, high) = if self.step > 0 { (0, size.clone()) } else { (-1, size - 1) };
        let longest = size.known().unwrap_or(0).max(i32::MAX.into());
        // ONNX Runtime runs backwards to the start where the standard gives nothing.
        if self.step < 0 && (self.end == i64::MAX || self.end == i64::from(i32::MAX)) {
            return SliceRange { first: Dim::UNKNOWN, count: Dim::UNKNOWN };
        }
        let clamp = |index: &Dim, low: i64| match index.known() {
            // No axis is this long, so these are exporters' ways of writing "to the end".
            Some(far) if far >= longest => high.clone(),
            Some(far) if far < -longest => high.min(&low.into()),
            _ if size.is_at_most(index) => high.clone(),
            _ if index.is_at_most(&(-1).into()) => (index + size).max(&low.into()).min(&high),
            _ if Dim::from(0).is_at_most(index) => index.min(&high),
            _ => {
                let is_negative = (index * -1).max(&0.into()).min(&1.into());
                (index + size * is_negative).max(&low.into()).min(&high)
            }
        };
        let (first, end) = (clamp(&self.start, 0), clamp(&self.end, low));
        let (near, far) = if self.step > 0 { (&first, &end) } else { (&end, &first) };
        let span = match (self.start.known(), self.end.known()) {
            // Written with the size once, so that a bound of the size gives a tight bound of the span.
            (Some(start @ 1..), Some(end)) if self.step > 0 && start <= end && first.known().is_none() => {
                let rest = (size - start).max(&0.into());
                if end >= longest { rest } else { rest.min(&(end - start).into()) }
            }
            _ if near.is_at_most(far) => far - near,
            _ => (far - near).max(&0.into()),
        };
        SliceRange { count: span.ceil_div(&self.step.saturating_abs().into()), first }
    }
}

impl PadAmounts {
    pub fn known(&self) -> Option<Vec<(i64, i64)>> {
        self.0.iter().map(|(before, after)| before.known().zip(after.known())).collect()
    }
}

impl<'a> Call<'a> {
    /// A list that is the attribute `name` in old opsets and the input `slot` in new ones. It is
    /// `Some(None)` if the node gives neither.
    pub fn list(&self, name: &str, slot: usize) -> Option<Option<Vec<Dim>>> {
        match (self.attributes.ints(name), self.input(slot)) {
            (Some(values), _) => Some(Some(values.iter().map(|&value| value.into()).collect())),
            (None, Some(facts)) if facts.ty.shape().is_some_and(|shape| shape == [0]) => {
                Some(Some(Vec::new()))
            }
            (None, Some(facts)) => facts.elements().map(Some),
            (None, None) => Some(None),
        }
    }

    /// [`Call::list`], where every element must be a number.
    pub fn int_list(&self, name: &str, slot: usize) -> Option<Option<Vec<i64>>> {
        match self.list(name, slot)? {
            Some(values) => values.iter().map(Dim::known).collect::<Option<_>>().map(Some),
            None => Some(None),
        }
    }

    /// The distinct `axes` of a tensor of this rank, as for [`Call::list`].
    pub fn axes(&self, slot: usize, rank: usize) -> Option<Option<Vec<usize>>> {
        let Some(given) = self.int_list("axes", slot)? else { return Some(None) };
        let axes: Vec<usize> = given.iter().map(|&axis| axis_in(axis, rank)).collect::<Option<_>>()?;
        let is_distinct =
            axes.len() <= rank && (1..axes.len()).all(|index| !axes[..index].contains(&axes[index]));
        is_distinct.then_some(Some(axes))
    }

    /// The `axis` attribute, within the rank of input 0.
    pub fn axis(&self, default: i64) -> Option<usize> {
        axis_in(self.attributes.int("axis").unwrap_or(default), self.shape(0)?.len())
    }

    /// The axes that a `Reduce` operator reduces, sorted.
    pub fn reduced_axes(&self) -> Option<Vec<usize>> {
        let rank = self.shape(0)?.len();
        let mut axes = self.axes(1, rank)?.unwrap_or_default();
        if axes.is_empty() && self.attributes.int("noop_with_empty_axes").unwrap_or(0) == 0 {
            axes.extend(0..rank);
        }
        axes.sort_unstable();
        Some(axes)
    }

    /// The `perm` of a `Transpose`.
    pub fn permutation(&self) -> Option<Vec<usize>> {
        let Some(given) = self.attributes.ints("perm") else {
            return Some((0..self.shape(0)?.len()).rev().collect());
        };
        let mut sorted = given.to_vec();
        sorted.sort_unstable();
        let fits = self.shape(0).is_none_or(|shape| shape.len() == given.len());
        (fits && sorted.into_iter().eq(0..given.len() as i64))
            .then(|| given.iter().map(|&axis| axis as usize).collect())
    }

    /// The axes that a `Slice` names. Starts and ends that are not known are [`Dim::UNKNOWN`].
    pub fn slice_axes(&self) -> Option<Vec<SliceAxis>> {
        let rank = self.shape(0)?.len();
        let limits = |name, slot| match self.list(name, slot) {
            Some(given) => given,
            None => {
                let length = self.shape(slot)?.first()?.size().filter(|&length| length <= rank as u64)?;
                Some(vec![Dim::UNKNOWN; length as usize])
            }
        };
        let (starts, ends) = (limits("starts", 1)?, limits("ends", 2)?);
        let axes = self.axes(3, rank)?.unwrap_or_else(|| (0..starts.len()).collect());
        let steps = self.int_list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
        let lengths_agree = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3] && axes.len() <= rank;
        let parts = axes.into_iter().zip(starts).zip(ends).zip(&steps);
        let slices = parts.map(|(((axis, start), end), &step)| SliceAxis { axis, start, end, step });
        (lengths_agree && !steps.contains(&0)).then(|| slices.collect())
    }

    pub fn pad_amounts(&self) -> Option<PadAmounts> {
        let rank = self.shape(0)?.len();
        let pads = self.list("pads", 1)??;
        let axes = self.axes(3, rank)?.unwrap_or_else(|| (0..rank).collect());
        let (befores, afters) =
            pads.split_at_checked(axes.len()).filter(|(_, afters)| afters.len() == axes.len())?;
        let mut amounts = vec![(Dim::from(0), Dim::from(0)); rank];
        for ((&axis, before), after) in axes.iter().zip(befores).zip(afters) {
            amounts[axis] = (before.clone(), after.clone());
        }
        Some(PadAmounts(amounts))
    }

    /// Whether a `Pad` fills with +0.
    pub fn pads_with_zero(&self) -> bool {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let fill_is_zero = match self.input(2) {
            Some(fill) => fill.constant().and_then(|tensor| tensor.bytes()).is_some_and(is_zero),
            None => self.attributes.float("value").is_none_or(|value| value.to_bits() == 0),
        };
        fill_is_zero && self.attributes.string("mode").is_none_or(|mode| mode == "constant")
    }

    /// Whether this is the operator, or its namesake in another domain.
    fn is_named(&self, op: Op) -> bool {
        self.op == op || self.foreign.is_some_and(|foreign| foreign.name == op.name())
    }

    /// The geometry of a convolution or a pool. Its numbers are small enough to multiply.
    pub fn window(&self) -> Option<Window<'a>> {
        const LARGEST: i64 = 1 << 30;
        let kernel: Vec<i64> = match self.attributes.ints("kernel_shape") {
            Some(kernel) => kernel.to_vec(),
            None => {
                let weights = self.shape(if self.is_named(Op::QLinearConv) { 3 } else { 1 })?;
                weights.get(2..)?.iter().map(Dim::known).collect::<Option<_>>()?
            }
        };
        let rank = kernel.len();
        let per_axis = |name, count: usize, least: i64| match self.attributes.ints(name) {
            None | Some([]) => Some(vec![least; count]),
            Some(given) => (given.len() == count && given.iter().all(|n| (least..LARGEST).contains(n)))
                .then(|| given.to_vec()),
        };
        let auto_pad = self.attributes.string("auto_pad").filter(|mode| !mode.is_empty()).unwrap_or("NOTSET");
        let (strides, dilations) = (per_axis("strides", rank, 1)?, per_axis("dilations", rank, 1)?);
        let pads = if auto_pad == "NOTSET" { per_axis("pads", 2 * rank, 0)? } else { vec![0; 2 * rank] };
        let axis = |i: usize| WindowAxis {
            kernel: kernel[i],
            stride: strides[i],
            dilation: dilations[i],
            pad_before: pads[i],
            pad_after: pads[rank + i],
        };
        let ceil_mode = self.attributes.int("ceil_mode").is_some_and(|mode| mode != 0);
        let is_sound = kernel.iter().all(|size| (1..LARGEST).contains(size));
        is_sound.then(|| Window { axes: (0..rank).map(axis).collect(), auto_pad, ceil_mode })
    }
}
