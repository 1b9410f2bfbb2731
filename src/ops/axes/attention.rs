//! Axis maps of `Attention` and `RotaryEmbedding`.
//!
//! Their tensors are `[batch, heads, tokens, head size]`, or `[batch, tokens, heads * head size]`.

use super::{AxisMap, COMBINES, Follows, Query, Reason, UNKNOWN_OPERANDS};
use crate::ops::Call;

const QUERIES: usize = 0;
const MASK: usize = 3;
/// The keys and values, new and past.
const KEYS_AND_VALUES: [usize; 4] = [1, 2, 4, 5];
const KEY_COUNTS: usize = 6;

const BY_PLACE: Reason = "the keys that a query sees depend on its place among the queries";

enum Role {
    Batch,
    Heads,
    Tokens,
    Features,
}

fn role(query: &Query) -> Result<Role, Reason> {
    Ok(match (query.output.len(), query.axis) {
        (3 | 4, 0) => Role::Batch,
        (4, 1) => Role::Heads,
        (3, 1) | (4, 2) => Role::Tokens,
        (3, 2) | (4, 3) => Role::Features,
        _ => return Err(UNKNOWN_OPERANDS),
    })
}

pub fn attention(query: &Query) -> Result<AxisMap, Reason> {
    let (call, axis) = (&query.call, query.axis);
    let mut map = query.map([(QUERIES, Follows::Same(axis))]);
    let keys_and_values = KEYS_AND_VALUES.into_iter().filter(|&slot| call.input(slot).is_some());
    let axis_of_scores = match role(query)? {
        Role::Batch => {
            for slot in keys_and_values.chain(call.input(KEY_COUNTS).map(|_| KEY_COUNTS)) {
                map[slot] = query.same_or_broadcast(slot, 0)?;
            }
            0
        }
        Role::Heads => {
            if call.flag("q_num_heads") || call.flag("kv_num_heads") {
                return Err("its attributes hold the number of heads");
            }
            for slot in keys_and_values {
                map[slot] = match query.same_or_broadcast(slot, 1)? {
                    Follows::SameOrBroadcast(_) => return Err("groups of heads share their keys"),
                    follows => follows,
                };
            }
            1
        }
        Role::Tokens => {
            if masks_by_place(call) {
                map[QUERIES] = Follows::Mixed { axis, reason: BY_PLACE };
            }
            2
        }
        Role::Features => return Err(COMBINES),
    };
    // The mask is broadcast to the scores, which have four axes in either layout.
    if call.input(MASK).is_some()
        && let Some(axis) = (axis_of_scores + query.input(MASK)?.len()).checked_sub(4)
    {
        map[MASK] = query.same_or_broadcast(MASK, axis)?;
    }
    Ok(map)
}

fn masks_by_place(call: &Call) -> bool {
    call.flag("is_causal") || call.int("left_window_size", -1) >= 0 || call.int("right_window_size", -1) >= 0
}

/// The angles are given for each item and token, or else looked up by positions that are.
pub fn rotary_embedding(query: &Query) -> Result<AxisMap, Reason> {
    const POSITIONS: usize = 3;
    let axis = query.axis;
    let axis_of_angles = match role(query)? {
        Role::Batch => 0,
        Role::Tokens => 1,
        Role::Heads if !query.call.flag("num_heads") => return query.only_first(Follows::Same(axis)),
        Role::Heads | Role::Features => return query.only_first(Follows::combining(axis)),
    };
    let per_token: &[usize] = if query.call.input(POSITIONS).is_some() { &[POSITIONS] } else { &[1, 2] };
    let mut map = query.map([(0, Follows::Same(axis))]);
    for &slot in per_token {
        map[slot] = query.same_or_broadcast(slot, axis_of_angles)?;
    }
    Ok(map)
}
