//! Shapes of ONNX Runtime's own operators, where no standard operator has the same rule.

use smallvec::smallvec;

use super::attention::{by_heads, cached_tokens};
use super::{Inferred, OrStop, Stop, checked_axis, joined, layout, matrix, with_size};
use crate::ir::{Dim, ElementType, Facts, Shape, Type};
use crate::ops::Call;

fn with_last(call: &Call, size: impl FnOnce(&Dim) -> Dim) -> Inferred<Shape> {
    let input = call.at_least(0, 1)?;
    Ok(with_size(input, input.len() - 1, size(&input[input.len() - 1])))
}

pub fn halved(call: &Call) -> Inferred<Shape> {
    with_last(call, |size| size.floor_div(&2.into()))
}

pub fn packed_product(call: &Call) -> Inferred<Shape> {
    with_last(call, |_| call.size(if call.int("transB", 1) == 0 { "K" } else { "N" }))
}

pub fn skip_normalization(call: &Call) -> Inferred<Vec<Shape>> {
    let (input, statistics) = (call.dims(0)?, with_last(call, |_| 1.into())?);
    Ok(vec![input.into(), statistics.clone(), statistics, input.into()])
}

pub fn embedding(call: &Call) -> Inferred<Vec<Shape>> {
    let ([batch, tokens], [_, hidden]) = (call.sizes(0)?, call.sizes(2)?);
    let output: Shape = smallvec![batch.clone(), tokens, hidden];
    Ok(vec![output.clone(), smallvec![batch], output])
}

/// Attention that projects its own queries, keys and values, with its cache in the slot `PAST`.
pub fn packed_attention<const PAST: usize>(call: &Call) -> Inferred<Vec<Shape>> {
    let ([batch, tokens, _], [_, projected]) = (call.sizes(0)?, call.sizes(1)?);
    let hidden = match call.attributes.ints("qkv_hidden_sizes") {
        Some(&[_, _, values]) => values.into(),
        _ => projected.floor_div(&3.into()),
    };
    let heads = call.size("num_heads");
    let cached = if call.input(PAST).is_some() { call.sizes::<5>(PAST)?[3].clone() } else { 0.into() };
    let total = if call.flag("past_present_share_buffer") { cached } else { cached + &tokens };
    let head_size = hidden.floor_div(&heads);
    Ok(vec![smallvec![batch.clone(), tokens, hidden], smallvec![2.into(), batch, heads, total, head_size]])
}

pub fn multi_head_attention(call: &Call) -> Inferred<Vec<Shape>> {
    if let [batch, tokens, heads, _, size] = call.dims(0)? {
        return Ok(vec![smallvec![batch.clone(), tokens.clone(), heads * size]]);
    }
    let [batch, tokens, _] = call.sizes(0)?;
    if call.input(2).is_none() {
        return Ok(vec![call.ranked(0, 3)?]);
    }
    let [_, heads, keys, key_size] = by_heads(call, 1, "num_heads")?;
    let [.., value_size] = by_heads(call, 2, "num_heads")?;
    // With a `past_sequence_length`, the cache is a buffer of fixed size.
    let total = if call.input(8).is_some() { Dim::UNKNOWN } else { cached_tokens(call, 6)? + keys };
    let cache = |size: &Dim| smallvec![batch.clone(), heads.clone(), total.clone(), size.clone()];
    Ok(vec![smallvec![batch.clone(), tokens, &heads * &value_size], cache(&key_size), cache(&value_size)])
}

pub fn group_query_attention(call: &Call) -> Inferred<Vec<Shape>> {
    let [batch, tokens, hidden] = call.sizes(0)?;
    let (heads, key_heads) = (call.size("num_heads"), call.size("kv_num_heads"));
    let packed_heads = if call.input(1).is_some() { heads.clone() } else { &key_heads * 2 + &heads };
    let size = hidden.floor_div(&packed_heads);
    let cached_size = if call.input(3).is_some() { call.sizes::<4>(3)?[3].clone() } else { size.clone() };
    let cache: Shape =
        smallvec![batch.clone(), key_heads, cached_tokens(call, 3)?.max(&call.scalar(6)), cached_size];
    Ok(vec![smallvec![batch, tokens, heads * size], cache.clone(), cache])
}

pub fn transposed_product(call: &Call) -> Inferred<Shape> {
    let operand = |slot: usize, batch_flag: &str, flag: &str| {
        let mut shape = Shape::from(call.at_least(slot, 1)?);
        let last = shape.len() - 1;
        if call.flag(batch_flag) && last > 0 {
            shape[..last].rotate_left(1);
        }
        Ok::<_, Stop>(matrix::transposed_if(call.flag(flag), shape))
    };
    matrix::product_of(&operand(0, "transBatchA", "transA")?, &operand(1, "transBatchB", "transB")?)
}

pub fn gemm_element(call: &Call) -> Option<ElementType> {
    if call.input(8).is_some() { call.element(8) } else { Some(ElementType::Float) }
}

pub fn packed_gather(call: &Call) -> Inferred<Shape> {
    let mut data = Shape::from(call.at_least(0, 1)?);
    if call.element(0) == Some(ElementType::Uint8) {
        data = with_last(call, |bytes| (bytes * 8).floor_div(&call.int("bits", 4).into()))?;
    }
    let axis = checked_axis(call.int("gather_axis", 0), data.len())?;
    Ok(joined(&[&data[..axis], call.dims(1)?, &data[axis + 1..]]))
}

pub fn quantized_concat(call: &Call) -> Inferred<Shape> {
    layout::concat_slots(call, (2..call.inputs.len()).step_by(3))
}

/// Applies a rule for channels in axis 1, also where `channels_last` is set.
pub fn in_either_layout(call: &Call, rule: fn(&Call) -> Inferred<Shape>) -> Inferred<Shape> {
    if !call.flag("channels_last") {
        return rule(call);
    }
    let mut input = Shape::from(call.at_least(0, 2)?);
    input[1..].rotate_right(1);
    let input = Facts::from(Type::tensor(call.element(0).or_unknown()?, input));
    let mut channels_first = call.with_inputs(call.inputs.iter().copied());
    channels_first.inputs[0] = Some(&input);
    let mut shape = rule(&channels_first)?;
    shape[1..].rotate_left(1);
    Ok(shape)
}
