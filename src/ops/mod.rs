//! The operator table: what each operator does to types, to constants and to memory.

mod axes;
mod call;
mod contents;
mod info;
mod kernels;
mod operands;
mod overwrite;
mod plugins;
mod ranges;
mod rules;
mod table;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tiling;
mod typing;

pub(crate) use axes::{Follows, follows};
pub(crate) use call::Call;
pub(crate) use operands::{SliceAxis, SliceRange, Window, WindowAxis, axis_in, flat_pads};

use crate::ir::{Bounds, Facts, Node, Op, Tensor, Type};
use info::{Cost, OpInfo, Purity};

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
    table::info(op).alias
}

/// Whether each output element depends only on the input elements at its own, broadcast, index.
pub(crate) fn is_elementwise(op: Op) -> bool {
    table::info(op).is_elementwise
}

/// Whether the operator is a convolution or a matrix product.
pub(crate) fn multiplies(op: Op) -> bool {
    matches!(table::info(op).cost, Cost::Products(_))
}

/// Whether the first two inputs may be swapped.
pub(crate) fn is_commutative(op: Op) -> bool {
    table::info(op).is_commutative
}

/// Whether equal inputs give equal outputs: the operator is known and not random, and so is all that
/// its subgraphs hold.
pub(crate) fn is_pure(node: Node) -> bool {
    let is_pure_itself = match table::info(node.op()).purity {
        Purity::Pure => true,
        Purity::RandomIf(slot) => {
            node.input(slot).is_none_or(|mode| mode.ints().is_some_and(|mode| mode == [0]))
        }
        Purity::Random | Purity::Opaque => false,
    };
    is_pure_itself && node.subgraphs().all(|body| body.nodes().all(is_pure))
}

/// Whether the node may go when nothing reads it: neither it nor its subgraphs hold anything opaque.
pub(crate) fn is_removable(node: Node) -> bool {
    let is_known = |node: Node| node.op() != Op::Other;
    is_known(node) && node.subgraphs().all(|body| body.nodes().all(is_removable))
}

/// The facts of each output slot of an operator without subgraphs, small constant results included.
/// An error says why the inputs cannot be valid.
pub(crate) fn infer(call: &Call) -> Result<Vec<Facts>, String> {
    let info = entry(call);
    let types = typing::output_types(&info, call)?;
    Ok(contents::with_contents(&info, call, types))
}

/// Computes each output slot from constant inputs. It declines what it cannot match exactly, and any
/// result of more than `most_bytes`.
pub(crate) fn evaluate(call: &Call, most_bytes: u64) -> Option<Vec<Tensor>> {
    let info = table::info(call.op);
    let types = typing::output_types(&info, call).ok()?;
    match info.kernel {
        Some(kernel) => kernels::run(kernel, call, &types, most_bytes),
        None => {
            let outputs = contents::with_contents(&info, call, types);
            let small =
                |facts: &Facts| facts.constant().filter(|known| known.byte_size() <= most_bytes).cloned();
            outputs.iter().map(small).collect()
        }
    }
}

/// The arithmetic of one run within `bounds`: multiplications for convolutions and matrix products,
/// output elements for other computing operators, and 0 for those that only move data.
pub(crate) fn cost(call: &Call, outputs: &[&Type], bounds: &Bounds) -> Option<u64> {
    let arithmetic = match entry(call).cost {
        Cost::Free => return Some(0),
        Cost::PerOutput => outputs.first()?.count()?,
        Cost::Products(products) => products(call, outputs.first()?.count()?)?,
    };
    Some(arithmetic.upper_bound(bounds)?.max(0) as u64)
}

fn entry(call: &Call) -> OpInfo {
    plugins::info(call).unwrap_or_else(|| table::info(call.op))
}
