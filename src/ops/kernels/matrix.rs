//! Kernels for matrix products.

use super::number::Number;
use super::{Operand, Wanted, within_work};
use crate::ir::Tensor;
use crate::ir::strided::{self, Axis, broadcast_places, row_major};
use crate::ops::Call;

/// Appends the product of two row-major matrices.
fn multiply<N: Number>(
    left: &[N],
    right: &[N],
    [rows, inner, columns]: [usize; 3],
    result: &mut Vec<N>,
) -> Option<()> {
    for row in 0..rows {
        let start = result.len();
        result.resize(start + columns, N::default());
        for (&factor, right_row) in left[row * inner..][..inner].iter().zip(right.chunks_exact(columns)) {
            for (sum, &x) in result[start..].iter_mut().zip(right_row) {
                *sum = sum.plus(factor.times(x)?)?;
            }
        }
    }
    Some(())
}

fn affordable(inner: u64, wanted: &Wanted) -> Option<usize> {
    within_work([inner as usize, wanted.count()])?;
    Some(inner as usize)
}

pub fn product(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    if wanted.element.is_float() { batched::<f64>(call, wanted) } else { batched::<i128>(call, wanted) }
}

fn batched<N: Number>(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (left, right) = (call.constant(0)?, call.constant(1)?);
    let [(left_batch, left_matrix), (right_batch, right_matrix)] =
        [left, right].map(|operand| operand.dims().split_at(operand.dims().len().saturating_sub(2)));
    let rows = if let [rows, _] = left_matrix { *rows as usize } else { 1 };
    let columns = if let [_, columns] = right_matrix { *columns as usize } else { 1 };
    let inner = affordable(*right_matrix.first()?, wanted)?;
    let batch = &wanted.dims[..left_batch.len().max(right_batch.len())];
    let (left, right, mut result) = (N::all_of(left)?, N::all_of(right)?, Vec::new());
    for (i, j) in broadcast_places(left_batch, batch)?.into_iter().zip(broadcast_places(right_batch, batch)?)
    {
        multiply(
            &left[i * rows * inner..],
            &right[j * inner * columns..],
            [rows, inner, columns],
            &mut result,
        )?;
    }
    wanted.of_numbers(&result)
}

pub fn gemm(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let scales = ["alpha", "beta"].map(|name| f64::from(call.attributes.float(name).unwrap_or(1.0)));
    if wanted.element.is_float() {
        return scaled(call, wanted, scales);
    }
    let are_whole = scales.iter().all(|scale| scale.fract() == 0.0);
    scaled(call, wanted, are_whole.then(|| scales.map(|scale| scale as i128))?)
}

fn scaled<N: Number>(call: &Call, wanted: &Wanted, [alpha, beta]: [N; 2]) -> Option<Tensor> {
    let read = |input: &Tensor, axes: &[Axis]| {
        let mut numbers = Vec::new();
        N::read(&Operand::of(input)?.copy(0, axes), input.element(), &mut numbers).map(|()| numbers)
    };
    let oriented = |slot: usize, flag: &str| {
        let mut axes = row_major(call.constant(slot)?.dims());
        if let (true, [.., rows, columns]) = (call.flag(flag), axes.as_mut_slice()) {
            std::mem::swap(rows, columns);
        }
        read(call.constant(slot)?, &axes)
    };
    let inner = affordable(call.constant(1)?.dims()[usize::from(call.flag("transB"))], wanted)?;
    let columns = *wanted.dims.last()? as usize;
    let sizes = [wanted.count() / columns, inner, columns];
    // Runtimes do not read the bias where beta is 0, so a NaN in it has no effect.
    let bias = match call.input(2).filter(|_| beta != N::default()) {
        Some(bias) => read(bias.constant()?, &strided::broadcast(bias.constant()?.dims(), &wanted.dims)?)?,
        None => vec![N::default(); wanted.count()],
    };
    let mut result = Vec::new();
    multiply(&oriented(0, "transA")?, &oriented(1, "transB")?, sizes, &mut result)?;
    for (x, bias) in result.iter_mut().zip(bias) {
        *x = x.times(alpha)?.plus(bias.times(beta)?)?;
    }
    wanted.of_numbers(&result)
}
