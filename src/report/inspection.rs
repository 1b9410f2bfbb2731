//! A description of one model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::table::Table;
use super::{Snapshot, ValueSummary};
use crate::ir::{Graph, Model, Type, Value};
use crate::units::size;

/// The rows that a list in the text shows.
const SHOWN: usize = 10;

/// What a model holds. `Display` gives it as text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The IR version.
    pub ir_version: i64,
    /// The version of each imported domain. The default domain is `ai.onnx`.
    pub opsets: BTreeMap<String, i64>,
    /// The inputs.
    pub inputs: Vec<ValueSummary>,
    /// The outputs.
    pub outputs: Vec<ValueSummary>,
    /// The ten largest weights.
    pub largest_weights: Vec<ValueSummary>,
    /// Counts, sizes and the memory peak.
    #[serde(flatten)]
    pub figures: Snapshot,
}

impl Model {
    /// Describes the model: its interface, operators and weights, and what is live at the memory peak.
    pub fn inspect(&self) -> Inspection {
        self.inspect_with(Snapshot::of(self))
    }

    /// `figures` are this model's.
    pub(super) fn inspect_with(&self, figures: Snapshot) -> Inspection {
        let port = |value: Value| {
            let stated = value.declared().and_then(|declared| declared.ty.as_ref()).map(Type::from_declared);
            let is_inferred = value.ty().fixed_shape().is_some();
            let ty = stated.filter(|_| !is_inferred).unwrap_or_else(|| value.ty().clone());
            let bytes = value.ty().max_bytes(&self.header.assumptions.max_dims);
            ValueSummary { ty: ty.to_string(), ..ValueSummary::of(value, bytes) }
        };
        let mut weights: Vec<Value> =
            self.graphs().into_iter().flat_map(Graph::values).filter(|value| value.is_weight()).collect();
        weights.sort_by_key(|weight| Reverse(weight.stored_bytes()));
        let domain = |name: String| if name.is_empty() { "ai.onnx".to_owned() } else { name };
        Inspection {
            ir_version: self.header.ir_version,
            opsets: self
                .header
                .opsets
                .iter()
                .map(|opset| (domain(opset.domain.to_string()), opset.version))
                .collect(),
            inputs: self.main().inputs().map(port).collect(),
            outputs: self.main().outputs().map(port).collect(),
            largest_weights: weights
                .iter()
                .take(SHOWN)
                .map(|&weight| ValueSummary::of(weight, Some(weight.stored_bytes())))
                .collect(),
            figures,
        }
    }
}

impl Inspection {
    /// The description as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an inspection has only strings as keys")
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |values: &[ValueSummary]| Table(values.iter().map(ValueSummary::row).collect());
        let Snapshot { nodes, operators, weights, weight_bytes, in_place, views, peak } = &self.figures;
        let opsets: Vec<String> =
            self.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
        writeln!(f, "IR version {}; opsets: {}\n", self.ir_version, opsets.join(", "))?;
        writeln!(f, "Inputs\n{}\nOutputs\n{}", listed(&self.inputs), listed(&self.outputs))?;

        let mut operators: Vec<_> = operators.iter().collect();
        operators.sort_by_key(|&(_, count)| Reverse(count));
        let operators =
            operators.into_iter().map(|(name, count)| vec![format!("  {name}"), count.to_string()]);
        writeln!(f, "Nodes: {nodes} ({in_place} in place, {views} views)\n{}", Table(operators.collect()))?;
        writeln!(f, "Weights: {weights}, {}\n{}", size(*weight_bytes), listed(&self.largest_weights))?;

        write!(f, "Memory peak: {} on device {}", size(peak.bytes), peak.device)?;
        if !peak.node.is_empty() {
            write!(f, ", at step {}: {}", peak.step, peak.node)?;
        }
        write!(f, "\n{}", listed(&peak.values[..peak.values.len().min(SHOWN)]))?;
        if peak.values.len() > SHOWN {
            writeln!(f, "  and smaller ones")?;
        }
        peak.assumption.iter().try_for_each(|assumption| writeln!(f, "{assumption}"))
    }
}
