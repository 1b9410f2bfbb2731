//! Keeps an operator whose version in the target can do less, by putting others around it.

use super::expansions::{Expansion, one, several, with_sign_of_divisor};
use super::obstacle::{Obstacle, Outcome, require};
use super::operation::Operation;
use super::shaping::END;
use super::term::Term;
use super::versions::resize::{COORDINATES, ROUNDING, SCALES};
use crate::ir::{ElementType, Op};
use crate::ops::forms::{Form, Reduce, Softmax};
use crate::ops::{self, Schema, TypeSet, flat_pads};

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::ArgMax, Op::ArgMin], "`select_last_index`: the first index of the reversed axis", last_index),
    one(&[Op::AveragePool, Op::LpPool, Op::MaxPool], "`ceil_mode`: more padding at the end", padded_pool),
    one(Softmax::OPS, "One inner axis before opset 13: a `Transpose` on both sides", softmax_on_last_axis),
    one(Softmax::OPS, "Several axes from opset 13: `Flatten` before, and `Reshape` after", softmax_on_matrix),
    one(&[Op::Max, Op::Min], "Broadcasting in opset 7: the inputs are expanded first", expanded_inputs),
    one(&[Op::Mod], "Floats without `fmod`: the divisor is added where the signs differ", floored_remainder),
    one(&[Op::Pow], "Mixed or integer types before opset 12: in a wider float", power_of_floats),
    one(Reduce::OPS, "No axes: a new axis of size 1 is reduced", reduce_nothing),
    one(
        &[Op::Reshape],
        "`allowzero`: the input is given the empty axes, which are then copied",
        reshape_to_zeros,
    ),
    one(&[Op::Resize], "`nearest` of opset 10, up and down at once: two of them", grow_then_shrink),
    one(&[Op::Shape], "`start` and `end`: a `Slice` of the whole shape", part_of_shape),
    several(&[Op::TopK], "The smallest before opset 11: the largest of `-x`", smallest),
    several(
        &[],
        "A type that the opset or ONNX Runtime lacks: a `Cast` to a wider one, and back",
        in_wider_type,
    ),
];

pub(super) fn of(op: Op) -> impl Iterator<Item = &'static Expansion> {
    ALL.iter().filter(move |way| way.ops.is_empty() || way.ops.contains(&op))
}

fn last_index<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.flag("select_last_index"), Obstacle::Unsuited)?;
    let (x, axis) = (it.input(0)?, it.axis(0)?);
    let from_the_end = it.clone().without("select_last_index").with_input(0, x.reversed(axis)).output();
    Ok((x.size(axis) - 1.0).squeeze(&[0]) - from_the_end)
}

/// Rounding up is rounding down after `stride - 1` more, short of a window that would start in the padding.
fn padded_pool<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let call = it.call();
    let window = call.window().ok_or(Obstacle::Unsuited)?;
    require(window.ceil_mode && window.auto_pad == "NOTSET" && it.results.len() == 1, Obstacle::Unsuited)?;
    let mut pool = it.clone().without("ceil_mode");
    let own: Vec<(i64, i64)> = window.axes.iter().map(|axis| (axis.pad_before, axis.pad_after)).collect();
    let more =
        window.axes.iter().map(|axis| (axis.stride - 1).min(axis.extent() - 1 - axis.pad_after).max(0));
    let mut pads: Vec<(i64, i64)> = more.map(|more| (0, more)).collect();
    if it.flag("count_include_pad") {
        // The node's own padding counts in the average, and what is added here must not.
        pool = pool.without("count_include_pad");
        if !window.is_unpadded() {
            let amounts = flat_pads(&[&[(0, 0); 2], own.as_slice()].concat());
            pool.set_input(0, it.input(0)?.pad(it.builder.ints(amounts)));
        }
    } else {
        pads.iter_mut().zip(own).for_each(|(pad, (before, after))| *pad = (before, after + pad.1));
    }
    let fits = pads.iter().zip(&window.axes).all(|(pad, axis)| pad.1 < axis.kernel);
    require(fits, Obstacle::Unsuited)?;
    Ok(pool.with("pads", flat_pads(&pads)).output())
}

fn softmax_on_last_axis<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let Softmax { axes, rank, .. } = it.form("axis")?;
    require(axes.end < rank, Obstacle::Unsuited)?;
    let turned = it.input(0)?.swap_axes(axes.start, rank - 1);
    Ok(turned.op(it.op).output().swap_axes(axes.start, rank - 1))
}

fn softmax_on_matrix<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.opset < 13, Obstacle::Unsuited)?;
    let x = it.input(0)?;
    let rows = x.op(Op::Flatten).with("axis", it.int("axis", 1)).output();
    Ok(rows.op(it.op).output().reshape([x.shape()]))
}

fn expanded_inputs<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.builder.target.opset() < 8, Obstacle::Unsuited)?;
    let whole = it.all_inputs().reduce(|a, b| a + b).ok_or_else(Obstacle::malformed)?;
    let expanded = |x: Term<'b>| if x.dims() == whole.dims() { x } else { x.expand(whole.shape()) };
    Ok(it.builder.op(it.op, it.all_inputs().map(expanded)).output())
}

fn floored_remainder<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    require(!it.flag("fmod") && a.element()?.is_float(), Obstacle::Unsuited)?;
    Ok(with_sign_of_divisor(it.clone().with("fmod", 1).output(), b))
}

fn power_of_floats<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [base, exponent] = it.operands()?;
    let base = if base.element()?.is_integer() { base.cast(ElementType::Double) } else { base.widened() };
    Ok(base.binary(Op::Pow, exponent.cast_like(base)))
}

fn reduce_nothing<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let has_axes = it.ints("axes")?.is_some_and(|axes| !axes.is_empty());
    require(it.flag("noop_with_empty_axes") && !has_axes, Obstacle::Unsuited)?;
    let x = it.input(0)?;
    if matches!(it.op, Op::ReduceMax | Op::ReduceMean | Op::ReduceMin | Op::ReduceProd | Op::ReduceSum) {
        return Ok(x);
    }
    Ok(x.unsqueeze(&[0]).reduce(it.op, &[0]).squeeze(&[0]))
}

fn reshape_to_zeros<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.flag("allowzero"), Obstacle::Unsuited)?;
    let [x, target] = it.operands()?;
    let row = match it.call().partly_known_list("shape") {
        Some(sizes) => {
            // Beside sizes that are positive numbers, -1 stands for any other.
            let fixed: Vec<i64> =
                sizes.iter().map(|size| size.known().filter(|&size| size > 0).unwrap_or(-1)).collect();
            if fixed.iter().filter(|&&size| size == -1).count() <= 1 {
                return Ok(x.view(fixed));
            }
            x.view([vec![1; sizes.len() - 1], vec![-1]].concat())
        }
        None => {
            let ones = target.shape().filled(ElementType::Int64, 1.0);
            x.binary(Op::Reshape, it.builder.concat([ones, it.builder.size(-1)], 0).slice(0, 1, END))
        }
    };
    Ok(row.expand(target.cast(ElementType::Bool).cast(ElementType::Int64)).binary(Op::Reshape, target))
}

fn grow_then_shrink<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.opset < 11 && it.string("mode", "nearest") == "nearest", Obstacle::Unsuited)?;
    let [x, scales] = it.operands()?;
    let resize = |x: Term<'b>, scales, rounding| {
        x.op(Op::Resize)
            .with_input(SCALES, scales)
            .with(COORDINATES, "asymmetric")
            .with(ROUNDING, rounding)
            .output()
    };
    Ok(resize(resize(x, scales.max(1.0), "floor"), scales.min(1.0), "ceil"))
}

fn part_of_shape<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    require(it.attributes.iter().len() > 0, Obstacle::Unsuited)?;
    Ok(it.input(0)?.shape().slice(0, it.int("start", 0), it.int("end", END)))
}

fn smallest<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let x = it.input(0)?;
    require(it.int("largest", 1) == 0 && x.element()?.is_float(), Obstacle::Unsuited)?;
    let found = it.clone().without("largest").with_input(0, -x).outputs();
    Ok([-found[0]].into_iter().chain(found.get(1).copied()).collect())
}

fn in_wider_type<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let schema = Schema::of(it.op, it.builder.target.opset()).ok_or(Obstacle::Unsuited)?;
    let runs = |slot: usize, element: ElementType| {
        schema.input(slot).is_none_or(|slot| slot.runnable.contains(TypeSet::from(element)))
    };
    let elements =
        || it.inputs.iter().enumerate().filter_map(|(slot, input)| Some((slot, (*input)?.element().ok()?)));
    let (first, narrow) =
        elements().find(|&(slot, element)| !runs(slot, element)).ok_or(Obstacle::Unsuited)?;
    let wide =
        wider_types(it.op, narrow).iter().find(|&&wide| runs(first, wide)).ok_or(Obstacle::Unsuited)?;
    let mut widened = it.clone();
    // An input that this version has as an attribute follows the first, unless it is a list of sizes.
    let follows = |slot: usize| schema.input(slot).is_none() && narrow != ElementType::Int64;
    for (slot, _) in
        elements().filter(|&(slot, element)| element == narrow && (follows(slot) || !runs(slot, narrow)))
    {
        widened.set_input(slot, it.input(slot)?.cast(*wide));
    }
    Ok(widened.outputs())
}

/// The types in which the operator gives the same results, best first.
fn wider_types(op: Op, narrow: ElementType) -> &'static [ElementType] {
    use ElementType::*;
    use Op::*;
    let only_compares = matches!(
        op,
        ArgMax
            | ArgMin
            | Clip
            | Equal
            | Greater
            | Less
            | Max
            | MaxPool
            | Min
            | NonZero
            | ReduceMax
            | ReduceMin
            | Relu
            | TopK
            | Unique
    );
    let is_exact = only_compares
        || ops::only_moves(op)
        || matches!(op, Where | Trilu | Expand | Pad | Flatten | GatherND | ScatterND);
    // Cutting the result to its own width wraps as the narrow arithmetic would.
    let wraps_alike = matches!(op, Add | Sub | Mul | Div | Neg);
    match narrow {
        _ if matches!(op, Cast | CastLike | BitCast | QuantizeLinear | DequantizeLinear) => &[],
        Float16 | Bfloat16 => &[Float],
        Bool | Int8 | Uint8 | Int16 | Uint16 if is_exact => &[Int32, Int64, Float],
        Int32 | Uint32 if is_exact => &[Int64, Double],
        Int8 | Uint8 | Int16 | Uint16 if wraps_alike => &[Int32],
        _ => &[],
    }
}
