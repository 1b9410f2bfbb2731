//! Walks forwards through the model, and estimates each `float`.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::estimate::{Estimate, LONG, ORDINARY, Origin, UNBOUNDED, half};
use super::{Crossing, Reason, masks, transfer};
use crate::ir::{Def, ElementType, Graph, Model, Node, Op, Use, Value, ValueId};
use crate::ops::{self, floats};

/// Other inputs may reach this many times what the samples do.
const HEADROOM: f64 = 2.0;
/// `Tanh`, `Erf` and `Sigmoid` are flat from here on.
const SATURATED: f64 = 32.0;
/// The most operators between a power and the function that flattens it.
const LONGEST_POLYNOMIAL: usize = 6;
/// The most values that are searched for a loop's running sum.
const LONGEST_RUNNING_SUM: usize = 256;

pub(super) struct Ranges<'a> {
    element: ElementType,
    peaks: &'a FxHashMap<ValueId, f64>,
    estimates: SecondaryMap<ValueId, Option<Estimate>>,
    /// The values through which a loop adds to what it carries.
    pub running_sums: EntitySet<ValueId>,
}

impl<'a> Ranges<'a> {
    /// `peaks` has the magnitudes that were measured.
    pub fn of(model: &Model, element: ElementType, peaks: &'a FxHashMap<ValueId, f64>) -> Self {
        let mut ranges =
            Ranges { element, peaks, estimates: SecondaryMap::new(), running_sums: EntitySet::new() };
        ranges.walk(model.main());
        ranges
    }

    /// `None` unless the value is a `float`.
    pub fn get(&self, value: Value) -> Option<Estimate> {
        self.estimates[value.id()]
    }

    /// Why the value cannot be narrow, if it cannot.
    pub fn misfit(&self, value: Value) -> Option<Reason> {
        let reason = self.get(value)?.misfit(self.element)?;
        let is_absorbed = reason == Reason::Square && self.saturation(value, 0) <= half().largest;
        (!is_absorbed).then_some(reason)
    }

    fn walk(&mut self, graph: Graph) {
        for weight in graph.weights() {
            // A caller who overrides a default is taken to give something like it.
            let extent = match weight.def() {
                Def::Weight(tensor) | Def::Overridable(tensor) if is_float(weight) => floats::extent(tensor),
                _ => None,
            };
            self.set(weight, extent.map_or(Estimate::ordinary(Origin::Constants), Estimate::of_constant));
        }
        for input in graph.inputs() {
            if self.get(input).is_none() {
                let given_mask = Estimate { is_mask: true, ..Estimate::up_to(UNBOUNDED, Origin::Inputs) };
                let estimate = match graph.is_main() && masks::is_given_mask(input) {
                    true => given_mask.because(Reason::Mask),
                    false => Estimate::ordinary(Origin::Inputs),
                };
                self.set(input, estimate);
            }
        }
        for node in graph.nodes() {
            match Crossing::of(node) {
                Some(crossings) => self.cross(node, &crossings),
                None => self.compute(node),
            }
        }
    }

    fn compute(&mut self, node: Node) {
        node.subgraphs().for_each(|body| self.walk(body));
        if !node.outputs().flatten().any(is_float) {
            return;
        }
        let result = transfer::result(node, &|slot| self.get(node.input(slot)?));
        for output in node.outputs().flatten().filter(|output| is_float(*output)) {
            self.set(
                output,
                output.constant().and_then(floats::extent).map_or(result, Estimate::of_constant),
            );
        }
    }

    /// A body is walked once. What it carries is taken to be ordinary, unless its start or its next value is not.
    fn cross(&mut self, node: Node, crossings: &[Crossing]) {
        let model = node.model();
        for crossing in crossings {
            let Some(start) = self.read(model, crossing.reads.first().copied()) else { continue };
            let start = match crossing.is_carried {
                true => start.joined(Estimate::ordinary(Origin::Inputs)),
                false => Estimate { base: None, ..start },
            };
            let formals =
                crossing.gives.iter().map(|&id| model.value(id)).filter(|it| it.producer().is_none());
            formals.for_each(|formal| self.set(formal, start));
        }
        node.subgraphs().for_each(|body| self.walk(body));
        for crossing in crossings {
            let read = crossing.reads.iter().filter_map(|&site| self.read(model, Some(site)));
            let all = read.reduce(Estimate::joined).unwrap_or(Estimate::ordinary(Origin::Layers));
            let is_sum = crossing.is_carried && self.mark_running_sum(model, crossing);
            for given in crossing.gives.iter().map(|&id| model.value(id)) {
                match given.producer() {
                    Some(_) if is_sum => {
                        self.set(
                            given,
                            Estimate { size: all.size.max(ORDINARY * LONG), ..all }.because(Reason::LongSum),
                        );
                    }
                    None if all.fits_half() => {}
                    _ => self.set(given, Estimate { base: None, ..all }),
                }
            }
        }
    }

    /// Whether the next value is the carried one plus something. In 16 bits such a sum soon stops growing.
    fn mark_running_sum(&mut self, model: &Model, carried: &Crossing) -> bool {
        let Some((&formal, next)) = carried.gives.first().zip(model.read_at(carried.reads[1])) else {
            return false;
        };
        let passes_on = |node: &Node| {
            matches!(node.op(), Op::Add | Op::Sub | Op::Sum | Op::Where | Op::Cast)
                || ops::only_moves(node.op()) && !node.has_subgraphs()
        };
        let (mut terms, mut pending) = (FxHashSet::default(), vec![next]);
        while let Some(value) = pending.pop().filter(|_| terms.len() < LONGEST_RUNNING_SUM) {
            if is_float(value) && value.graph() == next.graph() && terms.insert(value.id()) {
                pending
                    .extend(value.producer().filter(passes_on).into_iter().flat_map(Node::inputs).flatten());
            }
        }
        let (mut path, mut pending) = (Vec::new(), vec![model.value(formal)]);
        while let Some(value) = pending.pop() {
            if terms.remove(&value.id()) {
                path.push(value);
                pending.extend(value.readers().filter(passes_on).flat_map(Node::outputs).flatten());
            }
        }
        let adds =
            |value: &Value| value.producer().is_some_and(|it| matches!(it.op(), Op::Add | Op::Sub | Op::Sum));
        let is_sum = path.iter().any(adds);
        if is_sum {
            self.running_sums.extend(path.into_iter().map(Value::id));
        }
        is_sum
    }

    fn read(&self, model: &Model, site: Option<Use>) -> Option<Estimate> {
        self.get(model.read_at(site?)?)
    }

    fn set(&mut self, value: Value, mut estimate: Estimate) {
        if !is_float(value) {
            return;
        }
        if let Some(&peak) = self.peaks.get(&value.id()).filter(|_| estimate.extent.is_none()) {
            let is_ordinary = (1.0 / ORDINARY..=ORDINARY).contains(&peak);
            if is_ordinary && estimate.is_remote && estimate.cause != Some(Reason::LongSum) {
                estimate = Estimate::ordinary(estimate.origin);
            }
            let fitted = estimate.fits_half();
            estimate.size = estimate.size.max(HEADROOM * peak);
            if peak > 0.0 && peak < half().least_normal {
                estimate.fine = estimate.fine.min(peak);
            }
            if fitted && !estimate.fits_half() {
                estimate = estimate.because(Reason::Sample);
            }
        }
        self.estimates[value.id()] = Some(Estimate { base: estimate.base.or(Some(value.id())), ..estimate });
    }

    /// The magnitude beyond which the value changes no result. So GELU's `Tanh(x + c * x^3)` may overflow inside:
    /// infinity gives the 1 that the true value would.
    fn saturation(&self, value: Value, depth: usize) -> f64 {
        let onwards = || {
            let reader = value.sole_reader().filter(|_| depth < LONGEST_POLYNOMIAL)?;
            if matches!(reader.op(), Op::Tanh | Op::Erf | Op::Sigmoid) {
                return Some(SATURATED);
            }
            let other = self.get(reader.inputs().flatten().find(|input| *input != value)?)?;
            let later = self.saturation(reader.output(0)?, depth + 1);
            match (reader.op(), other.uniform()) {
                (Op::Add | Op::Sub, _) => Some(later + other.size),
                (Op::Mul, Some(factor)) => Some(later / factor.abs()),
                (Op::Mul, None) if other.base == self.get(value)?.base => Some(later / other.fine),
                _ => None,
            }
        };
        onwards().unwrap_or(f64::INFINITY)
    }
}

pub(super) fn is_float(value: Value) -> bool {
    value.element() == Some(ElementType::Float)
}
