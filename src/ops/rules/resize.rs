//! Shapes of the operators that resample an image.

use super::{HIGHEST_RANK, OrStop, Ruled, agreed, joined, open, require, same_size};
use crate::ir::{Dim, Op, Shape};
use crate::ops::Call;

pub fn resize(call: &Call) -> Ruled<Shape> {
    let sizes =
        call.input(3).map(|_| call.vector(3)).filter(|sizes| !sizes.as_ref().is_ok_and(Shape::is_empty));
    let mut shape = match (call.shape(0), &sizes) {
        (None, Some(Ok(sizes))) if call.attributes.get("axes").is_none() => open(sizes.len()),
        _ => call.dims(0)?.into(),
    };
    let axes = call.checked_axes(usize::MAX, shape.len())?.or_unknown()?.filter(|axes| !axes.is_empty());
    let axes = axes.unwrap_or_else(|| (0..shape.len()).collect());
    let before: Shape = axes.iter().map(|&axis| shape[axis].clone()).collect();
    let after = match (scales(call), sizes) {
        (Some(scales), _) if !scales.is_empty() => {
            require(scales.len() == axes.len(), "it must have one scale for each axis")?;
            // The standard scales the region of interest, and ONNX Runtime the whole input.
            let crops =
                call.attributes.string("coordinate_transformation_mode") == Some("tf_crop_and_resize");
            (!crops).then(|| before.iter().zip(scales).map(|(size, scale)| scaled(size, scale)).collect())
        }
        (_, Some(Ok(sizes))) => {
            require(sizes.len() == axes.len(), "it must have one size for each axis")?;
            fitted(call, &before, sizes)
        }
        _ => None,
    };
    for (&axis, size) in axes.iter().zip(after.unwrap_or_else(|| open(axes.len()))) {
        shape[axis] = size;
    }
    Ok(shape)
}

fn scales(call: &Call) -> Option<Vec<f32>> {
    let slot = if call.op == Op::Upsample || call.opset < 11 { 1 } else { 2 };
    match call.attributes.floats("scales") {
        Some(scales) => Some(scales.to_vec()),
        None => Some(
            call.constant(slot).filter(|scales| scales.count() <= HIGHEST_RANK as u64)?.values()?.to_vec(),
        ),
    }
}

fn scaled(size: &Dim, scale: f32) -> Dim {
    /// A multiple of one over this has few enough digits that its product with a size is not rounded.
    const DENOMINATOR: f32 = 64.0;
    let numerator = scale * DENOMINATOR;
    match size.known() {
        _ if scale == 1.0 => size.clone(),
        _ if !(0.0..1e9).contains(&scale) => Dim::UNKNOWN,
        Some(size) => {
            agreed(((size as f64 * f64::from(scale)) as i64).into(), ((size as f32 * scale) as i64).into())
        }
        None if numerator.fract() == 0.0 => (size * numerator as i64).floor_div(&(DENOMINATOR as i64).into()),
        None => Dim::UNKNOWN,
    }
}

/// The sizes after `keep_aspect_ratio_policy`.
fn fitted(call: &Call, before: &[Dim], sizes: Shape) -> Option<Shape> {
    let pick = match call.attributes.string("keep_aspect_ratio_policy") {
        Some("not_larger") => f64::min,
        Some("not_smaller") => f64::max,
        _ => return Some(sizes),
    };
    // ONNX Runtime does not keep the ratio of an axis that is counted from the end.
    if call.attributes.ints("axes").is_some_and(|axes| axes.iter().any(|&axis| axis < 0)) {
        return None;
    }
    let ratio =
        |(size, before): (&Dim, &Dim)| Some(size.size()? as f64 / before.size().filter(|&n| n > 0)? as f64);
    let scale = sizes.iter().zip(before).map(ratio).collect::<Option<Vec<_>>>()?.into_iter().reduce(pick)?;
    let size = |before: &Dim| {
        let before = before.size()?;
        let (exact, single) = ((before as f64 * scale).round(), (before as f32 * scale as f32).round());
        Some(agreed((exact as i64).into(), (single as i64).into()))
    };
    before.iter().map(size).collect()
}

pub fn grid_sample(call: &Call) -> Ruled<Shape> {
    let rank = call.at_least(0, 3).or_else(|_| call.at_least(1, 3))?.len();
    let (input, grid) = (call.ranked(0, rank)?, call.ranked(1, rank)?);
    Ok(joined(&[&[same_size(&input[0], &grid[0])?, input[1].clone()], &grid[1..rank - 1]]))
}

pub fn affine_grid(call: &Call) -> Ruled<Shape> {
    let size = call.vector(1)?;
    require(matches!(size.len(), 4 | 5), "its size must have 4 or 5 elements")?;
    Ok(joined(&[&size[..1], &size[2..], &[(size.len() as i64 - 2).into()]]))
}
