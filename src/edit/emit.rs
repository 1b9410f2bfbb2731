//! Adds operators to a patch in the form that the graph's opset wants.

use super::{NodeRef, Patch, Wire};
use crate::ir::{Attributes, ElementType, Node, NodeSpec, Op};
use crate::ops::SliceAxis;
use crate::ops::forms::{Form, Pad, Slice, Split, Squeeze, Unsqueeze};

/// One axis of a `Slice` to emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Cut {
    /// `None` unless the limits are known before the run.
    pub fn of(slice: &SliceAxis) -> Option<Cut> {
        Some(Cut { axis: slice.axis, start: slice.start.known()?, end: slice.end.known()?, step: slice.step })
    }
}

impl From<Cut> for SliceAxis {
    fn from(Cut { axis, start, end, step }: Cut) -> Self {
        SliceAxis { axis, start: start.into(), end: end.into(), step }
    }
}

impl Patch {
    /// Adds the form as a node that reads `data`. If the opset cannot spell it, the editor refuses the patch.
    pub(crate) fn spell(&mut self, form: &impl Form, data: impl Into<Wire>) -> NodeRef {
        let data = Some(data.into());
        let spelling = match form.spell(self.opset) {
            Ok(spelling) => spelling,
            Err(lack) => {
                self.unspelled.get_or_insert(lack);
                return self.add_spec(NodeSpec::new(Op::Identity, Attributes::default()), [data]);
            }
        };
        let node = self.add_spec(NodeSpec::new(spelling.op, spelling.attributes), [data]);
        for (slot, tensor) in spelling.constants {
            let constant = self.add_constant(tensor);
            self.connect(constant, node, slot);
        }
        self.set_output_count(node, spelling.output_count);
        node
    }

    /// Replaces a node by the form, which takes over its name and notes.
    pub(crate) fn respell(&mut self, node: Node, form: &impl Form, data: Wire) -> NodeRef {
        self.replace(node);
        let new = self.spell(form, data);
        self.configure(new, |new| {
            (new.spec.name, new.spec.notes) = (node.name().clone(), node.spec().notes.clone())
        });
        new
    }

    pub(crate) fn slice(&mut self, data: Wire, cuts: &[Cut]) -> Wire {
        self.spell(&Slice { axes: cuts.iter().copied().map(SliceAxis::from).collect() }, data).output(0)
    }

    /// Pads with zeros: the amounts before and after each axis.
    pub(crate) fn pad(&mut self, data: Wire, amounts: &[(i64, i64)]) -> Wire {
        self.spell(&Pad::with_zeros(amounts), data).output(0)
    }

    pub(crate) fn cast(&mut self, data: Wire, to: ElementType) -> Wire {
        self.add(Op::Cast, [data], Attributes::default().with("to", to.code()))
    }

    pub(crate) fn concat(&mut self, parts: impl IntoIterator<Item = Wire>, axis: usize) -> Wire {
        self.add(Op::Concat, parts, Attributes::default().with("axis", axis as i64))
    }

    /// The node has an output for each size.
    pub(crate) fn split(&mut self, data: Wire, axis: usize, sizes: &[i64]) -> NodeRef {
        self.spell(&Split { axis, sizes: sizes.iter().map(|&size| size.into()).collect() }, data)
    }

    pub(crate) fn squeeze(&mut self, data: Wire, axes: &[usize]) -> Wire {
        self.spell(&Squeeze { axes: axes.to_vec() }, data).output(0)
    }

    pub(crate) fn unsqueeze(&mut self, data: Wire, axes: &[usize]) -> Wire {
        self.spell(&Unsqueeze { axes: axes.to_vec() }, data).output(0)
    }

    /// In `target`, 0 copies the input's dimension and -1 takes what is left.
    pub(crate) fn reshape(&mut self, data: Wire, target: &[i64]) -> Wire {
        let target = self.add_ints(target);
        self.add(Op::Reshape, [data, target], Attributes::default())
    }

    /// Adds no node for the order that the axes have.
    pub(crate) fn transpose(&mut self, data: Wire, order: &[usize]) -> Wire {
        if order.is_sorted() {
            return data;
        }
        let order: Vec<i64> = order.iter().map(|&axis| axis as i64).collect();
        self.add(Op::Transpose, [data], Attributes::default().with("perm", order))
    }
}
