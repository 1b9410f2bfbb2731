//! What kernels make of large weights: recipes, which are computed block by block when the model is saved.

use std::io;

use bytes::Bytes;

use super::Wanted;
use crate::ir::strided::{self, Axis, row_major};
use crate::ir::{Attributes, Block, ElementType, Facts, Op, Recipe, Tensor};
use crate::ops::{Call, is_elementwise};
use crate::parallel;

fn width_of(source: &Tensor) -> io::Result<usize> {
    source.element().width().ok_or_else(|| io::ErrorKind::Unsupported.into())
}

/// For each axis, the axis of the source that it is.
pub(super) struct Transposed(pub Vec<usize>);

impl Recipe for Transposed {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let mut wanted = block.clone();
        for (range, &axis) in block.0.iter().zip(&self.0) {
            wanted.0[axis] = range.clone();
        }
        let stored = row_major(&wanted.dims());
        let axes: Vec<Axis> = self.0.iter().map(|&axis| stored[axis]).collect();
        Ok(strided::view(&sources[0].read(&wanted)?, width_of(&sources[0])?, 0, &axes))
    }

    fn transposes(&self) -> bool {
        true
    }
}

/// For each axis, the first index that is taken and the step to the next.
pub(super) struct Sliced(pub Vec<(usize, isize)>);

impl Sliced {
    /// Takes every index of every axis but one.
    pub fn along(axis: usize, rank: usize, first: usize, step: isize) -> Self {
        Sliced((0..rank).map(|other| if other == axis { (first, step) } else { (0, 1) }).collect())
    }
}

impl Recipe for Sliced {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let spans = block.0.iter().zip(&self.0).map(|(range, &(first, step))| {
            let [from, to] =
                [range.start, range.end - 1].map(|index| first.wrapping_add_signed(index as isize * step));
            from.min(to)..from.max(to) + 1
        });
        let cover = Block(spans.collect());
        let skipping = (0..block.0.len()).find(|&axis| cover.0[axis].len() > block.0[axis].len());
        if let Some(axis) = skipping
            && block.is_dwarfed_by(&cover)
        {
            return block.by_halves(axis, |half| self.compute(sources, half));
        }
        let (mut first, mut axes) = (0, row_major(&cover.dims()));
        for ((axis, range), &(_, step)) in axes.iter_mut().zip(&block.0).zip(&self.0) {
            if step < 0 {
                first += (axis.length - 1) * axis.stride as usize;
            }
            *axis = Axis { length: range.len(), stride: axis.stride * step };
        }
        Ok(strided::view(&sources[0].read(&cover)?, width_of(&sources[0])?, first, &axes))
    }
}

/// The sources side by side along an axis.
pub(super) struct Joined(pub usize);

impl Recipe for Joined {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let (axis, mut parts, mut start) = (self.0, Vec::new(), 0);
        for source in sources {
            let end = start + source.dims()[axis] as usize;
            let (from, to) = (block.0[axis].start.max(start), block.0[axis].end.min(end));
            if from < to {
                parts.push(source.read(&block.with(axis, from - start..to - start))?);
            }
            start = end;
        }
        Ok(block.join(axis, parts))
    }
}

type Kernel = fn(&Call, &Wanted) -> Option<Tensor>;

/// An elementwise operator. A block of its result is its kernel's result for the same block of its inputs.
pub(super) struct Elementwise {
    kernel: Kernel,
    op: Op,
    opset: i64,
    attributes: Attributes,
    /// For each input slot, whether it has a source.
    is_given: Vec<bool>,
    element: ElementType,
}

impl Elementwise {
    /// The inputs whose elements count. The second input of a `CastLike` lends only its type.
    fn inputs<'a, 'c>(call: &'c Call<'a>) -> &'c [Option<&'a Facts>] {
        if call.op == Op::CastLike { &call.inputs[..1] } else { &call.inputs }
    }

    pub fn suits(call: &Call, wanted: &Wanted) -> bool {
        let is_large = |input: &&Facts| input.constant().is_some_and(Tensor::is_large);
        match call.op {
            // A cast to the same type shares its input.
            Op::Cast | Op::CastLike if call.element(0) == Some(wanted.element) => false,
            op => {
                (op == Op::CastLike || is_elementwise(op))
                    && Self::inputs(call).iter().flatten().any(is_large)
            }
        }
    }

    pub fn tensor(kernel: Kernel, call: &Call, wanted: &Wanted) -> Option<Tensor> {
        let inputs = Self::inputs(call);
        let sources: Vec<Tensor> =
            inputs.iter().flatten().map(|input| input.constant().cloned()).collect::<Option<_>>()?;
        for source in &sources {
            source.element().width()?;
            strided::broadcast(source.dims(), &wanted.dims)?;
        }
        let recipe = Elementwise {
            kernel,
            op: call.op,
            opset: call.opset,
            attributes: call.attributes.clone(),
            is_given: inputs.iter().map(Option::is_some).collect(),
            element: wanted.element,
        };
        let result = Tensor::from_recipe(wanted.element, &wanted.dims, sources, recipe)?;
        // A kernel that declines must do so now. Only an integer result can fail for some elements alone.
        let trials = match wanted.element.is_integer() {
            true => result.blocks().iter().collect(),
            false => result.samples(),
        };
        parallel::in_order(trials.len(), |number| result.read(&trials[number]).map(drop), Ok).ok()?;
        Some(result)
    }
}

impl Recipe for Elementwise {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let declined = || io::Error::other(format!("a folded {} has no result", self.op.name()));
        let mut operands = Vec::new();
        for source in sources {
            let ranges = block.0[block.0.len() - source.dims().len()..].iter().zip(source.dims());
            let part =
                Block(ranges.map(|(range, &size)| if size == 1 { 0..1 } else { range.clone() }).collect());
            let operand = Tensor::from_bytes(source.element(), &part.dims(), source.read(&part)?);
            operands.push(Facts::from(operand.ok_or_else(declined)?));
        }
        let mut operands = operands.iter();
        let call = Call {
            op: self.op,
            foreign: None,
            opset: self.opset,
            attributes: &self.attributes,
            inputs: self
                .is_given
                .iter()
                .map(|&is_given| if is_given { operands.next() } else { None })
                .collect(),
            output_count: 1,
        };
        let result = (self.kernel)(&call, &Wanted { element: self.element, dims: block.dims() });
        result.ok_or_else(declined)?.read(&Block::whole(&block.dims()))
    }
}
