//! Reads how attention's scores come from its queries and keys.

use std::sync::LazyLock;

use super::masks::Masking;
use super::merged::MergedHeads;
use super::sizes::usual_shape;
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::Call;
use crate::passes::rules::pattern::{Capture, Match, Pattern, binary, number, tanh, transpose};

/// Models have a padding mask, a causal one, a bias and two reshapes, at most.
const MOST_STEPS: usize = 5;

const QUERIES: Capture = Capture("queries");
const KEYS: Capture = Capture("keys");
const TRANSPOSED_KEYS: Capture = Capture("transposed keys");
const PRODUCT: Capture = Capture("product");
const CAP: Capture = Capture("cap");
const SCALES: [Capture; 4] =
    [Capture("of queries"), Capture("of keys"), Capture("of transposed keys"), Capture("of product")];

static UNMASKED: LazyLock<Pattern> = LazyLock::new(|| {
    let [of_queries, of_keys, of_transposed_keys, of_product] = SCALES.map(number);
    let keys = transpose(KEYS * of_keys).named(TRANSPOSED_KEYS) | KEYS;
    let product = binary(Op::MatMul, QUERIES * of_queries, keys * of_transposed_keys).named(PRODUCT);
    let scaled = product.clone() * of_product;
    product | scaled.clone() | (tanh(scaled) * number(CAP))
});

/// `masks(cap * Tanh(scale * queries × keysᵀ / cap))`, where the masks and the cap are optional.
pub(super) struct Scores<'m> {
    found: Match<'m>,
    /// In the order in which they are applied.
    pub masks: Vec<Masking<'m>>,
    /// All nodes of the formula.
    pub nodes: Vec<Node<'m>>,
    pub merged: Option<MergedHeads>,
}

impl<'m> Scores<'m> {
    /// What the reader gets in its first input.
    pub fn read_by(reader: Node<'m>) -> Option<Self> {
        Scores::of(reader.input(0)?, reader, MOST_STEPS)
    }

    fn of(value: Value<'m>, reader: Node<'m>, steps_left: usize) -> Option<Self> {
        let node = value.producer().filter(|node| node.graph() == reader.graph())?;
        if let Some(found) = UNMASKED.at(node) {
            return Some(Scores { nodes: found.nodes.to_vec(), masks: Vec::new(), merged: None, found });
        }
        let steps_left = steps_left.checked_sub(1)?;
        if node.op() == Op::Reshape {
            let mut scores = Scores::of(node.input(0)?, node, steps_left)?.reshaped_by(node)?;
            scores.nodes.push(node);
            return Some(scores);
        }
        (0..node.inputs().len()).find_map(|slot| {
            let mask = Masking::of(node, slot)?;
            let mut scores = Scores::of(node.input(slot)?, node, steps_left)?;
            scores.masks.push(mask);
            scores.nodes.push(node);
            Some(scores)
        })
    }

    /// If the `Reshape` only merges or parts the batch and the heads, as all others before it.
    pub fn reshaped_by(mut self, reshape: Node) -> Option<Self> {
        let merged = MergedHeads::by(reshape)?;
        (*self.merged.get_or_insert(merged) == merged).then_some(self)
    }

    /// The shape in which `Attention` gets an operand.
    pub fn shape_of(&self, operand: Value) -> Option<Vec<Dim>> {
        self.merged.map_or_else(|| usual_shape(operand), |merged| merged.parted_shape(operand))
    }

    /// The operand in that shape.
    pub fn emit(&self, patch: &mut Patch, operand: Value) -> Option<Wire> {
        self.merged.map_or(Some(operand.into()), |merged| merged.emit_parted(patch, operand))
    }

    pub fn product(&self) -> Option<Node<'m>> {
        self.found.node(PRODUCT)
    }

    /// Before any scale.
    pub fn queries(&self) -> Value<'m> {
        self.found[QUERIES]
    }

    /// Before any scale, with tokens on the last axis but one.
    pub fn emit_keys(&self, patch: &mut Patch) -> Option<Wire> {
        let keys = self.found[KEYS];
        let mut order = match self.found.node(TRANSPOSED_KEYS) {
            Some(transpose) => Call::of(transpose).permutation()?,
            None => (0..keys.rank()?).collect(),
        };
        let last = order.len() - 1;
        order.swap(last - 1, last);
        if self.merged.is_none() || order.len() == 4 {
            return Some(patch.transpose(keys.into(), &order));
        }
        let [0, tokens, features] = *order else { return None };
        let parted = self.emit(patch, keys)?;
        Some(patch.transpose(parted, &[0, 1, tokens + 1, features + 1]))
    }

    pub fn cap(&self) -> Option<f64> {
        self.found.number(CAP)
    }

    pub fn scale(&self) -> f64 {
        SCALES.iter().filter_map(|&name| self.found.number(name)).chain(self.cap()).product()
    }
}
