//! Finds nodes that apply the same pure operator to the same values.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};

use super::duplicate_weights::LARGEST_LOCAL_WEIGHT;
use crate::ir::{Attribute, Node, Op, Tensor, Value};
use crate::ops;
use crate::passes::common_subexpressions::{self, Equivalence};
use crate::passes::rules::{Action, Rule};

const SAME_WORK: Equivalence = Equivalence { rule: "duplicate-node", fingerprint, stands_for };

pub(super) const RULES: &[Rule] = &[Rule {
    name: SAME_WORK.rule,
    summary: "Nodes that compute the same from the same values become one",
    action: Action::Graph(|editor, graph, log| common_subexpressions::merge(editor, graph, log, &SAME_WORK)),
}];

/// Each graph keeps its own copy of a small weight, so those count by their contents.
fn small_weight(value: Value<'_>) -> Option<&Tensor> {
    value.constant().filter(|tensor| value.is_weight() && tensor.byte_size() <= LARGEST_LOCAL_WEIGHT)
}

fn fingerprint(node: Node) -> Option<u64> {
    // A duplicate would be a second reader of each input.
    let is_alone = |input: Value| input.uses().len() == 1 && small_weight(input).is_none();
    if node.inputs().flatten().any(is_alone)
        // Quantizers give each reader a pair of its own where a runtime needs that to fuse them.
        || matches!(node.op(), Op::DeviceCopy | Op::QuantizeLinear | Op::DequantizeLinear)
        || node.has_subgraphs()
        || !ops::is_pure(node)
    {
        return None;
    }
    let of_input = |input: Value| match small_weight(input) {
        Some(tensor) => FxBuildHasher.hash_one(tensor.bytes()),
        None => FxBuildHasher.hash_one(input.id()),
    };
    let mut inputs: Vec<u64> = node.inputs().flatten().map(of_input).collect();
    if is_swappable(node) {
        inputs.sort_unstable();
    }
    let attributes = node.attributes().iter().map(|attribute| attribute_hash(&attribute.value));
    Some(FxBuildHasher.hash_one((node.op(), inputs, attributes.fold(0, u64::wrapping_add))))
}

fn attribute_hash(attribute: &Attribute) -> u64 {
    let mut hasher = FxHasher::default();
    match attribute {
        Attribute::Int(value) => value.hash(&mut hasher),
        Attribute::Ints(values) => values.hash(&mut hasher),
        Attribute::Float(value) => value.to_bits().hash(&mut hasher),
        Attribute::String(text) => text.hash(&mut hasher),
        Attribute::Tensor(tensor) if tensor.byte_size() <= LARGEST_LOCAL_WEIGHT => {
            tensor.bytes().hash(&mut hasher)
        }
        _ => {}
    }
    hasher.finish()
}

/// Of 0.0 and -0.0, `Min` and `Max` take one by its place.
fn is_swappable(node: Node) -> bool {
    ops::is_commutative(node.op()) && node.inputs().len() == 2 && !matches!(node.op(), Op::Min | Op::Max)
}

fn stands_for(first: Node, second: Node) -> bool {
    let same_input = |own: usize, other: usize| match (first.input(own), second.input(other)) {
        (Some(a), Some(b)) => a == b || small_weight(a).is_some_and(|a| Some(a) == small_weight(b)),
        (a, b) => a == b,
    };
    let slots = first.inputs().len().max(second.inputs().len());
    let same_inputs = || {
        (0..slots).all(|slot| same_input(slot, slot))
            || slots == 2 && is_swappable(first) && same_input(0, 1) && same_input(1, 0)
    };
    first.op() == second.op()
        && first.attributes() == second.attributes()
        && first.outputs().map(|output| output.is_some()).eq(second.outputs().map(|output| output.is_some()))
        && same_inputs()
}
