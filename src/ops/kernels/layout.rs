//! Kernels that rearrange, cut and join tensors. They copy bytes, whatever the elements are.

use super::strided::{self, Axis, row_major};
use super::{Operand, Wanted, around, product};
use crate::ir::{Op, Tensor};
use crate::ops::Call;

pub fn reshape(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    call.constant(0)?.reshaped(&wanted.dims)
}

pub fn transpose(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let stored = row_major(input.dims);
    let axes: Vec<Axis> = call.permutation()?.into_iter().map(|axis| stored[axis]).collect();
    wanted.of_bytes(strided::copy(input, 0, &axes))
}

pub fn slice(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let (mut first, mut axes) = (0, row_major(input.dims));
    for slice in call.slice_axes()? {
        let (range, axis) = (slice.range(&call.shape(0)?[slice.axis]), &mut axes[slice.axis]);
        first += range.first.size()? as usize * axis.stride as usize;
        axis.length = range.count.size()? as usize;
        axis.stride *= if axis.length > 1 { slice.step as isize } else { 1 };
    }
    wanted.of_bytes(strided::copy(input, first, &axes))
}

pub fn expand(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    call.constant(1)?;
    wanted.of_bytes(strided::copy(input, 0, &strided::broadcast(input.dims, &wanted.dims)?))
}

pub fn tile(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let repeated =
        |(axis, &total): (Axis, &u64)| [Axis { length: total as usize / axis.length, stride: 0 }, axis];
    let axes: Vec<Axis> = row_major(input.dims).into_iter().zip(&wanted.dims).flat_map(repeated).collect();
    wanted.of_bytes(strided::copy(input, 0, &axes))
}

pub fn concat(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let mut pieces: Vec<Operand> =
        (0..call.inputs.len()).map(|slot| Operand::at(call, slot)).collect::<Option<_>>()?;
    pieces.retain(|piece| !piece.bytes.is_empty());
    let rows = product(&wanted.dims[..call.axis(0)?]);
    let mut bytes = Vec::with_capacity(wanted.bytes()? as usize);
    for row in 0..rows {
        for piece in &pieces {
            let length = piece.bytes.len() / rows;
            bytes.extend_from_slice(&piece.bytes[row * length..][..length]);
        }
    }
    wanted.of_bytes(bytes)
}

pub fn split(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    let (input, axis) = (Operand::at(call, 0)?, call.axis(0)?);
    let (mut axes, mut first, (_, _, inner)) = (row_major(input.dims), 0, around(input.dims, axis));
    let piece = |wanted: &Wanted| {
        axes[axis].length = wanted.dims[axis] as usize;
        let bytes = strided::copy(input, first, &axes);
        first += axes[axis].length * inner;
        wanted.of_bytes(bytes)
    };
    outputs.iter().map(piece).collect()
}

/// `DepthToSpace` and `SpaceToDepth`: a transposition, once the blocks have axes of their own.
pub fn move_blocks(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let block @ 1.. = u64::try_from(call.int("blocksize", 0)).ok()? else { return None };
    let (deep, wide) =
        if call.op == Op::DepthToSpace { (input.dims, &*wanted.dims) } else { (&*wanted.dims, input.dims) };
    let (&[batch, _, height, width], &[_, channels, _, _]) = (deep, wide) else { return None };
    let spread = [batch, channels, height, block, width, block];
    let (dims, order) = match (call.op, call.attributes.string("mode").unwrap_or("DCR")) {
        (Op::DepthToSpace, "DCR") => ([batch, block, block, channels, height, width], [0, 3, 4, 1, 5, 2]),
        (Op::DepthToSpace, "CRD") => ([batch, channels, block, block, height, width], [0, 1, 4, 2, 5, 3]),
        (_, "DCR") => (spread, [0, 3, 5, 1, 2, 4]),
        (_, "CRD") => (spread, [0, 1, 3, 5, 2, 4]),
        _ => return None,
    };
    if product(input.dims) != wanted.count() {
        return None;
    }
    let stored = row_major(&dims);
    wanted.of_bytes(strided::copy(input, 0, &order.map(|axis| stored[axis])))
}
