//! The memory peak of a model: how high, at which node, and what is live there.

use indexmap::IndexSet;
use serde::Serialize;

use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::{NOMINAL_DIM, OpenDim, Sizes};
use crate::analysis::storage::Slot;
use crate::ir::{Dim, Model, Value};
use crate::units::size;

/// The most values that a peak lists.
const MOST_LISTED: usize = 100;

/// The most memory that inputs, outputs and intermediates take at once on one device, in the model's
/// order and with its aliases. Weights do not count, and of the kernels' scratch memory only the scores of an
/// `Attention`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MemoryPeak {
    /// The live bytes.
    pub bytes: u64,
    /// The device.
    pub device: u32,
    /// The index of the node in the main graph.
    pub step: usize,
    /// The node's name, or its operator and output.
    pub node: String,
    /// The largest values that are live there, 100 at most.
    pub values: Vec<ValueSummary>,
    /// What the figure assumes, if some sizes are neither fixed nor bounded.
    pub assumption: Option<String>,
    /// The live bytes on that device at each node.
    #[serde(skip)]
    pub(super) by_step: Vec<u64>,
}

/// A value's name, type and size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ValueSummary {
    /// The name.
    pub name: String,
    /// The type, such as `float[batch,3]`.
    #[serde(rename = "type")]
    pub ty: String,
    /// The size, if it is known.
    pub bytes: Option<u64>,
}

impl ValueSummary {
    pub(super) fn of(value: Value, bytes: Option<u64>) -> Self {
        ValueSummary { name: value.name().to_string(), ty: value.ty().to_string(), bytes }
    }

    fn in_slot(value: Value, slot: Slot) -> Self {
        let summary = ValueSummary::of(value, Some(slot.bytes));
        if !slot.is_scratch {
            return summary;
        }
        ValueSummary { ty: "scratch of its kernel".to_owned(), ..summary }
    }

    pub(super) fn row(&self) -> Vec<String> {
        vec![format!("  {}", self.name), self.ty.clone(), self.bytes.map_or(String::new(), size)]
    }
}

impl MemoryPeak {
    pub(super) fn of(model: &Model) -> Self {
        let sizes = Sizes::typical(model).at_run_time(model);
        let liveness = Liveness::of(model.main(), &|node| node.alias(), &sizes);
        let Some(peak) = liveness.peak() else { return MemoryPeak::default() };
        let values = liveness.values_at(&peak).into_iter().take(MOST_LISTED);
        MemoryPeak {
            bytes: peak.bytes,
            device: peak.device,
            step: peak.step,
            node: peak.node.map(|node| node.label()).unwrap_or_default(),
            values: values.map(|(value, slot)| ValueSummary::in_slot(value, slot)).collect(),
            assumption: assumption(model, &sizes),
            by_step: liveness.by_step(peak.device),
        }
    }
}

fn assumption(model: &Model, sizes: &Sizes) -> Option<String> {
    let unbounded = sizes.unbounded_inputs(model);
    let taken: IndexSet<String> = unbounded.iter().filter_map(|open| taken_size(open, sizes)).collect();
    if !taken.is_empty() {
        let taken = Vec::from_iter(taken).join(", ");
        return Some(format!(
            "The peak is for {taken}; set other sizes with --dim, --max-dim or --input-shape."
        ));
    }
    let bounds = &model.header.assumptions.max_dims;
    let is_bounded = |shape: &[Dim]| shape.iter().all(|dim| dim.upper_bound(bounds).is_some());
    if model.main().values().all(|value| value.shape().is_some_and(is_bounded)) {
        return None;
    }
    Some(format!("Some sizes are known only at run time; the peak takes such a dimension as {NOMINAL_DIM}."))
}

/// As an option would give it.
fn taken_size(open: OpenDim, sizes: &Sizes) -> Option<String> {
    let dim = open.dim?;
    if let Some(name) = dim.label() {
        return Some(format!("{name}={}", sizes.largest(dim)?));
    }
    let size = |dim| Some(sizes.largest(dim)?.to_string());
    let shape: Vec<String> = open.input.shape()?.iter().map(size).collect::<Option<_>>()?;
    Some(format!("{}:{}", open.input.name(), shape.join("x")))
}
