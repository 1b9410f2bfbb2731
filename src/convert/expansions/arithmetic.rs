//! Elementwise arithmetic.

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::term::{Term, abs, exp, floor, sqrt};
use crate::ir::{ElementType, Op};
use crate::ops::numbers::only_number;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::Abs], "`Max(x, -x)`", |it| it.input(0).map(|x| x.max(-x))),
    one(&[Op::BitwiseNot], "All ones, less `x`", complement),
    one(&[Op::Ceil], "`-Floor(-x)`", |it| Ok(-floor(-it.input(0)?))),
    one(&[Op::Clip], "`Min(Max(x, low), high)`", clip),
    one(&[Op::Div], "`a * Reciprocal(b)`, for floats", quotient),
    one(&[Op::Floor], "`-Ceil(-x)`", |it| Ok(-(-it.input(0)?).op(Op::Ceil).output())),
    one(&[Op::Max, Op::Min], "`Clip`, beside a constant", extreme_by_clip),
    one(&[Op::Max, Op::Min], "`Where` on a comparison", extreme_by_choice),
    one(&[Op::Mean], "`Sum`, divided by the count", mean),
    one(&[Op::Mod], "`a - a / b * b`, for integers", remainder),
    one(&[Op::Neg], "`x * -1`", |it| Ok(it.input(0)? * -1.0)),
    one(&[Op::Pow], "Products and a `Sqrt`, for a constant multiple of 0.5", power_by_products),
    one(&[Op::Pow], "`Exp(y * log(base))`, for a positive constant base", power_of_constant),
    one(&[Op::Reciprocal], "`1 / x`", |it| Ok(1.0 / it.input(0)?)),
    one(&[Op::Round], "`Floor`, plus 1 past the half and at an odd half", round_to_even),
    one(&[Op::Sign], "`(x > 0) - (x < 0)`", sign),
    one(&[Op::Sqrt], "`Pow(x, 0.5)`", |it| Ok(it.input(0)?.binary(Op::Pow, 0.5))),
    one(&[Op::Sub], "`a + -b`", |it| it.operands().map(|[a, b]| a + -b)),
    one(&[Op::Sum], "A chain of `Add`", |it| {
        it.all_inputs().reduce(|a, b| a + b).ok_or_else(Obstacle::malformed)
    }),
    one(&[Op::Tan], "`Sin(x) / Cos(x)`", tangent),
];

fn complement<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(it.builder.constant(crate::ir::Tensor::scalar(-1i64)).cast_like(x) - x)
}

fn clip<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let limit = |slot, name| it.optional(slot).or_else(|| Some(x.number(it.attributes.float(name)?.into())));
    let raised = limit(1, "min").map_or(x, |low| x.max(low));
    Ok(limit(2, "max").map_or(raised, |high| raised.min(high)))
}

fn quotient<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    require(a.element()?.is_float(), Obstacle::Unsuited)?;
    Ok(a.widened() * b.widened().op(Op::Reciprocal).output())
}

fn extreme_by_clip<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, limit] = it.operands()?;
    let is_scalar = limit.rank() == Ok(0) && limit.facts.constant().is_some();
    require(it.inputs.len() == 2 && is_scalar && x.element()?.is_float(), Obstacle::Unsuited)?;
    Ok(if it.op == Op::Max { x.clip(limit, f64::INFINITY) } else { x.clip(f64::NEG_INFINITY, limit) })
}

fn extreme_by_choice<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let is_float = it.input(0)?.element()?.is_float();
    let extreme = |a: Term<'b>, b: Term<'b>| {
        let b_wins = if it.op == Op::Max { a.less(b) } else { a.greater(b) };
        let may_be_nan = is_float && b.facts.constant().is_none();
        if may_be_nan { b_wins | b.op(Op::IsNaN).output() } else { b_wins }.choose(b, a)
    };
    it.all_inputs().reduce(extreme).ok_or_else(Obstacle::malformed)
}

fn mean<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    Ok(it.builder.op(Op::Sum, it.all_inputs().map(Term::widened)).output() / it.inputs.len() as f64)
}

fn remainder<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    require(a.element()?.is_integer(), Obstacle::Unsuited)?;
    let rest = a - a / b * b;
    let is_done = it.flag("fmod") || !a.element()?.is_signed_integer();
    Ok(if is_done { rest } else { with_sign_of_divisor(rest, b) })
}

/// Makes the remainder of a division that rounds towards zero that of one which rounds down.
pub fn with_sign_of_divisor<'b>(rest: Term<'b>, divisor: Term<'b>) -> Term<'b> {
    let signs_differ = (rest.less(0.0) & divisor.greater(0.0)) | (rest.greater(0.0) & divisor.less(0.0));
    signs_differ.choose(rest + divisor, rest)
}

fn power_by_products<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    /// Each product adds its rounding.
    const HIGHEST: f64 = 16.0;
    let [x, y] = it.operands()?;
    let exponent = y.facts.constant().and_then(only_number).ok_or(Obstacle::Computed("Y"))?;
    let is_natural = exponent.fract() == 0.0 && exponent > 0.0;
    let is_simple = exponent != 0.0 && exponent.abs() <= HIGHEST && (2.0 * exponent).fract() == 0.0;
    require(
        is_simple && (is_natural || x.element()?.is_float()),
        Obstacle::Feature("its exponent is no small multiple of 0.5"),
    )?;
    require(y.rank()? == 0 || y.rank()? <= x.rank()?, Obstacle::Unsuited)?;
    let whole = exponent.abs() as u32;
    let mut factors = Vec::from_iter((exponent.fract() != 0.0).then(|| sqrt(x)));
    let mut square = x;
    for bit in 0..u32::BITS - whole.leading_zeros() {
        if whole >> bit & 1 == 1 {
            factors.push(square);
        }
        square = square * square;
    }
    let power = it.builder.product(factors);
    Ok(if exponent < 0.0 { 1.0 / power } else { power })
}

fn power_of_constant<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, y] = it.operands()?;
    let base = x.facts.constant().and_then(only_number).ok_or(Obstacle::Unsuited)?;
    require(base > 0.0 && x.element()?.is_float(), Obstacle::Unsuited)?;
    let logarithm = it.builder.numbers(ElementType::Double, &vec![1; x.rank()?], &[base.ln()]);
    Ok(exp(y.cast_like(x.widened()) * logarithm.cast_like(x.widened())))
}

fn round_to_even<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let below = floor(x);
    let (rest, is_odd) = (x - below, (below - floor(below * 0.5) * 2.0).greater(0.5));
    Ok(below + (rest.greater(0.5) | (is_odd & !rest.less(0.5))).cast_like(x))
}

fn sign<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let sign = x.greater(0.0).cast_like(x) - x.less(0.0).cast_like(x);
    // This term is 0, but hands a NaN on.
    Ok(if x.element()?.is_float() { sign + abs(x).min(0.0) } else { sign })
}

fn tangent<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    Ok(x.op(Op::Sin).output() / x.op(Op::Cos).output())
}
