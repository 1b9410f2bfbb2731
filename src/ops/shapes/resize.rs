//! Shapes of the operators that resample an image.

use super::{Inferred, OrStop, agreed, joined, open, require, same_size};
use crate::ir::{Dim, Shape};
use crate::ops::Call;
use crate::ops::forms::{Extent, Form, Resize};

pub fn resize(call: &Call) -> Inferred<Shape> {
    if let (None, Extent::Sizes(sizes), Some(None)) = (call.shape(0), Extent::read(call), call.list("axes")) {
        let stretches =
            call.attributes.string("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch");
        return Ok(if stretches { sizes.into() } else { open(sizes.len()) });
    }
    let mut shape = Shape::from(call.dims(0)?);
    call.check_axes(shape.len())?;
    call.axes(shape.len()).or_unknown()?;
    let resize = Resize::read(call).or_invalid("it must have one scale or size for each axis")?;
    let before: Shape = resize.axes.iter().map(|&axis| shape[axis].clone()).collect();
    let after = match &resize.extent {
        // The standard scales the region of interest, and ONNX Runtime the whole input.
        Extent::Scales(_) if resize.crops() => None,
        Extent::Scales(scales) => {
            Some(before.iter().zip(scales).map(|(size, &scale)| scaled(size, scale)).collect())
        }
        Extent::Sizes(sizes) => fitted(call, &resize, &before, sizes),
        Extent::Unknown => None,
    };
    for (&axis, size) in resize.axes.iter().zip(after.unwrap_or_else(|| open(before.len()))) {
        shape[axis] = size;
    }
    Ok(shape)
}

fn scaled(size: &Dim, scale: f32) -> Dim {
    /// A multiple of one over this has few digits, so its product with a size is rounded only on a very long axis.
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
fn fitted(call: &Call, resize: &Resize, before: &[Dim], sizes: &[Dim]) -> Option<Shape> {
    let pick = match resize.policy() {
        "not_larger" => f64::min,
        "not_smaller" => f64::max,
        _ => return Some(sizes.into()),
    };
    // ONNX Runtime does not fit an axis that is counted from the end.
    if call.int_list("axes")?.into_iter().flatten().any(|axis| axis < 0) {
        return None;
    }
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

pub fn grid_sample(call: &Call) -> Inferred<Shape> {
    let rank = call.at_least(0, 3).or_else(|_| call.at_least(1, 3))?.len();
    let (input, grid) = (call.ranked(0, rank)?, call.ranked(1, rank)?);
    Ok(joined(&[&[same_size(&input[0], &grid[0])?, input[1].clone()], &grid[1..rank - 1]]))
}

pub fn affine_grid(call: &Call) -> Inferred<Shape> {
    let size = call.vector(1)?;
    require(matches!(size.len(), 4 | 5), "its size must have 4 or 5 elements")?;
    Ok(joined(&[&size[..1], &size[2..], &[(size.len() as i64 - 2).into()]]))
}
