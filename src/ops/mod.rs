//! The operator table: what each operator does to types, to constants and to memory.

mod call;
mod operands;

pub(crate) use call::Call;
pub(crate) use operands::{PadAmounts, SliceAxis, SliceRange, Window, WindowAxis, axis_in};

use crate::ir::{Facts, Node, Op, Tensor};

/// Which outputs may share memory with which inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AliasRule {
    None,
    /// A kernel without a second buffer can write output 0 over any input of its size.
    OverwritesAny,
    /// The same, over input 0 only.
    OverwritesFirst,
    /// Output 0 is input 0 under another shape.
    Reshapes,
    /// Output 0 is a selection from input 0, which for some operands is one range (Slice, Gather, Transpose).
    Selects,
    Splits,
    Concatenates,
}

pub(crate) fn alias_rule(op: Op) -> AliasRule {
    todo!("{op:?}")
}

/// Whether each output element depends only on the input elements at its own, broadcast, index.
pub(crate) fn is_elementwise(op: Op) -> bool {
    todo!("{op:?}")
}

/// Whether the first two inputs may be swapped.
pub(crate) fn is_commutative(op: Op) -> bool {
    todo!("{op:?}")
}

/// Whether equal inputs give equal outputs: the operator is known and not random, and so is all that
/// its subgraphs hold.
pub(crate) fn is_pure(node: Node) -> bool {
    todo!("{node}")
}

/// Whether the node may go when nothing reads it: neither it nor its subgraphs hold anything opaque.
pub(crate) fn is_removable(node: Node) -> bool {
    let is_known = |node: Node| node.op() != Op::Other;
    is_known(node) && node.subgraphs().all(|body| body.nodes().all(is_removable))
}

/// The facts of each output slot of an operator without subgraphs, small constant results included.
/// An error says why the inputs cannot be valid.
pub(crate) fn infer(call: &Call) -> Result<Vec<Facts>, String> {
    Ok(vec![Facts::default(); call.output_count])
}

/// Computes each output slot from constant inputs. It declines what it cannot match exactly, and any
/// result of more than `most_bytes`.
pub(crate) fn evaluate(call: &Call, most_bytes: u64) -> Option<Vec<Tensor>> {
    let _ = (call, most_bytes);
    None
}

/// The arithmetic of one run within `bounds`: multiplications for convolutions and matrix products,
/// output elements for other computing operators, and 0 for those that only move data.
pub(crate) fn cost(call: &Call, outputs: &[&crate::ir::Type], bounds: &crate::ir::Bounds) -> Option<u64> {
    todo!("{:?}", (call.op, outputs, bounds))
}
