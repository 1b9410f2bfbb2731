//! The experimental operators of early ONNX. They are opaque, and runtimes refuse them from opset 10.

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::END;
use crate::convert::term::{Term, softplus, tanh};
use crate::ir::{Attribute, Node, Op, Tensor};

pub const DROPPED_IN: i64 = 10;

pub const ALL: &[(&str, Expansion)] =
    &[
        (
            "Affine",
            one(&[], "`alpha * x + beta`", |it| {
                Ok(it.input(0)? * it.float("alpha", 1.0) + it.float("beta", 0.0))
            }),
        ),
        ("Crop", one(&[], "A `Slice` of the height and of the width", crop)),
        ("DynamicSlice", one(&[], "`Slice`", |it| Ok(it.builder.op(Op::Slice, it.all_inputs()).output()))),
        ("ImageScaler", one(&[], "`scale * x + bias`, for each channel", scale_image)),
        ("ParametricSoftplus", one(&[], "`alpha * Softplus(beta * x)`", |it| between_factors(it, softplus))),
        ("Scale", one(&[], "`scale * x`", |it| Ok(it.input(0)? * it.float("scale", 1.0)))),
        ("ScaledTanh", one(&[], "`alpha * Tanh(beta * x)`", |it| between_factors(it, tanh))),
    ];

pub fn of(node: Node) -> Option<&'static Expansion> {
    let name = node.foreign().filter(|name| name.domain.is_empty() && node.callee().is_none())?;
    ALL.iter().find(|entry| name.name == entry.0).map(|entry| &entry.1)
}

fn between_factors<'b>(it: &Operation<'b>, function: fn(Term<'b>) -> Term<'b>) -> Outcome<Term<'b>> {
    Ok(function(it.input(0)? * it.float("beta", 1.0)) * it.float("alpha", 1.0))
}

/// `scale` is the size of the result. Without it, that ends at the far borders.
fn crop<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let Some(&[left, top, right, bottom]) = it.attributes.ints("border") else {
        return Err(Obstacle::malformed());
    };
    require([left, top, right, bottom].iter().all(|&border| border >= 0), Obstacle::malformed())?;
    let [last_row, last_column] = match it.attributes.ints("scale") {
        Some(&[height, width]) => [top.saturating_add(height), left.saturating_add(width)],
        _ => [bottom, right].map(|border| if border == 0 { END } else { -border }),
    };
    Ok(it.input(0)?.slice(2, top, last_row).slice(3, left, last_column))
}

fn scale_image<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?;
    let bias = match it.attributes.get("bias") {
        Some(Attribute::Floats(bias)) => Some(it.builder.constant(Tensor::vector(bias.clone()))),
        _ => None,
    };
    Ok((x * it.float("scale", 1.0)).plus(bias.map(|bias| bias.cast_like(x).along(1, 4))))
}
