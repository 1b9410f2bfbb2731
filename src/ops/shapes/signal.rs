//! Shapes of the operators for signals, text and packed codes.

use smallvec::smallvec;

use super::{Inferred, OrStop, checked_axis, joined, open, require, with_size};
use crate::ir::{Dim, ElementType, Shape};
use crate::ops::Call;

/// How many frequencies of a real signal are not mirror images.
fn unique_bins(length: &Dim) -> Dim {
    length.floor_div(&2.into()) + 1
}

pub fn window(call: &Call) -> Inferred<Shape> {
    Ok(smallvec![call.scalar(0)])
}

pub fn mel_weights(call: &Call) -> Inferred<Shape> {
    Ok(smallvec![unique_bins(&call.scalar(1)), call.scalar(0)])
}

pub fn dft(call: &Call) -> Inferred<Shape> {
    let input = call.at_least(0, 2)?;
    let (is_onesided, last) = (call.flag("onesided"), input.len() - 1);
    let gives_real = is_onesided && call.flag("inverse");
    let parts = Dim::from(if gives_real { 1 } else { 2 });
    let axis = match call.list("axis") {
        Some(Some(given)) => given.first().and_then(Dim::known),
        // The default changed when the attribute became an input.
        Some(None) => Some(if call.slot_named("axis").is_some() { -2 } else { 1 }),
        None => None,
    };
    let Some(axis) = axis else {
        let keeps_sizes = !is_onesided && call.input(1).is_none();
        return Ok(with_size(&if keeps_sizes { input.into() } else { open(input.len()) }, last, parts));
    };
    let axis = checked_axis(axis, input.len())?;
    let length = match call.input(1) {
        Some(_) => call.scalar(1),
        None if gives_real => (&input[axis] - 1) * 2,
        None => input[axis].clone(),
    };
    let size = if is_onesided && !gives_real { unique_bins(&length) } else { length };
    Ok(with_size(&with_size(input, axis, size), last, parts))
}

pub fn stft(call: &Call) -> Inferred<Shape> {
    let signal = call.at_least(0, 2)?;
    let frame = match (call.input(3), call.input(2)) {
        (Some(_), None) => call.scalar(3),
        (Some(_), Some(_)) if !call.scalar(3).is_unknown() => call.scalar(3),
        (_, Some(_)) => call.sizes(2).map(|[length]| length)?,
        (None, None) => signal[1].clone(),
    };
    let frames = (&signal[1] - &frame).floor_div(&call.scalar(1)) + 1;
    let bins = if call.int("onesided", 1) != 0 { unique_bins(&frame) } else { frame };
    Ok(smallvec![signal[0].clone(), frames, bins, 2.into()])
}

pub fn image(call: &Call) -> Inferred<Shape> {
    let channels = if call.attributes.string("pixel_format") == Some("Grayscale") { 1 } else { 3 };
    Ok(with_size(&open(3), 2, channels.into()))
}

pub fn normalized_strings(call: &Call) -> Inferred<Shape> {
    let input = call.at_least(0, 1)?;
    let keeps_all = call.attributes.get("stopwords").is_none() && input[input.len() - 1].is_at_least(1);
    Ok(if keeps_all { input.into() } else { with_size(input, input.len() - 1, Dim::UNKNOWN) })
}

pub fn split_strings(call: &Call) -> Inferred<Vec<Shape>> {
    let input = call.dims(0)?;
    Ok(vec![joined(&[input, &open(1)]), input.into()])
}

pub fn ngram_counts(call: &Call) -> Inferred<Shape> {
    let input = call.at_least(0, 1)?;
    let last = call.attributes.ints("ngram_indexes").and_then(|indexes| indexes.iter().max()).or_unknown()?;
    Ok(with_size(input, input.len() - 1, Dim::from(*last) + 1))
}

pub fn pack(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    let axis = call.checked_axis(-1, input.len())?;
    let (group, bits) = match call.attributes.int("bits") {
        Some(bits) => (1, bits),
        None => {
            let (radix, group) = (call.int("radix", 0), call.int("group_size", 0));
            require(
                radix >= 2 && (1..64).contains(&group),
                "it must have bits, or a radix and a group_size",
            )?;
            let codes = radix.checked_pow(group as u32).or_invalid("its groups are too large")?;
            (group, i64::from((codes - 1).ilog2()) + 1)
        }
    };
    let word = if call.int("output_type", 0) == ElementType::Uint32.code() { 32 } else { 8 };
    Ok(with_size(input, axis, (input[axis].ceil_div(&group.into()) * bits).ceil_div(&word.into())))
}

pub fn unpack(call: &Call) -> Inferred<Shape> {
    let input = call.dims(0)?;
    Ok(with_size(input, call.checked_axis(-1, input.len())?, call.scalar(1)))
}
