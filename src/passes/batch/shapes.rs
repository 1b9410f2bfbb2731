//! Batches the nodes that read a value's shape, or change nothing else.

use super::builder::{Builder, Results};
use crate::analysis::items::Items;
use crate::edit::{Cut, Wire};
use crate::ir::{Attributes, Dim, Op, Value};
use crate::ops::forms::{Form, Squeeze, Unsqueeze};
use crate::ops::{self, Call};

/// An axis of their own keeps the items clear of the most operators. But runtimes have fewer kernels for high
/// ranks, so past this one the items join the first axis.
const HIGHEST_STACKED_RANK: usize = 5;

/// `Shape` and `Size` go on giving those of one item.
pub(super) fn measuring(builder: &mut Builder) -> Option<Results> {
    let node = builder.node();
    let data = node.input(0)?;
    let measure = match node.op() {
        Op::Shape => {
            let axes = ops::shape_range(&Call::of(node), data.rank()?);
            let mut sizes = vec![builder.patch.add_ints([])];
            sizes.extend(axes.map(|axis| size_for_one(builder, data, axis)));
            builder.patch.concat(sizes, 0)
        }
        Op::Size => {
            let (all, count) = (builder.op(Op::Size, [data.into()]), builder.count());
            let count = builder.patch.squeeze(count, &[0]);
            builder.op(Op::Div, [all, count])
        }
        _ => return None,
    };
    Some(vec![(measure, Items::Shared)])
}

fn size_for_one(builder: &mut Builder, value: Value, axis: usize) -> Wire {
    if let Some(size) = value.shape().and_then(|shape| shape[axis].known()) {
        return builder.patch.add_ints([size]);
    }
    let items = builder.state.items(value);
    let own_axis = axis + usize::from(items == Items::Stacked);
    let size = builder.sizes(value.into(), own_axis..own_axis + 1);
    if items != Items::Along(axis) {
        return size;
    }
    let count = builder.count();
    builder.op(Op::Div, [size, count])
}

pub(super) fn reshaping(builder: &mut Builder) -> Option<Results> {
    let node = builder.node();
    let data = node.input(0)?;
    if node.inputs().skip(1).flatten().any(|operand| builder.state.is_batched(operand)) {
        return None;
    }
    let result = match node.op() {
        Op::Unsqueeze => unsqueeze(builder, data),
        Op::Squeeze => squeeze(builder, data),
        Op::Flatten => flatten(builder, data),
        Op::Reshape => fixed_reshape(builder, data).or_else(|| open_reshape(builder, data)),
        _ => None,
    };
    Some(vec![result?])
}

fn unsqueeze(builder: &mut Builder, data: Value) -> Option<(Wire, Items)> {
    let node = builder.node();
    let Unsqueeze { mut axes } = Unsqueeze::of(node)?;
    let items = match builder.state.items(data) {
        Items::Along(axis) => Items::Along((0..).filter(|kept| !axes.contains(kept)).nth(axis)?),
        // The items' own axis serves as the new first one.
        _ if axes.first() == Some(&0) => {
            axes.remove(0);
            Items::Along(0)
        }
        _ => {
            axes.iter_mut().for_each(|axis| *axis += 1);
            Items::Stacked
        }
    };
    if axes.is_empty() {
        return Some((data.into(), items));
    }
    Some((builder.patch.respell(node, &Unsqueeze { axes }, data.into()).output(0), items))
}

fn squeeze(builder: &mut Builder, data: Value) -> Option<(Wire, Items)> {
    let node = builder.node();
    let Squeeze { axes } = Squeeze::of(node)?;
    let (input, axes, items) = match builder.state.items(data) {
        Items::Along(axis) if !axes.contains(&axis) => {
            let place = axis - axes.iter().filter(|&&gone| gone < axis).count();
            (data.into(), axes, Items::Along(place))
        }
        _ => {
            (builder.read(data, Items::Stacked)?, axes.iter().map(|axis| axis + 1).collect(), Items::Stacked)
        }
    };
    if axes.is_empty() {
        return Some((input, items));
    }
    Some((builder.patch.respell(node, &Squeeze { axes }, input).output(0), items))
}

fn flatten(builder: &mut Builder, data: Value) -> Option<(Wire, Items)> {
    let (node, rank) = (builder.node(), data.rank()? as i64);
    let given = Call::of(node).int("axis", 1);
    let axis = if given < 0 { given + rank } else { given };
    let stays = builder.state.items(data) == Items::Along(0) && axis > 0;
    let input = if stays { data.into() } else { builder.read(data, Items::Stacked)? };
    let axis = axis + i64::from(!stays);
    Some((builder.patch.add(Op::Flatten, [input], Attributes::default().with("axis", axis)), Items::Along(0)))
}

/// To a shape of numbers. If as many elements lie before an axis of the result as before the items, they can
/// stay there.
fn fixed_reshape(builder: &mut Builder, data: Value) -> Option<(Wire, Items)> {
    let node = builder.node();
    let shape = node.output(0)?.shape()?;
    let mut target: Vec<i64> =
        shape.iter().map(|size| size.known().filter(|&size| size > 0)).collect::<Option<_>>()?;
    let before = match builder.state.items(data) {
        Items::Along(axis) => Dim::product(&data.shape()?[..axis]),
        _ => Dim::from(1),
    };
    let inner = (1..shape.len()).find(|&axis| before != 1 && Dim::product(&shape[..axis]) == before);
    let input =
        if before == 1 || inner.is_some() { data.into() } else { builder.read(data, Items::Stacked)? };
    let axis = inner.or((target.first() == Some(&1) || target.len() >= HIGHEST_STACKED_RANK).then_some(0));
    if axis.is_none() {
        target.insert(0, 1);
    }
    let size = &mut target[axis.unwrap_or(0)];
    *size = builder.state.count.and_then(|count| count.checked_mul(*size)).unwrap_or(-1);
    let target = builder.patch.add_ints(target);
    let copy = builder.patch.rebuild(node, [Some(input), Some(target)]);
    Some((copy.output(0), axis.map_or(Items::Stacked, Items::Along)))
}

/// Keeps the model's own target after the items' axis, so that a 0 or a -1 in it means what it did.
fn open_reshape(builder: &mut Builder, data: Value) -> Option<(Wire, Items)> {
    let node = builder.node();
    let starts_single = |value: Value| value.shape().and_then(<[Dim]>::first).is_some_and(|size| *size == 1);
    let stays =
        builder.state.items(data) == Items::Along(0) && starts_single(data) && starts_single(node.output(0)?);
    let (input, own_sizes) = match stays {
        true => (
            data.into(),
            builder.patch.slice(node.input(1)?.into(), &[Cut { axis: 0, start: 1, end: i64::MAX, step: 1 }]),
        ),
        false => (builder.read(data, Items::Stacked)?, node.input(1)?.into()),
    };
    let first = if Call::of(node).flag("allowzero") { builder.count() } else { builder.patch.add_ints([0]) };
    let target = builder.patch.concat([first, own_sizes], 0);
    let result = builder.patch.rebuild(node, [Some(input), Some(target)]).output(0);
    Some((result, if stays { Items::Along(0) } else { Items::Stacked }))
}
