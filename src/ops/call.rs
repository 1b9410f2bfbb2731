//! An operator applied to inputs, apart from any graph.

use smallvec::SmallVec;

use crate::ir::{Attributes, Dim, ElementType, Facts, ForeignOp, Node, Op, Tensor, Value};

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub op: Op,
    pub foreign: Option<&'a ForeignOp>,
    pub opset: i64,
    pub attributes: &'a Attributes,
    /// `None` where an input is omitted.
    pub inputs: SmallVec<[Option<&'a Facts>; 5]>,
    /// The number of output slots, omitted ones included.
    pub output_count: usize,
}

impl<'a> Call<'a> {
    pub fn of(node: Node<'a>) -> Self {
        Call {
            op: node.op(),
            foreign: node.foreign(),
            opset: node.opset(),
            attributes: node.attributes(),
            inputs: node.inputs().map(|input| input.map(Value::facts)).collect(),
            output_count: node.outputs().len(),
        }
    }

    /// The same operator on other inputs.
    pub fn with_inputs<'b>(&'b self, inputs: impl IntoIterator<Item = Option<&'b Facts>>) -> Call<'b> {
        let Call { op, foreign, opset, attributes, output_count, .. } = *self;
        Call { op, foreign, opset, attributes, output_count, inputs: inputs.into_iter().collect() }
    }

    pub fn input(&self, slot: usize) -> Option<&'a Facts> {
        *self.inputs.get(slot)?
    }

    pub fn element(&self, slot: usize) -> Option<ElementType> {
        self.input(slot)?.ty.element()
    }

    pub fn shape(&self, slot: usize) -> Option<&'a [Dim]> {
        self.input(slot)?.ty.shape()
    }

    pub fn constant(&self, slot: usize) -> Option<&'a Tensor> {
        self.input(slot)?.constant()
    }

    /// The integer attribute of this name.
    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attributes.int(name).unwrap_or(default)
    }

    /// Whether the integer attribute of this name, 0 by default, is set.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }
}
