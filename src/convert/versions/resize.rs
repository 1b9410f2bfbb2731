//! The versions of `Resize` and `Upsample`.
//!
//! Until opset 10, output `i` is taken at `i / scale`. `nearest` rounds that down where an axis grows, and up
//! where it shrinks. Opset 11 has attributes for both, with other defaults.

use super::Change;
use super::meanings::DEPRECATED;
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::listed;
use crate::convert::term::Term;
use crate::ir::{Attributes, ElementType, Tensor};
use crate::ops::forms::{Extent, Resize};

pub const COORDINATES: &str = "coordinate_transformation_mode";
pub const ROUNDING: &str = "nearest_mode";
const ROI: usize = 1;
pub const SCALES: usize = 2;
pub const SIZES: usize = 3;

pub(super) fn upsample(it: &mut Operation, change: Change) -> Outcome<()> {
    require(change.to < 10, DEPRECATED)?;
    if change.falls_below(9) {
        let scales = it.take_input(1).and_then(floats).ok_or(Obstacle::Computed("scales"))?;
        it.attributes.set("scales", scales);
    }
    Ok(())
}

pub(super) fn resize(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(11) {
        return as_in_opset_10(it);
    }
    if change.reaches(11) {
        name_coordinates(it)?;
    }
    if change.falls_below(19) {
        require(
            it.string(COORDINATES, "") != "half_pixel_symmetric",
            Obstacle::Feature("its coordinates are new"),
        )?;
    }
    if change.falls_below(18) && it.attributes.get("axes").is_some() {
        list_all_axes(it)?;
    }
    // Opset 13 dropped these coordinates, which lie half a pixel further on.
    if change.reaches(13)
        && it.string(COORDINATES, "") == "tf_half_pixel_for_nn"
        && it.string(ROUNDING, "") == "floor"
        && it.string("mode", "nearest") == "nearest"
    {
        it.attributes.set(COORDINATES, "half_pixel");
        it.attributes.set(ROUNDING, "round_prefer_ceil");
    }
    // Before opset 13, an empty input stands for one that is left out.
    for slot in [ROI, SCALES] {
        match it.optional(slot) {
            None if change.to < 13 => {
                it.set_input(slot, it.builder.constant(Tensor::vector(Vec::<f32>::new())))
            }
            Some(input) if change.reaches(13) && input.is_empty() => it.inputs[slot] = None,
            _ => {}
        }
    }
    Ok(())
}

fn floats(term: Term) -> Option<Vec<f32>> {
    Some(term.facts.constant()?.values()?.to_vec())
}

fn name_coordinates(it: &mut Operation) -> Outcome<()> {
    let scales = it.take_input(1).ok_or_else(Obstacle::malformed)?;
    it.set_input(SCALES, scales);
    it.attributes.set(COORDINATES, "asymmetric");
    if it.string("mode", "nearest") == "nearest" {
        let scales = floats(scales).ok_or(Obstacle::Computed("scales"))?;
        it.attributes.set(ROUNDING, old_rounding(&scales).ok_or(Obstacle::Feature("it rounds both ways"))?);
    }
    Ok(())
}

/// How opset 10 rounds, unless some axes grow and others shrink.
fn old_rounding(scales: &[f32]) -> Option<&'static str> {
    if scales.iter().all(|&scale| scale >= 1.0) {
        return Some("floor");
    }
    scales.iter().all(|&scale| scale <= 1.0).then_some("ceil")
}

/// Spreads the operands over all axes.
fn list_all_axes(it: &mut Operation) -> Outcome<()> {
    let (x, builder) = (it.input(0)?, it.builder);
    let rank = x.rank()?;
    let axes = it.call().axes(rank).flatten().ok_or_else(Obstacle::malformed)?;
    it.attributes.remove("axes");
    // Picks from `given`, and for the other axes from `defaults`.
    let spread = |given, defaults| {
        let place = |axis| axes.iter().position(|&named| named == axis).unwrap_or(axes.len() + axis);
        builder.concat([given, defaults], 0).gather(builder.ints(listed((0..rank).map(place))), 0)
    };
    let filled = |element, number| builder.numbers(element, &[rank as u64], &vec![number; rank]);
    let given = |slot| it.optional(slot).filter(|input| !input.is_empty());
    let (roi, scales, sizes) = (given(ROI), given(SCALES), given(SIZES));
    if let Some(roi) = roi {
        let (count, element) = (axes.len() as i64, roi.element()?);
        let starts = spread(roi.slice(0, 0, count), filled(element, 0.0));
        let ends = spread(roi.slice(0, count, 2 * count), filled(element, 1.0));
        it.set_input(ROI, builder.concat([starts, ends], 0));
    }
    if let Some(scales) = scales {
        it.set_input(SCALES, spread(scales, filled(ElementType::Float, 1.0)));
    }
    if let Some(sizes) = sizes {
        it.set_input(SIZES, spread(sizes, x.shape()));
    }
    Ok(())
}

/// Leaves only the mode and the scales, if the result stays the same.
pub fn as_in_opset_10(it: &mut Operation) -> Outcome<()> {
    const OTHERWISE: Obstacle = Obstacle::Feature("it interpolates in a way that came with opset 11");
    let resize: Resize = it.form("scales")?;
    require(!it.flag("antialias") && resize.policy() == "stretch", OTHERWISE)?;
    let scales = all_scales(it.input(0)?, &resize)?;
    let grows_by_whole_factors = scales.iter().all(|&scale| scale >= 1.0 && scale.fract() == 0.0);
    let is_same = resize.is_upsample
        || match (resize.mode(), resize.coordinates()) {
            ("linear", "asymmetric") => true,
            ("nearest", "asymmetric") => old_rounding(&scales) == Some(resize.rounding()),
            ("nearest", "half_pixel" | "pytorch_half_pixel") => {
                grows_by_whole_factors && resize.rounding().starts_with("round")
            }
            ("nearest", "tf_half_pixel_for_nn") => grows_by_whole_factors && resize.rounding() == "floor",
            _ => false,
        };
    require(is_same, OTHERWISE)?;
    it.attributes = Attributes::default().with("mode", resize.mode());
    it.inputs.truncate(1);
    it.set_input(1, it.builder.constant(Tensor::vector(scales)));
    Ok(())
}

fn all_scales(x: Term, resize: &Resize) -> Outcome<Vec<f32>> {
    let mut all = vec![1.0; resize.rank];
    for (index, &axis) in resize.axes.iter().enumerate() {
        all[axis] = match &resize.extent {
            Extent::Scales(scales) => scales[index],
            Extent::Sizes(sizes) if sizes[index] == x.dims()?[axis] => 1.0,
            Extent::Sizes(sizes) => {
                let (from, to) = (
                    x.fixed_size(axis)? as f32,
                    sizes[index].known().ok_or(Obstacle::Computed("sizes"))? as f32,
                );
                require(
                    (from * (to / from)).floor() == to,
                    Obstacle::Feature("no scale gives exactly its size"),
                )?;
                to / from
            }
            Extent::Unknown => return Err(Obstacle::Computed("scales")),
        };
    }
    Ok(all)
}
