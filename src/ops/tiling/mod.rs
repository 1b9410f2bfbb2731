//! What an operator's axis map means for computing its output in pieces.
//!
//! Positions along the split axis are called rows, whatever the axis means. A [`Tiling`] is for rows at fixed
//! places, where each piece gets a node of its own. A [`Sliding`] is for one node that serves rows anywhere.

mod partial;
mod reach;
mod resampling;
mod sliding;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub(crate) use partial::{PartialNode, needs_a_target};
pub(crate) use reach::{Reach, Rows};
pub(crate) use resampling::Resampling;
pub(crate) use sliding::{Length, Padding, Part, Sliding, sliding};

use super::axes::{COMBINES, UNKNOWN_OPERANDS};
use super::{AliasRule, Follows, Target, follows};
use crate::ir::{Bounds, Dim, Node, Op, Value};
use partial::Change;

/// Why a node cannot be split, as a clause that follows its name.
pub(crate) type Obstacle = &'static str;

const NOT_FIXED: Obstacle = "its borders along the axis depend on a size that is not fixed";

/// Sizes and window measures stay below this, so that the product of two fits an `i64`.
const LARGEST: i64 = 1 << 30;

/// For each input slot, the axis that is cut. `None` where each piece reads the input whole.
pub(crate) type Cuts = SmallVec<[Option<usize>; 4]>;

/// The way to split one node at fixed rows of one axis of its outputs.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    pub cuts: Cuts,
    /// It is the same for each input that is cut.
    pub reach: Reach,
    /// The length of the output's axis, or its bound.
    pub rows: i64,
    /// The same for the inputs that are cut.
    pub input_rows: i64,
    change: Change,
}

/// What keeps the node whole along every axis, if anything does.
pub(crate) fn obstacle(node: Node) -> Option<Obstacle> {
    let mut side_outputs = node.outputs().skip(tiled_outputs(node).count()).flatten();
    Some(if node.op() == Op::Other {
        "its meaning is not known"
    } else if node.has_subgraphs() {
        "it holds a subgraph"
    } else if !super::is_pure(node) {
        "it is random"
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
    let (rows, is_bounded) = (length(size)?, size.known().is_none());
    let map = follows(output, axis)?;
    let cuts = cuts(node, &map)?;

    let (mut reach, mut input_rows) = (Reach::SAME, rows);
    for (slot, input_size) in cut_sizes(node, &cuts) {
        reach = Reach::within(node, &map[slot], input_size, size)?;
        input_rows = length(input_size)?;
    }
    if is_bounded && cuts.iter().all(Option::is_none) {
        return Err(UNKNOWN_OPERANDS);
    }
    if is_bounded && !takes_empty_pieces(node, axis) {
        return Err("a piece of a bounded axis may be empty, which ONNX Runtime fails on for this operator");
    }
    let change = Change::of(node, axis, map.first().ok_or(UNKNOWN_OPERANDS)?)?;
    let tiling = Tiling { cuts, reach, rows, input_rows, change };
    if tiling.needs(&(0..rows)).is_empty() { Err("it gives nothing but padding") } else { Ok(tiling) }
}

/// The outputs that each piece of the node gives a part of.
pub(crate) fn tiled_outputs(node: Node<'_>) -> impl Iterator<Item = Option<Value<'_>>> + Clone {
    let is_split = super::alias_rule(node.op()) == AliasRule::Splits;
    node.outputs().take(if is_split { usize::MAX } else { 1 })
}

fn size_along(value: Value<'_>, axis: usize) -> Result<&Dim, Obstacle> {
    value.shape().and_then(|shape| shape.get(axis)).ok_or(UNKNOWN_OPERANDS)
}

/// The inputs that follow the axis, unless one of them cannot be cut.
fn cuts(node: Node, map: &[Follows]) -> Result<Cuts, Obstacle> {
    let mut cuts = Cuts::new();
    for (slot, (input, follows)) in node.inputs().zip(map).enumerate() {
        let cut = match *follows {
            Follows::Whole | Follows::Broadcast(_) => None,
            Follows::Mixed { reason, .. } => return Err(reason),
            _ => follows.axis(),
        };
        if let Some((input, cut)) = input.zip(cut) {
            if slot > 0 && is_stored(input) && super::multiplies(node.op()) {
                return Err("each piece would need weights of its own");
            }
            size_along(input, cut)?;
            require_movable(node, Some(input))?;
        }
        cuts.push(cut);
    }
    tiled_outputs(node).try_for_each(|output| require_movable(node, output))?;
    Ok(cuts)
}

/// The slot of each input that is cut, and its size along the cut.
fn cut_sizes<'m>(node: Node<'m>, cuts: &Cuts) -> impl Iterator<Item = (usize, &'m Dim)> {
    let size =
        move |(slot, cut): (usize, &Option<usize>)| Some((slot, node.input(slot)?.shape()?.get((*cut)?)?));
    cuts.iter().enumerate().filter_map(size)
}

/// Whether the value is a constant, perhaps quantized.
fn is_stored(value: Value) -> bool {
    let quantized = value.produced_by(Op::DequantizeLinear).and_then(|node| node.input(0));
    quantized.unwrap_or(value).constant().is_some()
}

fn require_movable(node: Node, value: Option<Value>) -> Result<(), Obstacle> {
    let target = Target::of(node.graph());
    let is_movable = |value: Value| {
        let has_elements = value.shape().is_some_and(|shape| shape.iter().all(|size| *size != 0));
        let has_width = value.element().is_some_and(|element| element.width().is_some());
        has_elements && has_width && target.takes(Op::Slice, value) && target.takes(Op::Concat, value)
    };
    match value.is_some_and(is_movable) {
        true => Ok(()),
        false => Err("its tensors have no size, or a type that Slice and Concat do not take"),
    }
}

fn takes_empty_pieces(node: Node, axis: usize) -> bool {
    use Op::*;
    match node.op() {
        Einsum | GroupNormalization | QLinearConv | QuantizeLinear | DequantizeLinear => false,
        Attention | RotaryEmbedding => false,
        Pad => node.attributes().string("mode") != Some("wrap"),
        AveragePool | LpPool | MaxPool | GlobalAveragePool | GlobalLpPool | GlobalMaxPool => axis == 0,
        BatchNormalization | InstanceNormalization | LRN | Resize | Upsample => axis == 0,
        _ => true,
    }
}

impl Tiling {
    /// The rows of the inputs that these rows of the output depend on.
    pub fn needs(&self, rows: &Rows) -> Rows {
        let read = self.reach.of(rows);
        read.start.max(0)..read.end.min(self.input_rows)
    }

    /// The first place from `row` on where a piece may end.
    pub fn next_border(&self, row: i64) -> i64 {
        self.reach.next_border(row, self.rows)
    }

    /// The last place up to `row` where a piece may start.
    pub fn previous_border(&self, row: i64) -> i64 {
        self.reach.previous_border(row)
    }

    /// Whether input rows that two pieces read are computed on twice.
    pub fn repeats_work(&self) -> bool {
        matches!(self.change, Change::TransposedWindow(_) | Change::Resize(_))
    }

    /// The node for these rows of `axis`, whose cut inputs hold the rows that [`Tiling::needs`] names.
    pub fn partial_node(&self, node: Node, axis: usize, rows: &Rows) -> Result<PartialNode, Obstacle> {
        self.change.apply(node, axis, &self.reach, rows, &self.needs(rows))
    }
}
