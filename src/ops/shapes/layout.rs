//! Shapes of the operators that rearrange, cut and join tensors.

use smallvec::smallvec;

use super::{Inferred, OrStop, Stop, broadcast_by, checked_axis, open, require, same_size, with_size};
use crate::ir::{Dim, Shape};
use crate::ops::Call;
use crate::ops::forms::{Form, Pad, Slice, Split, Squeeze, Unsqueeze};

pub fn reshape(call: &Call) -> Inferred<Shape> {
    let (input, mut shape) = (call.shape(0), call.vector(1)?);
    let literal_rests = shape.iter().filter(|&size| *size == -1).count();
    require(literal_rests <= 1, "its shape has more than one -1")?;
    let count = input.map_or(Dim::UNKNOWN, Dim::product);
    let is_settled = literal_rests == 1 || Dim::product(&shape) == count;
    for (axis, size) in shape.iter_mut().enumerate() {
        match size.known() {
            Some(0) if !call.flag("allowzero") => {
                let copied = input.map_or(Some(Dim::UNKNOWN), |input| input.get(axis).cloned());
                *size = copied.or_invalid("its shape has a 0 for an axis that the input lacks")?;
            }
            Some(-1) => *size = Dim::UNKNOWN,
            // An expression that may turn out to be -1 stands for the rest.
            None if !is_settled && !size.is_at_least(0) => *size = Dim::UNKNOWN,
            _ => {}
        }
    }
    let mut unknown = (0..shape.len()).filter(|&axis| shape[axis].is_unknown());
    if let (Some(axis), None) = (unknown.next(), unknown.next()) {
        let others: Shape = shape.iter().filter(|size| !size.is_unknown()).cloned().collect();
        shape[axis] = match Dim::product(&others) {
            product if product != 0 => count.floor_div(&product),
            _ if literal_rests == 1 => rest_beside_zero(call, &others)?,
            _ => Dim::UNKNOWN,
        };
    }
    let after = Dim::product(&shape);
    let is_smaller = |a: &Dim, b: &Dim| a.known().is_some_and(|a| b.is_at_least(a.saturating_add(1)));
    if is_smaller(&count, &after) || is_smaller(&after, &count) {
        return Err(Stop::Invalid(format!("{count} elements do not fit the shape {:?}", call.vector(1)?)));
    }
    Ok(shape)
}

/// The standard has no answer for a -1 beside a size of 0. With `allowzero`, ONNX Runtime ignores the zeros.
fn rest_beside_zero(call: &Call, others: &[Dim]) -> Inferred<Dim> {
    require(call.flag("allowzero"), "its shape has a -1 beside a size of 0")?;
    let without_zeros =
        |sizes: &[Dim]| sizes.iter().fold(Dim::from(1), |product, size| product * size.max(&1.into()));
    Ok(call.shape(0).map_or(Dim::UNKNOWN, |input| without_zeros(input).floor_div(&without_zeros(others))))
}

pub fn flatten(call: &Call) -> Inferred<Shape> {
    let Some(input) = call.shape(0) else { return Ok(open(2)) };
    let is_past_end = call.int("axis", 1) == input.len() as i64;
    let (outer, inner) =
        input.split_at(if is_past_end { input.len() } else { call.checked_axis(1, input.len())? });
    Ok(smallvec![Dim::product(outer), Dim::product(inner)])
}

pub fn squeeze(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    let is_listed = call.int_list("axes").is_some();
    call.check_axes(input.len())?;
    let axes = match Squeeze::read(call) {
        Some(squeeze) => squeeze.axes,
        None if is_listed => return Err(Stop::Unknown),
        None => return Ok(open(input.len().checked_sub(call.vector(1)?.len()).or_unknown()?)),
    };
    for &axis in &axes {
        same_size(&input[axis], &1.into())?;
    }
    Ok((0..input.len()).filter(|axis| !axes.contains(axis)).map(|axis| input[axis].clone()).collect())
}

pub fn unsqueeze(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    require(call.list("axes") != Some(None), "it has no axes")?;
    let rank = input.len() + call.partly_known_list("axes").or_unknown()?.len();
    call.check_axes(rank)?;
    let Some(Unsqueeze { axes }) = Unsqueeze::read(call) else { return Ok(open(rank)) };
    let mut shape = Shape::from(input);
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    Ok(shape)
}

pub fn transpose(call: &Call) -> Inferred<Shape> {
    let rank =
        call.attributes.ints("perm").map_or_else(|| call.dims(0).map(<[Dim]>::len), |perm| Ok(perm.len()))?;
    let input = call.ranked(0, rank)?;
    let permutation = call.permutation().or_invalid("its perm is no permutation of the axes")?;
    Ok(permutation.into_iter().map(|axis| input[axis].clone()).collect())
}

pub fn slice(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    call.check_axes(input.len())?;
    let Some(Slice { axes: slices }) = Slice::read(call) else {
        return Ok(without_sizes(input, call.axes(input.len()).flatten()));
    };
    let mut shape = Shape::from(input);
    for slice in slices {
        shape[slice.axis] = slice.range(&input[slice.axis]).count;
    }
    Ok(shape)
}

/// The shape with these axes unknown, or with all unknown if the axes are.
fn without_sizes(shape: &[Dim], axes: Option<Vec<usize>>) -> Shape {
    let Some(axes) = axes else { return open(shape.len()) };
    axes.into_iter().fold(shape.into(), |shape, axis| with_size(&shape, axis, Dim::UNKNOWN))
}

pub fn expand(call: &Call) -> Inferred<Shape> {
    // The target is a size that the model has read, so a namesake in the input does not stand for it.
    broadcast_by(Dim::broadcast_apart, call.dims(0)?, &call.vector(1)?)
}

pub fn tile(call: &Call) -> Inferred<Shape> {
    let repeats = call.vector(1).or_else(|_| Ok(open(call.dims(0)?.len())))?;
    let is_negative = |times: &Dim| times.known().is_some_and(|times| times < 0);
    require(!repeats.iter().any(is_negative), "a number of repeats is negative")?;
    Ok(call.ranked(0, repeats.len())?.iter().zip(&repeats).map(|(size, times)| size * times).collect())
}

pub fn concat(call: &Call) -> Inferred<Shape> {
    concat_slots(call, 0..call.inputs.len())
}

pub fn concat_slots(call: &Call, slots: impl Iterator<Item = usize> + Clone) -> Inferred<Shape> {
    let rank = slots.clone().find_map(|slot| call.shape(slot)).or_unknown()?.len();
    let axis = checked_axis(call.attributes.int("axis").or_invalid("it has no axis")?, rank)?;
    let join = |shape: Shape, slot: usize| {
        let piece = call.ranked(slot, rank)?;
        let size =
            |i: usize| if i == axis { Ok(&shape[i] + &piece[i]) } else { same_size(&shape[i], &piece[i]) };
        (0..rank).map(size).collect::<Inferred<Shape>>()
    };
    // ONNX Runtime lets an empty input have any shape.
    let is_empty = |slot: usize| call.shape(slot).is_some_and(|shape| shape.iter().any(|size| *size == 0));
    let adds_nothing =
        |slot: usize| call.shape(slot).is_some_and(|shape| shape.len() == rank && shape[axis] == 0);
    let are_all_empty = slots.clone().all(adds_nothing);
    let mut telling = slots.clone().filter(|&slot| are_all_empty || !adds_nothing(slot));
    let joined = telling.try_fold(with_size(&open(rank), axis, 0.into()), join);
    joined.map_err(|stop| if slots.clone().any(is_empty) { Stop::Unknown } else { stop })
}

pub fn split(call: &Call) -> Inferred<Vec<Shape>> {
    let (input, count) = (call.dims(0)?, call.output_count);
    let axis = call.checked_axis(0, input.len())?;
    require(
        call.int("num_outputs", count as i64) == count as i64,
        "num_outputs is not its number of outputs",
    )?;
    let Split { sizes, .. } = Split::read(call).or_unknown()?;
    require(sizes.len() == count, "it must have one size for each output")?;
    same_size(&Dim::sum(&sizes), &input[axis])?;
    Ok(sizes.into_iter().map(|size| with_size(input, axis, size)).collect())
}

pub fn pad(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    call.check_axes(input.len())?;
    let Some(Pad { amounts, .. }) = Pad::read(call) else {
        let named = call.axes(input.len());
        let is_malformed = named.is_some() && call.list("pads").is_some();
        require(!is_malformed, "it must have two amounts for each axis")?;
        return Ok(without_sizes(input, named.flatten()));
    };
    Ok(input.iter().zip(amounts).map(|(size, (before, after))| size + before + after).collect())
}

pub fn center_crop_pad(call: &Call) -> Inferred<Shape> {
    let mut shape = Shape::from(call.dims(0)?);
    call.check_axes(shape.len())?;
    let axes = call.axes(shape.len()).or_unknown()?;
    let (axes, sizes) = (axes.unwrap_or_else(|| (0..shape.len()).collect()), call.vector(1)?);
    require(axes.len() == sizes.len(), "it must have one size for each axis")?;
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    Ok(shape)
}

pub fn depth_to_space(call: &Call) -> Inferred<Shape> {
    let ([batch, channels, height, width], block) = (call.sizes(0)?, call.size("blocksize"));
    Ok(smallvec![batch, channels.floor_div(&(&block * &block)), height * &block, width * &block])
}

pub fn space_to_depth(call: &Call) -> Inferred<Shape> {
    let ([batch, channels, height, width], block) = (call.sizes(0)?, call.size("blocksize"));
    Ok(smallvec![batch, channels * &block * &block, height.floor_div(&block), width.floor_div(&block)])
}
