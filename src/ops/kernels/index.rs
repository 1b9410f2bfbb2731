//! Kernels that pick or replace elements by their index.

use super::number::Number;
use super::recipes::Sliced;
use super::{MOST_WORK, Operand, Wanted, arithmetic, around, product};
use crate::ir::strided::{Axis, places, row_major};
use crate::ir::{Op, Tensor};
use crate::ops::forms::{Form, Pad};
use crate::ops::{Call, axis_in};

fn picked(
    data: Operand,
    runs: impl Iterator<Item = usize>,
    length: usize,
    wanted: &Wanted,
) -> Option<Tensor> {
    let mut bytes = Vec::with_capacity(wanted.bytes()? as usize);
    runs.for_each(|first| bytes.extend_from_slice(data.run(first, length)));
    wanted.of_bytes(bytes)
}

pub fn gather(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (data, axis) = (call.constant(0)?, call.axis(0)?);
    let (outer, size, inner) = around(data.dims(), axis);
    let indices: Vec<usize> =
        call.constant(1)?.ints()?.into_iter().map(|index| axis_in(index, size)).collect::<Option<_>>()?;
    if data.is_large()
        && let Some(step) = common_step(&indices)
    {
        let mut dims = data.dims().to_vec();
        dims[axis] = indices.len() as u64;
        let sliced = Sliced::along(axis, dims.len(), *indices.first()?, step);
        return Tensor::from_recipe(wanted.element, &dims, vec![data.clone()], sliced)?
            .reshaped(&wanted.dims);
    }
    let runs = (0..outer).flat_map(|row| indices.iter().map(move |index| (row * size + index) * inner));
    picked(Operand::of(data)?, runs, inner, wanted)
}

/// The step of the slice that takes these indices, if one does.
fn common_step(indices: &[usize]) -> Option<isize> {
    let mut steps = indices.windows(2).map(|pair| pair[1] as isize - pair[0] as isize);
    let first = steps.next().unwrap_or(1);
    (first != 0 && steps.all(|step| step == first)).then_some(first)
}

/// The element of input 0 that each index of `GatherElements` or `ScatterElements` names.
fn element_places(call: &Call) -> Option<Vec<usize>> {
    let (data, indices, axis) = (call.constant(0)?, call.constant(1)?, call.axis(0)?);
    let stored = row_major(data.dims());
    let others = |(index, (own, &length)): (usize, (&Axis, &u64))| {
        let stride = if index == axis { 0 } else { own.stride };
        (index == axis || length as usize <= own.length).then_some(Axis { length: length as usize, stride })
    };
    let axes: Vec<Axis> = stored.iter().zip(indices.dims()).enumerate().map(others).collect::<Option<_>>()?;
    let place =
        |(base, index)| Some(base + axis_in(index, stored[axis].length)? * stored[axis].stride as usize);
    let found = places(0, &axes).zip(indices.ints()?).map(place).collect::<Option<_>>();
    found.filter(|_| indices.dims().len() == stored.len())
}

pub fn gather_elements(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    picked(Operand::at(call, 0)?, element_places(call)?.into_iter(), 1, wanted)
}

/// Where each run starts that an index of `GatherND` or `ScatterND` names, and the length of all runs.
fn run_places(call: &Call) -> Option<(Vec<usize>, usize)> {
    let (data, indices) = (call.constant(0)?.dims(), call.constant(1)?);
    let (&depth, outer) = indices.dims().split_last().filter(|(depth, _)| **depth > 0)?;
    let (batch, rest) = data.split_at_checked(usize::try_from(call.int("batch_dims", 0)).ok()?)?;
    let (indexed, inner) = rest.split_at_checked(depth as usize)?;
    let per_batch = product(outer.strip_prefix(batch)?);
    let place = |(number, tuple): (usize, &[i64])| {
        let step = |row: usize, (&index, &size): (&i64, &u64)| {
            Some(row * size as usize + axis_in(index, size as usize)?)
        };
        Some(tuple.iter().zip(indexed).try_fold(number / per_batch, step)? * product(inner))
    };
    Some((
        indices.ints()?.chunks_exact(depth as usize).enumerate().map(place).collect::<Option<_>>()?,
        product(inner),
    ))
}

pub fn gather_nd(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (runs, length) = run_places(call)?;
    picked(Operand::at(call, 0)?, runs.into_iter(), length, wanted)
}

pub fn scatter_elements(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    scattered(call, &element_places(call)?, 1, wanted)
}

pub fn scatter_nd(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (runs, length) = run_places(call)?;
    scattered(call, &runs, length, wanted)
}

fn scattered(call: &Call, runs: &[usize], length: usize, wanted: &Wanted) -> Option<Tensor> {
    let (data, updates) = (Operand::at(call, 0)?, Operand::at(call, 2)?);
    if Some(product(updates.dims)) != runs.len().checked_mul(length) {
        return None;
    }
    let op = match call.attributes.string("reduction").unwrap_or("none") {
        "add" | "mean" => Op::Add,
        "mul" => Op::Mul,
        "max" => Op::Max,
        "min" => Op::Min,
        "none" => {
            let mut bytes = data.bytes.to_vec();
            for (number, first) in runs.iter().enumerate() {
                bytes[first * data.width..][..length * data.width]
                    .copy_from_slice(updates.run(number * length, length));
            }
            return wanted.of_bytes(bytes);
        }
        _ => return None,
    };
    let targets = runs.iter().flat_map(|&first| first..first + length);
    match wanted.element.is_float() {
        true => reduced_into(
            call,
            targets,
            arithmetic::on_floats(op)?,
            |sum, count| sum / f64::from(count),
            wanted,
        ),
        false => reduced_into(
            call,
            targets,
            arithmetic::on_integers(op)?,
            |sum, count| sum.div_euclid(count.into()),
            wanted,
        ),
    }
}

fn reduced_into<N: Number>(
    call: &Call,
    targets: impl Iterator<Item = usize>,
    combine: arithmetic::Binary<N>,
    average: fn(N, u32) -> N,
    wanted: &Wanted,
) -> Option<Tensor> {
    let mut numbers = N::all_of(call.constant(0)?)?;
    let mut counts = vec![1; numbers.len()];
    for (target, update) in targets.zip(N::all_of(call.constant(2)?)?) {
        numbers[target] = combine(numbers[target], update)?;
        counts[target] += 1;
    }
    if call.attributes.string("reduction") == Some("mean") {
        numbers.iter_mut().zip(counts).for_each(|(sum, count)| *sum = average(*sum, count));
    }
    wanted.of_numbers(&numbers)
}

pub fn non_zero_places(tensor: &Tensor) -> Option<Vec<usize>> {
    Some(
        f64::all_of(tensor)?.iter().enumerate().filter(|(_, x)| **x != 0.0).map(|(place, _)| place).collect(),
    )
}

pub fn non_zero(call: &Call, most_bytes: u64) -> Option<Tensor> {
    let input =
        call.constant(0).filter(|input| !input.dims().is_empty() && input.count() <= MOST_WORK / 16)?;
    let found = non_zero_places(input)?;
    let dims = [input.dims().len() as u64, found.len() as u64];
    let along =
        |axis: Axis| found.iter().map(move |place| (place / axis.stride as usize % axis.length) as i64);
    let fits = dims[0] * dims[1] * 8 <= most_bytes;
    Tensor::new(&dims, fits.then(|| row_major(input.dims()).into_iter().flat_map(along).collect())?)
}

pub fn compress(call: &Call, most_bytes: u64) -> Option<Tensor> {
    let (data, condition) = (call.constant(0)?, call.constant(1)?);
    let (mut dims, axis) = match call.attributes.int("axis") {
        Some(_) => (data.dims().to_vec(), call.axis(0)?),
        None => (vec![data.count()], 0),
    };
    let (outer, size, inner) = around(&dims, axis);
    if condition.dims().len() != 1 || condition.count() > size as u64 || data.count() == 0 {
        return None;
    }
    let kept = non_zero_places(condition)?;
    dims[axis] = kept.len() as u64;
    let wanted = Wanted { element: data.element(), dims };
    if wanted.bytes()? > most_bytes {
        return None;
    }
    let runs = (0..outer).flat_map(|row| kept.iter().map(move |index| (row * size + index) * inner));
    picked(Operand::of(data)?, runs, inner, &wanted)
}

pub fn triangle(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let &[rows, columns] = input.dims.last_chunk()?;
    let diagonal = if call.input(1).is_some() { call.scalar(1).known()? } else { 0 };
    let is_upper = call.int("upper", 1) != 0;
    let mut bytes = input.bytes.to_vec();
    for (row, index) in bytes.chunks_exact_mut(columns as usize * input.width).zip((0..rows as i64).cycle()) {
        let edge = diagonal.saturating_add(index + i64::from(!is_upper)).clamp(0, columns as i64);
        let (left, right) = row.split_at_mut(edge as usize * input.width);
        if is_upper { left } else { right }.fill(0);
    }
    wanted.of_bytes(bytes)
}

pub fn pad(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = Operand::at(call, 0)?;
    let mode = call.attributes.string("mode").unwrap_or("constant");
    // Crop first, so that the other modes see only what is kept.
    let (mut amounts, mut first, mut kept) = (Pad::read(call)?.fixed_amounts()?, 0, row_major(input.dims));
    for ((axis, (before, after)), &size) in kept.iter_mut().zip(&mut amounts).zip(&wanted.dims) {
        let [front, back] = [*before, *after].map(|amount| amount.min(0).unsigned_abs() as usize);
        if front.saturating_add(back) >= axis.length {
            (axis.length, *before, *after) = (0, size as i64, 0);
            continue;
        }
        axis.length -= front + back;
        first += front * axis.stride as usize;
    }
    let (fill, mut bytes) = (fill_of(call, wanted)?, input.copy(first, &kept));
    let mut inner = input.width;
    for (index, (axis, &(before, after))) in kept.iter().zip(&amounts).enumerate().rev() {
        let (size, before, after) = (axis.length as i64, before.max(0), after.max(0));
        if before + after > 0 {
            let outer = kept[..index].iter().map(|axis| axis.length).product();
            let sources = (-before..size + after).map(|index| padded_from(mode, index, size));
            bytes = padded_axis(&bytes, outer, axis.length * inner, inner, &fill, sources)?;
        }
        inner *= wanted.dims[index] as usize;
    }
    wanted.of_bytes(bytes)
}

/// Rebuilds each of `outer` blocks from slices of `inner` bytes: one of its own, or a filled one.
fn padded_axis(
    bytes: &[u8],
    outer: usize,
    block: usize,
    inner: usize,
    fill: &[u8],
    sources: impl Iterator<Item = Option<Option<usize>>> + Clone,
) -> Option<Vec<u8>> {
    let (mut padded, filled) = (Vec::new(), fill.repeat(inner / fill.len()));
    for start in (0..outer).map(|number| number * block) {
        for source in sources.clone() {
            padded
                .extend_from_slice(source?.map_or(&filled, |index| &bytes[start + index * inner..][..inner]));
        }
    }
    Some(padded)
}

/// The index that a padded axis repeats at `index`, or `Some(None)` for the fill value.
fn padded_from(mode: &str, index: i64, size: i64) -> Option<Option<usize>> {
    let source = match mode {
        _ if (0..size).contains(&index) => index,
        "constant" => return Some(None),
        _ if size == 0 => return None,
        "edge" => index.clamp(0, size - 1),
        "wrap" => index.rem_euclid(size),
        "reflect" if size == 1 => 0,
        "reflect" => size - 1 - (index.rem_euclid(2 * (size - 1)) - (size - 1)).abs(),
        _ => return None,
    };
    Some(Some(source as usize))
}

fn fill_of(call: &Call, wanted: &Wanted) -> Option<Vec<u8>> {
    let mut fill = Vec::new();
    match (call.input(2), call.attributes.float("value")) {
        (Some(given), _) => fill.extend(given.constant().filter(|value| value.count() == 1)?.bytes()?),
        (None, Some(value)) => f64::write(&[value.into()], wanted.element, &mut fill)?,
        (None, None) => fill.resize(wanted.element.width()?, 0),
    }
    Some(fill)
}
