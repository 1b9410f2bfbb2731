//! Kernels that work on each row along some axes: normalizations, the `Softmax` family, and global pools.

use super::{Wanted, finite, within_work};
use crate::ir::strided::{Axis, broadcast, places, row_major};
use crate::ir::{ElementType, Op, Tensor};
use crate::ops::forms::{Form, Softmax};
use crate::ops::{Call, axis_in};

/// The first opset whose `GroupNormalization` has a scale for each channel, and not for each group.
const SCALES_EACH_CHANNEL: i64 = 21;

/// Lets `change` rewrite each row: the elements whose indices differ only along `axes`.
fn each_row(
    values: &mut [f64],
    dims: &[u64],
    axes: impl IntoIterator<Item = usize>,
    mut change: impl FnMut(&mut [f64]) -> Option<()>,
) -> Option<()> {
    let (stored, axes) = (row_major(dims), Vec::from_iter(axes));
    let along: Vec<Axis> = axes.iter().map(|&axis| stored.get(axis).copied()).collect::<Option<_>>()?;
    let across: Vec<Axis> =
        (0..dims.len()).filter(|axis| !axes.contains(axis)).map(|axis| stored[axis]).collect();
    let offsets: Vec<usize> = places(0, &along).collect();
    let mut row = Vec::new();
    for first in places(0, &across) {
        row.clear();
        row.extend(offsets.iter().map(|offset| values[first + offset]));
        change(&mut row)?;
        offsets.iter().zip(&row).for_each(|(offset, &x)| values[first + offset] = x);
    }
    Some(())
}

fn largest(row: &[f64]) -> f64 {
    row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn mean(row: &[f64]) -> f64 {
    row.iter().sum::<f64>() / row.len() as f64
}

fn mean_square(row: &[f64]) -> f64 {
    row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64
}

fn norm(row: &[f64], order: i64) -> f64 {
    let order = order as f64;
    libm::pow(row.iter().map(|x| libm::pow(x.abs(), order)).sum(), order.recip())
}

/// Subtracts the mean, and gives it.
fn center(row: &mut [f64]) -> f64 {
    let mean = mean(row);
    row.iter_mut().for_each(|x| *x -= mean);
    mean
}

/// Declines a divisor that is not above 0, for which runtimes give a NaN, an infinity or 0.
fn divide(row: &mut [f64], divisor: f64) -> Option<()> {
    row.iter_mut().for_each(|x| *x /= divisor);
    (divisor > 0.0).then_some(())
}

fn epsilon(call: &Call) -> f64 {
    call.attributes.float("epsilon").unwrap_or(1e-5).into()
}

/// Gives the row a mean of 0 and a variance of 1, and returns its mean and standard deviation.
fn standardize(row: &mut [f64], epsilon: f64) -> Option<(f64, f64)> {
    let mean = center(row);
    let deviation = (mean_square(row) + epsilon).sqrt();
    divide(row, deviation)?;
    Some((mean, deviation))
}

/// Combines the values with an operand that broadcasts to them.
fn apply(
    values: &mut [f64],
    dims: &[u64],
    operand: &Tensor,
    combine: impl Fn(f64, f64) -> f64,
) -> Option<()> {
    let (numbers, axes) = (finite(operand)?, broadcast(operand.dims(), dims)?);
    values.iter_mut().zip(places(0, &axes)).for_each(|(x, place)| *x = combine(*x, numbers[place]));
    Some(())
}

/// Combines the values with an input that has a number for each of `channels` equal parts of a sample.
fn apply_by_channel(
    values: &mut [f64],
    call: &Call,
    slot: usize,
    channels: u64,
    combine: impl Fn(f64, f64) -> f64,
) -> Option<()> {
    let (batch, operand) = (*call.constant(0)?.dims().first()?, call.constant(slot)?);
    if operand.dims() != [channels] {
        return None;
    }
    let dims = [batch, channels, values.len() as u64 / batch / channels];
    apply(values, &dims, &operand.reshaped(&[channels, 1])?, combine)
}

/// Statistics in half precision would be rounded more than any result here is.
fn has_precise_statistics(call: &Call) -> bool {
    let stashed = ElementType::from_code(call.int("stash_type", ElementType::Float.code()));
    matches!(stashed, Some(ElementType::Float | ElementType::Double))
}

pub fn batch_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    if call.flag("training_mode") || call.int("spatial", 1) != 1 {
        return None;
    }
    let (channels, epsilon) = (*wanted.dims.get(1)?, epsilon(call));
    let mut values = finite(call.constant(0)?)?;
    apply_by_channel(&mut values, call, 3, channels, |x, mean| x - mean)?;
    apply_by_channel(&mut values, call, 4, channels, |x, variance| x / (variance + epsilon).sqrt())?;
    apply_by_channel(&mut values, call, 1, channels, |x, scale| x * scale)?;
    apply_by_channel(&mut values, call, 2, channels, |x, bias| x + bias)?;
    if !values.iter().all(|x| x.is_finite()) {
        return None;
    }
    wanted.of_numbers(&values)
}

/// Also `InstanceNormalization`, where each channel is a group.
pub fn group_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let &[batch, channels] = wanted.dims.first_chunk()?;
    let groups = match call.op {
        Op::InstanceNormalization => channels,
        _ => u64::try_from(call.int("num_groups", 0)).ok()?,
    };
    if !channels.is_multiple_of(groups) || !has_precise_statistics(call) {
        return None;
    }
    let (mut values, epsilon) = (finite(call.constant(0)?)?, epsilon(call));
    let dims = [batch * groups, values.len() as u64 / batch / groups];
    each_row(&mut values, &dims, [1], |row| standardize(row, epsilon).map(drop))?;
    let scales = if call.opset < SCALES_EACH_CHANNEL { groups } else { channels };
    apply_by_channel(&mut values, call, 1, scales, |x, scale| x * scale)?;
    apply_by_channel(&mut values, call, 2, scales, |x, bias| x + bias)?;
    wanted.of_numbers(&values)
}

pub fn layer_normalization(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    if !has_precise_statistics(call) {
        return None;
    }
    let (dims, epsilon) = (call.constant(0)?.dims(), epsilon(call));
    let (mut values, mut means, mut inverse_deviations) = (finite(call.constant(0)?)?, vec![], vec![]);
    each_row(&mut values, dims, call.axis(-1)?..dims.len(), |row| {
        let (mean, deviation) = standardize(row, epsilon)?;
        means.push(mean);
        inverse_deviations.push(deviation.recip());
        Some(())
    })?;
    apply(&mut values, dims, call.constant(1)?, |x, scale| x * scale)?;
    if let Some(bias) = call.input(2) {
        apply(&mut values, dims, bias.constant()?, |x, bias| x + bias)?;
    }
    let results = outputs.iter().zip([values, means, inverse_deviations]);
    results.map(|(wanted, numbers)| wanted.of_numbers(&numbers)).collect()
}

pub fn rms_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    if !has_precise_statistics(call) {
        return None;
    }
    let (mut values, epsilon) = (finite(call.constant(0)?)?, epsilon(call));
    let axes = call.axis(-1)?..wanted.dims.len();
    each_row(&mut values, &wanted.dims, axes, |row| divide(row, (mean_square(row) + epsilon).sqrt()))?;
    apply(&mut values, &wanted.dims, call.constant(1)?, |x, scale| x * scale)?;
    wanted.of_numbers(&values)
}

pub fn lp_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let order @ (1 | 2) = call.int("p", 2) else { return None };
    let mut values = finite(call.constant(0)?)?;
    each_row(&mut values, &wanted.dims, [call.axis(-1)?], |row| match norm(row, order) {
        0.0 => Some(()),
        norm => divide(row, norm),
    })?;
    wanted.of_numbers(&values)
}

pub fn mean_variance_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    /// ONNX Runtime leaves out the standard's epsilon, which shows below this.
    const LEAST_DEVIATION: f64 = 1e-3;
    let given = call.attributes.ints("axes").unwrap_or(&[0, 2, 3]);
    let mut axes: Vec<usize> =
        given.iter().map(|&axis| axis_in(axis, wanted.dims.len())).collect::<Option<_>>()?;
    axes.sort_unstable();
    axes.dedup();
    if axes.is_empty() {
        return None;
    }
    let epsilon = f64::from(call.attributes.float("epsilon").unwrap_or(1e-9));
    let mut values = finite(call.constant(0)?)?;
    each_row(&mut values, &wanted.dims, axes, |row| {
        center(row);
        let deviation = mean_square(row).sqrt();
        if deviation < LEAST_DEVIATION {
            return None;
        }
        divide(row, deviation + epsilon)
    })?;
    wanted.of_numbers(&values)
}

pub fn local_response_normalization(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let size @ 1.. = usize::try_from(call.int("size", 0)).ok()? else { return None };
    within_work([wanted.count(), size.min(*wanted.dims.get(1)? as usize)])?;
    let [alpha, beta, bias] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
        .map(|(name, default)| f64::from(call.attributes.float(name).unwrap_or(default)));
    let mut values = finite(call.constant(0)?)?;
    each_row(&mut values, &wanted.dims, [1], |row| {
        let squares: Vec<f64> = row.iter().map(|x| x * x).collect();
        for (channel, x) in row.iter_mut().enumerate() {
            let near = channel.saturating_sub((size - 1) / 2)..squares.len().min(channel + size / 2 + 1);
            *x /= libm::pow(bias + alpha / size as f64 * squares[near].iter().sum::<f64>(), beta);
        }
        row.iter().all(|x| x.is_finite()).then_some(())
    })?;
    wanted.of_numbers(&values)
}

/// `Softmax`, `LogSoftmax` and `Hardmax`. A mask may put -inf in a row, but not in all of it.
pub fn softmax(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let Softmax { axes, .. } = Softmax::read(call)?;
    let mut values = call.constant(0)?.floats()?;
    each_row(&mut values, &wanted.dims, axes, |row| {
        let largest = largest(row);
        if !largest.is_finite() || row.iter().any(|x| x.is_nan()) {
            return None;
        }
        if call.op == Op::Hardmax {
            let first = row.iter().position(|&x| x == largest)?;
            row.fill(0.0);
            row[first] = 1.0;
            return Some(());
        }
        let total: f64 = row.iter().map(|x| libm::exp(x - largest)).sum();
        match call.op {
            Op::Softmax => row.iter_mut().for_each(|x| *x = libm::exp(*x - largest) / total),
            // In single precision the other terms vanish, so runtimes give 0 where the standard does not.
            _ if total > 1.0 && total as f32 == 1.0 => return None,
            _ => row.iter_mut().for_each(|x| *x = *x - largest - libm::log(total)),
        }
        Some(())
    })?;
    wanted.of_numbers(&values)
}

/// What a pool, global or not, makes of the elements in one window.
pub(super) fn pooled(call: &Call, window: &[f64]) -> Option<f64> {
    match call.op {
        _ if window.is_empty() => None,
        Op::AveragePool | Op::GlobalAveragePool => Some(mean(window)),
        Op::MaxPool | Op::GlobalMaxPool => Some(largest(window)),
        _ => {
            let order @ 1.. = call.int("p", 2) else { return None };
            Some(norm(window, order))
        }
    }
}

pub fn global_pool(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let values = finite(call.constant(0)?)?;
    let planes = values.chunks_exact(values.len() / wanted.count());
    wanted.of_numbers(&planes.map(|plane| pooled(call, plane)).collect::<Option<Vec<_>>>()?)
}
