//! The one node, or none, that rearranges a tensor in a given way.

use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::{Call, Target};

/// The operators that may do no more than change a shape.
pub(crate) const RESHAPING: &[Op] = &[Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze, Op::Transpose];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Move {
    Nothing,
    Transpose(Vec<usize>),
    Squeeze(Vec<usize>),
    Unsqueeze(Vec<usize>),
    /// In the target, 0 copies the input's size and -1 takes what is left.
    Reshape(Vec<i64>),
}

impl Move {
    pub fn transposing(order: Vec<usize>) -> Move {
        if order.is_sorted() { Move::Nothing } else { Move::Transpose(order) }
    }

    /// Gives a tensor the shape `to`, with no operand that is computed at run time.
    pub fn reshaping(from: Option<&[Dim]>, to: &[Dim]) -> Option<Move> {
        if from == Some(to) {
            return Some(Move::Nothing);
        }
        let unsqueeze = from.and_then(|from| extra_axes(to, from)).map(Move::Unsqueeze);
        let squeeze = || from.and_then(|from| extra_axes(from, to)).map(Move::Squeeze);
        unsqueeze.or_else(squeeze).or_else(|| fixed_target(from, to).map(Move::Reshape))
    }

    /// The same for a value, whose type may have a `Reshape` and no `Squeeze` or `Unsqueeze`.
    pub fn reshaping_value(value: Value, to: &[Dim]) -> Option<Move> {
        let target = Target::of(value.graph());
        match Move::reshaping(value.shape(), to)? {
            Move::Squeeze(_) | Move::Unsqueeze(_) if !target.takes(Op::Squeeze, value) => {
                fixed_target(value.shape(), to).map(Move::Reshape)
            }
            found => Some(found),
        }
    }

    pub fn node_count(&self) -> usize {
        usize::from(*self != Move::Nothing)
    }

    pub fn emit(&self, patch: &mut Patch, data: impl Into<Wire>) -> Wire {
        let data = data.into();
        match self {
            Move::Nothing => data,
            Move::Transpose(order) => patch.transpose(data, order),
            Move::Squeeze(axes) => patch.squeeze(data, axes),
            Move::Unsqueeze(axes) => patch.unsqueeze(data, axes),
            Move::Reshape(target) => patch.reshape(data, target),
        }
    }
}

/// Whether the node gives the elements of its input in their order.
pub(crate) fn is_reshaping(node: Node) -> bool {
    let keeps_order = || {
        let (order, shape) = (Call::of(node).permutation()?, node.input(0)?.shape()?);
        Some(order.into_iter().filter(|&axis| shape[axis] != 1).is_sorted())
    };
    RESHAPING.contains(&node.op()) && (node.op() != Op::Transpose || keeps_order() == Some(true))
}

/// The items in this order. For two orders, it is the one that does both.
pub(crate) fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| items[axis].clone()).collect()
}

/// The order that undoes this one.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<usize> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    inverse
}

/// The axes of size 1 that `long` has more than `short`, if that is all that differs.
fn extra_axes(long: &[Dim], short: &[Dim]) -> Option<Vec<usize>> {
    let mut rest = short.iter().peekable();
    let extra: Vec<usize> = (0..long.len()).filter(|&axis| rest.next_if_eq(&&long[axis]).is_none()).collect();
    (rest.next().is_none() && extra.iter().all(|&axis| long[axis] == 1)).then_some(extra)
}

/// A -1 has no answer beside a size of 0, so no such size may be possible.
fn fixed_target(from: Option<&[Dim]>, to: &[Dim]) -> Option<Vec<i64>> {
    let entry = |(axis, dim): (usize, &Dim)| match dim.known() {
        Some(size @ 1..) => size,
        _ if from.and_then(|from| from.get(axis)) == Some(dim) => 0,
        _ => -1,
    };
    let target: Vec<i64> = to.iter().enumerate().map(entry).collect();
    let others_are_positive = || target.iter().zip(to).all(|(&entry, dim)| entry == -1 || dim.is_at_least(1));
    match target.iter().filter(|&&entry| entry == -1).count() {
        0 => Some(target),
        1 if others_are_positive() => Some(target),
        _ => None,
    }
}
