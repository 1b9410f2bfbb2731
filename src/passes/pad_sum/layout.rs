//! Chooses addends that lie apart along one axis, and shares out the gaps between them.

use super::terms::{Padded, named_shape};
use crate::ir::Dim;

pub(super) struct Layout<'a, 'm> {
    pub axis: usize,
    /// Two or more, in order along the axis.
    pub parts: Vec<Part<'a, 'm>>,
    /// The padding that follows the `Concat`.
    pub outer: Vec<(i64, i64)>,
}

pub(super) struct Part<'a, 'm> {
    pub addend: &'a Padded<'m>,
    /// The padding that the addend's data gets before the `Concat`.
    pub amounts: Vec<(i64, i64)>,
}

pub(super) fn is_idle(amounts: &[(i64, i64)]) -> bool {
    amounts.iter().all(|&pair| pair == (0, 0))
}

impl<'a, 'm> Layout<'a, 'm> {
    /// As many addends as fit side by side along `axis` of a sum of this shape.
    pub fn along(axis: usize, shape: &[Dim], addends: &'a [Padded<'m>]) -> Option<Self> {
        let length = shape[axis].known()?;
        let range = |addend: &Padded| (addend.amounts[axis].0.max(0), length - addend.amounts[axis].1.max(0));
        let mut by_end: Vec<&Padded> = addends.iter().collect();
        by_end.sort_by_key(|addend| range(addend).1);
        let (mut parts, mut gaps, mut reached) = (Vec::new(), Vec::new(), 0);
        for addend in by_end {
            let (start, end) = range(addend);
            if reached <= start && start < end {
                let mut amounts = addend.amounts.clone();
                amounts[axis] = (amounts[axis].0.min(0), amounts[axis].1.min(0));
                parts.push(Part { addend, amounts });
                gaps.push(start - reached);
                reached = end;
            }
        }
        gaps.push(length - reached);
        (parts.len() >= 2).then(|| {
            let mut layout = Layout { axis, parts, outer: vec![(0, 0); shape.len()] };
            layout.hoist_shared_padding(&mut gaps);
            layout.share_out(gaps);
            layout
        })
    }

    /// Where all addends pad the other axes alike, one `Pad` after the `Concat` does it, and the outer gaps too.
    fn hoist_shared_padding(&mut self, gaps: &mut [i64]) {
        let axis = self.axis;
        let across = |part: &Part| {
            let mut amounts = part.amounts.clone();
            amounts[axis] = (0, 0);
            amounts
        };
        let shared = across(&self.parts[0]);
        if is_idle(&shared) || self.parts.iter().any(|part| across(part) != shared) {
            return;
        }
        self.outer = shared;
        self.outer[axis] = (std::mem::take(&mut gaps[0]), std::mem::take(&mut gaps[self.parts.len()]));
        for part in &mut self.parts {
            let crop = part.amounts[axis];
            part.amounts.fill((0, 0));
            part.amounts[axis] = crop;
        }
    }

    /// An addend that needs a `Pad` anyway takes the gap after it too. A gap never meets a crop: an addend
    /// that is cropped on one side touches that end of the sum.
    fn share_out(&mut self, mut gaps: Vec<i64>) {
        let count = self.parts.len();
        for (index, part) in self.parts.iter_mut().enumerate() {
            part.amounts[self.axis].0 += gaps[index];
            if !is_idle(&part.amounts) || index + 1 == count {
                part.amounts[self.axis].1 += std::mem::take(&mut gaps[index + 1]);
            }
        }
    }

    /// The elements that the new `Pad`s and the `Concat` write, for a sum of this shape.
    pub fn elements_written(&self, shape: &[Dim]) -> Dim {
        let grown = |shape: &[Dim], amounts: &[(i64, i64)], sign: i64| {
            shape
                .iter()
                .zip(amounts)
                .fold(Dim::from(1), |count, (size, pair)| count * (size + sign * (pair.0 + pair.1)))
        };
        let padded = self.parts.iter().filter(|part| !is_idle(&part.amounts));
        let pads: Vec<Dim> = padded
            .map(|part| grown(&named_shape(part.addend.data).unwrap_or_default(), &part.amounts, 1))
            .collect();
        let last_pad = if is_idle(&self.outer) { 0.into() } else { Dim::product(shape) };
        Dim::sum(&pads) + grown(shape, &self.outer, -1) + last_pad
    }
}
