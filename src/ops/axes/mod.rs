//! Axis maps: for an axis of an operator's output, the axis of each input that it follows, and how.
//!
//! ```text
//! y[n, c, h, w] = Conv(x, weights)     axis of y    x              weights
//!                                      0 (n)        Same(0)        Whole
//!                                      1 (c)        Mixed at 1     Whole
//!                                      2 (h)        Window at 2    Whole
//! ```
//!
//! A map speaks of data only. Whoever moves or cuts a node must still adjust the operands that name axes
//! or sizes, such as a `Reshape`'s target.

mod attention;
mod batch;
mod layout;
mod matrix;
mod pointwise;
mod resize;
#[cfg(test)]
mod tests;
mod window;

use smallvec::SmallVec;

pub(super) use attention::{attention, rotary_embedding};
pub(crate) use batch::batch_axes;
pub(super) use layout::{concat, expand, gather, pad, reshape, slice, split, transpose};
pub(super) use matrix::{einsum, gemm, product};
pub(super) use pointwise::{
    arg_extreme, batch_normalization, broadcast, cumulative, first_input, global_pool,
    instance_normalization, layer_normalization, local_response, lp_normalization, per_item, quantization,
    reduce, softmax,
};
pub(super) use resize::resize;
pub(super) use window::{conv, conv_transpose, depth_to_space, pool, space_to_depth};

use super::{AliasRule, Call, WindowAxis, table};
use crate::ir::{Dim, Value};

/// How the positions along an output axis depend on one input. Each `usize` is an axis of that input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Follows {
    /// The input has no such axis, or is omitted: each position reads it in the same way.
    Whole,
    /// The axis has size 1, and each position reads that one.
    Broadcast(usize),
    /// Position `i` reads position `i`, and the two sizes are equal.
    Same(usize),
    /// `Same` or `Broadcast`, and only the run tells which.
    SameOrBroadcast(usize),
    /// The sizes differ, but as many elements lie before each axis. So one of them is merged or divided, and
    /// any common factor of the sizes is the outermost part of both.
    Outermost(usize),
    /// Position `i` reads position `first + i * step`, if the input has that (`Slice`, `Split`, `Concat`).
    Offset { axis: usize, first: Dim, step: i64 },
    /// Position `i` reads position `i - before`. The node's mode says what fills the rest.
    Padded { axis: usize, before: Dim, after: Dim },
    /// Position `i` reads the window that starts at `i * stride - pad_before`. Automatic pads are spelled out.
    Window { axis: usize, window: WindowAxis, ceil_mode: bool },
    /// As `Window`, but the pads depend on a size that is not fixed. `window` has the most that each can be.
    PaddedToFit { axis: usize, window: WindowAxis },
    /// Input position `i` adds to the window of the output that starts at `i * stride - pad_before`.
    TransposedWindow { axis: usize, window: WindowAxis },
    /// Position `i` reads position `i / factor`, and `halo` more on each side.
    Scaled { axis: usize, factor: i64, halo: i64 },
    /// The axes correspond, but any position may depend on all of the input's, or on how many there are.
    Mixed { axis: usize, reason: Reason },
}

/// An entry for each input slot.
pub(crate) type AxisMap = SmallVec<[Follows; 4]>;

/// Why positions cannot be followed, as a clause that follows the node's name.
pub(crate) type Reason = &'static str;

pub(crate) const UNKNOWN_OPERANDS: Reason = "its shapes or operands are not known before the run";
pub(crate) const COMBINES: Reason = "it combines the positions along the axis";

/// What the operator table holds for an operator.
pub(super) type MapAxis = fn(&Query) -> Result<AxisMap, Reason>;

/// An axis of one output of an operator.
pub(super) struct Query<'a> {
    call: Call<'a>,
    /// The shapes of the outputs before this one.
    earlier_outputs: Vec<Option<&'a [Dim]>>,
    output: &'a [Dim],
    axis: usize,
}

/// What this axis of a node's output follows in each input. Only a `Split` maps more than its first output.
pub(crate) fn follows(output: Value, axis: usize) -> Result<AxisMap, Reason> {
    let node = output.producer().ok_or("no node computes it")?;
    let info = table::info(node.op());
    let map_axis = info.axes.ok_or("its axes cannot be followed")?;
    let earlier = node.outputs().take_while(|&other| other != Some(output));
    let earlier_outputs: Vec<_> = earlier.map(|other| other?.shape()).collect();
    if !earlier_outputs.is_empty() && info.alias != AliasRule::Splits {
        return Err("only the axes of its first output can be followed");
    }
    let shape = output.shape().ok_or(UNKNOWN_OPERANDS)?;
    if axis >= shape.len() {
        return Err(UNKNOWN_OPERANDS);
    }
    map_axis(&Query { call: Call::of(node), earlier_outputs, output: shape, axis })
}

/// The same for an operator's only output, which has this shape.
pub(super) fn follows_in(call: &Call, output: &[Dim], axis: usize) -> Result<AxisMap, Reason> {
    let map_axis = table::info(call.op).axes.ok_or("its axes cannot be followed")?;
    let call = call.with_inputs(call.inputs.iter().copied());
    map_axis(&Query { call, earlier_outputs: Vec::new(), output, axis })
}

impl Follows {
    /// The input's axis.
    pub fn axis(&self) -> Option<usize> {
        use Follows::*;
        match *self {
            Whole => None,
            Broadcast(axis) | Same(axis) | SameOrBroadcast(axis) | Outermost(axis) => Some(axis),
            Offset { axis, .. } | Padded { axis, .. } | Scaled { axis, .. } | Mixed { axis, .. } => {
                Some(axis)
            }
            Window { axis, .. } | PaddedToFit { axis, .. } | TransposedWindow { axis, .. } => Some(axis),
        }
    }

    fn combining(axis: usize) -> Follows {
        Follows::Mixed { axis, reason: COMBINES }
    }
}

impl Query<'_> {
    fn input(&self, slot: usize) -> Result<&[Dim], Reason> {
        self.call.shape(slot).ok_or(UNKNOWN_OPERANDS)
    }

    fn size(&self) -> &Dim {
        &self.output[self.axis]
    }

    /// The map in which these slots follow the axis, and all others are read whole.
    fn map(&self, entries: impl IntoIterator<Item = (usize, Follows)>) -> AxisMap {
        let mut map = AxisMap::from_elem(Follows::Whole, self.call.inputs.len());
        for (slot, follows) in entries {
            if self.call.input(slot).is_some() {
                map[slot] = follows;
            }
        }
        map
    }

    /// The map in which only input 0 follows the axis.
    fn only_first(&self, follows: Follows) -> Result<AxisMap, Reason> {
        Ok(self.map([(0, follows)]))
    }

    /// For an input whose last axis lines up with the output's.
    fn right_aligned(&self, slot: usize) -> Result<Follows, Reason> {
        if self.call.input(slot).is_none() {
            return Ok(Follows::Whole);
        }
        match (self.axis + self.input(slot)?.len()).checked_sub(self.output.len()) {
            Some(axis) => self.same_or_broadcast(slot, axis),
            None => Ok(Follows::Whole),
        }
    }

    fn same_or_broadcast(&self, slot: usize, axis: usize) -> Result<Follows, Reason> {
        Ok(match self.input(slot)?.get(axis).ok_or(UNKNOWN_OPERANDS)? {
            size if size == self.size() => Follows::Same(axis),
            size if *size == 1 => Follows::Broadcast(axis),
            _ => Follows::SameOrBroadcast(axis),
        })
    }
}
