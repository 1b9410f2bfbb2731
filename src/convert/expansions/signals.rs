//! Fourier transforms of a fixed length, as products with their basis.

use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use std::f64::consts::TAU;

use super::{Expansion, one};
use crate::convert::term::Term;
use crate::ir::Op;
use crate::ops::axis_in;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::DFT], "`MatMul` with the basis, for a fixed length", transform),
    one(&[Op::STFT], "`Conv` with the windowed basis, for a real signal", short_time_transform),
];

/// A basis grows with the square of its length.
const LONGEST: i64 = 4096;

fn scalar(it: &Operation, name: &'static str) -> Outcome<Option<i64>> {
    Ok(it.ints(name)?.and_then(|mut list| list.pop()))
}

/// The cosine and the sine of the angle by which a sample turns at a frequency.
fn turn(sample: i64, frequency: i64, length: i64) -> (f64, f64) {
    let angle = TAU * (sample * frequency % length) as f64 / length as f64;
    (libm::cos(angle), libm::sin(angle))
}

fn frequency_count(length: i64, is_one_sided: bool) -> Outcome<i64> {
    require((1..=LONGEST).contains(&length), Obstacle::Feature("it is empty, or longer than 4096"))?;
    Ok(if is_one_sided { length / 2 + 1 } else { length })
}

fn transform<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let (rank, is_inverse, is_one_sided) = (x.rank()?, it.flag("inverse"), it.flag("onesided"));
    let axis = scalar(it, "axis")?.unwrap_or(if it.opset < 20 { 1 } else { -2 });
    let axis = axis_in(axis, rank).filter(|&axis| axis + 1 < rank).ok_or_else(Obstacle::malformed)?;
    let (given, parts) = (x.fixed_size(axis)?, x.fixed_size(rank - 1)?);
    // From half a spectrum comes a real signal.
    let is_to_real = is_inverse && is_one_sided;
    let length = scalar(it, "dft_length")?.unwrap_or(if is_to_real { 2 * (given - 1) } else { given });
    let count = frequency_count(length, is_one_sided && !is_inverse)?;
    let used = given.min(frequency_count(length, is_to_real)?);
    let result_parts = if is_to_real { 1 } else { 2 };
    require(matches!(parts, 1 | 2), Obstacle::malformed())?;

    let mut basis = Vec::new();
    for (sample, part) in (0..used).flat_map(|sample| (0..parts).map(move |part| (sample, part))) {
        let has_mirror_image = is_to_real && sample > 0 && 2 * sample < length;
        let scale = if has_mirror_image { 2.0 } else { 1.0 } / if is_inverse { length as f64 } else { 1.0 };
        for frequency in 0..count {
            let (cos, sin) = turn(sample, frequency, length);
            let sin = if is_inverse { sin } else { -sin };
            let turned = if part == 0 { [cos, sin] } else { [-sin, cos] };
            basis.extend(turned[..result_parts as usize].iter().map(|weight| weight * scale));
        }
    }
    let basis =
        it.builder.numbers(x.element()?, &[(used * parts) as u64, (count * result_parts) as u64], &basis);
    let front = |last: &[i64]| [&vec![0; rank - 2], last].concat();
    let rows = x.slice(axis, 0, used).swap_axes(axis, rank - 2).view(front(&[used * parts]));
    Ok(rows.matmul(basis).view(front(&[count, result_parts])).swap_axes(axis, rank - 2))
}

fn short_time_transform<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (signal, window) = (it.input(0)?.widened(), it.optional(2));
    let is_real = signal.rank()? == 2 || signal.fixed_size(2)? == 1;
    require(is_real, Obstacle::Feature("its signal is complex"))?;
    let step = scalar(it, "frame_step")?.ok_or_else(Obstacle::malformed)?;
    let length = match window {
        Some(window) => window.fixed_size(0)?,
        None => scalar(it, "frame_length")?.ok_or_else(Obstacle::malformed)?,
    };
    let count = frequency_count(length, it.int("onesided", 1) != 0)?;
    let mut basis = Vec::new();
    for frequency in 0..count {
        basis.extend((0..length).map(|sample| turn(sample, frequency, length).0));
        basis.extend((0..length).map(|sample| -turn(sample, frequency, length).1));
    }
    let basis = it.builder.numbers(signal.element()?, &[2 * count as u64, 1, length as u64], &basis);
    let kernels = window.map_or(basis, |window| basis * window.widened());
    let channel = if signal.rank()? == 2 { signal.unsqueeze(&[1]) } else { signal.swap_axes(1, 2) };
    let spectra = it.builder.op(Op::Conv, [channel, kernels]).with("strides", vec![step]).output();
    Ok(spectra.swap_axes(1, 2).view([0, 0, count, 2]))
}
