use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use super::kernels::evaluate;
use crate::ir::{Block, ElementType, Op, Recipe, Tensor};

/// Each element is its own number. It notes the largest block that it is asked for.
struct Counting {
    dims: Vec<u64>,
    largest: Arc<AtomicUsize>,
}

/// The number of each element of a block.
fn numbers(dims: &[u64], block: &Block) -> Vec<i32> {
    dims.iter().zip(&block.0).fold(vec![0], |outer, (&size, range)| {
        outer
            .iter()
            .flat_map(|row| range.clone().map(move |index| row * size as i32 + index as i32))
            .collect()
    })
}

impl Recipe for Counting {
    fn compute(&self, _: &[Tensor], block: &Block) -> std::io::Result<Bytes> {
        self.largest.fetch_max(block.count(), Ordering::Relaxed);
        Ok(bytemuck::cast_slice(&numbers(&self.dims, block)).to_vec().into())
    }
}

fn counting(dims: &[u64]) -> (Tensor, Arc<AtomicUsize>) {
    let largest = Arc::new(AtomicUsize::new(0));
    let recipe = Counting { dims: dims.into(), largest: largest.clone() };
    (Tensor::from_recipe(ElementType::Int32, dims, Vec::new(), recipe).unwrap(), largest)
}

fn read(tensor: &Tensor, block: &Block) -> Vec<i32> {
    bytemuck::pod_collect_to_vec(&tensor.read(block).unwrap())
}

#[test]
fn a_block_of_a_reshaped_recipe_has_the_same_elements() {
    let shapes: [&[u64]; 7] = [
        &[25_200],
        &[120, 210],
        &[210, 120],
        &[1, 12, 10, 1, 210],
        &[120, 14, 15, 1],
        &[2, 3, 4, 1050],
        &[7, 3600],
    ];
    for (computed, dims) in shapes.iter().flat_map(|computed| shapes.map(|dims| (computed, dims))) {
        let reshaped = counting(computed).0.reshaped(dims).unwrap();
        // Each digit of the choice picks a range for one axis.
        for choice in 0..3usize.pow(dims.len() as u32) {
            let range =
                |(axis, &size): (usize, &u64)| match (choice / 3usize.pow(axis as u32) % 3, size as usize) {
                    (0, size) => 0..size.min(9),
                    (1, size) => size / 3..size / 2 + 1,
                    (_, size) => size - 1..size,
                };
            let block = Block(dims.iter().enumerate().map(range).collect());
            assert_eq!(read(&reshaped, &block), numbers(dims, &block), "{computed:?} as {dims:?}: {block:?}");
        }
    }
}

#[test]
fn recipes_on_recipes_read_only_what_a_block_needs() {
    let (weight, largest) = counting(&[1 << 24]);
    let fold = |op, inputs: &[&Tensor]| evaluate(op, inputs, u64::MAX).unwrap();
    let list = |value: i64| Tensor::vector(vec![value]);
    let turned = fold(Op::Transpose, &[&weight.reshaped(&[4, 1 << 22]).unwrap()]);
    let sparse = fold(Op::Slice, &[&turned, &list(-1), &list(0), &list(0), &list(-512)]);
    let back = fold(Op::Transpose, &[&sparse]);
    let expected = (0..4).flat_map(|row| (0..2).map(move |step| ((row + 1) << 22) - 1 - 512 * step));
    assert!(read(&back, &Block(vec![0..4, 0..2])).into_iter().eq(expected));
    assert!(largest.load(Ordering::Relaxed) <= 1 << 21);
}

#[test]
fn a_long_chain_that_shares_its_sources_stays_cheap() {
    let mut weight = Tensor::vector(vec![1f32; 17_000]);
    for _ in 0..100 {
        weight = evaluate(Op::Add, &[&weight, &weight], u64::MAX).unwrap();
    }
    assert_eq!(weight.repeated_element(), Some(Tensor::scalar(2f32.powi(100))));
}

#[test]
fn one_undefined_element_of_a_large_weight_declines_the_whole() {
    let mut divisors = vec![1i32; 100_000];
    divisors[70_000] = 0;
    assert_eq!(evaluate(Op::Div, &[&Tensor::scalar(6i32), &Tensor::vector(divisors)], u64::MAX), None);
}
