//! Activations and other functions of one element.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::term::{Term, abs, erf, exp, log, relu, sigmoid, softplus, sqrt, tanh};
use crate::ir::Op;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::Celu], "`Relu(x) + alpha * (Exp(Min(x, 0) / alpha) - 1)`", celu),
    one(&[Op::Elu], "`Relu(x) + alpha * (Exp(Min(x, 0)) - 1)`", |it| {
        Ok(elu(it.input(0)?, it.float("alpha", 1.0)))
    }),
    one(&[Op::Erf], "`Tanh` of a polynomial, within 3e-7", error_function),
    one(&[Op::GeGLU], "`Gelu(a) * b`", gated),
    one(&[Op::Gelu], "`x * (Erf(x / sqrt(2)) + 1) * 0.5`, or the form with `Tanh` that it names", gelu),
    one(&[Op::HardSigmoid], "`Clip(alpha * x + beta, 0, 1)`", hard_sigmoid),
    one(&[Op::HardSwish], "`x * HardSigmoid(x)`", hard_swish),
    one(&[Op::LeakyRelu], "`Relu(x) + alpha * Min(x, 0)`", leaky_relu),
    one(&[Op::Mish], "`x * Tanh(Softplus(x))`", |it| it.input(0).map(|x| x * tanh(softplus(x)))),
    one(&[Op::PRelu], "`Relu(x) + slope * Min(x, 0)`", parametric_relu),
    one(&[Op::Relu], "`Max(x, 0)`", |it| Ok(it.input(0)?.max(0.0))),
    one(&[Op::Selu], "`gamma * Elu(x)`", selu),
    one(&[Op::Shrink], "`x + bias`, `x - bias` or 0, by `Where`", shrink),
    one(&[Op::Sigmoid], "`1 / (1 + Exp(-x))`", |it| Ok(1.0 / (1.0 + exp(-it.input(0)?.widened())))),
    one(&[Op::Softplus], "`Relu(x) + Log(1 + Exp(-Abs(x)))`", soft_plus),
    one(&[Op::Softsign], "`x / (1 + Abs(x))`", |it| it.input(0).map(|x| x / (1.0 + abs(x)))),
    one(&[Op::SwiGLU], "`Swish(a) * b`", gated),
    one(&[Op::Swish], "`x * Sigmoid(alpha * x)`", swish),
    one(&[Op::Tanh], "`2 * Sigmoid(2 * x) - 1`, within 5e-7", hyperbolic_tangent),
    one(&[Op::ThresholdedRelu], "`Where(x > alpha, x, 0)`", thresholded_relu),
    one(&[Op::Sinh], "`(Exp(x) - Exp(-x)) / 2`, written with `Tanh` for small `x`", hyperbolic_sine),
    one(&[Op::Cosh], "`(Exp(x) + Exp(-x)) / 2`", |it| Ok(hyperbolic_cosine(it.input(0)?.widened()))),
    one(&[Op::Acosh], "`Log(x + Sqrt(x - 1) * Sqrt(x + 1))`", area_cosine),
    one(&[Op::Atanh], "`(Log1p(x) - Log1p(-x)) / 2`", area_tangent),
    one(&[Op::Expm1], "`Tanh(x / 2) * (Exp(x) + 1)`", |it| {
        it.input(0).map(|x| tanh(x * 0.5) * (exp(x) + 1.0))
    }),
    one(&[Op::Log1p], "`Log(1 + x)`, less what rounding the sum adds", |it| {
        Ok(log_of_successor(it.input(0)?.widened()))
    }),
];

fn celu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, alpha) = (it.input(0)?, it.float("alpha", 1.0));
    Ok(relu(x) + (exp(x.min(0.0).scaled(1.0 / alpha)) - 1.0).scaled(alpha))
}

fn elu(x: Term<'_>, alpha: f64) -> Term<'_> {
    relu(x) + (exp(x.min(0.0)) - 1.0).scaled(alpha)
}

/// `atanh(erf(x)) / x` is smooth and even, so a short polynomial in `x * x` fits it.
fn error_function<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    /// Highest power first. Fitted for the least greatest error of the result.
    const COEFFICIENTS: [f64; 7] = [
        1.58953938e-07,
        -5.98560448e-06,
        8.97121671e-05,
        -0.000625718675,
        -0.000184384534,
        0.102765482,
        1.12837971,
    ];
    /// Beyond it, single precision rounds `erf` to 1.
    const LIMIT: f64 = 4.0;
    require(it.input(0)?.element()?.is_float(), Obstacle::Feature("its input is no float"))?;
    it.builder.caveat("Erf is approximated, to within 3e-7.");
    let x = it.input(0)?.widened().clip(-LIMIT, LIMIT);
    let square = x * x;
    let [highest, rest @ ..] = COEFFICIENTS;
    Ok(tanh(x * rest.into_iter().fold(x.number(highest), |sum, coefficient| sum * square + coefficient)))
}

fn gated<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [gate, value] = it.operands()?;
    let op = if it.op == Op::GeGLU { Op::Gelu } else { Op::Swish };
    Ok(Operation { attributes: it.attributes.clone(), ..gate.op(op) }.output() * value)
}

/// In the order in which exporters write it, which runtimes look for.
fn gelu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let step = match it.string("approximate", "none") {
        "tanh" => tanh((x + x * x * x * 0.044715) * FRAC_2_PI.sqrt()),
        _ => erf(x / SQRT_2),
    };
    Ok(x * (step + 1.0) * 0.5)
}

fn hard_sigmoid<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    Ok((it.input(0)? * it.float("alpha", 0.2) + it.float("beta", 0.5)).clip(0.0, 1.0))
}

fn hard_swish<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(x * x.op(Op::HardSigmoid).with("alpha", 1.0 / 6.0).with("beta", 0.5).output())
}

fn leaky_relu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(relu(x) + x.min(0.0) * it.float("alpha", 0.01))
}

fn parametric_relu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, slope] = it.operands()?;
    Ok(relu(x) + x.min(0.0) * slope)
}

fn selu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let alpha = it.float("alpha", 1.6732632423543772) as f32;
    Ok(it.input(0)?.op(Op::Elu).with("alpha", alpha).output() * it.float("gamma", 1.0507009873554805))
}

fn shrink<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, bias, limit) = (it.input(0)?, it.float("bias", 0.0), it.float("lambd", 0.5));
    require(x.element()?.is_float(), Obstacle::Feature("its input is no float"))?;
    Ok(x.less(-limit).choose(x + bias, x.greater(limit).choose(x - bias, 0.0)))
}

fn soft_plus<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    Ok(relu(x) + log(1.0 + exp(-abs(x))))
}

fn swish<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(x * sigmoid(x.scaled(it.float("alpha", 1.0))))
}

fn hyperbolic_tangent<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    it.builder.caveat("Tanh is computed from Sigmoid, to within 5e-7.");
    Ok(2.0 * sigmoid(2.0 * it.input(0)?.widened()) - 1.0)
}

fn thresholded_relu<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(x.greater(it.float("alpha", 1.0)).choose(x, 0.0))
}

fn hyperbolic_sine<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    Ok(tanh(x) * hyperbolic_cosine(x))
}

fn hyperbolic_cosine(x: Term<'_>) -> Term<'_> {
    exp(x) * 0.5 + exp(-x) * 0.5
}

fn area_cosine<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    Ok(log(x + sqrt(x - 1.0) * sqrt(x + 1.0)))
}

fn area_tangent<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    Ok((log_of_successor(x) - log_of_successor(-x)) * 0.5)
}

/// Only a small `x` loses digits in `1 + x`. For a large one the correction is clipped to nothing.
fn log_of_successor(x: Term<'_>) -> Term<'_> {
    let small = x.clip(-0.5, 1.0);
    let rounded = 1.0 + small;
    log(1.0 + x) - (rounded - 1.0 - small) / rounded
}
