//! What a runtime holds, where that differs from what a plan places. Budgets and summaries count this.
//!
//! - A kernel's scratch memory counts where it outgrows the operands.
//! - A sequence that a `Loop` fills counts, and so does the tensor that joins it.

use super::sizes::Sizes;
use super::storage::Control;
use crate::ir::{Graph, Model, Node, Op, Value};
use crate::ops;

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
