//! Batches look-ups and updates, so that each item's indices reach only its own data.

use super::builder::{Builder, Results};
use crate::analysis::items::Items;
use crate::edit::Wire;
use crate::ir::{Attributes, ElementType, Op, Tensor, Value};
use crate::ops::Call;

pub(super) fn stacked(builder: &mut Builder) -> Option<Results> {
    let node = builder.node();
    let (data, indices) = (node.input(0)?, node.input(1)?);
    let result = match node.op() {
        Op::Gather => gather(builder, data, indices)?,
        Op::GatherND => gather_nd(builder, data)?,
        Op::ScatterND if builder.state.is_batched(indices) => scatter_apart(builder, indices)?,
        Op::ScatterND => scatter_alike(builder, data, indices)?,
        _ => return None,
    };
    Some(vec![(result, Items::Stacked)])
}

/// With indices of each item's own.
fn gather(builder: &mut Builder, data: Value, indices: Value) -> Option<Wire> {
    let node = builder.node();
    let (axis, index_rank, rank) = (Call::of(node).axis(0)?, indices.rank()?, node.output(0)?.rank()? + 1);
    let mut places = builder.read(indices, Items::Stacked)?;
    if !builder.state.is_batched(data) {
        let found = builder.patch.rebuild(node, [Some(data.into()), Some(places)]).output(0);
        return Some(builder.with_axis_moved(found, rank, axis, 0));
    }
    // `GatherND` indexes the axis after the items', and puts the axes of the indices there.
    let tables = builder.read(data, Items::Stacked)?;
    let tables = builder.with_axis_moved(tables, data.rank()? + 1, axis + 1, 1);
    if indices.element()? != ElementType::Int64 {
        places = builder.patch.cast(places, ElementType::Int64);
    }
    let places = builder.patch.unsqueeze(places, &[index_rank + 1]);
    let found =
        builder.patch.add(Op::GatherND, [tables, places], Attributes::default().with("batch_dims", 1));
    let (of_indices, earlier) = (1..1 + index_rank, 1 + index_rank..1 + index_rank + axis);
    let order: Vec<usize> =
        [0..1, earlier.clone(), of_indices, earlier.end..rank].into_iter().flatten().collect();
    Some(builder.patch.transpose(found, &order))
}

fn gather_nd(builder: &mut Builder, data: Value) -> Option<Wire> {
    let batch_dims = Call::of(builder.node()).int("batch_dims", 0);
    if batch_dims == 0 && !builder.state.is_batched(data) {
        let copy = builder.rebuild(|slot, _| if slot == 0 { Items::Shared } else { Items::Stacked })?;
        return Some(copy.output(0));
    }
    let copy = builder.rebuild(|_, _| Items::Stacked)?;
    builder.patch.set_attribute(copy, "batch_dims", batch_dims + 1);
    Some(copy.output(0))
}

/// With the items on the last axis, each shared index updates all of them at once.
fn scatter_alike(builder: &mut Builder, data: Value, indices: Value) -> Option<Wire> {
    let node = builder.node();
    let mut items_last = |value: Value| {
        let (stacked, rank) = (builder.read(value, Items::Stacked)?, value.rank()?);
        Some(builder.with_axis_moved(stacked, rank + 1, 0, rank))
    };
    let inputs = [items_last(data)?, indices.into(), items_last(node.input(2)?)?];
    let (updated, rank) = (builder.patch.rebuild(node, inputs.map(Some)).output(0), data.rank()?);
    Some(builder.with_axis_moved(updated, rank + 1, rank, 0))
}

/// Each index gets the number of its item in front.
fn scatter_apart(builder: &mut Builder, indices: Value) -> Option<Wire> {
    let rank = indices.rank()?;
    let mut inputs = builder.inputs(|_, _| Items::Stacked)?;
    let places = inputs[1]?;
    let [zero, one] = [0i64, 1].map(|number| builder.patch.add_constant(Tensor::scalar(number)));
    let count = builder.count();
    let count = builder.patch.squeeze(count, &[0]);
    let numbers = builder.op(Op::Range, [zero, count, one]);
    let numbers = builder.patch.unsqueeze(numbers, &Vec::from_iter(1..=rank));
    let sizes = [builder.sizes(places, 0..rank), builder.patch.add_ints([1])];
    let target = builder.patch.concat(sizes, 0);
    let numbers = builder.op(Op::Expand, [numbers, target]);
    inputs[1] = Some(builder.patch.concat([numbers, places], rank));
    Some(builder.patch.rebuild(builder.node(), inputs).output(0))
}
