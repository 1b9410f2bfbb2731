//! Shapes and costs of convolutions and pools.

use smallvec::smallvec;

use super::{Inferred, OrStop, agreed, joined, open, require, same_size};
use crate::ir::{Dim, Op, Shape};
use crate::ops::{Call, Window, WindowAxis};

/// The first opset whose pools drop a last window that starts in the padding, as ONNX Runtime always does.
const DROPS_EMPTY_WINDOW: i64 = 22;

/// The shapes of the input and of the weights, which have one rank.
fn with_weights(call: &Call, weights: usize) -> Inferred<(Shape, Shape)> {
    let rank = call.at_least(0, 3).or_else(|_| call.at_least(weights, 3))?.len();
    Ok((call.ranked(0, rank)?, call.ranked(weights, rank)?))
}

/// The batch, the channels, and then a size for each spatial axis of the input.
fn spatial(
    call: &Call,
    input: &[Dim],
    channels: Dim,
    size: impl Fn(&Window, usize, &Dim) -> Dim,
) -> Inferred<Shape> {
    let sizes = match call.window() {
        None => open(input.len() - 2),
        Some(window) => {
            require(
                window.axes.len() == input.len() - 2,
                "its kernel must have a size for each spatial axis",
            )?;
            input[2..].iter().enumerate().map(|(axis, before)| size(&window, axis, before)).collect()
        }
    };
    Ok(joined(&[&[input[0].clone(), channels], &sizes]))
}

fn is_same_padded(window: &Window) -> bool {
    window.auto_pad.starts_with("SAME")
}

/// How many whole windows fit.
fn positions(axis: &WindowAxis, size: &Dim) -> Dim {
    let slack = size - axis.least_size();
    // For a window larger than its input, runtimes round either way.
    if slack.known().is_some_and(|slack| slack < 0) {
        Dim::UNKNOWN
    } else {
        slack.floor_div(&axis.stride.into()) + 1
    }
}

pub fn conv<const WEIGHTS: usize>(call: &Call) -> Inferred<Shape> {
    let (input, weights) = with_weights(call, WEIGHTS)?;
    same_size(&input[1], &(&weights[1] * call.int("group", 1)))?;
    spatial(call, &input, weights[0].clone(), |window, axis, size| match &window.axes[axis] {
        axis if is_same_padded(window) => size.ceil_div(&axis.stride.into()),
        // It fails where not one window fits.
        axis => positions(axis, size).as_positive(),
    })
}

pub fn conv_products<const WEIGHTS: usize>(call: &Call, outputs: Dim) -> Option<Dim> {
    Some(outputs * Dim::product(call.shape(WEIGHTS)?.get(1..)?))
}

pub fn pool(call: &Call) -> Inferred<Shape> {
    let input =
        call.ranked(0, 2 + call.attributes.ints("kernel_shape").or_invalid("it has no kernel_shape")?.len())?;
    spatial(call, &input, input[1].clone(), |window, axis, size| {
        pooled(call, window, &window.axes[axis], size)
    })
}

fn pooled(call: &Call, window: &Window, axis: &WindowAxis, size: &Dim) -> Dim {
    let stride = Dim::from(axis.stride);
    if is_same_padded(window) {
        // ONNX Runtime pads as if there were no dilation.
        return if axis.extent() == axis.kernel { size.ceil_div(&stride) } else { Dim::UNKNOWN };
    }
    if !window.ceil_mode {
        let count = positions(axis, size);
        return if axis.fits(size) { count.as_positive() } else { count };
    }
    let overhang = axis.pad_after - axis.extent() + axis.stride;
    let rounded_up = |overhang: i64| (size + (axis.pad_before + overhang)).ceil_div(&stride);
    match rounded_up(overhang.min(0)) {
        _ if axis.pad_after > axis.extent() => Dim::UNKNOWN,
        by_runtime if window.auto_pad == "VALID" => agreed(positions(axis, size), by_runtime),
        by_runtime if call.opset < DROPS_EMPTY_WINDOW => agreed(rounded_up(overhang), by_runtime),
        by_both => by_both,
    }
}

pub fn global_pool(call: &Call) -> Inferred<Shape> {
    let size = |(axis, size): (usize, &Dim)| if axis < 2 { size.clone() } else { 1.into() };
    Ok(call.at_least(0, 2)?.iter().enumerate().map(size).collect())
}

/// The size that `size` windows cover, less the padding.
fn covered(axis: &WindowAxis, size: &Dim) -> Dim {
    (size - 1) * axis.stride + axis.least_size()
}

pub fn conv_transpose(call: &Call) -> Inferred<Shape> {
    let (input, weights) = with_weights(call, 1)?;
    let channels = &weights[1] * call.int("group", 1);
    if let Some(stated) = call.attributes.ints("output_shape").filter(|stated| !stated.is_empty()) {
        let first = stated.len().checked_sub(input.len() - 2).or_invalid("its output_shape is too short")?;
        return Ok([input[0].clone(), channels]
            .into_iter()
            .chain(stated[first..].iter().map(|&n| n.into()))
            .collect());
    }
    let added = call.attributes.ints("output_padding").unwrap_or_default();
    spatial(call, &input, channels, |window, index, size| {
        let (axis, added) = (&window.axes[index], added.get(index).copied().unwrap_or(0));
        match is_same_padded(window) {
            true if added == 0 && axis.extent() >= axis.stride => size * axis.stride,
            true => Dim::UNKNOWN,
            false => covered(axis, size) + added,
        }
    })
}

pub fn transposed_products(call: &Call, _: Dim) -> Option<Dim> {
    conv_products::<1>(call, call.input(0)?.ty.count()?)
}

pub fn unpool(call: &Call) -> Inferred<Shape> {
    if call.input(2).is_some() {
        return call.vector(2);
    }
    let input = call.at_least(0, 3)?;
    spatial(call, input, input[1].clone(), |window, axis, size| covered(&window.axes[axis], size))
}

pub fn columns_to_image(call: &Call) -> Inferred<Shape> {
    let [batch, rows, _] = call.sizes(0)?;
    Ok(joined(&[&[batch, rows.floor_div(&Dim::product(&call.vector(2)?))], &call.vector(1)?]))
}

pub fn regions(call: &Call) -> Inferred<Shape> {
    let ([_, channels, _, _], [count, _]) = (call.sizes(0)?, call.sizes(1)?);
    let [height, width] = match call.op {
        Op::RoiAlign => [call.int("output_height", 1), call.int("output_width", 1)],
        _ => {
            let stated = call.attributes.ints("pooled_shape").and_then(|sizes| sizes.try_into().ok());
            stated.or_invalid("its pooled_shape must have two sizes")?
        }
    };
    Ok(smallvec![count, channels, height.into(), width.into()])
}
