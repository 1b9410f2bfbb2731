//! Judges which nodes may compute in 16 bits.
//!
//! `ranges` goes forwards and finds the values that may be too large or too small. `digits` goes backwards and
//! finds those that must be exact. A node stays `float32` if it touches the first kind or gives the second, so each
//! island ends by itself, where a division, a `Log` or a `Cos` brings its values back.
//!
//! Functions are not entered: the caller inlines them in a copy of the model.

mod crossings;
mod digits;
mod estimate;
mod masks;
mod ranges;
mod reason;
mod slots;
mod transfer;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

pub(crate) use crossings::Crossing;
pub(crate) use reason::Reason;
pub(crate) use slots::{Reading, Slots, opset_obstacle};

use crate::ir::{ElementType, Model, Node, NodeId, Op, Use, Value, ValueId};
use crate::ops;
use crate::ops::numbers::Precision;
use estimate::{Origin, half};
use masks::Masking;
use ranges::{Ranges, is_float};

/// What `onnxprep.exclude` calls the pass.
pub(crate) const PASS_NAME: &str = "precision";
/// From this many elements on, narrowing a weight is worth a `Cast`.
pub(crate) const LARGE_WEIGHT: u64 = 1 << 10;

/// What holds for one node.
#[derive(Clone)]
pub(crate) struct Verdict {
    pub slots: Slots,
    /// Why it stays `float32`.
    pub reason: Option<Reason>,
    /// Whether narrowing it pays by itself: it is a product, or reads a large weight.
    pub is_worthwhile: bool,
}

#[derive(Default)]
pub(crate) struct Judgement {
    /// Each node but those that have [crossings](Crossing).
    pub nodes: SecondaryMap<NodeId, Option<Verdict>>,
    /// Whether each value is a `float` that may be narrow.
    pub fits: SecondaryMap<ValueId, bool>,
    /// Sets of nodes that are narrow together or not at all.
    pub ties: Vec<Vec<NodeId>>,
}

struct Judge<'a> {
    element: ElementType,
    ranges: Ranges<'a>,
    exact: SecondaryMap<ValueId, Option<Reason>>,
    masked: EntitySet<ValueId>,
    limits: FxHashMap<Use, f32>,
}

impl Judgement {
    /// `peaks` has the largest magnitudes that samples gave.
    pub fn of(model: &Model, element: ElementType, peaks: &FxHashMap<ValueId, f64>) -> Self {
        let ranges = Ranges::of(model, element, peaks);
        let exact = digits::exact_values(model, &ranges);
        let mut judge =
            Judge { element, ranges, exact, masked: EntitySet::new(), limits: FxHashMap::default() };
        let (graphs, mut judgement) = (model.main().with_subgraphs(), Judgement::default());
        let nodes = || graphs.iter().flat_map(|graph| graph.nodes());
        for masking in nodes().filter_map(|node| Masking::of(node, &judge.ranges, element)) {
            judge.masked.extend(masking.values);
            judge.limits.extend(masking.masks.into_iter().map(|site| (site, masking.limit)));
            judgement.ties.push(masking.nodes);
        }
        for value in graphs.iter().flat_map(|graph| graph.values()).filter(|value| is_float(*value)) {
            judgement.fits[value.id()] = judge.output_reason(value).is_none();
        }
        for node in nodes().filter(|node| node.op() != Op::Constant && Crossing::of(*node).is_none()) {
            judgement.nodes[node.id()] = Some(judge.verdict(node, &judgement));
        }
        judgement
    }
}

/// Why the node, and all that it holds, must be left as it is.
pub(crate) fn exclusion(node: Node) -> Option<Reason> {
    let holders = || node.graph().scopes().filter_map(|graph| graph.holder());
    if holders().chain([node]).any(|node| node.annotations().excludes(PASS_NAME)) {
        return Some(Reason::Excluded);
    }
    holders().any(|holder| holder.op() == Op::Other).then_some(Reason::Opaque)
}

impl Judge<'_> {
    /// `earlier` has the verdicts on the node's producers.
    fn verdict(&self, node: Node, earlier: &Judgement) -> Verdict {
        let mut slots = Slots::of(node);
        for slot in Vec::from_iter(slots.narrow_inputs()) {
            if let Some(limit) = self.limit(node, slot) {
                slots.inputs[slot] = Reading::Limited(limit);
            }
        }
        if slots.is_idle() {
            return Verdict { slots, reason: None, is_worthwhile: false };
        }
        let outputs = || slots.narrow_outputs().filter_map(|slot| node.output(slot));
        let reason = exclusion(node)
            .or_else(|| self.operator_reason(node, earlier))
            .or_else(|| slots.obstacle(node, self.element))
            .or_else(|| outputs().find_map(|output| self.output_reason(output)))
            .or_else(|| slots.narrow_inputs().find_map(|slot| self.input_reason(node, slot, &slots)))
            .or_else(|| self.role_reason(node));
        let is_large = |weight: Value| weight.constant().is_some_and(|tensor| tensor.count() >= LARGE_WEIGHT);
        // A dequantization has the width of what reads it, however many scales it has.
        let reads_large_weight = node.op() != Op::DequantizeLinear
            && slots.narrow_inputs().filter_map(|slot| node.input(slot)).any(is_large);
        let is_worthwhile = ops::multiplies(node.op()) || reads_large_weight;
        Verdict { slots, reason, is_worthwhile }
    }

    fn limit(&self, node: Node, slot: usize) -> Option<f32> {
        if let Some(&limit) = self.limits.get(&Use::Input(node.id(), slot as u32)) {
            return Some(limit);
        }
        let operand = node.input(slot).filter(|operand| operand.is_weight())?;
        let is_idle = transfer::is_idle_limit(node, slot, &self.ranges.get(operand)?);
        Some(Precision::of(self.element)?.largest as f32).filter(|_| is_idle)
    }

    fn misfit(&self, value: Value) -> Option<Reason> {
        if self.masked.contains(value.id()) { None } else { self.ranges.misfit(value) }
    }

    fn output_reason(&self, value: Value) -> Option<Reason> {
        let running_sum = self.ranges.running_sums.contains(value.id()).then_some(Reason::LongSum);
        self.misfit(value).or(running_sum).or(self.exact[value.id()])
    }

    fn input_reason(&self, node: Node, slot: usize, slots: &Slots) -> Option<Reason> {
        if slots.inputs[slot] != Reading::Narrow {
            return None;
        }
        let input = node.input(slot)?;
        // One small element matters among large ones where it divides, or scales a whole channel.
        let least_normal = Precision::of(self.element)?.least_normal;
        let least = match (node.op(), slot) {
            (Op::Div, 1) => least_normal,
            (Op::DequantizeLinear, 1) => least_normal / 8.0,
            (Op::BatchNormalization, 4) if node.attributes().float("epsilon").is_some_and(|it| it < 1e-6) => {
                least_normal
            }
            _ => 0.0,
        };
        let is_too_fine = self.ranges.get(input)?.extent.is_some_and(|extent| extent.least < least);
        self.misfit(input)
            .or(is_too_fine.then_some(Reason::Constant))
            .or_else(|| digits::demand(node, slot, &self.ranges))
    }

    /// What is wrong inside the operator, although its operands and results fit.
    fn operator_reason(&self, node: Node, earlier: &Judgement) -> Option<Reason> {
        use Op::*;
        let is_stored = |value: Value| value.is_weight() || value.produced_by(Gather).is_some();
        // Runtimes fuse a dequantization with what reads it, so no Cast may come between.
        let is_fused_with_node = |value: Value| {
            let Some(source) = value.produced_by(DequantizeLinear) else { return false };
            let is_wide = earlier.nodes[source.id()].as_ref().is_none_or(|verdict| verdict.reason.is_some());
            is_wide && (ops::multiplies(node.op()) || !source.input(0).is_some_and(is_stored))
        };
        let names_large_number = || {
            let mut attributes = ["value", "extrapolation_value", "alpha", "beta"].into_iter();
            let is_large = |number: f32| number.is_finite() && f64::from(number.abs()) > half().largest;
            attributes.any(|name| node.attributes().float(name).is_some_and(is_large))
        };
        Some(match node.op() {
            Other => return None,
            QuantizeLinear | DynamicQuantizeLinear | QLinearConv | QLinearMatMul | DequantizePacked => {
                Reason::Quantized
            }
            DequantizeLinear if !node.input(0).is_some_and(is_stored) => Reason::Quantized,
            _ if node.inputs().flatten().any(is_fused_with_node) => Reason::Quantized,
            _ if !ops::updated_inputs(node).is_empty() => Reason::Training,
            _ if !node.has_subgraphs() && !ops::is_pure(node) && node.op() != Dropout => Reason::Random,
            ReduceL2
            | ReduceSumSquare
            | LpNormalization
            | LpPool
            | GlobalLpPool
            | LRN
            | MeanVarianceNormalization => Reason::Square,
            // Only the newer version says in which type it computes its statistics.
            GroupNormalization if node.opset() < 21 => Reason::Square,
            ReduceLogSumExp | LogCumSumExp | SoftmaxCrossEntropyLoss => Reason::Exponential,
            ReduceLogSum | NegativeLogLikelihoodLoss | DFT | STFT => Reason::LongSum,
            AffineGrid => Reason::Position,
            BitCast => Reason::Size,
            _ if names_large_number() => Reason::Constant,
            _ => return None,
        })
    }

    /// Where `float32` costs no further `Cast`, and saves digits.
    fn role_reason(&self, node: Node) -> Option<Reason> {
        let op = node.op();
        if op == Op::Div
            && let Some(cause @ (Reason::Square | Reason::Epsilon | Reason::LongSum)) =
                node.input(1).and_then(|divisor| self.ranges.get(divisor)?.cause)
        {
            return Some(cause);
        }
        let computes = !ops::only_moves(op) && !ops::multiplies(op) && !matches!(op, Op::Cast | Op::CastLike);
        let origins = node.inputs().flatten().filter_map(|input| Some(self.ranges.get(input)?.origin));
        let is_from_inputs = origins.max() == Some(Origin::Inputs) && op != Op::DequantizeLinear;
        (computes && is_from_inputs).then_some(Reason::Preparation)
    }
}
