//! Quantization as plain arithmetic. Runtimes then compute in floats, and weights stay integers.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome};
use crate::convert::operation::Operation;
use crate::convert::term::{Term, round};
use crate::ir::ElementType::{Float, Int8, Int16, Int32, Uint8, Uint16};
use crate::ir::{Op, Tensor};

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::DequantizeLinear], "`(Cast(x) - zero) * scale`", dequantize),
    several(
        &[Op::DynamicQuantizeLinear],
        "`QuantizeLinear`, over the range that the input and 0 span",
        quantize_dynamically,
    ),
    one(&[Op::MatMulInteger], "`MatMul` in 32 bits", integer_product),
    one(&[Op::QuantizeLinear], "`Cast(Clip(Round(x / scale) + zero))`, for 8 and 16 bits", quantize),
];

/// A scale or a zero point in a shape that broadcasts to the input.
fn spread<'b>(it: &Operation<'b>, parameter: Term<'b>) -> Outcome<Term<'b>> {
    let (x, block) = (it.input(0)?, it.int("block_size", 0));
    if block > 0 {
        let axis = it.axis(1)?;
        return Ok(parameter.gather(x.size(axis).positions() / it.builder.size(block), axis));
    }
    if parameter.dims()?.iter().all(|size| *size == 1) {
        return Ok(if parameter.rank()? == 0 { parameter } else { parameter.view([]) });
    }
    Ok(parameter.along(it.axis(1)?, x.rank()?))
}

/// Weights of less than a byte become bytes first, which every opset can store.
fn as_float(x: Term<'_>) -> Term<'_> {
    let unpacked = x.facts.constant().and_then(Tensor::unpacked);
    unpacked.map_or(x, |bytes| x.builder.constant(bytes)).cast(Float)
}

fn dequantize<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, scale] = it.operands()?;
    let mut steps = as_float(x);
    if let Some(zero) = it.optional(2) {
        steps = steps - spread(it, as_float(zero))?;
    }
    Ok(steps * spread(it, scale.cast(Float))?)
}

fn quantize<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (low, high): (i32, i32) = match it.results[0].ty.element().ok_or(Obstacle::UnknownType)? {
        Int8 => (i8::MIN.into(), i8::MAX.into()),
        Uint8 => (0, u8::MAX.into()),
        Int16 => (i16::MIN.into(), i16::MAX.into()),
        Uint16 => (0, u16::MAX.into()),
        _ => return Err(Obstacle::Unsuited),
    };
    let [x, scale] = it.operands()?.map(|term| term.cast(Float));
    let zero = it.optional(2).map(|zero| spread(it, zero.cast(Float))).transpose()?;
    Ok(round(x / spread(it, scale)?).plus(zero).clip(f64::from(low), f64::from(high)))
}

fn quantize_dynamically<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let x = it.input(0)?;
    let extreme = |op| x.op(op).with("keepdims", 0).output();
    let (low, high) = (extreme(Op::ReduceMin).min(0.0), extreme(Op::ReduceMax).max(0.0));
    // An input of zeros has no range.
    let scale = high.greater(low).choose((high - low) / 255.0, 1.0);
    let zero = round((-low / scale).clip(0.0, 255.0)).cast(Uint8);
    Ok(vec![it.builder.op(Op::QuantizeLinear, [x, scale, zero]).output(), scale, zero])
}

fn integer_product<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [mut a, mut b] = it.operands()?.map(|term| term.cast(Int32));
    if let Some(zero) = it.optional(2) {
        // A vector has an element for each row.
        a = a - zero.cast(Int32).along(0, if zero.rank()? == 1 { a.rank()?.min(2) } else { 0 });
    }
    if let Some(zero) = it.optional(3) {
        b = b - zero.cast(Int32);
    }
    Ok(a.matmul(b))
}
