//! Shapes and costs of attention and of recurrent layers.

use smallvec::smallvec;

use super::{Inferred, same_size};
use crate::ir::{Dim, ElementType, Shape, Type};
use crate::ops::Call;

/// An input as batch, heads, tokens and head size, whether or not its heads are packed in one axis.
pub(super) fn by_heads(call: &Call, slot: usize, heads: &str) -> Inferred<[Dim; 4]> {
    if call.dims(slot)?.len() != 3 {
        return call.sizes(slot);
    }
    let ([batch, tokens, hidden], heads) = (call.sizes(slot)?, call.size(heads));
    let head_size = hidden.floor_div(&heads);
    Ok([batch, heads, tokens, head_size])
}

/// How many tokens the cache in this slot holds, which is 0 without a cache.
pub(super) fn cached_tokens(call: &Call, slot: usize) -> Inferred<Dim> {
    if call.input(slot).is_none() { Ok(0.into()) } else { call.sizes(slot).map(|[_, _, tokens, _]| tokens) }
}

pub fn attention(call: &Call) -> Inferred<Vec<Shape>> {
    let [batch, heads, queries, _] = by_heads(call, 0, "q_num_heads")?;
    let [_, key_heads, keys, key_size] = by_heads(call, 1, "kv_num_heads")?;
    let [.., value_size] = by_heads(call, 2, "kv_num_heads")?;
    let total = keys + cached_tokens(call, 4)?;
    let shape = |sizes: &[&Dim]| sizes.iter().copied().cloned().collect::<Shape>();
    let output = match call.dims(0)?.len() {
        3 => shape(&[&batch, &queries, &(&heads * &value_size)]),
        _ => shape(&[&batch, &heads, &queries, &value_size]),
    };
    let cache = |size: &Dim| shape(&[&batch, &key_heads, &total, size]);
    Ok(vec![output, cache(&key_size), cache(&value_size), shape(&[&batch, &heads, &queries, &total])])
}

/// A score for each head, query and key.
pub fn scores(call: &Call) -> Option<Type> {
    Some(Type::tensor(call.element(0)?, attention(call).ok()?.pop()?))
}

pub fn attention_products(call: &Call, outputs: Dim) -> Option<Dim> {
    let [_, _, keys, _] = by_heads(call, 1, "kv_num_heads").ok()?;
    Some((outputs + call.input(0)?.ty.count()?) * (keys + cached_tokens(call, 4).ok()?))
}

pub fn linear(call: &Call) -> Inferred<Vec<Shape>> {
    let [batch, query_heads, tokens, key_size] = by_heads(call, 0, "q_num_heads")?;
    let has_own_heads = call.flag("v_num_heads");
    let [_, heads, _, size] = by_heads(call, 2, if has_own_heads { "v_num_heads" } else { "kv_num_heads" })?;
    let hidden = if has_own_heads { &heads } else { &query_heads } * &size;
    let state: Shape = smallvec![batch.clone(), heads, key_size, size];
    let mut states = state.clone();
    states.insert(1, tokens.clone());
    Ok(vec![smallvec![batch, tokens, hidden], state, states])
}

/// The element type of the state that comes in as input 3.
pub fn state_element(call: &Call) -> Option<ElementType> {
    call.element(if call.input(3).is_some() { 3 } else { 0 })
}

pub fn causal_conv(call: &Call) -> Inferred<Vec<Shape>> {
    let ([batch, channels, _], [_, _, taps]) = (call.sizes(0)?, call.sizes(1)?);
    Ok(vec![call.ranked(0, 3)?, smallvec![batch, channels, (taps - 1) * call.int("dilation", 1)]])
}

pub fn recurrent(call: &Call) -> Inferred<Vec<Shape>> {
    let [first, second, _] = call.sizes(0)?;
    let directions = Dim::from(1 + i64::from(call.attributes.string("direction") == Some("bidirectional")));
    let hidden = match call.foreign {
        Some(_) => call.size("hidden_size"),
        None => same_size(&call.size("hidden_size"), &call.sizes::<3>(2)?[2])?,
    };
    let (all, last): (Shape, Shape) = if call.flag("layout") {
        (
            smallvec![first.clone(), second, directions.clone(), hidden.clone()],
            smallvec![first, directions, hidden],
        )
    } else {
        (
            smallvec![first, directions.clone(), second.clone(), hidden.clone()],
            smallvec![directions, second, hidden],
        )
    };
    Ok(vec![all, last.clone(), last])
}

pub fn recurrent_products(call: &Call, _: Dim) -> Option<Dim> {
    let weights = call.input(1)?.ty.count()? + call.input(2)?.ty.count()?;
    Some(Dim::product(call.shape(0)?.get(..2)?) * weights)
}
