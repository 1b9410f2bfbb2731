//! Runs a kernel that combines many elements on all cores, each on a piece of the result.
//!
//! The axis map tells which part of each input a piece needs. Each element is computed just as it would be in the
//! whole, so the bytes are the same, and of a large input only the parts that are being worked on are in memory.

use std::ops::Range;

use super::{MOST_WORK, Wanted, constants, product};
use crate::ir::{Block, Blocks, Facts, Op, Tensor, Type};
use crate::ops::axes::{AxisMap, follows_in};
use crate::ops::{Call, Follows, arithmetic};
use crate::parallel;

/// The operations, or the elements read, that a piece should have at least.
const PIECE_WORK: u64 = 1 << 18;
/// Each piece reads the inputs that are not cut again, and should have this much work for each of their elements.
const WORK_PER_SHARED_ELEMENT: u64 = 16;
/// Shorter runs of a file are slow to read.
const SHORTEST_RUN: usize = 256;

type Kernel = fn(&Call, &Wanted) -> Option<Tensor>;

pub(super) struct Pieces {
    axis: usize,
    map: AxisMap,
    blocks: Blocks,
}

impl Pieces {
    /// `None` if the call is better done whole.
    pub fn of(call: &Call, wanted: &Wanted) -> Option<Self> {
        if !combines(call.op) {
            return None;
        }
        let (inputs, output) = (constants(call)?, Type::fixed(wanted.element, &wanted.dims));
        let elements: u64 = inputs.iter().map(|input| input.count()).sum();
        let operations = arithmetic(call, Some(&output))?.size()?;
        let work = operations.max(elements);
        // The kernel declines what is too much work, and must see all of it for that.
        if work < 2 * PIECE_WORK || operations > MOST_WORK || inputs.iter().any(|input| input.count() == 0) {
            return None;
        }
        let shared = |map: &AxisMap| -> u64 {
            let uncut = inputs.iter().zip(map).filter(|(_, follows)| cut_axis(follows).is_none());
            uncut.map(|(input, _)| input.count()).sum()
        };
        let is_simple =
            |follows: &Follows| matches!(follows, Follows::Whole | Follows::Broadcast(_) | Follows::Same(_));
        let axes = (0..wanted.dims.len()).filter(|&axis| wanted.dims[axis] > 1);
        let maps = axes.filter_map(|axis| Some((axis, follows_in(call, output.shape()?, axis).ok()?)));
        let (axis, map) =
            maps.filter(|(_, map)| map.iter().all(is_simple)).min_by_key(|(_, map)| shared(map))?;

        let count = work / PIECE_WORK.max(WORK_PER_SHARED_ELEMENT * shared(&map));
        let mut steps: Vec<usize> = wanted.dims.iter().map(|&size| size as usize).collect();
        steps[axis] = steps[axis].div_ceil(count.max(1) as usize);
        for (input, cut) in inputs.iter().zip(&map).filter(|(input, _)| input.is_large()) {
            let Some(cut) = cut_axis(cut) else { continue };
            let run = if input.is_transposed() { 1 } else { product(&input.dims()[cut + 1..]) };
            steps[axis] = steps[axis].max(SHORTEST_RUN / run);
        }
        let blocks = Blocks::of_size(&wanted.dims, &steps);
        (blocks.count() > 1).then_some(Pieces { axis, map, blocks })
    }

    pub fn run(&self, kernel: Kernel, call: &Call, wanted: &Wanted) -> Option<Tensor> {
        let (inputs, width) = (constants(call)?, wanted.element.width()?);
        let (op, opset, attributes) = (call.op, call.opset, call.attributes);
        let piece = |block: &Block| {
            let parts = inputs.iter().zip(&self.map);
            let parts = parts.map(|(input, follows)| part(input, follows, block.0[self.axis].clone()));
            let parts: Vec<Facts> = parts.collect::<Option<_>>()?;
            let inputs = parts.iter().map(Some).collect();
            let call = Call { op, foreign: None, opset, attributes, inputs, output_count: 1 };
            kernel(&call, &Wanted { element: wanted.element, dims: block.dims() })
        };
        let mut bytes = vec![0; wanted.count() * width];
        let compute = |number| {
            let block = self.blocks.get(number);
            piece(&block).map(|result| (block, result)).ok_or(())
        };
        parallel::in_order(self.blocks.count(), compute, |(block, result)| {
            block.paste(result.bytes().ok_or(())?, width, &wanted.dims, &mut bytes);
            Ok(())
        })
        .ok()?;
        wanted.of_bytes(bytes)
    }
}

/// None of their operands states a size, so a piece is the same call on less data.
fn combines(op: Op) -> bool {
    use Op::*;
    matches!(op, ArgMax | ArgMin | CumProd | CumSum | Einsum | Gemm | MatMul)
        || matches!(op, LayerNormalization | LogSoftmax | LpNormalization | RMSNormalization | Softmax)
        || op.name().starts_with("Reduce")
}

fn cut_axis(follows: &Follows) -> Option<usize> {
    if let Follows::Same(axis) = *follows { Some(axis) } else { None }
}

fn part(input: &Tensor, follows: &Follows, range: Range<usize>) -> Option<Facts> {
    let Some(axis) = cut_axis(follows) else { return Some(input.clone().into()) };
    Some(input.part(&Block::whole(input.dims()).with(axis, range)).ok()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Attributes;
    use crate::ops::kernels::{matrix, reduce, rows};
    use crate::ops::table;
    use crate::ops::typing::output_types;

    fn numbers(dims: &[u64]) -> Tensor {
        Tensor::new(dims, (0..product(dims)).map(|number| (number % 1013) as f32 / 700.0).collect()).unwrap()
    }

    #[test]
    fn pieces_give_the_bytes_of_the_whole() {
        let (large, plain) = (numbers(&[1030, 520]), Attributes::default);
        let cases: [(Op, Kernel, Attributes, Vec<Tensor>); 5] = [
            (Op::ReduceL2, reduce::reduce, plain(), vec![large.clone(), Tensor::vector(vec![1i64])]),
            (
                Op::ReduceSum,
                reduce::reduce,
                plain().with("keepdims", 0i64),
                vec![large.clone(), Tensor::vector(vec![0i64])],
            ),
            (Op::Softmax, rows::softmax, plain(), vec![large.clone()]),
            (Op::MatMul, matrix::product, plain(), vec![numbers(&[3, 300, 2]), numbers(&[2, 301])]),
            (
                Op::Gemm,
                matrix::gemm,
                plain().with("transB", 1i64),
                vec![numbers(&[1, 520]), large, numbers(&[1030])],
            ),
        ];
        for (op, kernel, attributes, inputs) in cases {
            let facts: Vec<Facts> = inputs.into_iter().map(Facts::from).collect();
            let inputs = facts.iter().map(Some).collect();
            let call =
                Call { op, foreign: None, opset: 18, attributes: &attributes, inputs, output_count: 1 };
            let wanted = Wanted::of(&output_types(&table::info(op), &call).ok().unwrap()[0]).unwrap();
            let in_pieces = Pieces::of(&call, &wanted).unwrap().run(kernel, &call, &wanted).unwrap();
            assert!(Some(in_pieces) == kernel(&call, &wanted), "{op:?}");
        }
    }
}
