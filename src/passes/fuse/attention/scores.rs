//! Reads how attention's scores come from its queries and keys.

use std::sync::LazyLock;

use super::masks::Masking;
use crate::edit::{Patch, Wire};
use crate::ir::{Node, Op, Value};
use crate::ops::Call;
use crate::passes::rules::pattern::{Capture, Match, Pattern, binary, number, tanh, transpose};

/// Models have a padding mask, a causal one and a bias, at most.
const MOST_MASKS: usize = 3;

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
}

impl<'m> Scores<'m> {
    /// What the reader gets in its first input.
    pub fn read_by(reader: Node<'m>) -> Option<Self> {
        Scores::of(reader.input(0)?, reader, MOST_MASKS)
    }

    fn of(value: Value<'m>, reader: Node<'m>, masks_left: usize) -> Option<Self> {
        let node = value.producer().filter(|node| node.graph() == reader.graph())?;
        if let Some(found) = UNMASKED.at(node) {
            return Some(Scores { nodes: found.nodes.to_vec(), masks: Vec::new(), found });
        }
        let masks_left = masks_left.checked_sub(1)?;
        (0..node.inputs().len()).find_map(|slot| {
            let mask = Masking::of(node, slot)?;
            let mut scores = Scores::of(node.input(slot)?, node, masks_left)?;
            scores.masks.push(mask);
            scores.nodes.push(node);
            Some(scores)
        })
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
        Some(patch.transpose(keys.into(), &order))
    }

    pub fn cap(&self) -> Option<f64> {
        self.found.number(CAP)
    }

    pub fn scale(&self) -> f64 {
        SCALES.iter().filter_map(|&name| self.found.number(name)).chain(self.cap()).product()
    }
}
