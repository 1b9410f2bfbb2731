//! How an operator computes a part of its output: for a range of one output axis, the range of each
//! input that it needs, and the node that turns those into that part.
//!
//! Positions along the chosen axis are called rows, whatever the axis means.

mod free;
mod piece;
mod reach;
mod spatial;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub(crate) use reach::{Reach, Rows};

use super::Call;
use crate::ir::{Bounds, Dim, ElementType, Node, Op, Value};
use piece::Form;

/// Why a node cannot be split, as a clause that follows its name.
pub(crate) type Obstacle = &'static str;

const UNKNOWN_OPERANDS: Obstacle = "its shapes or operands are not known before the run";
const MIXES_ROWS: Obstacle = "it combines the positions along the axis";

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

/// What an operator's rule finds out. [`tiling`] checks it against the shapes.
struct Rule {
    cuts: Cuts,
    reach: Reach,
    form: Form,
}

/// A node, and the axis of its output that is to be split.
struct Question<'a> {
    call: Call<'a>,
    output: &'a [Dim],
    axis: usize,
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

/// The rule for this axis of the node's output. Check [`obstacle`] first.
pub(crate) fn tiling(node: Node, axis: usize, bounds: &Bounds) -> Result<Tiling, Obstacle> {
    let output = node.output(0).and_then(Value::shape).ok_or(UNKNOWN_OPERANDS)?;
    let size = output.get(axis).ok_or(UNKNOWN_OPERANDS)?;
    let length = |dim: &Dim| match dim.upper_bound(bounds) {
        Some(rows @ 1..LARGEST) => Ok(rows),
        _ => Err("the axis is empty, or has no bound"),
    };
    let rows = length(size)?;
    let Rule { cuts, reach, form } = Question { call: Call::of(node), output, axis }.rule()?;

    let cut_inputs = node.inputs().zip(&cuts).filter_map(|(input, cut)| input.zip(*cut));
    let sizes = cut_inputs.clone().map(|(input, axis)| input.shape()?.get(axis));
    let sizes: Vec<&Dim> = sizes.collect::<Option<_>>().ok_or(UNKNOWN_OPERANDS)?;
    let is_bounded = size.known().is_none();
    let is_free = reach == Reach::SAME && sizes.iter().all(|other| *other == size);
    if !is_free && (is_bounded || sizes.iter().any(|size| size.known().is_none())) {
        return Err(spatial::NEEDS_FIXED_SIZE);
    }
    if is_bounded && sizes.is_empty() || !is_free && sizes.len() != 1 {
        return Err(UNKNOWN_OPERANDS);
    }
    if is_bounded && !takes_empty_pieces(node, axis) {
        return Err("a piece of a bounded axis may be empty, which ONNX Runtime fails on for this operator");
    }
    let mut moved = cut_inputs.map(|(input, _)| Some(input)).chain(tiled_outputs(node));
    if !moved.all(|value| value.is_some_and(|value| can_be_cut(value, node.opset(), bounds))) {
        return Err("its tensors have no size, or a type that Slice and Concat do not take");
    }
    let input_rows = sizes.first().map_or(Ok(rows), |size| length(size))?;
    let tiling = Tiling { cuts, reach, rows, input_rows, is_bounded, form };
    if tiling.needs(&(0..rows)).is_empty() { Err("it gives nothing but padding") } else { Ok(tiling) }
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
        matches!(self.form, Form::Spread { .. } | Form::Scaled { .. })
    }
}

impl Question<'_> {
    fn rule(&self) -> Result<Rule, Obstacle> {
        use Op::*;
        match self.call.op {
            op if super::is_elementwise(op) => self.broadcasting(),
            CastLike | Dropout => Ok(self.along(self.axis)),
            Concat | Split | CumSum | CumProd | LpNormalization => self.beside_one_axis(),
            Softmax | LogSoftmax | Hardmax => self.softmax(),
            LayerNormalization | RMSNormalization => self.layer_normalization(),
            BatchNormalization | LRN => self.across_channels(),
            InstanceNormalization | GroupNormalization => self.within_first(1),
            GlobalAveragePool | GlobalLpPool | GlobalMaxPool => self.within_first(2),
            ReduceL1 | ReduceL2 | ReduceLogSum | ReduceLogSumExp | ReduceMax | ReduceMean | ReduceMin
            | ReduceProd | ReduceSum | ReduceSumSquare => self.reduction(self.call.reduced_axes()),
            ArgMax | ArgMin => self.reduction(self.call.axis(0).map(|axis| vec![axis])),
            MatMul | MatMulInteger => self.product(1),
            QLinearMatMul => self.product(3),
            Gemm => self.gemm(),
            Einsum => self.einsum(),
            Gather => self.gather(),
            Transpose => self.transpose(),
            Reshape | Flatten | Squeeze | Unsqueeze => self.reshape(),
            Expand => self.expand(),
            Conv | ConvInteger | QLinearConv | ConvTranspose if self.axis < 2 => self.within_first(1),
            AveragePool | LpPool | MaxPool if self.axis < 2 => self.within_first(2),
            Conv | ConvInteger | QLinearConv | AveragePool | LpPool | MaxPool => self.window(),
            ConvTranspose => self.transposed_window(),
            DepthToSpace | SpaceToDepth => self.blocks(),
            Resize | Upsample => self.resize(),
            Pad => self.pad(),
            Slice => self.slice(),
            _ => Err("there is no rule to split this operator"),
        }
    }

    /// Each row of the output comes from the same row of this axis of input 0.
    fn along(&self, axis: usize) -> Rule {
        self.free(|slot| (slot == 0).then_some(axis))
    }

    /// The same for any inputs.
    fn free(&self, cut: impl Fn(usize) -> Option<usize>) -> Rule {
        Rule { cuts: (0..self.call.inputs.len()).map(cut).collect(), reach: Reach::SAME, form: Form::Same }
    }

    fn input(&self, slot: usize) -> Result<&[Dim], Obstacle> {
        self.call.shape(slot).ok_or(UNKNOWN_OPERANDS)
    }

    fn size(&self) -> &Dim {
        &self.output[self.axis]
    }
}
