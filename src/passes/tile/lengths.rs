//! The length of each open axis as a formula over earlier values, so that it is known without the value.
//!
//! A length is traced through the axis maps to where it comes from. It is never taken from another input that
//! merely uses the same name.

use rustc_hash::FxHashMap;

use super::integer::Int;
use crate::ir::{Dim, Node, Op, Symbol, Value, ValueId};
use crate::ops::tiling::sliding;
use crate::ops::{self, Follows};

/// How many operators a formula may pass that change the length. It keeps formulas shallow.
const MOST_CHANGES: usize = 256;

#[derive(Default)]
pub(super) struct Lengths {
    of_axes: FxHashMap<(ValueId, usize), Traced>,
    /// The first that was traced all the way to the inputs, for each size.
    of_sizes: Vec<(Dim, Traced)>,
}

#[derive(Clone)]
pub(super) struct Traced {
    pub length: Int,
    /// The last step whose output the formula asks for its shape.
    pub last_step: Option<usize>,
    changes: usize,
}

impl Lengths {
    /// `order` has the nodes of one graph.
    pub fn of<'m>(order: impl Iterator<Item = Node<'m>>) -> Lengths {
        let mut lengths = Lengths::default();
        for (step, node) in order.enumerate() {
            for output in node.outputs().flatten() {
                let shape = output.shape().unwrap_or_default();
                for axis in (0..shape.len()).filter(|&axis| shape[axis].known().is_none()) {
                    let own =
                        Traced { length: Int::Size(output.id(), axis), last_step: Some(step), changes: 0 };
                    let traced = lengths.trace(node, output, axis).filter(|it| it.changes <= MOST_CHANGES);
                    if let Some(traced) = traced.as_ref().filter(|traced| traced.last_step.is_none())
                        && lengths.of_sizes.len() < MOST_CHANGES
                        && lengths.of_size(&shape[axis]).is_none()
                    {
                        lengths.of_sizes.push((shape[axis].clone(), traced.clone()));
                    }
                    lengths.of_axes.insert((output.id(), axis), traced.unwrap_or(own));
                }
            }
        }
        lengths
    }

    pub fn get(&self, value: Value, axis: usize) -> Traced {
        let at_hand = |length| Traced { length, last_step: None, changes: 0 };
        match value.shape().and_then(|shape| shape.get(axis)?.known()) {
            Some(fixed) => at_hand(Int::Fixed(fixed)),
            None => {
                self.of_axes.get(&(value.id(), axis)).cloned().unwrap_or(at_hand(Int::Size(value.id(), axis)))
            }
        }
    }

    fn of_size(&self, size: &Dim) -> Option<&Traced> {
        self.of_sizes.iter().find(|known| known.0 == *size).map(|known| &known.1)
    }

    fn trace(&self, node: Node, output: Value, axis: usize) -> Option<Traced> {
        let map = ops::follows(output, axis).ok();
        let mut followed: Vec<(Value, usize)> = Vec::new();
        for (input, follows) in node.inputs().zip(map.iter().flatten()) {
            if !matches!(follows, Follows::Broadcast(_)) {
                followed.extend(input.zip(follows.axis()));
            }
        }
        let size = output.shape()?.get(axis)?;
        let has_the_size =
            |&(input, axis): &(Value, usize)| input.shape().and_then(|it| it.get(axis)) == Some(size);
        if let Some((input, axis)) = followed.iter().copied().find(has_the_size) {
            return Some(self.get(input, axis));
        }
        let parts = followed.iter().map(|&(input, axis)| self.get(input, axis));
        if node.op() == Op::Concat
            && node.attributes().int("axis").and_then(|it| ops::axis_in(it, output.rank()?)) == Some(axis)
        {
            return parts.reduce(|a, b| a.combined(&b, &a.length + &b.length));
        }
        if let Some(sliding) = sliding(node, axis).ok().filter(|sliding| sliding.slack == 0) {
            let longest = parts.reduce(|a, b| a.combined(&b, a.length.max(&b.length)))?;
            let length = longest.length.through(sliding.length);
            // A `Slice` may drop more than there is.
            return Some(
                longest.combined(&longest, if node.op() == Op::Slice { length.max(0) } else { length }),
            );
        }
        // A size that an operand gives, such as a `Reshape`'s target, may follow from those of the model's inputs.
        let only_holder = |size: &Dim| {
            let inputs = node.model().main().inputs();
            let axes = inputs.flat_map(|input| (0..input.rank().unwrap_or(0)).map(move |axis| (input, axis)));
            let mut holders = axes.filter(|(input, axis)| input.shape().is_some_and(|it| it[*axis] == *size));
            let (input, axis) = holders.next()?;
            holders.next().is_none().then(|| self.get(input, axis).length)
        };
        let of_symbol = |symbol: &Symbol| only_holder(&symbol.clone().into());
        let length = only_holder(size).or_else(|| size.compute(&of_symbol, &Int::apply))?;
        // An earlier axis knows better what a pool makes of an input that is shorter than its window.
        let earlier = self.of_size(size).filter(|_| size.symbol().is_none());
        Some(earlier.cloned().unwrap_or(Traced { length, last_step: None, changes: 0 }))
    }
}

impl Traced {
    fn combined(&self, other: &Traced, length: Int) -> Traced {
        let changes = self.changes.max(other.changes) + 1;
        Traced { length, last_step: self.last_step.max(other.last_step), changes }
    }
}
