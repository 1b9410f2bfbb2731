//! How an operator computes a part of its output: for a range of one output axis, the range of each
//! input that it needs, and the node that turns those into that part.
//!
//! Positions along the chosen axis are called rows, whatever the axis means.

mod piece;
mod reach;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub(crate) use reach::{Reach, Rows};

use super::axes::{COMBINES, UNKNOWN_OPERANDS};
use super::{Follows, follows};
use crate::ir::{Bounds, Dim, ElementType, Node, Op, Value};
use piece::Form;

/// Why a node cannot be split, as a clause that follows its name.
pub(crate) type Obstacle = &'static str;

/// Sizes and window measures stay below this, so that the product of two fits an `i64`.
const LARGEST: i64 = 1 << 30;

/// For each input slot, the axis that is cut. `None` where each piece reads the input whole.
type Cuts = SmallVec<[Option<usize>; 4]>;

/// The way to split one node along one axis of its outputs.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    pub cuts: Cuts,
    /// It is the same for each input that is cut.
    pub reach: Reach,
    /// The length of the output's axis, or its bound.
    pub rows: i64,
    /// The same for the inputs that are cut.
    pub input_rows: i64,
    /// Whether the axis has only a bound, so that a piece may come out short or empty.
    pub is_bounded: bool,
    form: Form,
}

/// What keeps the node whole along every axis, if anything does.
pub(crate) fn obstacle(node: Node) -> Option<Obstacle> {
    let is_quantizer = |node: Node| matches!(node.op(), Op::QuantizeLinear | Op::DequantizeLinear);
    let is_dequantized = |value: Value| value.produced_by(Op::DequantizeLinear).is_some();
    let is_quantized = |value: Value| value.readers().any(|reader| reader.op() == Op::QuantizeLinear);
    let mut side_outputs = node.outputs().skip(1).flatten().filter(|_| node.op() != Op::Split);
    Some(if node.op() == Op::Other {
        "its meaning is not known"
    } else if node.has_subgraphs() {
        "it holds a subgraph"
    } else if !super::is_pure(node) {
        "it is random"
    } else if is_quantizer(node)
        || node.inputs().flatten().any(is_dequantized)
        || node.outputs().flatten().any(is_quantized)
    {
        "runtimes fuse it with the quantization around it"
    } else if side_outputs.any(|output| !output.uses().is_empty()) {
        "more than its first output is used"
    } else {
        return None;
    })
}

/// How to split the node along this axis of its output. Check [`obstacle`] first.
pub(crate) fn tiling(node: Node, axis: usize, bounds: &Bounds) -> Result<Tiling, Obstacle> {
    let output = node.output(0).ok_or(UNKNOWN_OPERANDS)?;
    let size = size_along(output, axis)?;
    let length = |dim: &Dim| match dim.upper_bound(bounds) {
        Some(rows @ 1..LARGEST) => Ok(rows),
        _ => Err("the axis is empty, or has no bound"),
    };
    let rows = length(size)?;
    let is_bounded = size.known().is_none();

    let map = follows(output, axis)?;
    let (mut cuts, mut reach, mut input_rows) = (Cuts::new(), Reach::SAME, rows);
    for (slot, (input, follows)) in node.inputs().zip(&map).enumerate() {
        let (Some(input), Some(cut)) = (input, cut_axis(follows)?) else {
            cuts.push(None);
            continue;
        };
        if slot > 0 && input.constant().is_some() && super::multiplies(node.op()) {
            return Err("each piece would need weights of its own");
        }
        let input_size = size_along(input, cut)?;
        reach = Reach::of(node, follows, input_size, size)?;
        input_rows = length(input_size)?;
        cuts.push(Some(cut));
    }

    let cut_inputs = node.inputs().zip(&cuts).filter(|(_, cut)| cut.is_some()).map(|(input, _)| input);
    if is_bounded && cut_inputs.clone().next().is_none() {
        return Err(UNKNOWN_OPERANDS);
    }
    if is_bounded && !takes_empty_pieces(node, axis) {
        return Err("a piece of a bounded axis may be empty, which ONNX Runtime fails on for this operator");
    }
    let mut moved = cut_inputs.chain(tiled_outputs(node));
    if !moved.all(|value| value.is_some_and(|value| can_be_cut(value, node.opset(), bounds))) {
        return Err("its tensors have no size, or a type that Slice and Concat do not take");
    }
    let form = Form::of(node, axis, map.first().ok_or(UNKNOWN_OPERANDS)?)?;
    let tiling = Tiling { cuts, reach, rows, input_rows, is_bounded, form };
    if tiling.needs(&(0..rows)).is_empty() { Err("it gives nothing but padding") } else { Ok(tiling) }
}

fn size_along(value: Value<'_>, axis: usize) -> Result<&Dim, Obstacle> {
    value.shape().and_then(|shape| shape.get(axis)).ok_or(UNKNOWN_OPERANDS)
}

/// The axis along which the input is cut, or `None` if each piece reads it whole.
fn cut_axis(follows: &Follows) -> Result<Option<usize>, Obstacle> {
    match *follows {
        Follows::Whole | Follows::Broadcast(_) => Ok(None),
        Follows::SameOrBroadcast(_) => Err("an input may or may not be broadcast along the axis"),
        Follows::Mixed { reason, .. } => Err(reason),
        _ => Ok(follows.axis()),
    }
}

/// The outputs that each piece of the node gives a part of.
pub(crate) fn tiled_outputs(node: Node<'_>) -> impl Iterator<Item = Option<Value<'_>>> + Clone {
    node.outputs().take(if node.op() == Op::Split { usize::MAX } else { 1 })
}

fn takes_empty_pieces(node: Node, axis: usize) -> bool {
    use Op::*;
    match node.op() {
        Einsum | GroupNormalization => false,
        Pad => node.attributes().string("mode") != Some("wrap"),
        AveragePool | LpPool | MaxPool | GlobalAveragePool | GlobalLpPool | GlobalMaxPool => axis == 0,
        BatchNormalization | LRN | Resize | Upsample => axis == 0,
        _ => true,
    }
}

fn can_be_cut(value: Value, opset: i64, bounds: &Bounds) -> bool {
    use ElementType::*;
    let is_movable = match value.element() {
        Some(Bool | Float | Double | Float16 | Int8 | Int16 | Int32 | Int64) => true,
        Some(Uint8 | Uint16 | Uint32 | Uint64) => true,
        Some(Bfloat16) => opset >= 13,
        _ => false,
    };
    is_movable && value.ty().max_bytes(bounds).is_some_and(|bytes| bytes > 0)
}

impl Tiling {
    /// The rows of the inputs that these rows of the output depend on.
    pub fn needs(&self, rows: &Rows) -> Rows {
        self.reach.start(rows.start).max(0)..self.reach.end(rows.end).min(self.input_rows)
    }

    /// The first place from `row` on where a piece may end.
    pub fn next_border(&self, row: i64) -> i64 {
        self.reach.next_border(row, self.rows)
    }

    /// Whether input rows that two pieces read are computed on twice.
    pub fn repeats_work(&self) -> bool {
        matches!(self.form, Form::Spread(_) | Form::Scaled { .. })
    }
}
