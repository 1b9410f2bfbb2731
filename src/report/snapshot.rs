//! The figures of a model at one moment.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::MemoryPeak;
use crate::ir::{Alias, Model, Op};

/// Counts and sizes of a model, subgraphs and function bodies included.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The number of nodes, without `Constant`s, which count as weights.
    pub nodes: u64,
    /// The nodes by operator. In-place operators and views count as their standard operator.
    pub operators: BTreeMap<String, u64>,
    /// The number of weights.
    pub weights: u64,
    /// Their size in bytes.
    pub weight_bytes: u64,
    /// The nodes that overwrite an input.
    pub in_place: u64,
    /// The nodes that are views.
    pub views: u64,
    /// The memory peak.
    pub peak: MemoryPeak,
}

impl Snapshot {
    pub(crate) fn of(model: &Model) -> Self {
        let mut snapshot = Snapshot { peak: MemoryPeak::of(model), ..Snapshot::default() };
        let mut operators = FxHashMap::default();
        for graph in model.graphs() {
            for node in graph.nodes().filter(|node| node.op() != Op::Constant) {
                snapshot.nodes += 1;
                *operators.entry(node.op_type()).or_default() += 1;
                snapshot.in_place += u64::from(matches!(node.alias(), Some(Alias::Overwrites(_))));
                snapshot.views += u64::from(matches!(
                    node.alias(),
                    Some(Alias::View | Alias::SplitView | Alias::ConcatView)
                ));
            }
            for weight in graph.values().filter(|value| value.is_weight()) {
                snapshot.weights += 1;
                snapshot.weight_bytes += weight.stored_bytes();
            }
        }
        snapshot.operators = operators.into_iter().map(|(name, count)| (name.to_string(), count)).collect();
        snapshot
    }
}
