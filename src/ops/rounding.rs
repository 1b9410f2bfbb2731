//! How operators round, and which of them turn a last bit into a whole step.

use super::{Call, entry, table};
use crate::ir::{ElementType, Node, Op, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    /// Every runtime gives the same bits.
    Exact,
    /// The last bits depend on the runtime's formula.
    Approximate,
    /// They depend on the order in which the runtime adds up many terms.
    Sums,
}

/// Whether the operator adds up many floats, so that no runtime promises the last bits of its result.
pub(crate) fn sums(node: Node) -> bool {
    entry(&Call::of(node)).rounding == Rounding::Sums
}

/// Whether a change in the last bit of this input can change the node's result by a whole step.
pub(crate) fn is_step(node: Node, slot: usize) -> bool {
    let op = super::standard_op(node);
    match op {
        Op::Cast | Op::CastLike => {
            let gives_float =
                node.output(0).and_then(|output| output.element()).is_some_and(ElementType::is_float);
            slot == 0 && !gives_float
        }
        Op::GridSample => slot == 1 && node.attributes().string("mode") == Some("nearest"),
        Op::Other => entry(&Call::of(node)).steps.contains(slot),
        _ => table::info(op).steps.contains(slot),
    }
}

/// Whether every runtime computes just these results from the call's constant inputs.
pub(crate) fn runtimes_agree_on(call: &Call, results: &[Tensor]) -> bool {
    let rounding = table::info(call.op).rounding;
    let operands = call.inputs.iter().flatten().filter_map(|facts| facts.constant());
    let mut floats = operands.chain(results).filter(|tensor| tensor.element().is_float()).peekable();
    if rounding == Rounding::Exact || floats.peek().is_none() {
        return true;
    }
    let is_plain_arithmetic = matches!(
        call.op,
        Op::CumSum | Op::Gemm | Op::MatMul | Op::Pow | Op::Range | Op::ReduceProd | Op::ReduceSum | Op::Sum
    );
    is_plain_arithmetic && floats.all(has_digits_to_spare)
}

/// Whole numbers and short binary fractions are added and multiplied without any rounding.
fn has_digits_to_spare(tensor: &Tensor) -> bool {
    const MOST_ELEMENTS: u64 = 1 << 16;
    const FINEST_STEP: f64 = 1.0 / 16.0;
    const LARGEST: f64 = (1 << 20) as f64;
    let is_wide = matches!(tensor.element(), ElementType::Float | ElementType::Double);
    let is_short = |number: f64| number.abs() <= LARGEST && (number / FINEST_STEP).fract() == 0.0;
    is_wide
        && tensor.count() <= MOST_ELEMENTS
        && tensor.floats().is_some_and(|all| all.into_iter().all(is_short))
}
