//! Whether two results agree, and if not, by how much they differ.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::execute::datum::Datum;
use crate::ir::{ElementType, GraphId, Model, Node, Op, Tensor, TensorData, Value, ValueId};
use crate::ops;

/// Some ten steps of an 8-bit range. A wrong fusion is off by far more.
const COARSE_TOLERANCE: f64 = 0.05;

#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

pub(super) enum Agreement {
    /// With the largest difference of any float.
    Close(f64),
    /// A clause that says how, such as "is float[2], not float[3]".
    Differs(String),
}

impl Tolerance {
    /// For a run with the runtime's own fusions. They change last bits, which a model that quantizes or computes
    /// in 16 bits turns into whole steps.
    pub fn for_optimized(self, model: &Model) -> Self {
        let is_half =
            |value: Value| matches!(value.element(), Some(ElementType::Float16 | ElementType::Bfloat16));
        let is_coarse = |node: Node| {
            matches!(node.op(), Op::QuantizeLinear | Op::DynamicQuantizeLinear)
                || node.outputs().flatten().any(is_half)
        };
        if !model.all_nodes().any(is_coarse) {
            return self;
        }
        Tolerance { relative: self.relative.max(COARSE_TOLERANCE), ..self }
    }

    pub fn compare(self, expected: &Datum, actual: &Datum) -> Result<Agreement> {
        let (expected, actual) = (expected.flattened("")?, actual.flattened("")?);
        if expected.len() != actual.len() {
            return Ok(Agreement::Differs(format!("holds {} tensors, not {}", actual.len(), expected.len())));
        }
        let mut largest = 0.0;
        for ((item, expected), (_, actual)) in expected.iter().zip(&actual) {
            match self.compare_tensors(expected, actual) {
                Ok(difference) => largest = difference.max(largest),
                Err(how) if item.is_empty() => return Ok(Agreement::Differs(how)),
                Err(how) => return Ok(Agreement::Differs(format!("has an item {} that {how}", &item[1..]))),
            }
        }
        Ok(Agreement::Close(largest))
    }

    fn compare_tensors(self, expected: &Tensor, actual: &Tensor) -> Result<f64, String> {
        // A Loop that never runs gives 0 for each size of its slices that is not fixed.
        let (e, a) = (expected.dims(), actual.dims());
        let are_no_slices = e.first() == Some(&0)
            && e.len() == a.len()
            && a[0] == 0
            && e.iter().zip(a).all(|(e, a)| e == a || *e == 0);
        if are_no_slices && expected.element() == actual.element() {
            return Ok(0.0);
        }
        if (expected.element(), expected.dims()) != (actual.element(), actual.dims()) {
            return Err(format!("is {actual:?}, not {expected:?}"));
        }
        if expected == actual {
            return Ok(0.0);
        }
        let (Some(wanted), Some(got)) = (expected.floats(), actual.floats()) else {
            return Err(exact_difference(expected, actual));
        };
        let scale =
            wanted.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
        let allowed = self.absolute + self.relative * scale;
        let (mut worst, mut largest, mut wrong) = (0, 0.0, 0);
        for (index, difference) in wanted.iter().zip(&got).map(|(&a, &b)| distance(a, b)).enumerate() {
            wrong += usize::from(difference > allowed);
            if difference > largest {
                (worst, largest) = (index, difference);
            }
        }
        if wrong == 0 {
            return Ok(largest);
        }
        let (count, at, got, wanted) = (wanted.len(), position(worst, expected), got[worst], wanted[worst]);
        Err(format!(
            "differs by up to {largest:.3e} where {allowed:.3e} is allowed, in {wrong} of {count} elements \
             (at {at:?} it is {got:.6e}, not {wanted:.6e})"
        ))
    }
}

/// NaN equals NaN, and is infinitely far from any number.
fn distance(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        difference if difference.is_nan() => f64::INFINITY,
        difference => difference,
    }
}

fn exact_difference(expected: &Tensor, actual: &Tensor) -> String {
    fn describe<T: PartialEq + std::fmt::Debug>(tensor: &Tensor, wanted: &[T], got: &[T]) -> Option<String> {
        let mut wrong = (0..wanted.len()).filter(|&index| wanted[index] != got[index]);
        let first = wrong.next()?;
        let (wrong, count, at) = (1 + wrong.count(), wanted.len(), position(first, tensor));
        Some(format!(
            "differs in {wrong} of {count} elements (at {at:?} it is {:?}, not {:?})",
            got[first], wanted[first]
        ))
    }
    let described = match (expected.data(), actual.data()) {
        (TensorData::Strings(wanted), TensorData::Strings(got)) => describe(expected, wanted, got),
        _ => expected.ints().zip(actual.ints()).and_then(|(wanted, got)| describe(expected, &wanted, &got)),
    };
    described.unwrap_or_else(|| "has other bits".to_owned())
}

fn position(mut flat: usize, tensor: &Tensor) -> Vec<usize> {
    let mut index = vec![0; tensor.dims().len()];
    for (at, &size) in index.iter_mut().zip(tensor.dims()).rev() {
        (*at, flat) = (flat % size as usize, flat / size as usize);
    }
    index
}

/// The values of the main graph that depend on a random operator.
pub(super) fn random_values(model: &Model) -> FxHashSet<ValueId> {
    let (mut random, mut functions) = (FxHashSet::default(), FxHashMap::default());
    for node in model.main().nodes() {
        if is_random(node, &mut functions) || node.reads().any(|value| random.contains(&value.id())) {
            random.extend(
                node.outputs()
                    .flatten()
                    .filter(|output| output.constant().is_none())
                    .map(|output| output.id()),
            );
        }
    }
    random
}

fn is_random(node: Node, functions: &mut FxHashMap<GraphId, bool>) -> bool {
    if let Some(body) = node.callee().map(|callee| callee.body) {
        if !functions.contains_key(&body) {
            let holds_random = node.model().graph(body).nodes().any(|inner| is_random(inner, functions));
            functions.insert(body, holds_random);
        }
        if functions[&body] {
            return true;
        }
    }
    if node.has_subgraphs() {
        return node.subgraphs().any(|body| body.nodes().any(|inner| is_random(inner, functions)));
    }
    !matches!(node.op(), Op::Other | Op::DeviceCopy) && !ops::is_pure(node)
}
