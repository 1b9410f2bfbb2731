//! Finds a node whose constants still hold an input's old size, by comparing two copies of one model that
//! differ in the sizes of their inputs.
//!
//! Such a node need not fail. At twice the width these two run, and are wrong:
//!
//! ```text
//! Reshape(x[1, 16, 5, 5], [-1, 400])      gives two rows, each with half of the channels
//! Resize(x[1, 16, 5, 5], [1, 16, 10, 10]) no longer doubles the width
//! ```
//!
//! A constant does not say where it came from, so one that may stand for the old size counts as if it did.

use crate::ir::{Dim, Graph, Model, Node, NodeId, Op, Value};
use crate::ops::forms::{Form, Reduce, Slice};
use crate::ops::numbers::only_number;
use crate::ops::{self, Call, Follows};

/// Open sizes stand for this number where the places of axes are compared.
const SAMPLE_SIZE: i64 = 720;

/// A node in both copies.
struct Pair<'m> {
    old: Node<'m>,
    new: Node<'m>,
}

/// The first such node, and a clause about it.
pub(crate) fn held_size(old: &Model, new: &Model) -> Option<(NodeId, String)> {
    let mut nodes = old.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    nodes.find_map(|node| {
        let (size, holder) = Pair { old: node, new: new.node(node.id()) }.held_size()?;
        Some((node.id(), format!("{holder} may stand for the old size {size} of an axis that changes")))
    })
}

impl<'m> Pair<'m> {
    fn held_size(&self) -> Option<(i64, &'static str)> {
        if self.old.op() == Op::Loop {
            return self.trips().map(|size| (size, "its number of trips"));
        }
        let unfollowed = || self.unfollowed_size().map(|size| (size, "a constant shape"));
        let data = self.old.input(0)?;
        let held = self.changed_axes(data).find_map(|(axis, size)| Some((size, self.holder(axis, size)?)));
        held.or_else(unfollowed)
    }

    fn in_new(&self, value: Value) -> Value<'m> {
        self.new.model().value(value.id())
    }

    /// The axes of a value of the old copy whose size was a number and is another, each with that number.
    fn changed_axes(&self, value: Value<'m>) -> impl Iterator<Item = (usize, i64)> + use<'m> {
        let sizes =
            value.shape().unwrap_or_default().iter().zip(self.in_new(value).shape().unwrap_or_default());
        sizes.enumerate().filter_map(|(axis, (old, new))| (old != new).then_some((axis, old.known()?)))
    }

    /// The operand's integers, if they do not change with the sizes.
    fn steady(&self, slot: usize) -> Option<Vec<i64>> {
        let old = self.old.input(slot)?.ints()?;
        (self.new.input(slot)?.ints()? == old).then_some(old)
    }

    /// What holds the size that this axis of input 0 had.
    fn holder(&self, axis: usize, size: i64) -> Option<&'static str> {
        let call = Call::of(self.old);
        // A place in the far half was probably counted from the end, or as a share of the length.
        let is_far =
            |place: i64| (size..=size.saturating_mul(2)).contains(&place.saturating_abs().saturating_mul(2));
        let has_far_index = || Some(self.steady(1)?.into_iter().any(|index| is_far(index.saturating_add(1))));
        let (holds, holder) = match call.op {
            Op::Reshape => (!self.reshape_follows(axis), "its target"),
            Op::Squeeze => (self.old.output(0)?.rank() != self.new.output(0)?.rank(), "its lack of axes"),
            Op::Slice => {
                let [old, new] = [self.old, self.new]
                    .map(|node| Slice::of(node)?.axes.into_iter().find(|it| it.axis == axis));
                let (old, new) = (old?, new?);
                let mut limits = [(old.start, new.start), (old.end, new.end)].into_iter();
                (
                    limits.any(|(old, new)| old == new && old != -1 && old.known().is_some_and(is_far)),
                    "a limit",
                )
            }
            Op::Gather | Op::GatherElements | Op::ScatterElements => {
                (call.axis(0)? == axis && has_far_index()?, "an index")
            }
            Op::GatherND | Op::ScatterND => {
                let depth = usize::try_from(call.shape(1)?.last()?.size()?).ok()?;
                let column = axis.checked_sub(usize::try_from(call.int("batch_dims", 0)).ok()?)?;
                let indices = self.steady(1)?;
                let mut places = indices.chunks(depth.max(1)).filter_map(|index| index.get(column));
                (places.any(|index| is_far(index.saturating_add(1))), "an index")
            }
            Op::TopK => (call.axis(-1)? == axis && self.keeps_size(axis)? == size, "its count"),
            Op::Resize => (self.keeps_size(axis).is_some(), "its size"),
            Op::ConvTranspose | Op::MaxUnpool => {
                (axis != 1 && self.keeps_size(axis).is_some(), "its output shape")
            }
            Op::AveragePool | Op::LpPool | Op::MaxPool => {
                (size > 1 && call.window()?.axes.get(axis.checked_sub(2)?)?.kernel == size, "its window")
            }
            Op::GRU | Op::LSTM | Op::RNN => (self.steady(4)?.contains(&size), "a length of a sequence"),
            Op::ReduceSum | Op::ReduceSumSquare => {
                (self.is_divided_by_count(axis)?, "the divisor of its sum")
            }
            _ => return None,
        };
        holds.then_some(holder)
    }

    /// The size of this axis of the output, if it does not change.
    fn keeps_size(&self, axis: usize) -> Option<i64> {
        let old = self.old.output(0)?.shape()?.get(axis)?;
        (old == self.new.output(0)?.shape()?.get(axis)?).then(|| old.known())?
    }

    /// The size of an axis that went through the node unchanged, and is now broadcast or cut to what it was.
    fn unfollowed_size(&self) -> Option<i64> {
        let output = self.old.output(0)?;
        (0..output.rank()?).find_map(|axis| {
            let size = self.keeps_size(axis)?;
            let map = ops::follows(output, axis).ok()?;
            let mut inputs =
                self.old.inputs().zip(map).filter_map(|(input, follows)| Some((input?, follows)));
            let is_lost = |(input, follows): (Value<'m>, Follows)| {
                self.changed_axes(input).any(|(changed, _)| follows == Follows::Same(changed))
            };
            inputs.any(is_lost).then_some(size)
        })
    }

    /// Whether the axis that changes in the output of a `Reshape` is the one that this axis of its input goes into.
    ///
    /// Each axis has a span: from the number of elements before it to that number times its size.
    fn reshape_follows(&self, axis: usize) -> bool {
        let (Some(input), Some(output)) = (self.old.input(0), self.old.output(0)) else { return true };
        let is_constant = match [self.old, self.new].map(|node| node.input(1)?.facts().elements()) {
            [Some(old), Some(new)] => old == new,
            _ => false,
        };
        let (Some(from), Some(to), Some(new_shape)) =
            (bounds(input), bounds(output), self.in_new(output).shape())
        else {
            return !is_constant;
        };
        if from.last() != to.last() {
            return !is_constant;
        }
        let old_shape = output.shape().unwrap_or_default();
        let changed = old_shape.iter().zip(new_shape).enumerate().filter(|(_, (old, new))| old != new);
        let (start, end) = (from[axis], from[axis + 1]);
        changed.map(|(changed, _)| (to[changed], to[changed + 1])).any(|(first, last)| {
            let contains = first <= start && end <= last;
            // Computed sizes may also divide the axis, as into windows.
            contains || !is_constant && first < end && start < last
        })
    }

    /// Whether a sum over this axis becomes a mean by a constant.
    fn is_divided_by_count(&self, axis: usize) -> Option<bool> {
        let (axes, shape) = (Reduce::of(self.old)?.axes, self.old.input(0)?.shape()?);
        let count = Dim::product(axes.iter().map(|&axis| &shape[axis])).known()? as f64;
        let divides = |reader: Node| {
            let mut steady =
                reader.inputs().flatten().filter(|&input| input.constant() == self.in_new(input).constant());
            let Some(number) = steady.find_map(|input| only_number(input.constant()?)) else { return false };
            let divisor = match reader.op() {
                Op::Div => number,
                Op::Mul => number.recip(),
                _ => return false,
            };
            // A variance is divided by one less.
            [count, count - 1.0].iter().any(|count| (divisor / count - 1.0).abs() < 1e-3)
        };
        Some(axes.contains(&axis) && self.old.output(0)?.readers().any(divides))
    }

    /// A constant number of trips that is the old size of something which the loop reads.
    fn trips(&self) -> Option<i64> {
        let trips = *self.steady(0)?.first()?;
        self.old
            .reads()
            .flat_map(|value| self.changed_axes(value))
            .map(|(_, size)| size)
            .find(|&size| size == trips)
    }
}

/// How many elements lie before each axis, and last how many there are.
fn bounds(value: Value) -> Option<Vec<i64>> {
    let mut bounds = vec![1i64];
    for size in value.shape()? {
        let size = size.substitute(&|_| Some(SAMPLE_SIZE.into())).known()?;
        bounds.push(bounds.last()?.checked_mul(size)?);
    }
    Some(bounds)
}
