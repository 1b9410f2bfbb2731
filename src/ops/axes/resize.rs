//! The axis map of `Resize` and `Upsample`.
//!
//! Only with a whole factor, and a mapping that is the same at every position, does a part of the input give
//! the samples that the whole gives.

use super::{AxisMap, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ir::Op;
use crate::ops::axis_in;

const SHIFTS: Reason = "its samples depend on the length of the whole axis";
const LARGEST_FACTOR: i64 = 1 << 10;

pub fn resize(query: &Query) -> Result<AxisMap, Reason> {
    let axis = query.axis;
    query.only_first(match factor_and_halo(query) {
        Ok((1, _)) => Follows::Same(axis),
        Ok((factor, halo)) => Follows::Scaled { axis, factor, halo },
        Err(reason) => Follows::Mixed { axis, reason },
    })
}

fn is_old(query: &Query) -> bool {
    query.call.op == Op::Upsample || query.call.opset < 11
}

fn factor_and_halo(query: &Query) -> Result<(i64, i64), Reason> {
    let text = |name, default| query.call.attributes.string(name).unwrap_or(default);
    let (mapping, rounding) = match is_old(query) {
        true => ("asymmetric", "floor"),
        false => {
            (text("coordinate_transformation_mode", "half_pixel"), text("nearest_mode", "round_prefer_floor"))
        }
    };
    let is_half_pixel = matches!(mapping, "half_pixel" | "pytorch_half_pixel");
    if !(is_half_pixel || matches!(mapping, "asymmetric" | "align_corners"))
        || text("keep_aspect_ratio_policy", "stretch") != "stretch"
        || query.call.flag("antialias")
    {
        return Err(SHIFTS);
    }
    let factor = whole_factor(query)?;
    let halo = match text("mode", "nearest") {
        _ if factor == 1 => 0,
        _ if mapping == "align_corners" => return Err(SHIFTS),
        "nearest" if mapping == "asymmetric" && rounding == "floor" => 0,
        "nearest" if is_half_pixel && rounding.starts_with("round") => 0,
        // Other factors are not exact in floating point, and a tie could then round either way.
        "nearest" if factor.count_ones() > 1 => return Err(SHIFTS),
        "nearest" | "linear" => 1,
        "cubic" => 2,
        _ => return Err(UNKNOWN_OPERANDS),
    };
    Ok((factor, halo))
}

fn whole_factor(query: &Query) -> Result<i64, Reason> {
    let index = match query.call.attributes.ints("axes") {
        Some(axes) => axes.iter().position(|&axis| axis_in(axis, query.output.len()) == Some(query.axis)),
        None => Some(query.axis),
    };
    let Some(index) = index else { return Ok(1) };
    let factor = match scales(query)?.get(index) {
        Some(&scale) if scale.fract() == 0.0 => scale as i64,
        Some(_) => return Err(SHIFTS),
        None => {
            let length = query.input(0)?.get(query.axis).ok_or(UNKNOWN_OPERANDS)?;
            let factor = query.size().floor_div(length).known().ok_or(SHIFTS)?;
            if length * factor != *query.size() {
                return Err(SHIFTS);
            }
            factor
        }
    };
    if (1..LARGEST_FACTOR).contains(&factor) { Ok(factor) } else { Err(SHIFTS) }
}

/// None if the node gives sizes instead.
fn scales(query: &Query) -> Result<Vec<f64>, Reason> {
    let slot = if is_old(query) { 1 } else { 2 };
    match (query.call.attributes.floats("scales"), query.call.input(slot)) {
        (Some(scales), _) => Ok(scales.iter().map(|&scale| f64::from(scale)).collect()),
        (None, Some(scales)) => scales.constant().and_then(|it| it.floats()).ok_or(UNKNOWN_OPERANDS),
        (None, None) => Ok(Vec::new()),
    }
}
