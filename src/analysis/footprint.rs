//! What a runtime holds, where that differs from what a plan places. Budgets and summaries count this.
//!
//! - A kernel's scratch memory counts where it outgrows the operands.
//! - A sequence that a `Loop` fills counts, and so does the tensor that joins it.
//! - A weight that runtimes use without widening it does not count.

use super::sizes::Sizes;
use super::storage::Control;
use crate::ir::{Graph, Model, Node, Op, Value};
use crate::ops::{self, Call};

impl Sizes {
    /// The same sizes as a runtime has them. They are of no use to a plan.
    pub fn at_run_time(mut self, model: &Model) -> Self {
        self.add_footprint(model.main());
        self
    }

    fn add_footprint(&mut self, graph: Graph) {
        for node in graph.nodes() {
            node.subgraphs().for_each(|inner| self.add_footprint(inner));
            if let Some(bytes) = ops::scratch(node).and_then(|ty| self.bytes_of_type(&ty)) {
                self.set_scratch(node.id(), bytes);
            }
            if node.op() == Op::ConcatFromSequence {
                self.add_join(node);
            }
            if is_fused_weight(node) {
                let computed =
                    node.inputs().chain(node.outputs()).flatten().filter(|value| !value.is_weight());
                computed.for_each(|value| self.set_bytes(value.id(), 0));
            }
        }
    }

    fn add_join(&mut self, join: Node) -> Option<()> {
        let (sequence, joined) = (join.input(0)?, join.output(0)?);
        let reshape = joined.sole_reader().filter(|reader| reader.op() == Op::Reshape);
        let stated = reshape.and_then(|reshape| self.bytes(reshape.output(0)?));
        let bytes = stated.or_else(|| self.collected_bytes(sequence))?;
        self.set_bytes(sequence.id(), bytes);
        self.set_bytes(joined.id(), bytes);
        Some(())
    }

    /// The most bytes in a sequence that starts empty, and gets one item in each trip of a `Loop`.
    fn collected_bytes(&self, sequence: Value) -> Option<u64> {
        let node = sequence.producer()?;
        let Control::Loop { body, .. } = Control::of(node)? else { return None };
        let slot = node.outputs().position(|output| output == Some(sequence))?;
        node.input(slot + 2)?.produced_by(Op::SequenceEmpty)?;
        let insert = body.output(slot + 1)?.produced_by(Op::SequenceInsert)?;
        if insert.input(0) != body.input(slot + 2) {
            return None;
        }
        let mut item = insert.input(1)?;
        // Where a `Slice` ends is often known only in the run. It gives at most what it takes.
        if let Some(slice) = item.produced_by(Op::Slice)
            && item.ty().fixed_shape().is_none()
        {
            item = slice.input(0)?;
        }
        self.bytes(item)?.checked_mul(self.most_trips(node)?.try_into().ok()?)
    }
}

/// Whether the node is a weight's `DequantizeLinear` that runtimes fuse with all its readers.
pub(crate) fn is_fused_weight(node: Node) -> bool {
    let is_in_quantized_group = |reader: Node| {
        let is_quantized = |result: Value| result.readers().all(|next| next.op() == Op::QuantizeLinear);
        matches!(reader.op(), Op::Conv | Op::MatMul | Op::Gemm)
            && reader.inputs().flatten().all(|input| input.produced_by(Op::DequantizeLinear).is_some())
            && reader.output(0).is_some_and(|result| !result.is_output() && is_quantized(result))
    };
    is_narrow_matrix(node) || dequantizes_weight(node) && node.successors().all(is_in_quantized_group)
}

/// Whether the node is the `DequantizeLinear` of a matrix whose product runtimes compute from the codes.
pub(crate) fn is_narrow_matrix(node: Node) -> bool {
    let is_own_product = || {
        let (matrix, call) = (node.output(0)?, Call::of(node));
        let product = matrix.sole_reader().filter(|reader| matches!(reader.op(), Op::MatMul | Op::Gemm))?;
        let is_plain = !["transA", "transB"].iter().any(|flag| Call::of(product).flag(flag))
            && product.attributes().float("alpha").is_none_or(|alpha| alpha == 1.0);
        let scales_columns = match call.flag("block_size") {
            true => call.axis(1)? == 0,
            false => node.input(1)?.rank()? == 0 || call.axis(1)? == 1,
        };
        let is_unshared = node.input(0)?.uses().len() == 1;
        Some(product.input(1)? == matrix && matrix.rank()? == 2 && is_plain && scales_columns && is_unshared)
    };
    dequantizes_weight(node) && is_own_product() == Some(true)
}

/// Also through a `Transpose`, which runtimes do once, while loading.
pub(crate) fn dequantizes_weight(node: Node) -> bool {
    let is_stored = |value: Value| {
        let transposed = value.produced_by(Op::Transpose).and_then(|transpose| transpose.input(0));
        transposed.unwrap_or(value).is_weight()
    };
    node.op() == Op::DequantizeLinear
        && node.inputs().flatten().all(is_stored)
        && node.output(0).is_some_and(|output| !output.is_output())
}
