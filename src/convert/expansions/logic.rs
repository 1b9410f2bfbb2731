//! Comparisons, logic and selection.

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::term::Term;
use crate::ir::{ElementType, Op};
use crate::ops::numbers::Precision;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::And], "`Not(Not(a) or Not(b))`", |it| it.operands().map(|[a, b]| !(!a | !b))),
    one(&[Op::Bernoulli], "`RandomUniformLike(p) < p`", bernoulli),
    one(&[Op::Equal], "Neither less, nor greater, nor NaN", equal),
    one(&[Op::Greater], "`b < a`", |it| it.operands().map(|[a, b]| b.less(a))),
    one(&[Op::GreaterOrEqual, Op::LessOrEqual], "The strict comparison, or `Equal`", or_equal),
    one(&[Op::IsInf], "Beyond the largest number", is_infinite),
    one(&[Op::IsNaN], "Neither below 1 nor above 0", |it| {
        it.input(0).map(|x| !(x.less(1.0) | x.greater(0.0)))
    }),
    one(&[Op::Less], "`b > a`", |it| it.operands().map(|[a, b]| b.greater(a))),
    one(&[Op::Not], "`Cast(x) < 1`", |it| Ok(it.input(0)?.cast(ElementType::Float).less(1.0))),
    one(&[Op::Or], "`Not(Not(a) and Not(b))`", |it| it.operands().map(|[a, b]| !(!a & !b))),
    one(&[Op::Where], "Logic or products, for booleans and integers", choice_by_arithmetic),
    one(&[Op::Where], "A `Gather` from both inputs, so that no NaN or infinity leaks", choice_by_lookup),
    one(&[Op::Xor], "`(a or b) and Not(a and b)`", |it| it.operands().map(|[a, b]| (a | b) & !(a & b))),
];

fn bernoulli<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let chance = it.input(0)?.widened();
    let draw = Operation { attributes: it.attributes.clone(), ..chance.op(Op::RandomUniformLike) };
    Ok(draw.without("dtype").output().less(chance))
}

fn equal<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    if a.element()? == ElementType::Bool {
        return Ok(!a.binary(Op::Xor, b));
    }
    let differs = a.less(b) | a.greater(b);
    let is_nan = |x: Term<'b>| x.op(Op::IsNaN).output();
    Ok(if a.element()?.is_float() { !(differs | is_nan(a) | is_nan(b)) } else { !differs })
}

fn or_equal<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    let (high, low) = if it.op == Op::GreaterOrEqual { (a, b) } else { (b, a) };
    // Only a NaN makes this differ from the opposite of `Less`.
    let is_integer = a.element().is_ok_and(ElementType::is_integer);
    Ok(if is_integer { !high.less(low) } else { high.greater(low) | a.equal(b) })
}

fn is_infinite<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let largest = Precision::of(x.element()?).ok_or(Obstacle::Unsuited)?.largest;
    let limit = |name| if it.int(name, 1) == 0 { f64::INFINITY } else { largest };
    Ok(x.greater(limit("detect_positive")) | x.less(-limit("detect_negative")))
}

fn choice_by_arithmetic<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [condition, then, otherwise] = it.operands()?;
    if then.element()? == ElementType::Bool {
        return Ok((condition & then) | (!condition & otherwise));
    }
    require(then.element()?.is_integer(), Obstacle::Unsuited)?;
    let flag = condition.cast_like(then);
    Ok(flag * then + (1.0 - flag) * otherwise)
}

/// Both inputs are laid end to end, and each element of the result picks its place there.
fn choice_by_lookup<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [condition, then, otherwise] = it.operands()?;
    let count = |x: Term<'b>| x.op(Op::Size).output();
    let places = |x: Term<'b>| count(x).unsqueeze(&[0]).positions().reshape([x.shape()]);
    let table = it.builder.concat([otherwise.view([-1]), then.view([-1])], 0);
    Ok(table.gather(condition.choose(places(then) + count(otherwise), places(otherwise)), 0))
}
