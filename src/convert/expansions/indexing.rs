//! Operators that make tensors from positions, or pick elements by them.

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::{END, listed};
use crate::convert::term::{Term, relu};
use crate::ir::ElementType::{Bool, Double, Int64};
use crate::ir::{Op, Tensor};
use crate::ops::axis_in;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::ConstantOfShape], "`Expand` of the value", |it| Ok(filler(it, 0)?.expand(it.input(0)?))),
    one(&[Op::ConstantOfShape], "`Tile` of the value", fill_by_tile),
    one(&[Op::EyeLike], "`column - row == k`", eye),
    one(&[Op::Gather], "`Slice`, for one constant index", gather_by_slice),
    one(&[Op::GatherElements], "`Gather` from the flattened input", gather_elements),
    one(&[Op::GatherND], "`Gather` from the input with its indexed axes merged", gather_slices),
    one(&[Op::OneHot], "`Where` the index equals the position", one_hot),
    one(&[Op::Range], "`NonZero` of ones, scaled and shifted", range),
    one(&[Op::ScatterND], "`Gather` from the input and the updates, for constant indices", scatter_slices),
    one(&[Op::Size], "`ReduceProd(Shape(x))`", size),
    one(&[Op::TensorScatter], "`ScatterElements` at the positions of the update", tensor_scatter),
    one(&[Op::Trilu], "`Where(column - row >= k, x, 0)`, or `<=`", triangle),
];

/// The value of a `ConstantOfShape`, with this rank.
fn filler<'b>(it: &Operation<'b>, rank: usize) -> Outcome<Term<'b>> {
    let value = it.attributes.tensor("value").cloned().unwrap_or_else(|| Tensor::scalar(0f32));
    Ok(it.builder.constant(value.reshaped(&vec![1; rank]).ok_or_else(Obstacle::malformed)?))
}

fn fill_by_tile<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let rank = it.results[0].ty.shape().ok_or(Obstacle::UnknownRank)?.len();
    Ok(filler(it, rank)?.binary(Op::Tile, it.input(0)?))
}

/// How far each element of the last two axes lies above the diagonal.
fn diagonals(x: Term<'_>) -> Outcome<Term<'_>> {
    let rows = x.rank()?.checked_sub(2).ok_or_else(Obstacle::malformed)?;
    Ok(x.size(rows + 1).positions() - x.size(rows).positions().unsqueeze(&[1]))
}

fn eye<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    Ok(diagonals(it.input(0)?)?.equal(it.builder.size(it.int("k", 0))))
}

fn triangle<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, k) = (it.input(0)?, it.optional(1).unwrap_or_else(|| it.builder.size(0)));
    let is_cut = if it.int("upper", 1) == 0 { diagonals(x)?.greater(k) } else { diagonals(x)?.less(k) };
    Ok(is_cut.choose(x.number(0.0), x))
}

fn gather_by_slice<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let ([x, indices], axis) = (it.operands()?, it.axis(0)?);
    let Some(&[index]) = it.ints("indices")?.as_deref() else { return Err(Obstacle::Unsuited) };
    let part = x.slice(axis, index, if index == -1 { END } else { index.saturating_add(1) });
    Ok(match indices.rank()? {
        0 => part.squeeze(&[axis as i64]),
        rank => part.unsqueeze(&listed(axis..axis + rank - 1)),
    })
}

/// A negative index counts from the end of an axis of this size.
fn from_the_front<'b>(indices: Term<'b>, size: Term<'b>) -> Term<'b> {
    let (indices, size) = (indices.cast(Int64), size.squeeze(&[0]));
    // Only the sign matters, and old opsets compare only floats.
    indices + indices.cast(crate::ir::ElementType::Float).less(0.0).cast(Int64) * size
}

/// The place in row-major order of the elements of `x` that have these coordinates on its first axes.
fn flat_places<'b>(x: Term<'b>, coordinates: impl Iterator<Item = Term<'b>>) -> Outcome<Term<'b>> {
    let mut axes = coordinates.enumerate();
    let (_, first) = axes.next().ok_or_else(Obstacle::malformed)?;
    Ok(axes.fold(first, |place, (axis, coordinate)| place * x.size(axis).squeeze(&[0]) + coordinate))
}

fn gather_elements<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let ([x, indices], axis) = (it.operands()?, it.axis(0)?);
    let rank = x.rank()?;
    let coordinate = |each: usize| {
        if each == axis {
            from_the_front(indices, x.size(axis))
        } else {
            indices.size(each).positions().along(each, rank)
        }
    };
    Ok(x.view([-1]).gather(flat_places(x, (0..rank).map(coordinate))?, 0))
}

fn gather_slices<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, indices] = it.operands()?;
    let last = indices.rank()?.checked_sub(1).ok_or_else(Obstacle::malformed)?;
    let batch_rank = usize::try_from(it.int("batch_dims", 0)).map_err(|_| Obstacle::malformed())?;
    let depth = batch_rank.saturating_add(indices.fixed_size(last)? as usize);
    require(depth <= x.rank()?, Obstacle::malformed())?;
    let coordinate = |axis: usize| match axis.checked_sub(batch_rank) {
        None => x.size(axis).positions().along(axis, last),
        Some(index) => {
            let given = indices.gather(it.builder.constant(Tensor::scalar(index as i64)), last);
            from_the_front(given, x.size(axis))
        }
    };
    let rows =
        x.reshape([it.builder.product(x.sizes(0..depth))].into_iter().chain(x.sizes(depth..x.rank()?)));
    Ok(rows.gather(flat_places(x, (0..depth).map(coordinate))?, 0))
}

fn one_hot<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [indices, depth, values] = it.operands()?;
    let rank = indices.rank()? + 1;
    let axis = axis_in(it.int("axis", -1), rank).ok_or_else(Obstacle::malformed)?;
    let depth = depth.cast(Int64).view([1]);
    let indices = if it.opset < 11 { indices.cast(Int64) } else { from_the_front(indices, depth) };
    let is_hot = indices.unsqueeze(&[axis as i64]).equal(depth.positions().along(axis, rank));
    Ok(values.gather(is_hot.cast(Int64), 0))
}

fn range<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [start, limit, delta] = it.operands()?.map(Term::widened);
    let steps = (limit.cast(Double) - start.cast(Double)) / delta.cast(Double);
    let count = relu(steps.op(Op::Ceil).output()).cast(Int64).view([1]);
    let positions = count.filled(Bool, 1.0).op(Op::NonZero).output().squeeze(&[0]);
    Ok(positions.cast_like(start) * delta + start)
}

/// The updates are laid after the input's slices, and each slice of the result picks its place there.
fn scatter_slices<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    const MOST_SLICES: i64 = 1 << 22;
    require(it.string("reduction", "none") == "none", Obstacle::Feature("it has a reduction"))?;
    let [x, indices, updates] = it.operands()?;
    let coordinates = indices.facts.constant().and_then(Tensor::ints).ok_or(Obstacle::Computed("indices"))?;
    let depth = indices.fixed_size(indices.rank()?.saturating_sub(1))? as usize;
    require((1..=x.rank()?).contains(&depth), Obstacle::malformed())?;
    let sizes = (0..depth).map(|axis| x.fixed_size(axis)).collect::<Outcome<Vec<i64>>>()?;
    let count = sizes.iter().fold(1, |count: i64, &size| count.saturating_mul(size));
    require(count <= MOST_SLICES, Obstacle::Unsuited)?;

    let mut sources = Vec::from_iter(0..count);
    for (update, tuple) in (count..).zip(coordinates.chunks(depth)) {
        let mut place = 0;
        for (&coordinate, &size) in tuple.iter().zip(&sizes) {
            require((-size..size).contains(&coordinate), Obstacle::malformed())?;
            place = place * size + coordinate.rem_euclid(size);
        }
        sources[place as usize] = update;
    }
    let slice = x.sizes(depth..x.rank()?);
    let as_list = |x: Term<'b>, count| x.reshape([it.builder.size(count)].into_iter().chain(slice.clone()));
    let table =
        it.builder.concat([as_list(x, count), as_list(updates, (coordinates.len() / depth) as i64)], 0);
    Ok(table.gather(it.builder.ints(sources), 0).reshape(x.sizes(0..x.rank()?)))
}

fn size<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    Ok(it.input(0)?.shape().op(Op::ReduceProd).with("keepdims", 0).output())
}

fn tensor_scatter<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let ([cache, update], axis) = (it.operands()?, it.axis(-2)?);
    let rank = cache.rank()?;
    let starts = it.optional(2).map(|starts| starts.along(0, rank));
    let mut places = update.size(axis).positions().along(axis, rank).plus(starts);
    if it.string("mode", "linear") == "circular" {
        places = places.binary(Op::Mod, cache.size(axis));
    }
    let scatter = it.builder.op(Op::ScatterElements, [cache, places.expand(update.shape()), update]);
    Ok(scatter.with("axis", axis as i64).output())
}
