//! Operators that reshape, repeat, cut or pad.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::END;
use crate::convert::term::Term;
use crate::ir::{Dim, Op, Tensor};
use crate::ops::forms::{Fill, Pad, Slice, Split, Squeeze, Unsqueeze};

/// The longest list of indices that stands for a cut or a padding.
const MOST_INDICES: i64 = 1 << 20;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::CenterCropPad], "`Slice` and `Pad`", center),
    one(&[Op::DepthToSpace, Op::SpaceToDepth], "`Reshape`, `Transpose` and `Reshape`", move_blocks),
    one(&[Op::Expand], "`Tile`, for fixed sizes", expand_by_tile),
    one(&[Op::Expand], "A product with ones", expand_by_product),
    one(&[Op::Flatten], "`Reshape` to two axes", flatten),
    one(&[Op::Pad], "`Concat` with the constant", pad_by_concat),
    one(&[Op::Pad], "`Gather` on fixed sizes, for `edge`, `reflect` and `wrap`", pad_by_gather),
    one(&[Op::Slice], "`Gather`, on fixed sizes", slice_by_gather),
    one(&[Op::Slice], "`Gather` of a `Range`, for constant limits and steps forwards", slice_by_range),
    several(&[Op::Split], "A `Slice` for each part", split),
    one(&[Op::Squeeze], "`Reshape` without the axes", squeeze),
    one(&[Op::Tile], "`Expand` and `Reshape`, for each axis", tile),
    one(&[Op::Unsqueeze], "`Reshape` with the axes", unsqueeze),
];

fn center<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [mut x, shape] = it.operands()?;
    let rank = x.rank()?;
    let axes = it.call().axes(rank).ok_or_else(Obstacle::malformed)?.unwrap_or_else(|| (0..rank).collect());
    for (index, axis) in axes.into_iter().enumerate() {
        let (size, wanted) = (x.size(axis), shape.element_at(index));
        let (extra, missing) = ((size - wanted).max(0.0), (wanted - size).max(0.0));
        let cropped = x.slice_between(axis, extra / 2.0, extra / 2.0 + wanted);
        x = cropped.pad_axis(axis, missing / 2.0, missing - missing / 2.0, 0.0);
    }
    Ok(x)
}

fn move_blocks<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, block) = (it.input(0)?, it.builder.size(it.int("blocksize", 0)));
    require(it.int("blocksize", 0) > 0, Obstacle::malformed())?;
    let [batch, depth, height, width] = [0, 1, 2, 3].map(|axis| x.size(axis));
    let is_depth_first = it.string("mode", "DCR") == "CRD";
    if it.op == Op::SpaceToDepth {
        let (height, width) = (height / block, width / block);
        let order = if is_depth_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
        let blocks = x.reshape([batch, depth, height, block, width, block]).transpose(&order);
        return Ok(blocks.reshape([batch, depth * block * block, height, width]));
    }
    let depth = depth / (block * block);
    let blocks = if is_depth_first {
        x.reshape([batch, depth, block, block, height, width]).transpose(&[0, 1, 4, 2, 5, 3])
    } else {
        x.reshape([batch, block, block, depth, height, width]).transpose(&[0, 3, 4, 1, 5, 2])
    };
    Ok(blocks.reshape([batch, depth, height * block, width * block]))
}

fn expand_by_tile<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.builder.target.has(Op::Tile), Obstacle::Unsuited)?;
    let (x, whole) = (it.input(0)?, it.results[0].ty.shape().ok_or(Obstacle::UnknownRank)?);
    let x = x.unsqueeze(&Vec::from_iter(0..whole.len() as i64 - x.rank()? as i64));
    let repeats = |(own, whole): (&Dim, &Dim)| match whole.known() {
        _ if own == whole => Ok(1),
        Some(size) if *own == 1 => Ok(size),
        _ => Err(Obstacle::UnknownSize),
    };
    let repeats = x.dims()?.iter().zip(whole).map(repeats).collect::<Outcome<Vec<i64>>>()?;
    Ok(if repeats.iter().all(|&count| count == 1) { x } else { x.binary(Op::Tile, it.builder.ints(repeats)) })
}

fn expand_by_product<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, shape] = it.operands()?;
    let ones = shape.filled(x.element()?, 1.0);
    Ok(if x.element()? == crate::ir::ElementType::Bool { x & ones } else { x * ones })
}

fn flatten<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let rank = x.rank()?;
    let axis = if it.int("axis", 1) == rank as i64 { rank } else { it.axis(1)? };
    Ok(x.reshape([0..axis, axis..rank].map(|axes| it.builder.product(x.sizes(axes)))))
}

fn pad_by_concat<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.string("mode", "constant") == "constant", Obstacle::Unsuited)?;
    let mut x = it.input(0)?;
    let amounts = it.form::<Pad>("pads")?.fixed_amounts().ok_or(Obstacle::Computed("pads"))?;
    let fill =
        it.optional(2).filter(|fill| !fill.is_empty()).unwrap_or_else(|| x.number(it.float("value", 0.0)));
    for (axis, &(before, after)) in amounts.iter().enumerate() {
        let border = |amount: i64| {
            let mut sizes = x.sizes(0..amounts.len());
            sizes[axis] = it.builder.size(amount);
            (amount > 0).then(|| fill.expand(it.builder.concat(sizes, 0)))
        };
        x = it.builder.concat([border(before), Some(x), border(after)].into_iter().flatten(), axis as i64);
        if before < 0 || after < 0 {
            x = x.slice(axis, before.saturating_neg().max(0), if after < 0 { after } else { END });
        }
    }
    Ok(x)
}

fn pad_by_gather<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.string("mode", "constant") != "constant", Obstacle::Unsuited)?;
    let (mut x, pad) = (it.input(0)?, it.form::<Pad>("pads")?);
    let Fill::Input(mode) = &pad.fill else { return Err(Obstacle::Unsuited) };
    let amounts = pad.fixed_amounts().ok_or(Obstacle::Computed("pads"))?;
    for (axis, (before, after)) in amounts.into_iter().enumerate().filter(|(_, amounts)| *amounts != (0, 0)) {
        let size = x.fixed_size(axis)?;
        let is_plain =
            size > 0 && [before, after, size].iter().all(|count| (0..MOST_INDICES).contains(count));
        require(is_plain, Obstacle::Feature("it crops, or its axis is empty or very long"))?;
        let source = |place: i64| match mode.as_str() {
            "edge" => place.clamp(0, size - 1),
            "wrap" => place.rem_euclid(size),
            _ => size - 1 - (place.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs(),
        };
        x = x.gather(it.builder.ints(Vec::from_iter((-before..size + after).map(source))), axis);
    }
    Ok(x)
}

fn slice_by_gather<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let mut x = it.input(0)?;
    for cut in it.form::<Slice>("axes")?.axes {
        require(cut.start.known().is_some(), Obstacle::Computed("starts"))?;
        require(cut.end.known().is_some(), Obstacle::Computed("ends"))?;
        let range = cut.range(&x.dims()?[cut.axis]);
        let (first, count) = range.first.known().zip(range.count.known()).ok_or(Obstacle::UnknownSize)?;
        require(count < MOST_INDICES, Obstacle::Unsuited)?;
        x = x.gather(
            it.builder.ints(Vec::from_iter((0..count).map(|index| first + index * cut.step))),
            cut.axis,
        );
    }
    Ok(x)
}

fn slice_by_range<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(!it.builder.target.has(Op::Slice), Obstacle::Unsuited)?;
    let mut x = it.input(0)?;
    for cut in it.form::<Slice>("axes")?.axes {
        let (Some(start), Some(end), 1..) = (cut.start.known(), cut.end.known(), cut.step) else {
            return Err(Obstacle::Unsuited);
        };
        let scalar = |number: i64| it.builder.constant(Tensor::scalar(number));
        let size = x.size(cut.axis).gather(scalar(0), 0);
        let place = |limit: i64| match limit {
            ..0 => (size + scalar(limit)).max(scalar(0)),
            _ => size.min(scalar(limit)),
        };
        let places = it.builder.op(Op::Range, [place(start), place(end), scalar(cut.step)]).output();
        x = x.gather(places, cut.axis);
    }
    Ok(x)
}

fn split<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let (x, Split { axis, sizes }) = (it.input(0)?, it.form("split")?);
    let count = sizes.len() as f64;
    let size = |index: usize| match (sizes[index].known(), it.optional(1)) {
        (Some(size), _) => it.builder.size(size),
        (None, Some(given)) if !given.is_empty() => given.element_at(index),
        // The last part ends with the axis, if it is smaller.
        (None, _) => (x.size(axis) + (count - 1.0)) / count,
    };
    let (mut parts, mut start) = (Vec::new(), it.builder.size(0));
    for index in 0..sizes.len() {
        let end = start + size(index);
        parts.push(x.slice_between(axis, start, end));
        start = end;
    }
    Ok(parts)
}

fn squeeze<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, Squeeze { axes }) = (it.input(0)?, it.form("axes")?);
    Ok(x.reshape((0..x.rank()?).filter(|axis| !axes.contains(axis)).map(|axis| x.size(axis))))
}

fn unsqueeze<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, Unsqueeze { axes }) = (it.input(0)?, it.form("axes")?);
    let mut sizes = x.sizes(0..x.rank()?);
    axes.into_iter().for_each(|axis| sizes.insert(axis, it.builder.size(1)));
    Ok(x.reshape(sizes))
}

fn tile<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [mut x, repeats] = it.operands()?;
    for axis in 0..x.rank()? {
        x = x.repeat(axis, repeats.element_at(axis), false);
    }
    Ok(x)
}
