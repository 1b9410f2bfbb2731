//! Adds data-movement nodes to a patch, in the form that the graph's opset wants.

use super::{NodeRef, Patch, Wire};
use crate::ir::{Attributes, NodeSpec, Op};
use crate::ops::flat_pads;

/// One axis of a `Slice` to emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Patch {
    /// A step other than 1 needs opset 10.
    pub(crate) fn slice(&mut self, data: Wire, cuts: &[Cut]) -> Wire {
        let column = |pick: fn(&Cut) -> i64| cuts.iter().map(pick).collect::<Vec<_>>();
        let mut lists = vec![
            ("starts", column(|cut| cut.start)),
            ("ends", column(|cut| cut.end)),
            ("axes", column(|cut| cut.axis as i64)),
        ];
        if cuts.iter().any(|cut| cut.step != 1) {
            debug_assert!(self.opset >= 10);
            lists.push(("steps", column(|cut| cut.step)));
        }
        self.with_lists(Op::Slice, data, lists, 10).output(0)
    }

    /// Pads with zeros: the amounts before and after each axis.
    pub(crate) fn pad(&mut self, data: Wire, amounts: &[(i64, i64)]) -> Wire {
        self.with_lists(Op::Pad, data, vec![("pads", flat_pads(amounts))], 11).output(0)
    }

    pub(crate) fn concat(&mut self, parts: impl IntoIterator<Item = Wire>, axis: usize) -> Wire {
        self.add(Op::Concat, parts, Attributes::default().with("axis", axis as i64))
    }

    /// The node has an output for each size.
    pub(crate) fn split(&mut self, data: Wire, axis: usize, sizes: &[i64]) -> NodeRef {
        let node = self.with_lists(Op::Split, data, vec![("split", sizes.to_vec())], 13);
        self.set_attribute(node, "axis", axis as i64);
        self.set_output_count(node, sizes.len());
        node
    }

    pub(crate) fn squeeze(&mut self, data: Wire, axes: &[usize]) -> Wire {
        self.with_lists(Op::Squeeze, data, vec![("axes", signed(axes))], 13).output(0)
    }

    pub(crate) fn unsqueeze(&mut self, data: Wire, axes: &[usize]) -> Wire {
        self.with_lists(Op::Unsqueeze, data, vec![("axes", signed(axes))], 13).output(0)
    }

    /// In `target`, 0 copies the input's dimension and -1 takes what is left.
    pub(crate) fn reshape(&mut self, data: Wire, target: &[i64]) -> Wire {
        let target = self.add_ints(target);
        self.add(Op::Reshape, [data, target], Attributes::default())
    }

    pub(crate) fn transpose(&mut self, data: Wire, permutation: &[usize]) -> Wire {
        self.add(Op::Transpose, [data], Attributes::default().with("perm", signed(permutation)))
    }

    /// A node whose integer lists are attributes before the opset `inputs_since`, and inputs from then on.
    fn with_lists(&mut self, op: Op, data: Wire, lists: Vec<(&str, Vec<i64>)>, inputs_since: i64) -> NodeRef {
        let (mut attributes, mut inputs) = (Attributes::default(), vec![Some(data)]);
        for (name, list) in lists {
            if self.opset < inputs_since {
                attributes.set(name, list);
            } else {
                inputs.push(Some(self.add_ints(list)));
            }
        }
        self.add_spec(NodeSpec::new(op, attributes), inputs)
    }
}

fn signed(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}
