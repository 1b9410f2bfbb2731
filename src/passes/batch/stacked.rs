//! Batches a node whose items have an axis of their own, by moving each axis that it names up by one.

use super::builder::{Builder, Results};
use crate::analysis::items::Items;
use crate::edit::{Cut, NodeRef, Wire};
use crate::ir::{Op, Tensor, Value};
use crate::ops::forms::{Form, Pad, Reduce, Softmax};
use crate::ops::numbers::tensor_of;
use crate::ops::{self, Call};

pub(super) fn with_shifted_axes(builder: &mut Builder) -> Option<Results> {
    let node = builder.node();
    let call = Call::of(node);
    let copy = match node.op() {
        op if ops::broadcasts(op) || matches!(op, Op::PRelu | Op::Expand) => broadcasting(builder)?,
        Op::Concat => with_axis(builder, call.axis(0)?, usize::MAX)?,
        Op::GatherElements => with_axis(builder, call.axis(0)?, 2)?,
        Op::Scatter | Op::ScatterElements => with_axis(builder, call.axis(0)?, 3)?,
        Op::ArgMax | Op::ArgMin | Op::Gather | Op::Split => with_axis(builder, call.axis(0)?, 1)?,
        Op::LayerNormalization | Op::LpNormalization | Op::RMSNormalization | Op::TopK => {
            with_axis(builder, call.axis(-1)?, 1)?
        }
        Op::QuantizeLinear | Op::DequantizeLinear if !call.flag("block_size") => {
            with_axis(builder, call.axis(1)?, 1)?
        }
        Op::Hardmax | Op::LogSoftmax | Op::Softmax => with_axis(builder, Softmax::of(node)?.axes.start, 1)?,
        Op::OneHot => with_axis(builder, ops::axis_in(call.int("axis", -1), node.output(0)?.rank()?)?, 1)?,
        Op::Det | Op::Trilu => builder.rebuild(leading(1))?,
        Op::Transpose => {
            let copy = builder.rebuild(leading(1))?;
            let order = call.permutation()?.into_iter().map(|axis| axis as i64 + 1);
            builder.patch.set_attribute(copy, "perm", Vec::from_iter([0].into_iter().chain(order)));
            copy
        }
        Op::CumProd | Op::CumSum => {
            let axis = ops::axis_in(node.input(1)?.ints()?.pop()?, node.input(0)?.rank()?)?;
            with_operand(builder, 1, |builder, _| {
                Some(builder.patch.add_constant(Tensor::scalar(axis as i64 + 1)))
            })?
        }
        Op::Tile => with_operand(builder, 1, |builder, repeats| {
            let once = builder.patch.add_ints([1]);
            Some(builder.patch.concat([once, repeats?], 0))
        })?,
        Op::Slice => slice(builder)?,
        Op::Pad => pad(builder)?,
        _ => {
            let mut reduce = Reduce::of(node)?;
            reduce.axes.iter_mut().for_each(|axis| *axis += 1);
            let data = builder.read(node.input(0)?, Items::Stacked)?;
            builder.patch.respell(node, &reduce, data)
        }
    };
    Some(builder.all_outputs(copy, Items::Stacked))
}

/// Stacks so many inputs. The others must be shared.
fn leading(count: usize) -> impl Fn(usize, Value) -> Items {
    move |slot, _| if slot < count { Items::Stacked } else { Items::Shared }
}

fn with_axis(builder: &mut Builder, axis: usize, stacked_inputs: usize) -> Option<NodeRef> {
    let copy = builder.rebuild(leading(stacked_inputs))?;
    builder.patch.set_attribute(copy, "axis", axis as i64 + 1);
    Some(copy)
}

/// Stacks the first input, and changes the one in `slot`, which may be omitted.
fn with_operand(
    builder: &mut Builder,
    slot: usize,
    change: impl FnOnce(&mut Builder, Option<Wire>) -> Option<Wire>,
) -> Option<NodeRef> {
    let mut inputs = builder.inputs(leading(1))?;
    inputs.resize(inputs.len().max(slot + 1), None);
    inputs[slot] = Some(change(builder, inputs[slot])?);
    Some(builder.patch.rebuild(builder.node(), inputs))
}

/// Shapes line up at their ends, so a shared input needs no change.
fn broadcasting(builder: &mut Builder) -> Option<NodeRef> {
    let node = builder.node();
    let rank = node.output(0)?.rank()?;
    let is_variadic = matches!(node.op(), Op::Max | Op::Mean | Op::Min | Op::Sum);
    let mut inputs = Vec::new();
    for (slot, input) in node.inputs().enumerate() {
        let needs_full_shape =
            (node.op(), slot) == (Op::PRelu, 0) || is_variadic && !ops::forms::variadics_broadcast(node);
        inputs.push(Some(match input? {
            target if (node.op(), slot) == (Op::Expand, 1) => builder.read(target, Items::Shared)?,
            input if needs_full_shape || builder.state.is_batched(input) => {
                builder.stacked_at_rank(input, rank)?
            }
            shared => shared.into(),
        }));
    }
    Some(builder.patch.rebuild(node, inputs))
}

/// The limits stay as they are, since they may be computed.
fn slice(builder: &mut Builder) -> Option<NodeRef> {
    let node = builder.node();
    let call = Call::of(node);
    let axes = match call.axes(node.input(0)?.rank()?)? {
        Some(axes) => axes,
        None => (0..call.partly_known_list("starts")?.len()).collect(),
    };
    let Some(slot) = call.slot_named("axes") else {
        let copy = builder.rebuild(leading(1))?;
        builder.patch.set_attribute(copy, "axes", Vec::from_iter(axes.iter().map(|&axis| axis as i64 + 1)));
        return Some(copy);
    };
    with_axes(builder, slot, &axes, node.input(1)?)
}

/// `like` has the integer type that the axes must have.
fn with_axes(builder: &mut Builder, slot: usize, axes: &[usize], like: Value) -> Option<NodeRef> {
    let shifted: Vec<f64> = axes.iter().map(|&axis| axis as f64 + 1.0).collect();
    let shifted = tensor_of(like.element()?, &[axes.len() as u64], &shifted)?;
    with_operand(builder, slot, |builder, _| Some(builder.patch.add_constant(shifted)))
}

fn pad(builder: &mut Builder) -> Option<NodeRef> {
    let node = builder.node();
    let (call, rank) = (Call::of(node), node.input(0)?.rank()?);
    let Some(slot) = call.slot_named("pads") else {
        let mut pad = Pad::of(node)?;
        pad.amounts.insert(0, (0.into(), 0.into()));
        let data = builder.read(node.input(0)?, Items::Stacked)?;
        return Some(builder.patch.respell(node, &pad, data));
    };
    if let Some(axes) = call.axes(rank)? {
        let slot = call.slot_named("axes")?;
        return with_axes(builder, slot, &axes, node.input(slot)?);
    }
    with_operand(builder, slot, |builder, amounts| {
        let (amounts, rank, none) = (amounts?, rank as i64, builder.patch.add_ints([0]));
        let [before, after] = [0, rank]
            .map(|start| builder.patch.slice(amounts, &[Cut { axis: 0, start, end: start + rank, step: 1 }]));
        Some(builder.patch.concat([none, before, none, after], 0))
    })
}
