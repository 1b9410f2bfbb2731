//! A `Resize` whose samples depend on the length of the whole axis, but stay near those of a fixed ratio.
//!
//! Such are one by a fraction, one that aligns the corners, and one to the size of a U-Net's skip. No node gives
//! their samples for a part of the input. A loop picks them by their places on the whole axis.

use super::{LARGEST, Length, Reach};
use crate::ir::{Dim, ElementType, Node};
use crate::ops::forms::{Extent, Form, Resize};
use crate::ops::{Follows, follows};

/// No ratio has a larger divisor.
const MOST_INPUT_ROWS: i64 = 64;
/// By how many rows an open size may miss its ratio.
const MOST_DEVIATION: i64 = 256;

pub(crate) struct Resampling {
    pub resize: Resize,
    /// The axes whose positions it changes.
    pub axes: Vec<usize>,
}

impl Resampling {
    /// `None` for other nodes, and for a `Resize` that slides along all axes as it is.
    pub fn of(node: Node) -> Option<Resampling> {
        let (resize, output) = (Resize::of(node)?, node.output(0)?);
        let is_plain = match resize.mode() {
            "nearest" => true,
            "linear" => output.element().is_some_and(ElementType::is_float),
            _ => false,
        };
        // Such a scale leaves a short axis as long as it is, and ONNX Runtime then copies or not by the other axes.
        let barely_grows = |scale: &f32| 1.0 < *scale && *scale < 1.5;
        if !is_plain || matches!(&resize.extent, Extent::Scales(scales) if scales.iter().any(barely_grows)) {
            return None;
        }
        let map = |axis| Some(follows(output, axis).ok()?.swap_remove(0));
        let maps: Vec<Follows> = (0..resize.rank).map(map).collect::<Option<_>>()?;
        let axes: Vec<usize> = (0..resize.rank).filter(|&axis| maps[axis] != Follows::Same(axis)).collect();
        // Where no axis stays, its way of mapping positions is not one that is known here.
        let is_known = axes.len() < resize.rank && resize.extent != Extent::Unknown;
        let shifts = maps.iter().any(|map| matches!(map, Follows::Mixed { .. }));
        (is_known && shifts).then_some(Resampling { resize, axes })
    }
}

/// For an axis of the size `input` that gets the size `output`: the reach, the least length, and the most rows
/// beyond that.
pub(super) fn ratio(input: &Dim, output: &Dim) -> Option<(Reach, Length, i64)> {
    let far_out = |size: &Dim| size.substitute(&|_| Some(LARGEST.into())).known().filter(|&rows| rows > 0);
    let (rows_in, rows_out) = (i128::from(far_out(input)?), i128::from(far_out(output)?));
    (1..=MOST_INPUT_ROWS).find_map(|down| {
        let up = i64::try_from((2 * rows_out * i128::from(down) + rows_in) / (2 * rows_in)).ok()?;
        if !(1..=MOST_INPUT_ROWS * down).contains(&up) {
            return None;
        }
        let deviation = (output * down - input * up).remainder_range()?;
        let (least, most) = deviation.into_inner();
        let widest = least.saturating_abs().max(most.saturating_abs());
        let allowed = if input.known().is_some() { 2 } else { MOST_DEVIATION };
        if widest > allowed * up.max(down) {
            return None;
        }
        let length = Length { times: up, plus: least + down - 1, over: down, extra: 0 };
        let slack = if least == most { 0 } else { (most - least) / down + 1 };
        Some((Reach::resampled(up, down, (widest + up - 1) / up + 1), length, slack))
    })
}
