//! Keeps quantized groups in one piece, so that runtimes still fuse them.
//!
//! ```text
//! int8 --> DequantizeLinear --> Conv --> QuantizeLinear --> int8      pieces are cut and joined only as int8
//! ```

use super::region::Region;
use crate::analysis::footprint::is_narrow_matrix;
use crate::ir::{Model, Node, Op, Value};

/// The `DequantizeLinear` that gives the value.
pub(super) fn dequantizer(value: Value<'_>) -> Option<Node<'_>> {
    value.produced_by(Op::DequantizeLinear)
}

/// Whether the value lies inside a group: it is computed from dequantized values, and quantized again.
pub(super) fn is_quantized(value: Value) -> bool {
    let is_dequantized = |input: Value| dequantizer(input).is_some();
    value.producer().is_some_and(|node| node.inputs().flatten().any(is_dequantized))
        && value.readers().any(|reader| reader.op() == Op::QuantizeLinear)
}

/// Whether runtimes multiply floats by the codes of some matrix.
pub(super) fn has_narrow_product(model: &Model) -> bool {
    let takes_floats = |product: Node| product.input(0).and_then(dequantizer).is_none();
    model.all_nodes().any(|node| is_narrow_matrix(node) && node.successors().all(takes_floats))
}

/// Whether a member belongs to a group that the region holds only a part of.
pub(super) fn is_torn(region: &Region, step: usize) -> bool {
    let node = region.profile.steps[step].node;
    let is_inside_a_group = |value: Value| is_quantized(value) || dequantizer(value).is_some();
    let leaves = |output: Value| is_inside_a_group(output) && region.is_read_outside(output);
    let enters = |(slot, input): (usize, Option<Value>)| {
        let Some(producer) = input.filter(|&input| is_inside_a_group(input)).and_then(Value::producer) else {
            return false;
        };
        !region.has(producer) && region.is_cut(step, slot)
    };
    node.outputs().flatten().any(leaves) || node.inputs().enumerate().any(enters)
}
