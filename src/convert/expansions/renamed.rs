//! Operators that another one replaced, and those that do nothing at inference.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::term::Term;
use crate::convert::versions::resize::{self, COORDINATES, ROUNDING, SCALES};
use crate::ir::{Attribute, Op, Tensor};

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::CastLike], "`Cast`", cast_like),
    several(&[Op::Dropout], "The input, unless it is in training mode", dropout),
    one(&[Op::Identity], "The input, or a `Cast` to its own type", identity),
    one(&[Op::Resize], "`Upsample`, where that interpolates alike", resize_as_upsample),
    one(&[Op::Scatter], "`ScatterElements`", |it| Ok(renamed(it, Op::ScatterElements, 11).output())),
    one(&[Op::ScatterElements], "`Scatter`", |it| Ok(renamed(it, Op::Scatter, 9).output())),
    one(&[Op::Upsample], "`Resize`", upsample),
];

fn renamed<'b>(it: &Operation<'b>, op: Op, opset: i64) -> Operation<'b> {
    Operation { op, opset, ..it.clone() }
}

fn cast_like<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, like] = it.operands()?;
    let cast = Operation { op: Op::Cast, inputs: vec![Some(x)], ..it.clone() };
    Ok(cast.with("to", like.element()?.code()).output())
}

fn dropout<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let trains = it.ints("training_mode")?.is_some_and(|mode| mode != [0]);
    require(!trains, Obstacle::Feature("it is in training mode"))?;
    let x = it.input(0)?;
    if it.results.len() == 1 {
        return Ok(vec![x]);
    }
    // Before opset 12 the standard leaves the mask open, and ONNX Runtime gives zeros.
    let kept = if it.opset < 12 { 0.0 } else { 1.0 };
    Ok(vec![x, x.number(kept).expand(x.shape())])
}

fn identity<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    Ok(x.op(Op::Cast).with("to", x.element().or(Err(Obstacle::Unsuited))?.code()).output())
}

fn resize_as_upsample<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.builder.target.opset() < 10, Obstacle::Unsuited)?;
    let mut old = it.clone();
    resize::as_in_opset_10(&mut old)?;
    let scales = old.input(1)?.facts.constant().and_then(Tensor::floats).unwrap_or_default();
    require(scales.iter().all(|&scale| scale >= 1.0), Obstacle::Feature("it shrinks an axis"))?;
    Ok(renamed(&old, Op::Upsample, 9).output())
}

fn upsample<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let (x, mode) = (it.input(0)?, it.string("mode", "nearest"));
    let scales = match it.attributes.get("scales") {
        Some(Attribute::Floats(scales)) => it.builder.constant(Tensor::vector(scales.clone())),
        _ => it.input(1)?,
    };
    let resize = x.op(Op::Resize).with("mode", mode);
    if it.builder.target.opset() == 10 {
        return Ok(Operation { opset: 10, ..resize.with_input(1, scales) }.output());
    }
    Ok(resize.with_input(SCALES, scales).with(COORDINATES, "asymmetric").with(ROUNDING, "floor").output())
}
