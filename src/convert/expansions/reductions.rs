//! Reductions, running sums, and `Softmax` with its kin.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::{END, listed};
use crate::convert::term::{Term, abs, exp, log, sqrt};
use crate::ir::{ElementType, Op};
use crate::ops::axis_in;
use crate::ops::forms::{Reduce, Softmax};
use crate::ops::numbers::Precision;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::ArgMin], "`ArgMax(-x)`, for floats", least_index),
    one(&[Op::CumProd, Op::CumSum], "A step for each doubling of a fixed length", running),
    one(
        &[Op::GlobalAveragePool, Op::GlobalLpPool, Op::GlobalMaxPool],
        "A reduction of the spatial axes",
        global_pool,
    ),
    one(&[Op::Hardmax], "The positions that equal `ArgMax(x)`", hardmax),
    one(&[Op::LogSoftmax], "`s - Log(ReduceSum(Exp(s)))`, with `s = x - ReduceMax(x)`", softmax),
    one(&[Op::NegativeLogLikelihoodLoss], "`GatherElements`, weighted and reduced", likelihood_loss),
    one(&[Op::ReduceL1], "`ReduceSum(Abs(x))`", |it| reduced(it, Op::ReduceSum, abs(it.input(0)?))),
    one(&[Op::ReduceL2], "`Sqrt(ReduceSumSquare(x))`", |it| {
        Ok(sqrt(reduced(it, Op::ReduceSumSquare, real(it)?)?))
    }),
    one(&[Op::ReduceLogSum], "`Log(ReduceSum(x))`", |it| Ok(log(reduced(it, Op::ReduceSum, real(it)?)?))),
    one(&[Op::ReduceLogSumExp], "`m + Log(ReduceSum(Exp(x - m)))`, with `m = ReduceMax(x)`", log_sum_exp),
    one(&[Op::ReduceMax, Op::ReduceMin], "The opposite reduction of `-x`, for floats", opposite_extreme),
    one(&[Op::ReduceMean], "`ReduceSum`, divided by the count", mean),
    one(&[Op::ReduceSum], "`ReduceMean` times a fixed count, for floats", sum),
    one(&[Op::ReduceSumSquare], "`ReduceSum(x * x)`", sum_of_squares),
    one(&[Op::Softmax], "`e / ReduceSum(e)`, with `e = Exp(x - ReduceMax(x))`", softmax),
    several(&[Op::SoftmaxCrossEntropyLoss], "`NegativeLogLikelihoodLoss(LogSoftmax(x))`", cross_entropy),
];

/// Another reduction over the same axes.
fn reduced<'b>(it: &Operation<'b>, op: Op, x: Term<'b>) -> Outcome<Term<'b>> {
    let mut reduction = Operation { attributes: it.attributes.clone(), ..x.op(op) }.without("axes");
    if let Some(axes) = it.attributes.ints("axes").map(|axes| it.builder.ints(axes)).or(it.optional(1)) {
        reduction.set_input(1, axes);
    }
    Ok(reduction.output())
}

/// The input as a float of at least single precision.
fn real<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(if x.element()?.is_integer() { x.cast(ElementType::Double) } else { x.widened() })
}

fn least_index<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    require(x.element()?.is_float(), Obstacle::Unsuited)?;
    Ok(Operation { op: Op::ArgMax, ..it.clone() }.with_input(0, -x).output())
}

/// After the step for distance `d`, each element holds the total of the `2 d` that end in it.
fn running<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let axis = it.ints("axis")?.and_then(|mut axis| axis.pop()).ok_or_else(Obstacle::malformed)?;
    let axis = axis_in(axis, x.rank()?).ok_or_else(Obstacle::malformed)?;
    let length = x.fixed_size(axis)?;
    let (op, neutral) = if it.op == Op::CumSum { (Op::Add, 0.0) } else { (Op::Mul, 1.0) };
    let is_reversed = it.flag("reverse");
    let shifted = |x: Term<'b>, distance: i64| {
        let kept =
            if is_reversed { x.slice(axis, distance, END) } else { x.slice(axis, 0, length - distance) };
        let (distance, none) = (it.builder.size(distance), it.builder.size(0));
        let (before, after) = if is_reversed { (none, distance) } else { (distance, none) };
        kept.pad_axis(axis, before, after, neutral)
    };
    let mut totals = if it.flag("exclusive") && length > 0 { shifted(x.widened(), 1) } else { x.widened() };
    for distance in (0..i64::BITS - 1).map(|bit| 1 << bit).take_while(|&distance| distance < length) {
        totals = totals.binary(op, shifted(totals, distance));
    }
    Ok(totals)
}

fn global_pool<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let (axes, power) = (listed(2..x.rank()?), it.int("p", 2) as f64);
    Ok(match it.op {
        Op::GlobalAveragePool => x.mean(&axes),
        Op::GlobalMaxPool => x.reduce(Op::ReduceMax, &axes),
        _ => abs(x.widened()).binary(Op::Pow, power).sum(&axes).binary(Op::Pow, 1.0 / power),
    })
}

fn hardmax<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, Softmax { axes, rank, .. }) = (it.input(0)?, it.form("axis")?);
    let first_largest = |x: Term<'b>, axis: usize, rank| {
        x.op(Op::ArgMax).with("axis", axis as i64).output().equal(x.size(axis).positions().along(axis, rank))
    };
    if axes.len() == 1 {
        return Ok(first_largest(x, axes.start, rank));
    }
    let rows = x.op(Op::Flatten).with("axis", axes.start as i64).output();
    Ok(first_largest(rows, 1, 2).reshape([x.shape()]))
}

fn softmax<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let axes = listed(it.form::<Softmax>("axis")?.axes);
    let x = it.input(0)?.widened();
    let shifted = x - x.reduce(Op::ReduceMax, &axes);
    let powers = exp(shifted);
    Ok(if it.op == Op::Softmax { powers / powers.sum(&axes) } else { shifted - log(powers.sum(&axes)) })
}

fn likelihood_loss<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, mut target) = (it.input(0)?.widened(), it.input(1)?.cast(ElementType::Int64));
    let ignored = it.attributes.int("ignore_index").map(|index| target.equal(it.builder.size(index)));
    if let Some(ignored) = ignored {
        target = ignored.choose(target.number(0.0), target);
    }
    let unless_ignored = |x: Term<'b>| ignored.map_or(x, |ignored| ignored.choose(x.number(0.0), x));
    let picked = it.builder.op(Op::GatherElements, [x, target.unsqueeze(&[1])]).with("axis", 1).output();
    let weights = match it.optional(2) {
        Some(weights) => weights.widened().gather(target, 0),
        None => x.number(1.0).expand(target.shape()),
    };
    let losses = unless_ignored(-picked.squeeze(&[1]) * weights);
    let total = |x: Term<'b>| x.op(Op::ReduceSum).with("keepdims", 0).output();
    Ok(match it.string("reduction", "mean") {
        "none" => losses,
        "sum" => total(losses),
        _ => total(losses) / total(unless_ignored(weights)),
    })
}

fn cross_entropy<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let logarithms = it.input(0)?.op(Op::LogSoftmax).with("axis", 1).output();
    let loss = Operation { op: Op::NegativeLogLikelihoodLoss, results: vec![it.results[0]], ..it.clone() };
    Ok(vec![loss.with_input(0, logarithms).output(), logarithms])
}

fn log_sum_exp<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = real(it)?;
    // An infinite maximum would make `x - m` NaN.
    let limit = Precision::of(x.element()?).ok_or_else(Obstacle::malformed)?.largest;
    let keeping = it.clone().with("keepdims", 1);
    let largest = reduced(&keeping, Op::ReduceMax, x)?.clip(-limit, limit);
    let kept = log(reduced(&keeping, Op::ReduceSum, exp(x - largest))?) + largest;
    if it.int("keepdims", 1) == 0 { reduced(it, Op::ReduceSum, kept) } else { Ok(kept) }
}

fn opposite_extreme<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    require(x.element()?.is_float(), Obstacle::Unsuited)?;
    Ok(-reduced(it, if it.op == Op::ReduceMax { Op::ReduceMin } else { Op::ReduceMax }, -x)?)
}

fn mean<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, Reduce { axes, .. }) = (it.input(0)?.widened(), it.form("axes")?);
    let dims = x.dims()?;
    let may_be_empty = axes.iter().any(|&axis| !dims[axis].is_at_least(1));
    let count = it.builder.product(axes.into_iter().map(|axis| x.size(axis))).squeeze(&[0]).cast_like(x);
    // Runtimes give 0 for the mean of nothing.
    Ok(reduced(it, Op::ReduceSum, x)? / if may_be_empty { count.max(1.0) } else { count })
}

fn sum<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, Reduce { axes, .. }) = (it.input(0)?.widened(), it.form("axes")?);
    let count: f64 = axes.into_iter().map(|axis| Ok(x.fixed_size(axis)? as f64)).product::<Outcome<_>>()?;
    require(x.element()?.is_float() && count > 0.0, Obstacle::Unsuited)?;
    Ok(reduced(it, Op::ReduceMean, x)? * count)
}

fn sum_of_squares<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    reduced(it, Op::ReduceSum, x * x)
}
