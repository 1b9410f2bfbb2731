//! Shapes of reductions, of the statistics of normalisations, and of losses.

use smallvec::smallvec;

use super::{Ruled, Stop, joined, open};
use crate::ir::{Dim, Shape};
use crate::ops::Call;

fn reduced(input: &[Dim], keeps_axes: bool, is_reduced: impl Fn(usize) -> bool) -> Shape {
    let size = |(axis, size): (usize, &Dim)| match is_reduced(axis) {
        true => keeps_axes.then(|| 1.into()),
        false => Some(size.clone()),
    };
    input.iter().enumerate().filter_map(size).collect()
}

pub fn reduce(call: &Call) -> Ruled<Shape> {
    let keeps_axes = call.int("keepdims", 1) != 0;
    let takes_all = call.list("axes", 1) == Some(None) && !call.flag("noop_with_empty_axes");
    if takes_all && !keeps_axes {
        return Ok(Shape::new());
    }
    let input = call.dims(0)?;
    call.checked_axes(1, input.len())?;
    match call.reduced_axes() {
        Some(axes) => Ok(reduced(input, keeps_axes, |axis| axes.binary_search(&axis).is_ok())),
        None if keeps_axes => {
            Ok(input.iter().map(|size| if *size == 1 { 1.into() } else { Dim::UNKNOWN }).collect())
        }
        None if call.vector(1)?.len() == 1 => Ok(open(input.len().saturating_sub(1))),
        None => Err(Stop::Unknown),
    }
}

pub fn arg_extreme(call: &Call) -> Ruled<Shape> {
    let input = call.dims(0)?;
    let axis = call.checked_axis(0, input.len())?;
    Ok(reduced(input, call.int("keepdims", 1) != 0, |other| other == axis))
}

pub fn batch_statistics(call: &Call) -> Ruled<Vec<Shape>> {
    let mut shapes = vec![call.dims(0)?.into()];
    shapes
        .extend(call.shape(3).into_iter().flat_map(|mean| (1..call.output_count).map(move |_| mean.into())));
    Ok(shapes)
}

pub fn layer_statistics(call: &Call) -> Ruled<Vec<Shape>> {
    let input = call.dims(0)?;
    let first = call.checked_axis(-1, input.len())?;
    let statistics = reduced(input, true, |axis| axis >= first);
    Ok(vec![input.into(), statistics.clone(), statistics])
}

pub fn loss(call: &Call) -> Ruled<Vec<Shape>> {
    let scores = call.at_least(0, 2)?;
    let is_reduced = call.attributes.string("reduction") != Some("none");
    Ok(vec![if is_reduced { smallvec![] } else { joined(&[&scores[..1], &scores[2..]]) }, scores.into()])
}
