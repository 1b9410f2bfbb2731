//! Axis maps of convolutions, pools, and the operators that trade space for depth.

use super::pointwise::{global_pool, per_item};
use super::{AxisMap, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ir::Dim;
use crate::ops::{Window, WindowAxis};

/// Measures stay below this, so that the product of two fits an `i64`.
const LARGEST: i64 = 1 << 30;

pub fn conv(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis < 2 { per_item(query) } else { sliding(query) }
}

pub fn pool(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis < 2 { global_pool(query) } else { sliding(query) }
}

fn sliding(query: &Query) -> Result<AxisMap, Reason> {
    let (axis, all) = (query.axis, geometry(query)?);
    let length = query.input(0)?.get(axis).ok_or(UNKNOWN_OPERANDS)?;
    query.only_first(match with_explicit_pads(&all, all.axes[axis - 2], length) {
        Ok(window) if all.auto_pad.starts_with("SAME") && window.stride > 1 && length.known().is_none() => {
            Follows::PaddedToFit { axis, window }
        }
        Ok(window) => Follows::Window { axis, window, ceil_mode: all.ceil_mode },
        Err(reason) => Follows::Mixed { axis, reason },
    })
}

fn geometry<'q>(query: &'q Query) -> Result<Window<'q>, Reason> {
    let window = query.call.window().ok_or(UNKNOWN_OPERANDS)?;
    if window.axes.len() + 2 != query.output.len() || window.axes.iter().any(|it| it.extent() >= LARGEST) {
        return Err(UNKNOWN_OPERANDS);
    }
    Ok(window)
}

/// Where they depend on a size that is not fixed, they are the most that they can be.
fn with_explicit_pads(all: &Window, window: WindowAxis, length: &Dim) -> Result<WindowAxis, Reason> {
    const DISPUTED: Reason = "runtimes differ on what its automatic padding means";
    let is_lower = match all.auto_pad {
        "NOTSET" => return Ok(window),
        _ if all.ceil_mode => return Err(DISPUTED),
        "VALID" => return Ok(window),
        "SAME_UPPER" => false,
        "SAME_LOWER" => true,
        _ => return Err(UNKNOWN_OPERANDS),
    };
    // How many positions lie after the start of the last window.
    let leftover = match length.known() {
        Some(length) => (length - 1).rem_euclid(window.stride),
        None if window.extent() < window.stride => return Err(DISPUTED),
        None => 0,
    };
    let total = window.extent() - 1 - leftover;
    if total < 0 || window.dilation > 1 {
        return Err(DISPUTED);
    }
    let pad_before = (total + i64::from(is_lower)) / 2;
    Ok(WindowAxis { pad_before, pad_after: total - pad_before, ..window })
}

pub fn conv_transpose(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis < 2 {
        return per_item(query);
    }
    let (axis, all) = (query.axis, geometry(query)?);
    if !matches!(all.auto_pad, "NOTSET" | "VALID") || query.call.attributes.get("output_shape").is_some() {
        let reason = "its padding is derived from the size of its output";
        return query.only_first(Follows::Mixed { axis, reason });
    }
    query.only_first(Follows::TransposedWindow { axis, window: all.axes[axis - 2] })
}

pub fn depth_to_space(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis < 2 {
        return per_item(query);
    }
    query.only_first(Follows::Scaled { axis: query.axis, factor: block_size(query)?, halo: 0 })
}

pub fn space_to_depth(query: &Query) -> Result<AxisMap, Reason> {
    if query.axis < 2 {
        return per_item(query);
    }
    let block = block_size(query)?;
    let window = WindowAxis { kernel: block, stride: block, dilation: 1, pad_before: 0, pad_after: 0 };
    query.only_first(Follows::Window { axis: query.axis, window, ceil_mode: false })
}

fn block_size(query: &Query) -> Result<i64, Reason> {
    match query.call.int("blocksize", 0) {
        block @ 1..LARGEST => Ok(block),
        _ => Err(UNKNOWN_OPERANDS),
    }
}
