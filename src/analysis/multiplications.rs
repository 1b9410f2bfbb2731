//! Counts the multiplications of one run: those of convolutions, matrix products, attention and recurrent layers.

use std::collections::BTreeMap;

use super::sizes::Sizes;
use crate::ir::{Graph, Node, Op, Value};
use crate::ops::{self, Call};

/// By operator. `None` where the shapes of a node are not known.
pub(crate) type Multiplications = BTreeMap<String, Option<u64>>;

/// Of an `If` the branch with more counts. A body counts for each trip, or once if its trips have no bound.
pub(crate) fn multiplications(graph: Graph, sizes: &Sizes) -> Multiplications {
    let mut counts = Multiplications::new();
    let mut add = |operator: String, count: Option<u64>| {
        let sum = counts.entry(operator).or_insert(Some(0));
        *sum = sum.zip(count).map(|(sum, count)| sum.saturating_add(count));
    };
    for node in graph.nodes() {
        let call = Call::of(node);
        if ops::counts_products(&call) {
            let count = ops::arithmetic(&call, node.outputs().flatten().next().map(Value::ty));
            add(node.op_type().to_string(), count.and_then(|count| sizes.largest(&count)?.try_into().ok()));
        }
        let Some(inner) = node.subgraphs().map(|inner| multiplications(inner, sizes)).max_by_key(total)
        else {
            continue;
        };
        let trips = trips(node, sizes).unwrap_or(1);
        for (operator, count) in inner {
            add(operator, count.map(|count| count.saturating_mul(trips)));
        }
    }
    counts
}

/// The sum of those that are known.
pub(crate) fn total(counts: &Multiplications) -> u64 {
    counts.values().flatten().fold(0, |sum, &count| sum.saturating_add(count))
}

fn trips(holder: Node, sizes: &Sizes) -> Option<u64> {
    let trips = match holder.op() {
        Op::Loop => sizes.most_trips(holder)?,
        Op::Scan => {
            let scanned = holder.inputs().last()??.shape()?;
            let axis = holder.attributes().ints("scan_input_axes").and_then(<[i64]>::last).unwrap_or(&0);
            sizes.largest(&scanned[ops::axis_in(*axis, scanned.len())?])?
        }
        _ => return None,
    };
    trips.try_into().ok()
}
