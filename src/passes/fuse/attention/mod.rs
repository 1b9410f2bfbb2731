//! The parts of a transformer that opset 23 has operators for, and the waste that exporters leave around them.
//!
//! ```text
//! q -> RotaryEmbedding -------------------.
//! k -> RotaryEmbedding -> Concat(past) -> Attention -> y
//! v --------------------> Concat(past) ---'    `- mask
//! ```
//!
//! A cache stays a `Concat` of its own. Inside `Attention` it would tie the keys and values, which are all needed,
//! to the queries, which can be sliced and split.

mod angles;
mod causal;
mod formula;
mod heads;
mod lanes;
mod masks;
mod merged;
mod rotary;
mod scores;
mod sizes;

pub(super) use causal::{CAUSAL_MASK, drop_causal_masks};

use crate::ir::Op;
use crate::passes::rules::{Action, Rule};

/// Turns `[batch, tokens, heads, head size]` into `[batch, heads, tokens, head size]`, and back.
const SWAP_HEADS_AND_TOKENS: [usize; 4] = [0, 2, 1, 3];

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "attention",
        summary: "`Softmax(q × kᵀ) × v`, with its scales, masks and cap, becomes `Attention`",
        action: Action::Rounds(&[Op::MatMul], formula::attention),
    },
    Rule {
        name: "nan-guard",
        summary: "An `IsNaN` and a `Where` after attention's `Softmax` go, if the mask leaves each row a finite score",
        action: Action::Exact(&[Op::Where], formula::nan_guard),
    },
    Rule {
        name: "shared-heads",
        summary: "The copies that repeat key and value heads for an `Attention` go",
        action: Action::Exact(&[Op::Attention], heads::shared_heads),
    },
    Rule {
        name: "packed-heads",
        summary: "The four `Transpose`s around an `Attention` go, and it takes the heads side by side",
        action: Action::Exact(&[Op::Attention], heads::packed_heads),
    },
    Rule {
        name: "rotary",
        summary: "Turning pairs of a head's features, by halves or interleaved, becomes `RotaryEmbedding`",
        action: Action::Rounds(&[Op::Add, Op::Concat], rotary::rotary),
    },
    Rule {
        name: "partial-rotary",
        summary: "The features that pass a `RotaryEmbedding` by go through it",
        action: Action::Exact(&[Op::Concat], rotary::partial_rotary),
    },
];
