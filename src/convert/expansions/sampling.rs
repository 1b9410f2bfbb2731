//! Sampling an image between its pixels: a weighted sum of lookups, which are called taps.

use super::{Expansion, one};
use crate::convert::builder::FORMULA_OPSET;
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::listed;
use crate::convert::term::{Term, abs, floor, round};
use crate::convert::versions::resize::{self, COORDINATES, ROUNDING};
use crate::ir::ElementType::{Float, Int64};
use crate::ir::{Facts, Op, Tensor};
use crate::ops::forms::{Extent, Resize};
use crate::ops::{self, Call};

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::AffineGrid], "A weighted sum of the coordinates of each axis", affine_grid),
    one(&[Op::GridSample], "A `Gather` of each neighbour, weighted and summed", grid_sample),
    one(&[Op::Resize], "`Expand` and `Reshape`, for `nearest` by whole factors", resize_by_repeating),
    one(&[Op::Resize], "A `Gather` of each neighbour for each axis, on fixed sizes", resize_by_taps),
];

/// A `GridSample` with more taps for each output is not worth having.
const MOST_TAPS: usize = 64;
/// The most weights that are worked out for one axis of a `Resize`.
const MOST_WEIGHTS: i64 = 1 << 24;

fn affine_grid<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (theta, sizes) = (it.input(0)?.widened(), it.input(1)?);
    let rank = theta.fixed_size(1)? as usize;
    require(matches!(rank, 2 | 3), Obstacle::malformed())?;
    let column = |index: usize| {
        theta.gather(it.builder.constant(Tensor::scalar(index as i64)), 2).unsqueeze(&listed(1..=rank))
    };
    // The grid lists its coordinates from the last axis to the first.
    let term = |axis: usize| {
        let size = sizes.element_at(axis + 2);
        let (places, size) = (size.positions().cast_like(theta), size.cast_like(theta));
        let scaled = if it.flag("align_corners") {
            2.0 * places / (size - 1.0).max(1.0)
        } else {
            (2.0 * places + 1.0) / size
        };
        (scaled - 1.0).along(axis, rank + 1) * column(rank - 1 - axis)
    };
    Ok((0..rank).map(term).fold(column(rank), |sum, term| sum + term))
}

#[derive(Clone, Copy)]
struct Tap<'b> {
    place: Term<'b>,
    /// `None` stands for 1.
    weight: Option<Term<'b>>,
}

fn times<'b>(a: Option<Term<'b>>, b: Option<Term<'b>>) -> Option<Term<'b>> {
    a.into_iter().chain(b).reduce(|a, b| a * b)
}

/// The input becomes a table with a row of channels for each pixel, so that a tap is one `Gather`.
fn grid_sample<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, grid] = it.operands()?.map(Term::widened);
    let rank = x.rank()?;
    require(rank > 2 && x.element()?.is_float(), Obstacle::Feature("its input is no image of floats"))?;
    let channels_last: Vec<usize> = [0].into_iter().chain(2..rank).chain([1]).collect();
    let table = x.transpose(&channels_last).op(Op::Flatten).with("axis", rank as i64 - 1).output();

    let mut taps = vec![Tap { place: x.size(0).positions().along(0, rank - 1), weight: None }];
    for axis in 2..rank {
        let coordinate = grid.gather(it.builder.constant(Tensor::scalar((rank - 1 - axis) as i64)), rank - 1);
        let along_axis = taps_along(it, coordinate, x.size(axis).cast_like(grid));
        require(taps.len() * along_axis.len() <= MOST_TAPS, Obstacle::Feature("it has too many dimensions"))?;
        let joined = |outer: &Tap<'b>| {
            let start = outer.place * x.size(axis);
            let join = |inner: &Tap<'b>| Tap {
                place: start + inner.place,
                weight: times(outer.weight, inner.weight),
            };
            along_axis.iter().map(join).collect::<Vec<_>>()
        };
        taps = taps.iter().flat_map(joined).collect();
    }
    let weighted = |tap: Tap<'b>| {
        let weight = tap.weight.map(|weight| weight.cast_like(x).unsqueeze(&[rank as i64 - 1]));
        times(Some(table.gather(tap.place, 0)), weight)
    };
    let sum = taps.into_iter().filter_map(weighted).reduce(|a, b| a + b).ok_or_else(Obstacle::malformed)?;
    Ok(sum.transpose(&[0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>()))
}

/// The taps on an axis of this size, for coordinates from -1 to 1.
fn taps_along<'b>(it: &Operation<'b>, coordinate: Term<'b>, size: Term<'b>) -> Vec<Tap<'b>> {
    // The axis runs from `edge` to `edge + span`, in pixels.
    let (edge, span) = if it.flag("align_corners") { (0.0, size - 1.0) } else { (-0.5, size) };
    let place = (coordinate + 1.0) * span * 0.5 + edge;
    let (below, last) = (floor(place), size - 1.0);
    let part = place - below;
    let neighbours = match it.string("mode", "linear") {
        "nearest" => vec![(round(place), None)],
        "cubic" | "bicubic" => {
            let distances = [(-1.0, 1.0 + part), (0.0, part), (1.0, 1.0 - part), (2.0, 2.0 - part)];
            distances
                .map(|(step, distance)| {
                    (below + step, Some(cubic_weight(distance, step == 0.0 || step == 1.0)))
                })
                .to_vec()
        }
        _ => vec![(below, Some(1.0 - part)), (below + 1.0, Some(part))],
    };
    let tap = |(mut place, mut weight): (Term<'b>, Option<Term<'b>>)| {
        match it.string("padding_mode", "zeros") {
            "zeros" => {
                weight = times(weight, Some((place.greater(-1.0) & place.less(size)).cast_like(place)))
            }
            "reflection" => {
                let (span, offset) = (span.max(1.0), place - edge);
                place = span + edge - abs(offset - floor(offset / (2.0 * span)) * 2.0 * span - span);
            }
            _ => {}
        }
        // A NaN must not become an index.
        Tap { place: place.greater(0.0).choose(place.min(last), 0.0).cast(Int64), weight }
    };
    neighbours.into_iter().map(tap).collect()
}

/// Keys' kernel, for a distance that is below 1 or from 1 to 2.
fn cubic_weight(distance: Term<'_>, is_near: bool) -> Term<'_> {
    const A: f64 = -0.75;
    if is_near {
        ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0
    } else {
        A * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}

fn resize_by_repeating<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let mut old = it.clone();
    resize::as_in_opset_10(&mut old).or(Err(Obstacle::Unsuited))?;
    let scales = old.input(1)?.facts.constant().and_then(Tensor::floats).unwrap_or_default();
    let is_whole = scales.iter().all(|&scale| scale >= 1.0 && scale.fract() == 0.0);
    require(is_whole && old.string("mode", "") == "nearest", Obstacle::Unsuited)?;
    let repeated =
        |x: Term<'b>, (axis, scale): (usize, f64)| x.repeat(axis, it.builder.size(scale as i64), true);
    Ok(scales.into_iter().enumerate().fold(it.input(0)?, repeated))
}

/// Each axis is resized by itself, and linearly. So resizing the unit matrix shows its taps.
fn resize_by_taps<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (input, form) = (it.input(0)?, it.form::<Resize>("axes")?);
    require(
        !form.crops() && form.policy() == "stretch",
        Obstacle::Feature("it crops, or keeps the aspect ratio"),
    )?;
    require(
        form.mode() == "nearest" || input.element()?.is_float(),
        Obstacle::Feature("it interpolates integers"),
    )?;
    let mut x = input;
    for (index, &axis) in form.axes.iter().enumerate() {
        let Some(weights) = weights_along(input, &form, index)? else { continue };
        let size = input.fixed_size(axis)? as usize;
        let rows: Vec<Vec<(usize, f64)>> = weights
            .chunks(size)
            .map(|row| row.iter().copied().enumerate().filter(|tap| tap.1 != 0.0).collect())
            .collect();
        let tap = |number: usize| -> Outcome<Term<'b>> {
            // A row with fewer taps repeats its first, with no weight.
            let of_row = |row: &Vec<(usize, f64)>| {
                row.get(number).copied().unwrap_or((row.first().map_or(0, |tap| tap.0), 0.0))
            };
            let (places, weights): (Vec<usize>, Vec<f64>) = rows.iter().map(of_row).unzip();
            let picked = x.gather(it.builder.ints(listed(places)), axis);
            if weights.iter().all(|&weight| weight == 1.0) {
                return Ok(picked);
            }
            Ok(picked
                * it.builder.numbers(x.element()?, &[weights.len() as u64], &weights).along(axis, form.rank))
        };
        let taps = (0..rows.iter().map(Vec::len).max().unwrap_or(1)).map(tap).collect::<Outcome<Vec<_>>>()?;
        x = taps.into_iter().reduce(|a, b| a + b).ok_or_else(Obstacle::malformed)?;
    }
    Ok(x)
}

/// For each output along the form's axis of this number, the weight of each input. `None` if the axis stays.
fn weights_along(x: Term, form: &Resize, index: usize) -> Outcome<Option<Vec<f64>>> {
    let axis = form.axes[index];
    let (slot, extent) = match &form.extent {
        Extent::Scales(scales) if scales[index] == 1.0 => return Ok(None),
        Extent::Sizes(sizes) if sizes[index] == x.dims()?[axis] => return Ok(None),
        Extent::Scales(scales) => (resize::SCALES, Tensor::vector(vec![scales[index]])),
        Extent::Sizes(sizes) => {
            (resize::SIZES, Tensor::vector(vec![sizes[index].known().ok_or(Obstacle::Computed("sizes"))?]))
        }
        Extent::Unknown => return Err(Obstacle::Computed("scales")),
    };
    let size = x.fixed_size(axis)?;
    require(
        size > 0 && size.saturating_mul(size) <= MOST_WEIGHTS,
        Obstacle::Feature("an axis is empty, or very long"),
    )?;
    let unit = (0..size * size).map(|place| f64::from(place % (size + 1) == 0)).collect::<Vec<_>>();
    let unit = x.builder.numbers(Float, &[size as u64; 2], &unit);
    let mut attributes = form.settings.clone().with("axes", vec![0]);
    attributes.set(COORDINATES, form.coordinates());
    let shrinks = extent.floats().is_some_and(|scale| scale[0] < 1.0);
    attributes.set(ROUNDING, if form.is_upsample && shrinks { "ceil" } else { form.rounding() });
    let extent = Facts::from(extent);
    let inputs = (0..=slot).map(|each| {
        [(0, unit.facts), (slot, &extent)].into_iter().find(|input| input.0 == each).map(|input| input.1)
    });
    let call = Call {
        op: Op::Resize,
        foreign: None,
        opset: FORMULA_OPSET,
        attributes: &attributes,
        inputs: inputs.collect(),
        output_count: 1,
    };
    let weights =
        ops::evaluate(&call, 4 * MOST_WEIGHTS as u64).and_then(|mut results| results.pop()?.floats());
    weights.map(Some).ok_or(Obstacle::Feature("runtimes do not agree on its taps"))
}
