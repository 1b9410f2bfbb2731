//! The axis map of `Resize` and `Upsample`.
//!
//! Only with a whole factor, and a mapping that is the same at every position, does a part of the input give
//! the samples that the whole gives.

use super::{AxisMap, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ops::forms::{Extent, Form, Resize};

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

fn factor_and_halo(query: &Query) -> Result<(i64, i64), Reason> {
    let resize = Resize::read(&query.call).ok_or(UNKNOWN_OPERANDS)?;
    let (mapping, rounding) = (resize.coordinates(), resize.rounding());
    let is_half_pixel = matches!(mapping, "half_pixel" | "pytorch_half_pixel");
    if !(is_half_pixel || matches!(mapping, "asymmetric" | "align_corners"))
        || resize.policy() != "stretch"
        || query.call.flag("antialias")
    {
        return Err(SHIFTS);
    }
    let factor = whole_factor(query, &resize)?;
    let halo = match resize.mode() {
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

fn whole_factor(query: &Query, resize: &Resize) -> Result<i64, Reason> {
    let Some(index) = resize.axes.iter().position(|&axis| axis == query.axis) else { return Ok(1) };
    let factor = match &resize.extent {
        Extent::Scales(scales) if scales[index].fract() == 0.0 => scales[index] as i64,
        Extent::Scales(_) => return Err(SHIFTS),
        Extent::Unknown => return Err(UNKNOWN_OPERANDS),
        Extent::Sizes(_) => {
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
