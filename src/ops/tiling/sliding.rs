//! Operators that treat all rows alike: move the input by `times` rows, and the output moves by `over`.
//!
//! Such a node gives the right rows for any part of its input that starts at a multiple of `times`, except
//! where it reaches over the ends of that part. So the body of a loop can run it on an axis of any length.

use std::ops::RangeInclusive;

use super::partial::Change;
use super::reach::{SCATTERS, small};
use super::resampling::{self, Resampling};
use super::{COMBINES, Cuts, LARGEST, Obstacle, PartialNode, Reach, Rows, UNKNOWN_OPERANDS};
use super::{cut_sizes, cuts, size_along};
use crate::ir::{Dim, Node, Op, Tensor};
use crate::ops::forms::{Fill, Form, Pad, Slice};
use crate::ops::{Follows, WindowAxis, follows};

#[derive(Clone, Debug)]
pub(crate) struct Sliding {
    pub cuts: Cuts,
    pub reach: Reach,
    /// The least that the output has. It has up to `slack` rows more, if its operands depend on the input's size.
    pub length: Length,
    pub slack: i64,
    pub part: Part,
    pub padding: Padding,
    /// Whether a cut input may turn out to have one row, and be broadcast to the others.
    pub may_broadcast: bool,
}

/// What stands for the node on a part of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// The node itself.
    Same,
    /// A `Slice` that drops so many rows from the end.
    Dropping(i64),
    /// A `Pad` or `Slice` with its own start, whose end is computed from the size that its result must have.
    Fitted,
    /// The samples of a [`Resampling`].
    Resampled,
}

/// For `n` input rows there are `(n * times + plus) / over + extra` output rows, rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Length {
    pub times: i64,
    pub plus: i64,
    pub over: i64,
    /// If it is not 0, the dividend is taken to be at least 0.
    pub extra: i64,
}

/// What a node takes the rows beyond the ends of its input to be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Padding {
    /// It reads none.
    None,
    /// Zero, or the zero point of quantized numbers.
    Zero,
    Constant(Tensor),
    /// The nearest row, which lies up to this many rows away from those that it reaches.
    Edge(i64),
    /// The mirror image, with the same measure.
    Reflect(i64),
    /// So many rows from the end go before the start, and so many from the start after the end.
    Wrap(i64, i64),
    /// No rows would give what it computes there.
    Other,
}

const MOVES: Obstacle = "it keeps rows by their place on the whole axis";
const NO_RATIO: Obstacle = "its size along the axis keeps no fixed ratio to that of its input";

/// How the node slides along this axis of its output. Check [`super::obstacle`] first.
pub(crate) fn sliding(node: Node, axis: usize) -> Result<Sliding, Obstacle> {
    let output = node.output(0).ok_or(UNKNOWN_OPERANDS)?;
    let mut map = follows(output, axis)?;
    let mut ratio = None;
    if Resampling::of(node).is_some_and(|resampling| resampling.axes.contains(&axis)) {
        let input = node.input(0).ok_or(UNKNOWN_OPERANDS)?;
        ratio = resampling::ratio(size_along(input, axis)?, size_along(output, axis)?);
        map[0] = if ratio.is_some() { Follows::Same(axis) } else { return Err(NO_RATIO) };
    }
    let cuts = cuts(node, &map)?;
    if let Some((reach, length, slack)) = ratio {
        let (part, padding) = (Part::Resampled, Padding::None);
        return Ok(Sliding { cuts, reach, length, slack, part, padding, may_broadcast: false });
    }
    let (slot, input) = cut_sizes(node, &cuts).next().ok_or("no input has the axis")?;
    let may_broadcast = map.iter().any(|follows| matches!(follows, Follows::SameOrBroadcast(_)));
    let size = size_along(output, axis)?;
    let (mut slack, mut part) = (0, Part::Same);
    let (reach, length, padding) = match map[slot] {
        Follows::Offset { .. } if can_be_fitted(node) => {
            let first = crop_start(node, axis)?;
            let (least, most) = bounded(&(size - input))?.into_inner();
            (slack, part) = (most.min(0) - least, Part::Fitted);
            (Reach::offset(first, 1), Length::linear(1, least), Padding::None)
        }
        Follows::Padded { ref before, ref after, .. } if can_be_fitted(node) => {
            let (before, (least, most)) = (small(before)?, bounded(after)?.into_inner());
            (slack, part) = (most - least, Part::Fitted);
            (Reach::offset(-before, 1), Length::linear(1, before + least), fill(node, before, least..=most)?)
        }
        Follows::Same(_) | Follows::SameOrBroadcast(_) => (Reach::SAME, Length::linear(1, 0), Padding::None),
        Follows::Outermost(_) => {
            let reach = blocks(input, size).ok_or(SCATTERS)?;
            (reach, Length { over: reach.times, ..Length::linear(reach.over, 0) }, Padding::None)
        }
        Follows::Offset { .. } => {
            let (first, last, step) = crop(node, axis, input)?;
            part = Part::Dropping(last);
            (Reach::offset(first, step), Length::divided(step - 1 - first - last, step), Padding::Other)
        }
        Follows::Padded { ref before, ref after, .. } => {
            let (before, after) = (small(before)?, small(after)?);
            (Reach::offset(-before, 1), Length::linear(1, before + after), fill(node, before, after..=after)?)
        }
        Follows::Window { window, ceil_mode, .. } => {
            let padding = window_padding(node, window, ceil_mode, input);
            (Reach::window(window), window_count(node, window, ceil_mode), padding)
        }
        Follows::PaddedToFit { window, .. } => {
            let length = Length::divided(window.stride - 1, window.stride);
            (Reach::anywhere_in(window), length, Padding::Other)
        }
        Follows::TransposedWindow { window, .. } => {
            let extensions = node.attributes().ints("output_padding").unwrap_or_default();
            let extension = small(&extensions.get(axis - 2).copied().unwrap_or(0).into())?;
            let length = Length::linear(window.stride, window.least_size() - window.stride + extension);
            let is_plain = window.extent() == window.stride && length.plus == 0 && window.pad_before == 0;
            (Reach::transposed_window(window), length, if is_plain { Padding::None } else { Padding::Zero })
        }
        Follows::Scaled { factor, halo, .. } => {
            let padding = match node.attributes().int("exclude_outside") {
                _ if halo == 0 => Padding::None,
                None | Some(0) => Padding::Edge(0),
                Some(_) => Padding::Other,
            };
            (Reach::scaled(factor, halo), Length::linear(factor, 0), padding)
        }
        _ => return Err(COMBINES),
    };
    Ok(Sliding { cuts, reach, length, padding, slack, part, may_broadcast })
}

impl Sliding {
    /// The node for a part of its input, with its own padding at both ends of the part. `sliding` has each split
    /// axis.
    pub fn on_a_part<'s>(
        node: Node,
        sliding: impl Iterator<Item = (usize, &'s Sliding)>,
    ) -> Result<PartialNode, Obstacle> {
        let dropping = |(axis, it): (usize, &Sliding)| match it.part {
            Part::Dropping(rows) => Some((axis, rows)),
            _ => None,
        };
        let crops: Vec<(usize, i64)> = sliding.filter_map(dropping).collect();
        if crops.is_empty() {
            return Ok(PartialNode::like(node));
        }
        let (mut slice, input) = Slice::of(node).zip(node.input(0)).ok_or(UNKNOWN_OPERANDS)?;
        for along in &mut slice.axes {
            if let Some(&(_, dropped)) = crops.iter().find(|crop| crop.0 == along.axis) {
                along.start = crop(node, along.axis, size_along(input, along.axis)?)?.0.into();
                along.end = if dropped == 0 { i64::MAX } else { -dropped }.into();
            }
        }
        PartialNode::spelling(&slice, node)
    }

    /// The node that gives just these rows from all that they reach, with no padding along `axis`.
    pub fn without_padding(&self, node: Node, axis: usize, rows: &Rows) -> Result<PartialNode, Obstacle> {
        if matches!(self.part, Part::Fitted | Part::Resampled) {
            return Ok(PartialNode::like(node));
        }
        let read = self.reach.of(rows);
        let map = follows(node.output(0).ok_or(UNKNOWN_OPERANDS)?, axis)?;
        match map[0] {
            Follows::Window { .. } | Follows::TransposedWindow { .. } | Follows::Padded { .. } => {
                Change::of(node, axis, &map[0])?.apply(node, axis, &self.reach, rows, &read)
            }
            Follows::Scaled { factor, halo: 1.., .. } => {
                let first = read.start * factor;
                Ok(PartialNode {
                    crop: Some(rows.start - first..rows.end - first),
                    ..PartialNode::like(node)
                })
            }
            _ => Ok(PartialNode::like(node)),
        }
    }
}

impl Length {
    fn linear(times: i64, plus: i64) -> Length {
        Length { times, plus, over: 1, extra: 0 }
    }

    fn divided(plus: i64, over: i64) -> Length {
        Length { times: 1, plus, over, extra: 0 }
    }
}

fn blocks(input: &Dim, output: &Dim) -> Option<Reach> {
    let ratio = |whole: &Dim, part: &Dim| {
        let ratio = whole.floor_div(part).known()?;
        ((1..LARGEST).contains(&ratio) && part * ratio == *whole).then_some(ratio)
    };
    match (input.known(), output.known()) {
        (Some(input @ 1..LARGEST), Some(output @ 1..LARGEST)) => Some(Reach::blocks(input, output)),
        _ => match ratio(output, input) {
            Some(factor) => Some(Reach::blocks(1, factor)),
            None => Some(Reach::blocks(ratio(input, output)?, 1)),
        },
    }
}

/// Whether the node is a `Slice` or a `Pad` that can be [fitted](Part::Fitted). A fixed `Pad` has no need to.
fn can_be_fitted(node: Node) -> bool {
    if let Some(slice) = Slice::of(node) {
        return slice.axes.iter().all(|along| along.step == 1 && along.start.size().is_some());
    }
    let has_fixed_starts = |pad: &Pad| pad.amounts.iter().all(|(before, _)| before.known().is_some());
    Pad::of(node).is_some_and(|pad| has_fixed_starts(&pad) && pad.fixed_amounts().is_none())
}

fn crop_start(node: Node, axis: usize) -> Result<i64, Obstacle> {
    let slice = Slice::of(node).ok_or(COMBINES)?;
    small(&slice.axes.iter().find(|along| along.axis == axis).ok_or(UNKNOWN_OPERANDS)?.start)
}

/// The range of an amount that depends on the input's size but does not grow with it.
fn bounded(amount: &Dim) -> Result<RangeInclusive<i64>, Obstacle> {
    let range = amount.remainder_range().ok_or(MOVES)?;
    Ok(small(&(*range.start()).into())?..=small(&(*range.end()).into())?)
}

/// How many rows a `Slice` drops from the start and from the end, and its step.
fn crop(node: Node, axis: usize, size: &Dim) -> Result<(i64, i64, i64), Obstacle> {
    let slice = Slice::of(node).ok_or(COMBINES)?;
    let along = slice.axes.iter().find(|along| along.axis == axis).ok_or(UNKNOWN_OPERANDS)?;
    let (start, end) = along.start.known().zip(along.end.known()).ok_or(UNKNOWN_OPERANDS)?;
    let (first, last) = match size.known() {
        _ if !(1..LARGEST).contains(&along.step) => return Err("it reverses the axis"),
        Some(size) => {
            let place = |index: i64| if index < 0 { index + size } else { index }.clamp(0, size);
            (place(start), size - place(end))
        }
        None if start < 0 => return Err(MOVES),
        None if end < 0 => (start, end.saturating_neg()),
        None if end >= i64::from(i32::MAX) => (start, 0),
        None => return Err(MOVES),
    };
    Ok((small(&first.into())?, small(&last.into())?, along.step))
}

fn fill(node: Node, before: i64, after: RangeInclusive<i64>) -> Result<Padding, Obstacle> {
    let most = before.max(*after.end());
    Ok(match Pad::of(node).ok_or(UNKNOWN_OPERANDS)?.fill {
        Fill::Zero => Padding::Constant(zero_like(node).ok_or(UNKNOWN_OPERANDS)?),
        Fill::Constant(tensor) => Padding::Constant(tensor),
        Fill::Computed => Padding::Other,
        Fill::Input(_) if before.min(*after.start()) < 0 => return Err(COMBINES),
        Fill::Input(mode) if mode == "edge" => Padding::Edge(most),
        Fill::Input(mode) if mode == "reflect" => Padding::Reflect(2 * most),
        Fill::Input(mode) if mode == "wrap" => Padding::Wrap(before, *after.end()),
        Fill::Input(_) => return Err(UNKNOWN_OPERANDS),
    })
}

fn zero_like(node: Node) -> Option<Tensor> {
    crate::ops::numbers::tensor_of(node.input(0)?.element()?, &[], &[0.0])
}

fn window_count(node: Node, window: WindowAxis, ceil_mode: bool) -> Length {
    let WindowAxis { stride, pad_before, pad_after, .. } = window;
    if ceil_mode {
        // A last window that would start in the padding is dropped.
        let overhang = (pad_after - window.extent() + stride).min(0);
        return Length::divided(pad_before + overhang + stride - 1, stride);
    }
    if crate::ops::multiplies(node.op()) || window.least_size() <= 1 || stride == 1 {
        return Length::divided(stride - window.least_size(), stride);
    }
    // ONNX Runtime still pools an input that is a little shorter than the window.
    Length { extra: 1, ..Length::divided(-window.least_size(), stride) }
}

fn window_padding(node: Node, window: WindowAxis, ceil_mode: bool, input: &Dim) -> Padding {
    let has_pads = window.pad_before > 0 || window.pad_after > 0;
    let is_pool = !crate::ops::multiplies(node.op()) && node.op() != Op::SpaceToDepth;
    let may_overhang = is_pool && (ceil_mode || window.stride > 1 && !window.fits(input));
    let counts_pads = node.attributes().int("count_include_pad").is_some_and(|on| on != 0);
    match node.op() {
        _ if !has_pads && !may_overhang => Padding::None,
        _ if !is_pool => Padding::Zero,
        // A window that reaches over an end holds the row at that end.
        Op::MaxPool if window.dilation == 1 => Padding::Edge(0),
        Op::AveragePool if counts_pads && !may_overhang => Padding::Zero,
        Op::AveragePool if !counts_pads && window.extent() == 2 => Padding::Edge(0),
        _ => Padding::Other,
    }
}
