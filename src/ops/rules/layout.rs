//! Shapes of the operators that rearrange, cut and join tensors.

use smallvec::smallvec;

use super::{OrStop, Ruled, Stop, broadcast, checked_axis, open, require, same_size, with_size};
use crate::ir::{Dim, Shape};
use crate::ops::Call;

pub fn reshape(call: &Call) -> Ruled<Shape> {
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
        shape[axis] = count.floor_div(&Dim::product(shape.iter().filter(|size| !size.is_unknown())));
    }
    match (count.known(), Dim::product(&shape).known()) {
        (Some(before), Some(after)) if before != after => {
            Err(Stop::Invalid(format!("{before} elements do not fit the shape {:?}", call.vector(1)?)))
        }
        _ => Ok(shape),
    }
}

pub fn flatten(call: &Call) -> Ruled<Shape> {
    let Some(input) = call.shape(0) else { return Ok(open(2)) };
    let is_past_end = call.int("axis", 1) == input.len() as i64;
    let (outer, inner) =
        input.split_at(if is_past_end { input.len() } else { call.checked_axis(1, input.len())? });
    Ok(smallvec![Dim::product(outer), Dim::product(inner)])
}

pub fn squeeze(call: &Call) -> Ruled<Shape> {
    let input = call.dims(0)?;
    let may_be_one = |size: &Dim| *size != 0 && !size.is_at_least(2);
    let axes = match call.checked_axes(1, input.len())? {
        None if call.int_list("axes", 1).is_some() => return Err(Stop::Unknown),
        None => return Ok(open(input.len().checked_sub(call.vector(1)?.len()).or_unknown()?)),
        // To ONNX Runtime an empty list means all axes, and to the standard none.
        Some(Some(axes)) if axes.is_empty() && input.iter().any(may_be_one) => return Err(Stop::Unknown),
        Some(Some(axes)) => axes,
        Some(None) if input.iter().any(|size| *size != 1 && may_be_one(size)) => return Err(Stop::Unknown),
        Some(None) => (0..input.len()).filter(|&axis| input[axis] == 1).collect(),
    };
    for &axis in &axes {
        same_size(&input[axis], &1.into())?;
    }
    Ok((0..input.len()).filter(|axis| !axes.contains(axis)).map(|axis| input[axis].clone()).collect())
}

pub fn unsqueeze(call: &Call) -> Ruled<Shape> {
    let input = call.dims(0)?;
    let added = match call.attributes.ints("axes") {
        Some(axes) => axes.len(),
        None => call.input(1).or_invalid("it has no axes").and_then(|_| call.vector(1))?.len(),
    };
    let rank = input.len() + added;
    let Some(Some(mut axes)) = call.checked_axes(1, rank)? else { return Ok(open(rank)) };
    axes.sort_unstable();
    let mut shape = Shape::from(input);
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    Ok(shape)
}

pub fn transpose(call: &Call) -> Ruled<Shape> {
    let rank =
        call.attributes.ints("perm").map_or_else(|| call.dims(0).map(<[Dim]>::len), |perm| Ok(perm.len()))?;
    let input = call.ranked(0, rank)?;
    let permutation = call.permutation().or_invalid("its perm is no permutation of the axes")?;
    Ok(permutation.into_iter().map(|axis| input[axis].clone()).collect())
}

pub fn slice(call: &Call) -> Ruled<Shape> {
    let input = call.dims(0)?;
    let named = call.checked_axes(3, input.len())?.flatten();
    let Some(slices) = call.slice_axes() else { return Ok(without_sizes(input, named)) };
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

pub fn expand(call: &Call) -> Ruled<Shape> {
    broadcast(call.dims(0)?, &call.vector(1)?)
}

pub fn tile(call: &Call) -> Ruled<Shape> {
    let repeats = call.vector(1).or_else(|_| Ok(open(call.dims(0)?.len())))?;
    Ok(call.ranked(0, repeats.len())?.iter().zip(&repeats).map(|(size, times)| size * times).collect())
}

pub fn concat(call: &Call) -> Ruled<Shape> {
    concat_slots(call, 0..call.inputs.len())
}

pub fn concat_slots(call: &Call, slots: impl Iterator<Item = usize> + Clone) -> Ruled<Shape> {
    let rank = slots.clone().find_map(|slot| call.shape(slot)).or_unknown()?.len();
    let axis = checked_axis(call.attributes.int("axis").or_invalid("it has no axis")?, rank)?;
    let join = |shape: Shape, slot: usize| {
        let piece = call.ranked(slot, rank)?;
        let size =
            |i: usize| if i == axis { Ok(&shape[i] + &piece[i]) } else { same_size(&shape[i], &piece[i]) };
        (0..rank).map(size).collect::<Ruled<Shape>>()
    };
    // ONNX Runtime lets an empty input have any shape.
    let is_empty = |slot: usize| call.shape(slot).is_some_and(|shape| shape.iter().any(|size| *size == 0));
    let joined = slots.clone().try_fold(with_size(&open(rank), axis, 0.into()), join);
    joined.map_err(|stop| if slots.clone().any(is_empty) { Stop::Unknown } else { stop })
}

pub fn split(call: &Call) -> Ruled<Vec<Shape>> {
    let (input, count) = (call.dims(0)?, call.output_count);
    let axis = call.checked_axis(0, input.len())?;
    let sizes = match call.list("split", 1) {
        None => vec![Dim::UNKNOWN; count],
        Some(Some(sizes)) if !sizes.is_empty() => sizes,
        Some(_) if call.attributes.int("num_outputs").is_some() => {
            require(call.int("num_outputs", 0) == count as i64, "num_outputs is not its number of outputs")?;
            let chunk = input[axis].ceil_div(&(count as i64).into());
            let mut sizes = vec![chunk.clone(); count.saturating_sub(1)];
            sizes.push(&input[axis] - chunk * sizes.len() as i64);
            sizes
        }
        Some(_) => vec![input[axis].floor_div(&(count as i64).into()); count],
    };
    require(sizes.len() == count, "it must have one size for each output")?;
    same_size(&Dim::sum(&sizes), &input[axis])?;
    Ok(sizes.into_iter().map(|size| with_size(input, axis, size)).collect())
}

pub fn pad(call: &Call) -> Ruled<Shape> {
    let input = call.dims(0)?;
    let named = call.checked_axes(3, input.len())?;
    let Some(amounts) = call.pad_amounts() else {
        let is_malformed = named.is_some() && call.list("pads", 1).is_some();
        require(!is_malformed, "it must have two amounts for each axis")?;
        return Ok(without_sizes(input, named.flatten()));
    };
    Ok(input.iter().zip(amounts.0).map(|(size, (before, after))| size + before + after).collect())
}

pub fn center_crop_pad(call: &Call) -> Ruled<Shape> {
    let mut shape = Shape::from(call.dims(0)?);
    let axes = call.checked_axes(usize::MAX, shape.len())?.or_unknown()?;
    let (axes, sizes) = (axes.unwrap_or_else(|| (0..shape.len()).collect()), call.vector(1)?);
    require(axes.len() == sizes.len(), "it must have one size for each axis")?;
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    Ok(shape)
}

pub fn depth_to_space(call: &Call) -> Ruled<Shape> {
    let ([batch, channels, height, width], block) = (call.sizes(0)?, call.size("blocksize"));
    Ok(smallvec![batch, channels.floor_div(&(&block * &block)), height * &block, width * &block])
}

pub fn space_to_depth(call: &Call) -> Ruled<Shape> {
    let ([batch, channels, height, width], block) = (call.sizes(0)?, call.size("blocksize"));
    Ok(smallvec![batch, channels * &block * &block, height.floor_div(&block), width.floor_div(&block)])
}
