//! Operators whose form changed over the opsets, each as one type that reads any version and spells any version.
//!
//! ```text
//! opset 11   ReduceSum<axes = [-1]>(x)   read                                  spell   opset 11 or 13,
//!                                        ---->  Reduce { axes: [2], .. }  ---->        or a `Lack`
//! opset 13   ReduceSum(x, axes)
//! ```
//!
//! Where an operand stands comes from the schemas, so opset numbers appear only where a meaning changed.

mod axes;
mod clip;
mod operands;
mod pad;
mod resize;
mod slice;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use axes::{Reduce, Softmax, Squeeze, Unsqueeze};
pub(crate) use clip::Clip;
pub(crate) use operands::{axis_in, flat_pads};
pub(crate) use pad::{Fill, Pad};
pub(crate) use resize::{Extent, Resize};
pub(crate) use slice::{Slice, SliceAxis, SliceRange, Split};
pub(crate) use window::{Window, WindowAxis};

use super::schema::Schema;
use super::{Call, Lack};
use crate::ir::{Attribute, Attributes, Dim, Node, Op, Tensor};

/// All of a node but its data, which is input 0.
pub(crate) trait Form: Sized {
    const OPS: &[Op];

    /// [`Form::read`], for a call of one of [`Form::OPS`].
    fn parse(call: &Call) -> Option<Self>;

    fn spell(&self, opset: i64) -> Result<Spelling, Lack>;

    /// `None` for another operator, and where the operands are not known before the run or not valid.
    fn read(call: &Call) -> Option<Self> {
        if Self::OPS.contains(&call.op) { Self::parse(call) } else { None }
    }

    fn of(node: Node) -> Option<Self> {
        if Self::OPS.contains(&node.op()) { Self::parse(&Call::of(node)) } else { None }
    }
}

/// A form as one opset writes it.
pub(crate) struct Spelling {
    pub op: Op,
    schema: &'static Schema,
    pub attributes: Attributes,
    /// The constant inputs, with their slots.
    pub constants: Vec<(usize, Tensor)>,
    pub output_count: usize,
}

impl Spelling {
    fn new(op: Op, opset: i64) -> Result<Self, Lack> {
        let schema = Schema::of(op, opset).ok_or(Lack::Operator(op))?;
        Ok(Spelling { op, schema, attributes: Attributes::default(), constants: Vec::new(), output_count: 1 })
    }

    /// Writes an operand as an input if the opset has that, or else as an attribute.
    fn set(&mut self, name: &str, input: Tensor, attribute: impl Into<Attribute>) -> Result<(), Lack> {
        match self.schema.slot_named(name) {
            Some(slot) => self.constants.push((slot, input)),
            None if self.schema.has_attribute(name) => self.attributes.set(name, attribute),
            None => return Err(Lack::Operand(self.op, name.into())),
        }
        Ok(())
    }

    fn set_ints(&mut self, name: &str, values: Vec<i64>) -> Result<(), Lack> {
        self.set(name, Tensor::vector(values.clone()), values)
    }

    fn set_axes(&mut self, axes: impl IntoIterator<Item = usize>) -> Result<(), Lack> {
        self.set_ints("axes", axes.into_iter().map(|axis| axis as i64).collect())
    }

    fn set_sizes<'a>(&mut self, name: &str, sizes: impl IntoIterator<Item = &'a Dim>) -> Result<(), Lack> {
        let numbers: Option<Vec<i64>> = sizes.into_iter().map(Dim::known).collect();
        self.set_ints(name, numbers.ok_or(NOT_FIXED)?)
    }
}

const NOT_FIXED: Lack = Lack::Spelling("an operand is known only at run time");

/// Whether a `Sum`, `Mean`, `Min` or `Max` broadcasts its inputs, which must otherwise have one shape.
pub(crate) fn variadics_broadcast(node: Node) -> bool {
    node.opset() >= 8
}
