//! The blocks of transformers.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::END;
use crate::convert::term::{Term, sqrt, tanh};
use crate::ir::{ElementType, Op};
use crate::ops::numbers::Precision;

pub(super) const ALL: &[Expansion] = &[
    several(
        &[Op::Attention],
        "`MatMul(Softmax(MatMul(q, k) * scale + mask), v)`, and zeros for a row that sees no key",
        attention,
    ),
    several(&[Op::CausalConvWithState], "`Concat` with the state, and `Conv`", causal_convolution),
    one(
        &[Op::RotaryEmbedding],
        "`a * cos - b * sin` and `a * sin + b * cos`, for the halves `a` and `b`",
        rotary,
    ),
];

const MASK: usize = 3;
const PAST_KEYS: usize = 4;
const PAST_VALUES: usize = 5;
const VALID_KEYS: usize = 6;
/// From this opset a mask may be shorter than the keys.
pub const PADS_ITS_MASK: i64 = 24;

/// `[batch, length, heads * size]` as `[batch, length, heads, size]`.
fn split_heads(x: Term<'_>, heads: i64) -> Outcome<Term<'_>> {
    require(heads > 0, Obstacle::malformed())?;
    Ok(x.view([0, 0, heads, x.fixed_size(2).map_or(-1, |width| width / heads)]))
}

fn join_heads(x: Term<'_>) -> Term<'_> {
    x.reshape([x.size(0), x.size(1), x.size(2) * x.size(3)])
}

fn attention<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let by_head = |slot: usize, heads: &str| -> Outcome<Term<'b>> {
        let x = it.input(slot)?;
        Ok(if x.rank()? == 3 { split_heads(x, it.int(heads, 0))?.swap_axes(1, 2) } else { x })
    };
    let after_past =
        |slot: usize, new: Term<'b>| it.builder.concat(it.optional(slot).into_iter().chain([new]), 2);
    let queries = by_head(0, "q_num_heads")?;
    let keys = after_past(PAST_KEYS, by_head(1, "kv_num_heads")?);
    let values = after_past(PAST_VALUES, by_head(2, "kv_num_heads")?);

    let scaled = match (it.attributes.float("scale"), queries.fixed_size(3)) {
        (Some(scale), _) => queries.scaled(scale.into()),
        (None, Ok(width)) => queries.scaled((width as f64).sqrt().recip()),
        (None, Err(_)) => queries / sqrt(queries.size(3).cast(ElementType::Float)).cast_like(queries),
    };
    let scores = scaled.matmul(shared(keys, queries)?.swap_axes(2, 3));
    let cap = it.float("softcap", 0.0);
    let capped = if cap > 0.0 { tanh(scores / cap) * cap } else { scores };
    let (bias, sees_any) = bias(it, queries, keys)?;
    // A row that sees no key goes unmasked, lest it become NaN, and is zeroed afterwards.
    let safe_bias = bias.map(|bias| sees_any.map_or(bias, |sees_any| sees_any.choose(bias, 0.0)));
    let precision = ElementType::from_code(it.int("softmax_precision", 0)).unwrap_or(queries.element()?);
    let weights = capped.plus(safe_bias).cast(precision).op(Op::Softmax).output();
    let zeroed = |x: Term<'b>| sees_any.map_or(x, |sees_any| x * sees_any.cast_like(x));

    let mut result = zeroed(weights.cast_like(values).matmul(shared(values, queries)?));
    if it.input(0)?.rank()? == 3 {
        result = join_heads(result.swap_axes(1, 2));
    }
    let stage = match it.int("qk_matmul_output_mode", 0) {
        0 => scores,
        1 => capped,
        2 => capped.plus(bias),
        _ => zeroed(weights),
    };
    Ok(vec![result, keys, values, stage])
}

/// The keys or values with a head for each head of the queries.
fn shared<'b>(x: Term<'b>, queries: Term<'b>) -> Outcome<Term<'b>> {
    if x.dims()?.get(1) == queries.dims()?.get(1) || x.fixed_size(1) == Ok(1) {
        return Ok(x);
    }
    let (own, all) = (x.size(1), queries.size(1));
    Ok(x.gather(all.positions() / (all / own), 1))
}

/// What is added to the scores, and which rows see any key where some may not.
fn bias<'b>(
    it: &Operation<'b>,
    queries: Term<'b>,
    keys: Term<'b>,
) -> Outcome<(Option<Term<'b>>, Option<Term<'b>>)> {
    let lowest = -Precision::of(queries.element()?).ok_or_else(Obstacle::malformed)?.largest;
    let mut hidden = hidden_keys(it, queries, keys);
    let mut bias = None;
    match whole_mask(it)? {
        Some(mask) if mask.element()? == ElementType::Bool => hidden.push(!mask),
        Some(mask) => bias = Some(mask.cast_like(queries)),
        None => {}
    }
    if let Some(hidden) = hidden.into_iter().reduce(|a, b| a | b) {
        bias = Some(hidden.choose(queries.number(lowest), bias.unwrap_or_else(|| queries.number(0.0))));
    }
    // Causality alone leaves each query the first key.
    let may_see_none =
        it.optional(MASK).or(it.optional(VALID_KEYS)).is_some() || it.int("left_window_size", -1) >= 0;
    let sees_any =
        bias.filter(|_| may_see_none).map(|bias| bias.reduce(Op::ReduceMax, &[-1]).greater(lowest));
    Ok((bias, sees_any))
}

/// The masks that follow from positions: padding, causality and windows.
fn hidden_keys<'b>(it: &Operation<'b>, queries: Term<'b>, keys: Term<'b>) -> Vec<Term<'b>> {
    let valid = it.optional(VALID_KEYS).map(|counts| counts.along(0, 4));
    let key = || keys.size(2).positions();
    let distance = || {
        let past = it.optional(PAST_KEYS).map(|past| past.size(2));
        let offset = past.or_else(|| Some(valid? - queries.size(2)));
        key() - queries.size(2).positions().unsqueeze(&[1]).plus(offset)
    };
    let ahead = if it.flag("is_causal") { 0 } else { it.int("right_window_size", -1) };
    let behind = it.int("left_window_size", -1);
    let mut hidden = Vec::from_iter(valid.map(|valid| !key().less(valid)));
    if ahead >= 0 {
        hidden.push(distance().greater(it.builder.size(ahead)));
    }
    if behind >= 0 {
        hidden.push(distance().less(it.builder.size(-behind)));
    }
    hidden
}

/// The mask of an `Attention`, padded to the length of the keys if its opset does that.
pub fn whole_mask<'b>(it: &Operation<'b>) -> Outcome<Option<Term<'b>>> {
    let Some(mask) = it.optional(MASK) else { return Ok(None) };
    if it.opset < PADS_ITS_MASK {
        return Ok(Some(mask));
    }
    let (total, last) = (key_count(it)?, mask.rank()?.checked_sub(1).ok_or_else(Obstacle::malformed)?);
    if total.facts.elements().as_deref() == Some(&mask.dims()?[last..]) {
        return Ok(Some(mask));
    }
    let hiding = if mask.element()? == ElementType::Bool { 0.0 } else { f64::NEG_INFINITY };
    Ok(Some(mask.pad_axis(last, it.builder.size(0), total - mask.size(last), hiding)))
}

/// The number of keys of an `Attention`, past ones included.
pub fn key_count<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let keys = it.input(1)?;
    let new = keys.size(keys.rank()?.saturating_sub(2));
    Ok(new.plus(it.optional(PAST_KEYS).map(|past| past.size(2))))
}

fn rotary<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [input, cosines, sines] = it.operands()?;
    let is_packed = input.rank()? == 3;
    let (x, head_axis) =
        if is_packed { (split_heads(input, it.int("num_heads", 0))?, 2) } else { (input, 1) };
    let [cos, sin] = [cosines, sines]
        .map(|table| it.optional(3).map_or(table, |places| table.gather(places, 0)).unsqueeze(&[head_axis]));
    let partial = it.int("rotary_embedding_dim", 0);
    let is_whole = partial == 0 || x.fixed_size(3) == Ok(partial);
    let end = if is_whole { END } else { partial };
    let turn = |a: Term<'b>, b: Term<'b>| [a * cos - b * sin, a * sin + b * cos];
    let width = if is_whole { x.size(3) } else { it.builder.size(partial) };
    let mut parts = if it.flag("interleaved") {
        let pairs = turn(x.strided(3, 0, end, 2), x.strided(3, 1, end, 2)).map(|half| half.unsqueeze(&[4]));
        let target = it.builder.concat([it.builder.ints([0, 0, 0]), width], 0);
        vec![it.builder.concat(pairs, 4).binary(Op::Reshape, target)]
    } else {
        let middle = width / 2.0;
        turn(x.slice_between(3, it.builder.size(0), middle), x.slice_between(3, middle, width)).to_vec()
    };
    if !is_whole {
        parts.push(x.slice(3, partial, END));
    }
    let turned = it.builder.concat(parts, 3);
    Ok(if is_packed { join_heads(turned) } else { turned })
}

fn causal_convolution<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let ([x, weights], builder, dilation) = (it.operands()?, it.builder, it.int("dilation", 1));
    let history = (weights.size(2) - 1.0) * dilation as f64;
    let whole = match it.optional(3) {
        Some(state) => builder.concat([state, x], 2),
        None => x.pad_axis(2, history, builder.size(0), 0.0),
    };
    let conv = builder.op(Op::Conv, [whole, weights].into_iter().chain(it.optional(2)));
    let sums = conv.with("group", weights.fixed_size(0)?).with("dilations", vec![dilation]).output();
    let result = if it.string("activation", "none") == "none" { sums } else { sums.op(Op::Swish).output() };
    Ok(vec![result, whole.slice_between(2, x.size(2), builder.size(END))])
}
