//! Whether two results agree, and by how much they differ.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::execute::datum::Datum;
use crate::ir::{ElementType, GraphId, Model, Node, Op, Tensor, TensorData, Value, ValueId};
use crate::ops;

/// Some ten steps of an 8-bit range. A wrong fusion is off by far more.
const COARSE_TOLERANCE: f64 = 0.05;
/// After a lossy rewrite, a near tie may always fall the other way.
const FLIPS_ALWAYS_ALLOWED: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Tolerance {
    /// Each float may differ by `absolute` plus `relative` times the tensor's largest magnitude.
    Each { relative: f64, absolute: f64 },
    /// For a lossy rewrite: the most that [`Gap::error`] may be. Some integers may differ too.
    Overall(f64),
}

/// How far two results lie apart.
#[derive(Clone, Copy, Default)]
pub(super) struct Gap {
    /// The largest difference of any float.
    pub largest: f64,
    /// The root mean square of the differences over that of the expected floats, or else the share of the
    /// elements that differ.
    pub error: f64,
}

pub(super) enum Agreement {
    Close(Gap),
    /// A clause that says how, such as "is float[2], not float[3]".
    Differs(String),
}

pub(super) fn is_half(value: Value) -> bool {
    matches!(value.element(), Some(ElementType::Float16 | ElementType::Bfloat16))
}

impl Tolerance {
    /// For a run with the runtime's own fusions. They change last bits, which a model that quantizes or computes
    /// in 16 bits turns into whole steps.
    pub fn for_optimized(self, model: &Model) -> Self {
        let is_coarse = |node: Node| {
            matches!(node.op(), Op::QuantizeLinear | Op::DynamicQuantizeLinear)
                || node.outputs().flatten().any(is_half)
        };
        if model.all_nodes().any(is_coarse) { self.coarse() } else { self }
    }

    /// Wide enough for any rounding.
    pub fn coarse(self) -> Self {
        match self {
            Tolerance::Each { relative, absolute } => {
                Tolerance::Each { relative: relative.max(COARSE_TOLERANCE), absolute }
            }
            Tolerance::Overall(most) => Tolerance::Overall(most.max(COARSE_TOLERANCE)),
        }
    }

    pub fn compare(self, expected: &Datum, actual: &Datum) -> Result<Agreement> {
        let (expected, actual) = (expected.flattened("")?, actual.flattened("")?);
        if expected.len() != actual.len() {
            return Ok(Agreement::Differs(format!("holds {} tensors, not {}", actual.len(), expected.len())));
        }
        let mut worst = Gap::default();
        for ((item, expected), (_, actual)) in expected.iter().zip(&actual) {
            match self.compare_tensors(expected, actual) {
                Ok(gap) => {
                    worst = Gap { largest: worst.largest.max(gap.largest), error: worst.error.max(gap.error) }
                }
                Err(how) if item.is_empty() => return Ok(Agreement::Differs(how)),
                Err(how) => return Ok(Agreement::Differs(format!("has an item {} that {how}", &item[1..]))),
            }
        }
        Ok(Agreement::Close(worst))
    }

    /// As [`Tolerance::compare`], for inner values, whose floats may have another width in each model.
    pub fn compare_inner(self, expected: &Datum, actual: &Datum) -> Result<Agreement> {
        if let (Some(wanted), Some(got)) = (expected.tensor(), actual.tensor())
            && wanted.dims() == got.dims()
            && let (Some(wanted_floats), Some(got_floats)) = (wanted.floats(), got.floats())
        {
            let compared = self.compare_floats(&wanted_floats, &got_floats, wanted);
            return Ok(compared.map_or_else(Agreement::Differs, Agreement::Close));
        }
        self.compare(expected, actual)
    }

    fn compare_tensors(self, expected: &Tensor, actual: &Tensor) -> Result<Gap, String> {
        // A Loop that never runs gives 0 for each size of its slices that is not fixed.
        let (e, a) = (expected.dims(), actual.dims());
        let are_no_slices = e.first() == Some(&0)
            && e.len() == a.len()
            && a[0] == 0
            && e.iter().zip(a).all(|(e, a)| e == a || *e == 0);
        if are_no_slices && expected.element() == actual.element() {
            return Ok(Gap::default());
        }
        if (expected.element(), expected.dims()) != (actual.element(), actual.dims()) {
            return Err(format!("is {actual:?}, not {expected:?}"));
        }
        if expected == actual {
            return Ok(Gap::default());
        }
        match (expected.floats(), actual.floats()) {
            (Some(wanted), Some(got)) => self.compare_floats(&wanted, &got, expected),
            _ => self.compare_exactly(expected, actual),
        }
    }

    fn compare_floats(self, wanted: &[f64], got: &[f64], expected: &Tensor) -> Result<Gap, String> {
        let finite = || wanted.iter().filter(|value| value.is_finite());
        let differences = || wanted.iter().zip(got).map(|(&a, &b)| distance(a, b));
        let scale = finite().fold(0.0, |most, value| value.abs().max(most));
        let (mut worst, mut largest) = (0, 0.0);
        for (index, difference) in differences().enumerate() {
            if difference > largest {
                (worst, largest) = (index, difference);
            }
        }
        if largest == 0.0 {
            return Ok(Gap::default());
        }
        // Beside nothing but zeros, the error is absolute.
        let (unit, reference) = match scale {
            0.0 => (1.0, wanted.len() as f64),
            _ => (scale, finite().map(|value| (value / scale).powi(2)).sum()),
        };
        let error = (differences().map(|it| (it / unit).powi(2)).sum::<f64>() / reference).sqrt();

        let excess = match self {
            Tolerance::Each { relative, absolute } => {
                let allowed = absolute + relative * scale;
                let (wrong, count) = (differences().filter(|&it| it > allowed).count(), wanted.len());
                (wrong > 0).then(|| {
                    format!("differs by up to {largest:.3e} where {allowed:.3e} is allowed, in {wrong} of {count} elements")
                })
            }
            Tolerance::Overall(most) => {
                (error > most).then(|| format!("has an error of {error:.1e} where {most:.1e} is allowed"))
            }
        };
        let Some(excess) = excess else { return Ok(Gap { largest, error }) };
        let (at, got, wanted) = (position(worst, expected), got[worst], wanted[worst]);
        Err(format!("{excess} (at {at:?} it is {got:.6e}, not {wanted:.6e})"))
    }

    fn compare_exactly(self, expected: &Tensor, actual: &Tensor) -> Result<Gap, String> {
        let (wrong, how) = exact_difference(expected, actual).ok_or("has other bits")?;
        let Tolerance::Overall(most) = self else { return Err(how) };
        // Bytes are an image or a sound, in which rounding moves many elements by one.
        if matches!(expected.element(), ElementType::Uint8 | ElementType::Int8) {
            let levels =
                |tensor: &Tensor| Vec::from_iter(tensor.ints().into_iter().flatten().map(|it| it as f64));
            return self.compare_floats(&levels(expected), &levels(actual), expected);
        }
        let error = wrong as f64 / expected.count() as f64;
        if wrong > FLIPS_ALWAYS_ALLOWED && error > 2.0 * most {
            return Err(how);
        }
        Ok(Gap { largest: 0.0, error })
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

/// How many elements differ, and a clause that says so.
fn exact_difference(expected: &Tensor, actual: &Tensor) -> Option<(usize, String)> {
    fn describe<T: PartialEq + std::fmt::Debug>(
        tensor: &Tensor,
        wanted: &[T],
        got: &[T],
    ) -> Option<(usize, String)> {
        let mut wrong = (0..wanted.len()).filter(|&index| wanted[index] != got[index]);
        let first = wrong.next()?;
        let (wrong, count, at) = (1 + wrong.count(), wanted.len(), position(first, tensor));
        let how = format!(
            "differs in {wrong} of {count} elements (at {at:?} it is {:?}, not {:?})",
            got[first], wanted[first]
        );
        Some((wrong, how))
    }
    match (expected.data(), actual.data()) {
        (TensorData::Strings(wanted), TensorData::Strings(got)) => describe(expected, wanted, got),
        _ => describe(expected, &expected.ints()?, &actual.ints()?),
    }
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
