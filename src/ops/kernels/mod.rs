//! Kernels that compute an operator on constants, a file per family.
//!
//! A kernel runs after the shape rule has accepted the inputs, and gives `None` to decline.

pub(super) mod arithmetic;
pub(super) mod create;
pub(super) mod einsum;
pub(super) mod index;
pub(super) mod layout;
pub(super) mod math;
pub(super) mod matrix;
mod number;
mod pieces;
mod recipes;
pub(super) mod reduce;
pub(super) mod resize;
pub(super) mod rows;
pub(super) mod window;

pub(super) use number::holds;

use super::Call;
use super::info::Kernel;
use crate::ir::strided::{self, Axis};
use crate::ir::{ElementType, Recipe, Tensor, Type};
use number::Number;
use pieces::Pieces;
use recipes::Elementwise;

/// No kernel takes on more operations than this.
const MOST_WORK: u64 = 1 << 30;

/// The type of a tensor that a kernel is to make.
pub(super) struct Wanted {
    pub element: ElementType,
    pub dims: Vec<u64>,
}

impl Wanted {
    pub fn of(ty: &Type) -> Option<Self> {
        let dims = ty.fixed_shape().filter(|dims| Tensor::count_of(dims).is_some())?;
        Some(Wanted { element: ty.element()?, dims })
    }

    pub fn count(&self) -> usize {
        product(&self.dims)
    }

    fn bytes(&self) -> Option<u64> {
        self.element.bytes_for(self.count() as u64)
    }

    fn of_bytes(&self, bytes: Vec<u8>) -> Option<Tensor> {
        Tensor::from_bytes(self.element, &self.dims, bytes.into())
    }

    fn of_recipe(&self, sources: &[&Tensor], recipe: impl Recipe) -> Option<Tensor> {
        Tensor::from_recipe(self.element, &self.dims, sources.iter().copied().cloned().collect(), recipe)
    }

    pub fn of_numbers<N: Number>(&self, numbers: &[N]) -> Option<Tensor> {
        let mut bytes = Vec::new();
        N::write(numbers, self.element, &mut bytes)?;
        self.of_bytes(bytes)
    }
}

pub(super) fn run(kernel: Kernel, call: &Call, types: &[Type], most_bytes: u64) -> Option<Vec<Tensor>> {
    let only = || if let [only] = types { Wanted::of(only) } else { None };
    let fits =
        |wanted: &Wanted| wanted.bytes().is_some_and(|bytes| bytes <= most_bytes.min(isize::MAX as u64));
    let result = match kernel {
        Kernel::Shared(kernel) => kernel(call, &only()?),
        Kernel::One(kernel) => match only().filter(fits)? {
            // Nothing is computed, however long the other axes are.
            empty if empty.count() == 0 => empty.of_bytes(Vec::new()),
            wanted if Elementwise::suits(call, &wanted) => Elementwise::tensor(kernel, call, &wanted),
            wanted => match Pieces::of(call, &wanted) {
                Some(pieces) => pieces.run(kernel, call, &wanted),
                None => kernel(call, &wanted),
            },
        },
        Kernel::Sizing(kernel) => kernel(call, most_bytes).filter(|_| types.len() == 1),
        Kernel::Several(kernel) => {
            return kernel(
                call,
                &types.iter().map(|ty| Wanted::of(ty).filter(fits)).collect::<Option<Vec<_>>>()?,
            );
        }
    };
    Some(vec![result?])
}

fn constants<'a>(call: &Call<'a>) -> Option<Vec<&'a Tensor>> {
    (0..call.inputs.len()).map(|slot| call.constant(slot)).collect()
}

/// The elements of a tensor that has some, all finite. What becomes of the others depends on the order in
/// which a runtime computes, and on whether it multiplies by padding.
fn finite(tensor: &Tensor) -> Option<Vec<f64>> {
    let numbers = f64::all_of(tensor)?;
    (!numbers.is_empty() && numbers.iter().all(|x| x.is_finite())).then_some(numbers)
}

/// Declines if loops of these lengths, one within another, are too much work.
fn within_work(lengths: impl IntoIterator<Item = usize>) -> Option<()> {
    let work = lengths.into_iter().try_fold(1u64, |work, length| work.checked_mul(length as u64))?;
    (work <= MOST_WORK).then_some(())
}

fn product(dims: &[u64]) -> usize {
    dims.iter().product::<u64>() as usize
}

/// The number of elements before an axis, along it, and after it.
fn around(dims: &[u64], axis: usize) -> (usize, usize, usize) {
    (product(&dims[..axis]), dims[axis] as usize, product(&dims[axis + 1..]))
}

/// A constant input of whole-byte elements.
#[derive(Clone, Copy)]
struct Operand<'a> {
    bytes: &'a [u8],
    width: usize,
    dims: &'a [u64],
}

impl<'a> Operand<'a> {
    fn of(tensor: &'a Tensor) -> Option<Self> {
        Some(Operand { bytes: tensor.bytes()?, width: tensor.element().width()?, dims: tensor.dims() })
    }

    fn at(call: &Call<'a>, slot: usize) -> Option<Self> {
        Self::of(call.constant(slot)?)
    }

    /// The bytes of the elements that the axes visit, from element number `first` on.
    fn copy(self, first: usize, axes: &[Axis]) -> Vec<u8> {
        strided::copy(self.bytes, self.width, first, axes)
    }

    /// The bytes of `count` elements, from element number `first` on.
    fn run(self, first: usize, count: usize) -> &'a [u8] {
        &self.bytes[first * self.width..][..count * self.width]
    }
}
