//! The chain of nodes that makes a band of a tiled model wait for the band before, on any runtime.
//!
//! ```text
//! last piece of a band --> Size --> Mul by 0 --> Add to the start --> Slice that starts the next band
//! ```
//!
//! It computes nothing that is not known, so a later rewrite would fold it away, and a runtime could then
//! interleave the bands and hold every tensor whole. It is found by its form, since released files have no
//! other mark.

use rustc_hash::FxHashSet;

use crate::edit::{Cut, Patch, Wire};
use crate::ir::{Attributes, Graph, Node, Op, Value, ValueId};
use crate::ops::Target;

pub(super) fn can_be_written(target: Target) -> bool {
    [Op::Size, Op::Mul, Op::Add].into_iter().all(|op| target.has(op))
}

/// A vector that holds one 0, and depends on these values without reading their contents.
pub(super) fn gate(patch: &mut Patch, awaited: Vec<Wire>) -> Wire {
    let mut zero = patch.add_ints([0]);
    for value in awaited {
        let size = patch.add(Op::Size, [value], Attributes::default());
        zero = patch.add(Op::Mul, [zero, size], Attributes::default());
    }
    zero
}

/// A `Slice` that cannot run before the gate has.
pub(super) fn slice_after(patch: &mut Patch, gate: Wire, data: Wire, cut: Cut) -> Wire {
    let [start, end, axis] = [cut.start, cut.end, cut.axis as i64].map(|number| patch.add_ints([number]));
    let start = patch.add(Op::Add, [start, gate], Attributes::default());
    patch.add(Op::Slice, [data, start, end, axis], Attributes::default())
}

/// Whether no rule may be tried at the node: it is in such a chain, or could merge with the `Slice` at its end.
pub(super) fn protects(node: Node) -> bool {
    let reads_gated_slice = || node.inputs().flatten().filter_map(Value::producer).any(is_gated_slice);
    match node.op() {
        Op::Size => node.output(0).is_some_and(|size| size.readers().any(is_gate)),
        _ if node.has_subgraphs() => false,
        _ => is_gate(node) || is_gated_start(node) || is_gated_slice(node) || reads_gated_slice(),
    }
}

/// The images that are computed behind a gate, where no runtime can infer their sizes.
///
/// ONNX Runtime keeps a freed buffer for a later tensor that it knows to be as large, however much later that
/// is. If the file stated these sizes, it would hold pieces and whole images for most of the run.
pub(super) fn best_left_unsized(graph: Graph) -> FxHashSet<ValueId> {
    let mut behind = FxHashSet::default();
    for node in graph.nodes() {
        if is_gated_slice(node)
            || !behind.is_empty() && node.inputs().flatten().any(|it| behind.contains(&it.id()))
        {
            let images =
                node.outputs().flatten().filter(|output| output.rank() > Some(3) && !output.is_output());
            behind.extend(images.map(Value::id));
        }
    }
    behind
}

fn is_gate(node: Node) -> bool {
    let is_zero = |value: Value| value.ty().fixed_shape() == Some(vec![1]) && value.ints() == Some(vec![0]);
    node.op() == Op::Mul
        && node.input(1).is_some_and(|size| size.produced_by(Op::Size).is_some())
        && node.input(0).is_some_and(is_zero)
}

fn is_gated_start(node: Node) -> bool {
    node.op() == Op::Add && node.input(1).and_then(Value::producer).is_some_and(is_gate)
}

fn is_gated_slice(node: Node) -> bool {
    node.op() == Op::Slice && node.input(1).and_then(Value::producer).is_some_and(is_gated_start)
}
