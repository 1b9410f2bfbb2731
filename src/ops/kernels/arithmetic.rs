//! Elementwise kernels of several inputs, which broadcast.

use std::borrow::Cow;

use super::number::Number;
use super::{MOST_WORK, Operand, Wanted, constants};
use crate::ir::strided::{self, Axis, places};
use crate::ir::{ElementType, Op, Tensor};
use crate::ops::Call;

/// How many elements are widened at a time.
const CHUNK: usize = 2048;

pub(super) type Binary<N> = fn(N, N) -> Option<N>;

/// The bytes of an input, broadcast to the output's dimensions.
fn spread<'a>(input: &'a Tensor, wanted: &Wanted) -> Option<Cow<'a, [u8]>> {
    let (operand, axes) = (Operand::of(input)?, strided::broadcast(input.dims(), &wanted.dims)?);
    let is_whole = input.count() as usize == wanted.count();
    Some(if is_whole { operand.bytes.into() } else { operand.copy(0, &axes).into() })
}

/// Computes each output element from the inputs' elements at its index.
pub(super) fn map<N: Number>(
    inputs: &[&Tensor],
    wanted: &Wanted,
    compute: &dyn Fn(&[N]) -> Option<N>,
) -> Option<Tensor> {
    if (inputs.len() as u64).saturating_mul(wanted.count() as u64) > MOST_WORK {
        return None;
    }
    let sources: Vec<Cow<[u8]>> = inputs.iter().map(|input| spread(input, wanted)).collect::<Option<_>>()?;
    let mut bytes = Vec::with_capacity(wanted.bytes()? as usize);
    let (mut columns, mut results, mut operands) = (Vec::new(), Vec::new(), vec![N::default(); inputs.len()]);
    for first in (0..wanted.count()).step_by(CHUNK) {
        let length = CHUNK.min(wanted.count() - first);
        columns.clear();
        for (input, source) in inputs.iter().zip(&sources) {
            let width = input.element().width()?;
            N::read(&source[first * width..][..length * width], input.element(), &mut columns)?;
        }
        results.clear();
        for index in 0..length {
            operands
                .iter_mut()
                .enumerate()
                .for_each(|(slot, operand)| *operand = columns[slot * length + index]);
            results.push(compute(&operands)?);
        }
        N::write(&results, wanted.element, &mut bytes)?;
    }
    wanted.of_bytes(bytes)
}

fn from_left<N: Number>(operands: &[N], combine: impl Fn(N, N) -> Option<N>) -> Option<N> {
    operands[1..].iter().try_fold(operands[0], |left, &right| combine(left, right))
}

pub(super) fn on_floats(op: Op) -> Option<Binary<f64>> {
    Some(match op {
        Op::Add | Op::Sum | Op::Mean => |a, b| Some(a + b),
        Op::Sub => |a, b| Some(a - b),
        Op::Mul => |a, b| Some(a * b),
        Op::Div => |a, b| Some(a / b),
        Op::Max => |a, b| Some(if a < b || b.is_nan() { b } else { a }),
        Op::Min => |a, b| Some(if b < a || b.is_nan() { b } else { a }),
        Op::PRelu => |x, slope| Some(if x < 0.0 { x * slope } else { x }),
        Op::Mod => |a, b| {
            let rest = a % b;
            Some(if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) })
        },
        _ => return None,
    })
}

pub(super) fn on_integers(op: Op) -> Option<Binary<i128>> {
    Some(match op {
        Op::Add | Op::Sum => |a, b| Some(a.wrapping_add(b)),
        Op::Sub => |a, b| Some(a.wrapping_sub(b)),
        Op::Mul => |a, b| Some(a.wrapping_mul(b)),
        Op::Div => i128::checked_div,
        Op::Mod => |a, b| Some((a.checked_rem(b)? + b) % b),
        Op::Max => |a, b| Some(a.max(b)),
        Op::Min => |a, b| Some(a.min(b)),
        Op::PRelu => |x, slope| Some(if x < 0 { x.wrapping_mul(slope) } else { x }),
        Op::And | Op::BitwiseAnd => |a, b| Some(a & b),
        Op::Or | Op::BitwiseOr => |a, b| Some(a | b),
        Op::Xor | Op::BitwiseXor => |a, b| Some(a ^ b),
        _ => return None,
    })
}

pub fn combine(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (inputs, truncates) = (constants(call)?, call.op == Op::Mod && call.flag("fmod"));
    if let Some(result) = on_singles(call.op, &inputs, wanted) {
        return Some(result);
    }
    if wanted.element.is_float() {
        let combine: Binary<f64> = if truncates { |a, b| Some(a % b) } else { on_floats(call.op)? };
        let divisor = if call.op == Op::Mean { inputs.len() as f64 } else { 1.0 };
        return map(&inputs, wanted, &|operands| Some(from_left(operands, combine)? / divisor));
    }
    if call.op == Op::BitShift {
        return shift(call, &inputs, wanted);
    }
    let combine: Binary<i128> = if truncates { i128::checked_rem } else { on_integers(call.op)? };
    map(&inputs, wanted, &|operands| from_left(operands, combine))
}

/// Arithmetic on a large `float` weight, row by row, without widening it or spreading the other operand.
fn on_singles(op: Op, inputs: &[&Tensor], wanted: &Wanted) -> Option<Tensor> {
    let (whole, other) = match *inputs {
        [a, b] if a.count() as usize == wanted.count() => (a, b),
        [a, b] if b.count() as usize == wanted.count() && matches!(op, Op::Add | Op::Mul) => (b, a),
        _ => return None,
    };
    let apply: fn(&mut [f32], &[f32]) = match op {
        _ if wanted.element != ElementType::Float => return None,
        Op::Add => |row, other| update(row, other, |a, b| a + b),
        Op::Sub => |row, other| update(row, other, |a, b| a - b),
        Op::Mul => |row, other| update(row, other, |a, b| a * b),
        Op::Div => |row, other| update(row, other, |a, b| a / b),
        _ => return None,
    };
    let mut axes = strided::merged(&strided::broadcast(other.dims(), &wanted.dims)?);
    let Axis { length, stride } = axes.pop()?;
    let (mut result, other) = (whole.values::<f32>()?.into_owned(), other.values::<f32>()?);
    for (row, first) in result.chunks_exact_mut(length).zip(places(0, &axes)) {
        apply(row, &other[first..][..if stride == 0 { 1 } else { length }]);
    }
    Tensor::new(&wanted.dims, result)
}

fn update(row: &mut [f32], other: &[f32], operation: impl Fn(f32, f32) -> f32) {
    match *other {
        [only] => row.iter_mut().for_each(|x| *x = operation(*x, only)),
        _ => row.iter_mut().zip(other).for_each(|(x, &y)| *x = operation(*x, y)),
    }
}

fn shift(call: &Call, inputs: &[&Tensor], wanted: &Wanted) -> Option<Tensor> {
    let (is_left, bits) =
        (call.attributes.string("direction")? == "LEFT", i128::from(wanted.element.bits()?));
    let shifted =
        |x: i128, by: i128| (0..bits).contains(&by).then(|| if is_left { x << by } else { x >> by });
    map(inputs, wanted, &|operands| from_left(operands, shifted))
}

pub fn power(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    // Runtimes raise integers as doubles, which is exact only this far.
    let is_exact = |x: f64| x.abs() < 2f64.powi(53);
    let raised = |base: f64, exponent: f64| {
        Some(libm::pow(base, exponent)).filter(|&x| wanted.element.is_float() || is_exact(x))
    };
    map(&constants(call)?, wanted, &|operands| from_left(operands, raised))
}

pub fn compare(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    fn truth<N: Number>(op: Op, operands: &[N]) -> Option<N> {
        let [a, b] = operands else { return None };
        let truth = match op {
            Op::Less => a < b,
            Op::LessOrEqual => a <= b,
            Op::Greater => a > b,
            Op::GreaterOrEqual => a >= b,
            _ => a == b,
        };
        Some(u8::from(truth).into())
    }
    match call.element(0)?.is_float() {
        true => map::<f64>(&constants(call)?, wanted, &|operands| truth(call.op, operands)),
        false => map::<i128>(&constants(call)?, wanted, &|operands| truth(call.op, operands)),
    }
}

pub fn select(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let condition = call.constant(0).filter(|condition| condition.element() == ElementType::Bool)?;
    let (chosen, width) = (spread(call.constant(1)?, wanted)?, wanted.element.width()?);
    let mut bytes = spread(call.constant(2)?, wanted)?.into_owned();
    let pairs = bytes.chunks_exact_mut(width).zip(chosen.chunks_exact(width));
    for ((target, chosen), _) in
        pairs.zip(spread(condition, wanted)?.iter()).filter(|(_, truth)| **truth != 0)
    {
        target.copy_from_slice(chosen);
    }
    wanted.of_bytes(bytes)
}

pub fn clip(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    fn within<N: Number>(call: &Call, wanted: &Wanted, defaults: [N; 2]) -> Option<Tensor> {
        let limit = |slot: usize| match call.input(slot) {
            Some(given) => N::all_of(given.constant().filter(|limit| limit.count() == 1)?)?.pop(),
            None => Some(defaults[slot - 1]),
        };
        let (low, high) = (limit(1)?, limit(2)?);
        low.partial_cmp(&high)?;
        map(&[call.constant(0)?], wanted, &|operands: &[N]| {
            let raised = if operands[0] < low { low } else { operands[0] };
            Some(if raised > high { high } else { raised })
        })
    }
    // An absent limit is the type's largest finite number, so it does clip an infinity.
    let largest = match wanted.element {
        ElementType::Double if call.slot_named("max").is_some() => f64::MAX,
        ElementType::Double | ElementType::Float => f32::MAX.into(),
        ElementType::Float16 => half::f16::MAX.into(),
        ElementType::Bfloat16 => half::bf16::MAX.into(),
        _ => return within(call, wanted, [i128::MIN, i128::MAX]),
    };
    let stated = |name: &str, default: f64| call.attributes.float(name).map_or(default, f64::from);
    within(call, wanted, [stated("min", -largest), stated("max", largest)])
}
