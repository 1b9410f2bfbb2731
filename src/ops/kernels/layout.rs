//! Kernels that rearrange, cut and join tensors. They copy bytes, whatever the elements are.

use super::recipes::{Joined, Sliced, Transposed};
use super::{Operand, Wanted, constants, product};
use crate::ir::strided::{self, Axis, row_major};
use crate::ir::{Op, Tensor};
use crate::ops::Call;
use crate::ops::forms::{Form, Slice};

pub fn reshape(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    call.constant(0)?.reshaped(&wanted.dims)
}

pub fn transpose(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    wanted.of_recipe(&[call.constant(0)?], Transposed(call.permutation()?))
}

pub fn slice(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let mut walks = vec![(0, 1); wanted.dims.len()];
    for slice in Slice::read(call)?.axes {
        let range = slice.range(&call.shape(0)?[slice.axis]);
        let step = if range.count.size()? > 1 { slice.step as isize } else { 1 };
        walks[slice.axis] = (range.first.size()? as usize, step);
    }
    wanted.of_recipe(&[call.constant(0)?], Sliced(walks))
}

pub fn expand(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    call.constant(1)?;
    wanted.of_bytes(input.copy(0, &strided::broadcast(input.dims, &wanted.dims)?))
}

pub fn tile(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let repeated =
        |(axis, &total): (Axis, &u64)| [Axis { length: total as usize / axis.length, stride: 0 }, axis];
    let axes: Vec<Axis> = row_major(input.dims).into_iter().zip(&wanted.dims).flat_map(repeated).collect();
    wanted.of_bytes(input.copy(0, &axes))
}

pub fn concat(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let mut parts = constants(call)?;
    parts.retain(|part| part.count() > 0);
    wanted.of_recipe(&parts, Joined(call.axis(0)?))
}

pub fn split(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    let (input, axis, mut first) = (call.constant(0)?, call.axis(0)?, 0);
    let part = |wanted: &Wanted| {
        let sliced = Sliced::along(axis, wanted.dims.len(), first, 1);
        first += wanted.dims[axis] as usize;
        wanted.of_recipe(&[input], sliced)
    };
    outputs.iter().map(part).collect()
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
    wanted.of_bytes(input.copy(0, &order.map(|axis| stored[axis])))
}
