//! Walks backwards from the operators that need every digit, and finds the values that must keep theirs.
//!
//! ```text
//! x -> Conv -> Exp -> Mul -> Ceil -> Cast to int64        t -> Mul -> Cos
//!              `---- stay float32 ---'                         `- stays
//! ```
//!
//! A layer's result is rounded anyway, so the walk ends there.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::estimate::Origin;
use super::ranges::Ranges;
use super::{Crossing, Reason, transfer};
use crate::ir::{Model, Node, Op, Use, Value, ValueId};
use crate::ops;

/// The most operators between a model's last `Softmax` or `Sigmoid` and its output.
const LONGEST_TAIL: usize = 8;

/// Why the node needs every digit of this input, if it does.
pub(super) fn demand(node: Node, slot: usize, ranges: &Ranges) -> Option<Reason> {
    let is_exact_so_far = ranges.get(node.input(slot)?)?.origin < Origin::Layers;
    let makes_indices = match node.op() {
        Op::Sin | Op::Cos | Op::Tan => return is_exact_so_far.then_some(Reason::Position),
        Op::Log => return Some(Reason::Logarithm),
        Op::GridSample => return (slot == 1).then_some(Reason::Position),
        Op::QuantizeLinear | Op::DynamicQuantizeLinear => return None,
        // Bytes are an image, and no size.
        Op::Cast | Op::CastLike => node.output(0)?.element()?.bits() > Some(8),
        Op::Range
        | Op::Resize
        | Op::Upsample
        | Op::OneHot
        | Op::RoiAlign
        | Op::MaxRoiPool
        | Op::NonMaxSuppression => true,
        _ => false,
    };
    (ops::is_step(node, slot) && (makes_indices || is_exact_so_far)).then_some(Reason::Size)
}

/// The values whose producers must compute in `float32`.
pub(super) fn exact_values(model: &Model, ranges: &Ranges) -> SecondaryMap<ValueId, Option<Reason>> {
    let nodes = || model.main().with_subgraphs().into_iter().flat_map(|graph| graph.nodes());
    let mut passed_in: FxHashMap<ValueId, SmallVec<[Use; 2]>> = FxHashMap::default();
    for crossing in nodes().filter_map(Crossing::of).flatten() {
        passed_in.extend(crossing.gives.iter().map(|&given| (given, crossing.reads.clone())));
    }

    let mut exact = SecondaryMap::new();
    let mut pending: Vec<(Value, Reason)> = Vec::new();
    for node in nodes() {
        let demanded = |slot| Some((node.input(slot)?, demand(node, slot, ranges)?));
        pending.extend((0..node.inputs().len()).filter_map(demanded));
    }
    while let Some((value, reason)) = pending.pop() {
        let Some(estimate) = ranges.get(value).filter(|_| Option::is_none(&exact[value.id()])) else {
            continue;
        };
        if let Some(reads) = passed_in.get(&value.id()) {
            exact[value.id()] = Some(reason);
            pending.extend(reads.iter().filter_map(|&site| Some((model.read_at(site)?, reason))));
            continue;
        }
        let Some(producer) = value.producer().filter(|producer| !is_layer(*producer, ranges)) else {
            continue;
        };
        exact[value.id()] = Some(reason);
        let is_last = ops::sums(producer) || matches!(producer.op(), Op::Exp | Op::Sigmoid | Op::Tanh);
        if !is_last || estimate.origin < Origin::Layers {
            pending.extend(producer.inputs().flatten().map(|input| (input, reason)));
        }
    }

    for node in nodes() {
        for value in means_for_variance(node).into_iter().flatten() {
            exact[value.id()].get_or_insert(Reason::Square);
        }
    }
    for value in model.main().outputs().filter_map(|output| probabilities(output, ranges)).flatten() {
        exact[value.id()].get_or_insert(Reason::Probability);
    }
    exact
}

fn is_layer(node: Node, ranges: &Ranges) -> bool {
    let is_table = node.op() == Op::Gather
        && node.input(0).is_some_and(Value::is_weight)
        && node.output(0).and_then(|rows| ranges.get(rows)).is_some_and(|rows| rows.origin == Origin::Layers);
    is_table || ops::multiplies(node.op()) && !transfer::mixes_coordinates(node)
}

/// What leads from a mean to this square, in `(x - mean(x))^2` or `mean(x^2) - mean(x)^2`. In the second form a
/// rounded mean ruins the variance. And runtimes fuse the first only if no `Cast` divides it.
fn means_for_variance(square: Node<'_>) -> Option<[Value<'_>; 2]> {
    let is_square = square.op() == Op::Pow || square.op() == Op::Mul && square.input(0) == square.input(1);
    let squared = square.input(0).filter(|_| is_square)?;
    let producer = squared.producer()?;
    let source = match producer.op() {
        Op::Sub => producer.input(1)?,
        Op::Mul | Op::Div => producer.input(0)?,
        _ => squared,
    };
    matches!(source.producer()?.op(), Op::ReduceMean | Op::ReduceSum).then_some([squared, source])
}

/// The values from the last `Softmax` or `Sigmoid` to this output. A `Cast` is needed there anyway, and before
/// that operator it loses none of the small probabilities.
fn probabilities<'m>(output: Value<'m>, ranges: &Ranges) -> Option<Vec<Value<'m>>> {
    let mut tail = vec![output];
    while tail.len() <= LONGEST_TAIL {
        let producer = tail.last()?.producer()?;
        match producer.op() {
            // It has the width of its masks and scores.
            Op::Softmax if ranges.get(producer.input(0)?)?.is_mask => return None,
            Op::Softmax | Op::Sigmoid => return Some(tail),
            op if ops::only_moves(op) && !producer.has_subgraphs() => tail.push(producer.input(0)?),
            _ => return None,
        }
    }
    None
}
