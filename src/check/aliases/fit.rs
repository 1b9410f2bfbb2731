//! The checker's own proof that a result can be written over an operand, element for element.

use crate::ir::{Dim, Node, Op, Value};
use crate::ops::{self, AliasRule};

pub(super) fn covers_operand(node: Node, slot: usize) -> bool {
    let (Some(target), Some(result)) = (node.input(slot), node.output(0)) else { return false };
    let has_same_count = match ops::alias_rule(node.op()) {
        AliasRule::OverwritesFirst => slot == 0 && !differ_in_count(target, result),
        AliasRule::OverwritesAny => agree_in_count(target, result) || is_never_repeated(node, target),
        _ => false,
    };
    has_same_count && has_same_width(node, slot, target, result)
}

fn agree_in_count(target: Value, result: Value) -> bool {
    let (Some(own), Some(written)) = (target.shape(), result.shape()) else { return false };
    own == written || Dim::product(own) == Dim::product(written)
}

fn differ_in_count(target: Value, result: Value) -> bool {
    let count = |value: Value| value.ty().count()?.size();
    count(target).zip(count(result)).is_some_and(|(own, written)| own != written)
}

/// Whether broadcasting leaves the target as it is: each size of each other operand is 1 or the target's own.
fn is_never_repeated(node: Node, target: Value) -> bool {
    let own = target.shape().unwrap_or_default();
    node.inputs().flatten().filter(|&other| other != target).all(|other| {
        let Some(shape) = other.shape() else { return false };
        let facing = own.iter().rev().map(Some).chain(std::iter::repeat(None));
        shape.iter().rev().zip(facing).all(|(size, facing)| *size == 1 || Some(size) == facing)
    })
}

fn has_same_width(node: Node, slot: usize, target: Value, result: Value) -> bool {
    use Op::*;
    if let (Some(own), Some(written)) = (target.element(), result.element()) {
        return own.width().is_some_and(|width| written.width() == Some(width));
    }
    // Without types, only an operator that gives its operand's type and takes no strings is safe.
    match node.op() {
        Cast | CastLike | QuantizeLinear | DequantizeLinear | RMSNormalization | IsInf | IsNaN => false,
        Equal | Greater | GreaterOrEqual | Less | LessOrEqual => false,
        Scatter | ScatterElements | ScatterND | TensorScatter | Trilu | Where => false,
        Pow => slot == 0,
        _ => true,
    }
}
