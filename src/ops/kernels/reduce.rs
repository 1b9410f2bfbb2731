//! Kernels that combine the elements along axes.

use super::arithmetic::{on_floats, on_integers};
use super::number::{Number, holds, values_of};
use super::{Operand, Wanted, around};
use crate::ir::strided::{Axis, row_major};
use crate::ir::{ElementType, Op, Tensor};
use crate::ops::forms::{Form, Reduce};
use crate::ops::{Call, axis_in};

/// Reduces each row of the input with these axes moved last.
fn by_rows<N: Number, M: Number>(
    input: &Tensor,
    axes: &[usize],
    wanted: &Wanted,
    reduce: &dyn Fn(&[N]) -> Option<M>,
) -> Option<Tensor> {
    let stored = row_major(input.dims());
    let kept = (0..stored.len()).filter(|axis| !axes.contains(axis));
    let order: Vec<Axis> = kept.chain(axes.iter().copied()).map(|axis| stored[axis]).collect();
    let bytes = Operand::of(input)?.copy(0, &order);
    let (length, mut row) = (bytes.len() / wanted.count(), Vec::new());
    let result = |index: usize| {
        row.clear();
        N::read(&bytes[index * length..][..length], input.element(), &mut row)?;
        reduce(&row)
    };
    wanted.of_numbers(&(0..wanted.count()).map(result).collect::<Option<Vec<M>>>()?)
}

pub fn reduce(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (input, axes) = (call.constant(0)?, Reduce::read(call)?.axes);
    if wanted.element.is_float() {
        return by_rows(input, &axes, wanted, &|row| of_floats(call.op, row));
    }
    // On overflow some runtimes wrap and some saturate.
    let exact =
        |row: &[i128]| of_integers(call.op, row, wanted.element).filter(|&x| holds(wanted.element, x));
    by_rows(input, &axes, wanted, &exact)
}

fn of_floats(op: Op, row: &[f64]) -> Option<f64> {
    let sum = |term: &dyn Fn(f64) -> f64| row.iter().fold(0.0, |sum, &x| sum + term(x));
    let extreme = |op: Op, start: f64| row.iter().copied().try_fold(start, on_floats(op)?);
    Some(match op {
        Op::ReduceL1 => sum(&f64::abs),
        Op::ReduceL2 => sum(&|x| x * x).sqrt(),
        Op::ReduceLogSum => libm::log(sum(&|x| x)),
        Op::ReduceLogSumExp => match extreme(Op::Max, f64::NEG_INFINITY)? {
            largest if largest.is_finite() => largest + libm::log(sum(&|x| libm::exp(x - largest))),
            largest => largest,
        },
        Op::ReduceMax => extreme(Op::Max, f64::NEG_INFINITY)?,
        Op::ReduceMean if row.is_empty() => return None,
        Op::ReduceMean => sum(&|x| x) / row.len() as f64,
        Op::ReduceMin => extreme(Op::Min, f64::INFINITY)?,
        Op::ReduceProd => row.iter().product(),
        Op::ReduceSumSquare => sum(&|x| x * x),
        _ => sum(&|x| x),
    })
}

fn of_integers(op: Op, row: &[i128], element: ElementType) -> Option<i128> {
    let sum = |term: fn(i128) -> Option<i128>| row.iter().try_fold(0, |sum: i128, &x| sum.plus(term(x)?));

    match op {
        Op::ReduceL1 => sum(i128::checked_abs),
        Op::ReduceL2 => Some(sum(|x| x.times(x))?.isqrt()),
        Op::ReduceMax => row.iter().copied().max().or(Some(values_of(element).start)),
        Op::ReduceMean => sum(Some)?.checked_div(row.len() as i128),
        Op::ReduceMin => row.iter().copied().min().or(Some(values_of(element).end - 1)),
        Op::ReduceProd => row.iter().copied().try_fold(1, i128::times),
        Op::ReduceSum => sum(Some),
        Op::ReduceSumSquare => sum(|x| x.times(x)),
        _ => None,
    }
}

pub fn arg_extreme(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    /// Declines a row with a NaN, whose place runtimes do not agree on.
    fn place<N: Number>(call: &Call, row: &[N]) -> Option<i128> {
        let (seeks_largest, takes_last, mut best) =
            (call.op == Op::ArgMax, call.flag("select_last_index"), 0);
        for (index, x) in row.iter().enumerate() {
            let order = x.partial_cmp(&row[best])?;
            if if order.is_eq() { takes_last } else { order.is_gt() == seeks_largest } {
                best = index;
            }
        }
        (!row.is_empty()).then_some(best as i128)
    }
    let (input, axes) = (call.constant(0)?, [call.axis(0)?]);
    match input.element().is_float() {
        true => by_rows(input, &axes, wanted, &|row: &[f64]| place(call, row)),
        false => by_rows(input, &axes, wanted, &|row: &[i128]| place(call, row)),
    }
}

pub fn accumulate(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let op = if call.op == Op::CumSum { Op::Add } else { Op::Mul };
    match wanted.element.is_float() {
        true => running(call, wanted, on_floats(op)?),
        false => running(call, wanted, on_integers(op)?),
    }
}

fn running<N: Number>(call: &Call, wanted: &Wanted, combine: fn(N, N) -> Option<N>) -> Option<Tensor> {
    let (_, size, inner) = around(&wanted.dims, axis_in(call.scalar(1).known()?, wanted.dims.len())?);
    let (is_reversed, is_exclusive) = (call.flag("reverse"), call.flag("exclusive"));
    let mut numbers = N::all_of(call.constant(0)?)?;
    for block in numbers.chunks_exact_mut(size * inner) {
        for column in 0..inner {
            let mut total = N::from(u8::from(call.op == Op::CumProd));
            for step in 0..size {
                let element = &mut block[if is_reversed { size - 1 - step } else { step } * inner + column];
                let next = combine(total, *element)?;
                *element = if is_exclusive { total } else { next };
                total = next;
            }
        }
    }
    wanted.of_numbers(&numbers)
}

pub fn top_k(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    match call.element(0)?.is_float() {
        true => best::<f64>(call, outputs),
        false => best::<i128>(call, outputs),
    }
}

/// Of equal elements, the earlier comes first.
fn best<N: Number>(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    let (input, axis, [kept, kept_indices]) = (call.constant(0)?, call.axis(-1)?, outputs) else {
        return None;
    };
    let (_, size, inner) = around(input.dims(), axis);
    let count = kept.dims[axis] as usize;
    let has_open_order = call.int("sorted", 1) == 0 && count > 1;
    if has_open_order || count > size || kept.count() == 0 {
        return None;
    }
    let numbers = N::all_of(input)?;
    if numbers.iter().any(|x| x.partial_cmp(x).is_none()) {
        return None;
    }
    let seeks_largest = call.int("largest", 1) != 0;
    let (mut values, mut indices) = (vec![N::default(); kept.count()], vec![0i128; kept.count()]);
    for row in 0..numbers.len() / size {
        let (outer, column) = (row / inner, row % inner);
        let at = |index: usize| numbers[(outer * size + index) * inner + column];
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&a, &b| {
            let ascending = at(a).partial_cmp(&at(b)).unwrap_or(std::cmp::Ordering::Equal);
            if seeks_largest { ascending.reverse() } else { ascending }
        });
        for (rank, &index) in order[..count].iter().enumerate() {
            let place = (outer * count + rank) * inner + column;
            (values[place], indices[place]) = (at(index), index as i128);
        }
    }
    Some(vec![kept.of_numbers(&values)?, kept_indices.of_numbers(&indices)?])
}
