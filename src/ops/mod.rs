//! The operator table: what each operator does to types, to constants and to memory.

mod axes;
mod call;
mod contents;
mod failures;
pub(crate) mod floats;
pub(crate) mod forms;
mod info;
mod kernels;
pub(crate) mod numbers;
mod overwrite;
mod plugins;
mod ranges;
mod rounding;
mod schema;
mod shapes;
mod table;
mod target;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tiling;
mod typing;

pub(crate) use axes::{Follows, batch_axes, follows};
pub(crate) use call::Call;
pub(crate) use failures::{branches_differ, failure, misleads_onnx};
pub(crate) use forms::{SliceAxis, SliceRange, Window, WindowAxis, axis_in, flat_pads};
pub(crate) use rounding::{is_step, runtimes_agree_on, sums};
pub(crate) use schema::{Schema, TypeSet};
pub(crate) use shapes::create::shape_range;
pub(crate) use target::{
    Lack, Lacks, Signature, Target, first_ir_version, first_ir_version_of_opset, possible_types,
};

use crate::ir::{Attributes, Dim, ElementType, Facts, NEWEST_OPSET, Node, Op, Tensor, Type};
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

/// Whether the operator broadcasts all its inputs to one shape, and then works elementwise.
pub(crate) fn broadcasts(op: Op) -> bool {
    table::info(op).broadcasts
}

/// Whether the operator does no arithmetic: it moves, selects or measures what it is given.
pub(crate) fn only_moves(op: Op) -> bool {
    matches!(table::info(op).cost, Cost::Free)
}

/// The node's operator, also while it is opaque because a function's caller has a say in its attributes.
fn standard_op(node: Node) -> Op {
    let standard = node.foreign().filter(|foreign| foreign.domain.is_empty());
    standard.and_then(|foreign| Op::from_name(foreign.name.as_bytes())).unwrap_or(node.op())
}

/// The input slots that the node updates in place, which a training `BatchNormalization` does to its
/// statistics in ONNX Runtime.
pub(crate) fn updated_inputs(node: Node) -> &'static [usize] {
    let trains =
        || node.attributes().int("training_mode").unwrap_or(0) != 0 || node.outputs().flatten().count() > 1;
    if standard_op(node) == Op::BatchNormalization && trains() { &[3, 4] } else { &[] }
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
        Purity::Pure => updated_inputs(node).is_empty(),
        Purity::Random | Purity::RandomIf(_) => !draws_numbers(node),
        Purity::Opaque => false,
    };
    is_pure_itself && node.subgraphs().all(|body| body.nodes().all(is_pure))
}

/// Whether the node itself is known to draw random numbers, or may on some runs.
pub(crate) fn draws_numbers(node: Node) -> bool {
    match table::info(node.op()).purity {
        Purity::Random => true,
        Purity::RandomIf(slot) => {
            node.input(slot).is_some_and(|mode| mode.ints().is_none_or(|mode| mode != [0]))
        }
        Purity::Pure | Purity::Opaque => false,
    }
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

/// The operator's result on these constants, if it has few enough elements.
pub(crate) fn compute(op: Op, operands: &[&Tensor], most_elements: u64) -> Option<Tensor> {
    compute_with(op, &Attributes::default(), operands, operands.first()?.element().bytes_for(most_elements)?)
}

pub(crate) fn transposed(tensor: &Tensor, order: &[usize]) -> Option<Tensor> {
    let order: Vec<i64> = order.iter().map(|&axis| axis as i64).collect();
    compute_with(Op::Transpose, &Attributes::default().with("perm", order), &[tensor], u64::MAX)
}

/// The tensor with the positions along this axis in this order.
pub(crate) fn gathered(tensor: &Tensor, axis: usize, order: &[usize]) -> Option<Tensor> {
    let indices = Tensor::vector(order.iter().map(|&index| index as i64).collect());
    compute_with(Op::Gather, &Attributes::default().with("axis", axis as i64), &[tensor, &indices], u64::MAX)
}

pub(crate) fn cast(tensor: &Tensor, to: ElementType) -> Option<Tensor> {
    compute_with(Op::Cast, &Attributes::default().with("to", to.code()), &[tensor], u64::MAX)
}

fn compute_with(op: Op, attributes: &Attributes, operands: &[&Tensor], most_bytes: u64) -> Option<Tensor> {
    let facts: Vec<Facts> = operands.iter().map(|&tensor| tensor.clone().into()).collect();
    let inputs = facts.iter().map(Some).collect();
    evaluate(
        &Call { op, foreign: None, opset: NEWEST_OPSET, attributes, inputs, output_count: 1 },
        most_bytes,
    )?
    .pop()
}

/// The arithmetic of one run, given the type of the first output: multiplications for convolutions and matrix
/// products, output elements for other computing operators, and 0 for those that only move data.
pub(crate) fn arithmetic(call: &Call, output: Option<&Type>) -> Option<Dim> {
    match entry(call).cost {
        Cost::Free => Some(0.into()),
        Cost::PerOutput => output?.count(),
        Cost::Products(products) => products(call, output?.count()?),
    }
}

/// Whether the call's [arithmetic] is multiplications.
pub(crate) fn counts_products(call: &Call) -> bool {
    matches!(entry(call).cost, Cost::Products(_))
}

/// What a kernel holds while it runs, if that outgrows its operands.
pub(crate) fn scratch(node: Node) -> Option<Type> {
    table::info(node.op()).scratch?(&Call::of(node))
}

fn entry(call: &Call) -> OpInfo {
    plugins::info(call).unwrap_or_else(|| table::info(call.op))
}
