//! Turns a scatter of one box into zeros, which is how PyTorch exports an assignment to a slice, into
//! a `Pad` or a `Concat`.

use super::blocks::{Block, BlockSparse, Region};
use super::slices::range_start;
use crate::analysis::filled::is_zeros;
use crate::edit::Patch;
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::{Call, axis_in};
use crate::passes::rules::moves::{Move, inverse, is_reshaping};
use crate::passes::rules::neighbours::{fed_by, followed_by};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "scatter",
    summary: "`ScatterND` or `ScatterElements` of one fixed box into zeros becomes `Pad` and `Concat`",
    action: Action::Exact(&[Op::ScatterND, Op::ScatterElements], scatter),
}];

/// An index counted from the front of an axis of this size.
fn from_front(index: i64, size: &Dim) -> Option<i64> {
    let size = usize::try_from(size.known()?).ok()?;
    axis_in(index, size).map(|index| index as i64)
}

/// The box whose points the indices of a `ScatterND` list, in row-major order.
fn box_of_points(call: &Call, shape: &[Dim]) -> Option<Region> {
    let indices = call.constant(1)?;
    let depth =
        usize::try_from(*indices.dims().last()?).ok().filter(|depth| (1..=shape.len()).contains(depth))?;
    let indices = indices.ints()?.into_iter().zip(shape[..depth].iter().cycle());
    let indices: Vec<i64> = indices.map(|(index, size)| from_front(index, size)).collect::<Option<_>>()?;
    let (first, last) = (indices.get(..depth)?, indices.rchunks_exact(depth).next()?);
    let mut expected = first.to_vec();
    for (number, point) in indices.chunks_exact(depth).enumerate() {
        if number > 0 {
            let axis = (0..depth).rfind(|&axis| expected[axis] < last[axis])?;
            expected[axis] += 1;
            expected[axis + 1..].copy_from_slice(&first[axis + 1..]);
        }
        if point != expected {
            return None;
        }
    }
    let mut region = Region::whole(shape);
    for axis in 0..depth {
        (region.start[axis], region.shape[axis]) = (first[axis], (last[axis] - first[axis] + 1).into());
    }
    Some(region)
}

/// The box of a `ScatterND` whose indices are a `Concat` of one broadcast range for each axis. They stay
/// so where they are too large to compute, or where a size is not fixed.
fn box_of_grid(scatter: Node, shape: &[Dim]) -> Option<Region> {
    let indices = scatter.input(1)?;
    let (_, grid) = indices.shape()?.split_last()?;
    let coordinates: Vec<Option<Value>> = match indices.produced_by(Op::Concat) {
        Some(concat) if Call::of(concat).axis(0)? == grid.len() => concat.inputs().collect(),
        _ => vec![Some(indices)],
    };
    if coordinates.len() != grid.len() || grid.len() > shape.len() {
        return None;
    }
    let mut region = Region::whole(shape);
    for (axis, coordinate) in coordinates.into_iter().enumerate() {
        region.start[axis] = first_coordinate(coordinate?, grid, axis)?;
        region.shape[axis] = grid[axis].clone();
    }
    Some(region)
}

/// Where a tensor of the shape `[grid..., 1]` starts, if it counts up along `axis` and varies along no other.
fn first_coordinate(coordinate: Value, grid: &[Dim], axis: usize) -> Option<i64> {
    fn before_reshape(value: Value<'_>) -> Option<Value<'_>> {
        value.producer().filter(|&node| is_reshaping(node))?.input(0)
    }
    coordinate.shape().filter(|shape| shape.split_last() == Some((&1.into(), grid)))?;
    let spread = before_reshape(coordinate).filter(|value| value.shape() == Some(grid)).unwrap_or(coordinate);
    let line = spread.produced_by(Op::Expand).map_or(Some(spread), |expand| expand.input(0))?;
    let (dims, place) = (line.shape()?, spread.rank()? - 1 - axis);
    let is_along_axis = dims.iter().rev().enumerate().all(|(back, dim)| back == place || *dim == 1);
    if !is_along_axis || Dim::product(dims) != grid[axis] {
        return None;
    }
    let start = match line.ints() {
        Some(indices) => range_start(&indices)?,
        None => {
            let range = before_reshape(line).unwrap_or(line).produced_by(Op::Range)?;
            range.input(2)?.ints().filter(|step| *step == [1])?;
            *range.input(0)?.ints()?.first()?
        }
    };
    (start >= 0).then_some(start)
}

/// The box that a `ScatterElements` writes, if its indices count up along its axis and vary along no other.
fn box_of_elements(call: &Call, shape: &[Dim]) -> Option<Region> {
    let (axis, indices) =
        (call.axis(0)?, call.constant(1).filter(|indices| indices.dims().len() == shape.len())?);
    let (length, run) = (indices.dims()[axis], indices.dims()[axis + 1..].iter().product::<u64>());
    let indices = indices.ints()?;
    let start = from_front(*indices.first()?, &shape[axis])?;
    let is_expected = |(place, &index): (u64, &i64)| {
        from_front(index, &shape[axis]) == start.checked_add((place / run % length) as i64)
    };
    let mut region = Region::whole(call.shape(1)?);
    region.start[axis] = start;
    (0..).zip(&indices).all(is_expected).then_some(region)
}

/// Exporters transpose the written axis to the front and back again. The rewrite works on the axes as they
/// were, so that these `Transpose`s meet their inverses: this is the order that leads there.
fn original_order(scatter: Node, before: Option<Node>) -> Option<Vec<usize>> {
    let data = scatter.input(0)?;
    let order = match (before, followed_by(scatter, Op::Transpose)) {
        (Some(before), _) => inverse(&Call::of(before).permutation()?),
        (None, Some(after)) if is_zeros(data) => Call::of(after).permutation()?,
        _ => (0..data.rank()?).collect(),
    };
    (Some(order.len()) == data.rank()).then_some(order)
}

fn scatter(site: &Site) -> Option<Patch> {
    let (node, call) = (site.node, site.call());
    let (data, updates) = (node.input(0)?, node.input(2)?);
    let (shape, before) = (data.shape()?, fed_by(node, 0, Op::Transpose));
    let order = original_order(node, before)?;
    let source =
        before.map_or(Some(data), |before| before.input(0)).filter(|source| source.rank() == data.rank())?;
    let mut sparse = BlockSparse::of(source, node.graph())?;
    let is_opaque = sparse.nodes.is_empty() && !sparse.blocks.is_empty();
    let count = |value: Value| value.ty().count().map(|count| count.by_names());
    if is_opaque && count(updates) != count(data) {
        return None;
    }
    let region = match node.op() {
        Op::ScatterND => box_of_points(&call, shape).or_else(|| box_of_grid(node, shape)),
        _ => box_of_elements(&call, shape),
    };
    let whole = Region::whole(shape);
    let region = site
        .need(region.filter(|region| whole.contains(region)), "the indices are not those of one fixed box")?;
    let placed = region.transposed(&order);
    match node.attributes().string("reduction").unwrap_or("none") {
        "none" => sparse.blocks.retain(|block| !placed.contains(&block.region)),
        reduction => site.require(reduction == "add", format_args!("its reduction is {reduction:?}"))?,
    }
    site.require(sparse.is_blank_in(&placed), "it writes over something other than zeros")?;

    let mut patch = site.replacing(&[&[node], before.as_slice(), &sparse.nodes].concat());
    // With an axis of the updates for each axis of the box, a run makes their sizes equal.
    let is_boxed = updates
        .shape()
        .is_some_and(|own| own.iter().map(Dim::by_names).eq(region.shape.iter().map(Dim::by_names)));
    let reshape = if is_boxed { Move::Nothing } else { Move::reshaping(updates.shape(), &region.shape)? };
    let boxed = reshape.emit(&mut patch, updates);
    sparse.blocks.push(Block { data: patch.transpose(boxed, &order), region: placed });
    let result = sparse.build(&mut patch, &whole.transposed(&order).shape);
    let result = site.need(result, "the blocks do not lie side by side along one axis")?;
    let result = patch.transpose(result, &inverse(&order));
    site.giving(patch, result)
}
