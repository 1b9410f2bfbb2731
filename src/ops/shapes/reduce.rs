//! Shapes of reductions, of the statistics of normalisations, and of losses.

use smallvec::smallvec;

use super::{Inferred, Stop, joined, open};
use crate::ir::{Dim, Shape};
use crate::ops::Call;
use crate::ops::forms::{Form, Reduce};

pub fn reduce(call: &Call) -> Inferred<Shape> {
    let keeps_axes = call.int("keepdims", 1) != 0;
    let takes_all = call.list("axes") == Some(None) && !call.flag("noop_with_empty_axes");
    if takes_all && !keeps_axes {
        return Ok(Shape::new());
    }
    let input = call.dims(0)?;
    call.check_axes(input.len())?;
    match Reduce::read(call) {
        Some(reduce) => Ok(reduce.shape_from(input).into()),
        None if keeps_axes => {
            Ok(input.iter().map(|size| if *size == 1 { 1.into() } else { Dim::UNKNOWN }).collect())
        }
        None if call.vector(1)?.len() == 1 => Ok(open(input.len().saturating_sub(1))),
        None => Err(Stop::Unknown),
    }
}

pub fn arg_extreme(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    let axis = call.checked_axis(0, input.len())?;
    let keeps_axes = call.int("keepdims", 1) != 0;
    Ok(Reduce { op: call.op, axes: vec![axis], keeps_axes }.shape_from(input).into())
}

pub fn batch_statistics(call: &Call) -> Inferred<Vec<Shape>> {
    let mut shapes = vec![call.dims(0)?.into()];
    shapes
        .extend(call.shape(3).into_iter().flat_map(|mean| (1..call.output_count).map(move |_| mean.into())));
    Ok(shapes)
}

pub fn layer_statistics(call: &Call) -> Inferred<Vec<Shape>> {
    let input = call.dims(0)?;
    let first = call.checked_axis(-1, input.len())?;
    let mut statistics = Shape::from(input);
    statistics[first..].fill(1.into());
    Ok(vec![input.into(), statistics.clone(), statistics])
}

pub fn loss(call: &Call) -> Inferred<Vec<Shape>> {
    let scores = call.at_least(0, 2)?;
    let is_reduced = call.attributes.string("reduction") != Some("none");
    Ok(vec![if is_reduced { smallvec![] } else { joined(&[&scores[..1], &scores[2..]]) }, scores.into()])
}
