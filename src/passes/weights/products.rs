//! Rewrites a matrix product so that ONNX Runtime runs it from the codes.
//!
//! It does that only for `data x matrix`, with at most a vector added. So all else that a `Gemm` can do moves out:
//!
//! ```text
//! Gemm<transA, alpha>(x, W, C)   -->   MatMul(Transpose(x), W) * alpha + C
//! MatMul(W, x)                   -->   Transpose(MatMul(Transpose(x), W'))
//! ```

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Node, NodeSpec, Op, Value};
use crate::ops::numbers::tensor_of;
use crate::ops::{Call, Target};

/// `matrix` takes the place of the weight in `slot`, and lies as `[summed, channels]`.
pub(super) fn multiply(patch: &mut Patch, node: Node, slot: usize, matrix: Wire) -> Option<()> {
    let (call, target) = (Call::of(node), Target::of(node.graph()));
    let (data, result) = (node.input(1 - slot)?, node.output(0)?);
    let is_gemm = node.op() == Op::Gemm;
    let rank = if is_gemm { 2 } else { data.rank().unwrap_or(0) };
    let swaps_result = slot == 0 && rank > 1;
    let swaps_data = swaps_result != call.flag(["transB", "transA"][slot]);
    let factor = |name| node.attributes().float(name).unwrap_or(1.0);
    let (alpha, beta) = (factor("alpha"), factor("beta"));
    let mut bias = node.input(2).filter(|_| beta != 0.0);

    // ONNX Runtime makes one Gemm of a MatMul and the Add of a matrix, and of a Transpose and a Gemm. It fuses neither.
    let is_beside_transpose = swaps_data
        || swaps_result
        || data.produced_by(Op::Transpose).is_some()
        || result.sole_reader().is_some_and(|reader| reader.op() == Op::Transpose);
    let suits_gemm = rank == 2 && (is_gemm || is_added_to_a_matrix(result)) && !is_beside_transpose;
    let op =
        if suits_gemm && target.has(Op::Gemm) || !target.has(Op::MatMul) { Op::Gemm } else { Op::MatMul };
    if !is_gemm && op == Op::MatMul && slot == 1 {
        patch.reconnect(matrix, node, slot);
        return Some(());
    }

    patch.replace(node);
    let swapped = swapping_last_two(rank);
    let data = if swaps_data { patch.transpose(data.into(), &swapped) } else { data.into() };
    let is_plain = op == Op::Gemm && alpha == 1.0 && beta == 1.0 && !swaps_result;
    let own_bias = bias.take_if(|&mut bias| is_plain && is_row_of(bias, result));
    let spec = NodeSpec { name: node.name().clone(), ..NodeSpec::new(op, Attributes::default()) };
    let inputs = [data, matrix].into_iter().chain(own_bias.map(Wire::from));
    let mut product = patch.add_spec(spec, inputs.map(Some)).output(0);
    if swaps_result {
        product = patch.transpose(product, &swapped);
    }
    let element = node.input(slot)?.element()?;
    let scaled = |patch: &mut Patch, value: Wire, factor: f32| {
        if factor == 1.0 {
            return Some(value);
        }
        let factor = patch.add_constant(tensor_of(element, &[], &[factor.into()])?);
        Some(patch.add(Op::Mul, [value, factor], Attributes::default()))
    };
    product = scaled(patch, product, alpha)?;
    if let Some(bias) = bias {
        let would_merge = op == Op::MatMul && bias.rank() == Some(2) && target.has(Op::Sum);
        let addend = scaled(patch, bias.into(), beta)?;
        product =
            patch.add(if would_merge { Op::Sum } else { Op::Add }, [product, addend], Attributes::default());
    }
    patch.redirect(result, product);
    Some(())
}

fn swapping_last_two(rank: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).collect();
    order[rank.saturating_sub(2)..].reverse();
    order
}

fn is_added_to_a_matrix(product: Value) -> bool {
    let add = product.sole_reader().filter(|reader| reader.op() == Op::Add);
    add.is_some_and(|add| add.inputs().flatten().all(|operand| operand.rank() == Some(2)))
}

fn is_row_of(bias: Value, matrix: Value) -> bool {
    matches!((bias.shape(), matrix.shape()), (Some([length]), Some([_, columns])) if length == columns)
}
