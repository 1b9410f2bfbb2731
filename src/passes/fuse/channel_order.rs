//! Moves a reordering of channels into the weights of the `Conv` that they reach.
//!
//! ```text
//! x -> Gather [2, 1, 0] -> Sub [a, b, c] -> Conv(w)        x -> Sub [c, b, a] -> Conv(w, reordered)
//! ```

use crate::edit::{Patch, Wire};
use crate::ir::{Node, Op, Value};
use crate::ops::{self, Call, Follows};
use crate::passes::rules::moves::inverse;
use crate::passes::rules::neighbours::feeder;
use crate::passes::rules::{Action, MOST_COPIED_BYTES, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "channel-order",
    summary: "A `Gather` that reorders channels goes into the weights of the `Conv` that they reach",
    action: Action::Rounds(&[Op::Conv], channel_order),
}];

const MOST_BETWEEN: usize = 6;
/// The weights are reordered at once, so their size is limited.
const MOST_WEIGHT_BYTES: u64 = 16 << 20;

fn channel_order(site: &Site) -> Option<Patch> {
    let conv = site.node;
    let (gather, between) = gather_before(conv)?;
    let (mut axis, mut maps) = (1, Vec::new());
    for &node in &between {
        let map = ops::follows(node.output(0)?, axis).ok()?;
        let Follows::Same(source) = map[0] else { return None };
        axis = source;
        maps.push(map);
    }
    let undoing = inverse(&order_of(gather, axis)?);
    site.require(site.call().int("group", 1) == 1, "the channels go to several groups")?;
    site.require_unquantized(conv)?;

    let mut patch = site.fusing(&[&[conv, gather], &between[..]].concat())?;
    let mut data = Wire::from(gather.input(0)?);
    for (&node, map) in between.iter().zip(&maps).rev() {
        let mut inputs = vec![Some(data)];
        for (input, follows) in node.inputs().zip(map).skip(1) {
            inputs.push(match *follows {
                Follows::Whole | Follows::Broadcast(_) => input.map(Wire::from),
                Follows::Same(axis) => Some(reordered(site, &mut patch, input?, axis, &undoing)?),
                _ => return None,
            });
        }
        data = patch.rebuild(node, inputs).output(0);
    }
    let weights = reordered(site, &mut patch, conv.input(1)?, 1, &undoing)?;
    let result = patch.rebuild(conv, [Some(data), Some(weights), conv.input(2).map(Wire::from)]);
    site.giving(patch, result.output(0))
}

/// The `Gather`, and the nodes between the two from last to first.
fn gather_before(conv: Node<'_>) -> Option<(Node<'_>, Vec<Node<'_>>)> {
    let (mut between, mut node) = (Vec::new(), feeder(conv, 0)?);
    while node.op() != Op::Gather {
        let keeps_channels = ops::is_elementwise(node.op())
            || matches!(node.op(), Op::Transpose | Op::Pad | Op::Resize | Op::BatchNormalization);
        if !keeps_channels || between.len() == MOST_BETWEEN {
            return None;
        }
        between.push(node);
        node = feeder(node, 0)?;
    }
    Some((node, between))
}

/// The indices, if the node takes each position of this axis once.
fn order_of(gather: Node, axis: usize) -> Option<Vec<usize>> {
    let (count, indices) = (gather.input(0)?.shape()?.get(axis)?.size()?, gather.input(1)?);
    if Call::of(gather).axis(0)? != axis || indices.constant()?.dims() != [count] {
        return None;
    }
    let order = indices.ints()?.into_iter().map(|index| ops::axis_in(index, count as usize));
    let order: Vec<usize> = order.collect::<Option<_>>()?;
    let mut sorted = order.clone();
    sorted.sort_unstable();
    sorted.into_iter().eq(0..order.len()).then_some(order)
}

fn reordered(site: &Site, patch: &mut Patch, value: Value, axis: usize, order: &[usize]) -> Option<Wire> {
    let tensor = site.need(value.constant(), format_args!("{value} is not constant"))?;
    let most_bytes = if value.uses().len() == 1 { MOST_WEIGHT_BYTES } else { MOST_COPIED_BYTES };
    site.require(tensor.byte_size() <= most_bytes, format_args!("{value} is too large to copy"))?;
    let reordered = ops::gathered(tensor, axis, order)?;
    Some(patch.add_named_constant(value.name().with_suffix("_reordered"), reordered))
}
