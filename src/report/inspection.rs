//! A description of one model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::table::Table;
use super::{Snapshot, ValueSummary};
use crate::analysis::multiplications::{self, multiplications};
use crate::analysis::sizes::Sizes;
use crate::files::Meter;
use crate::ir::{Graph, Model, Type, Value};
use crate::options::RewriteOptions;
use crate::units::{count, size};
use crate::{convert, passes};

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
    /// How far down the model converts. `None` if its own opset cannot be converted.
    pub lowest_opset: Option<LowestOpset>,
    /// The inputs.
    pub inputs: Vec<ValueSummary>,
    /// The outputs.
    pub outputs: Vec<ValueSummary>,
    /// The ten largest weights.
    pub largest_weights: Vec<ValueSummary>,
    /// The multiplications of one run in convolutions, matrix products, attention and recurrent layers, by operator.
    /// Open dimensions have the sizes that the peak assumes. `None` where the shapes of a node are not known.
    pub multiplications: BTreeMap<String, Option<u64>>,
    /// Counts, sizes and the memory peak.
    #[serde(flatten)]
    pub figures: Snapshot,
}

/// The lowest value that [`RewriteOptions::opset`] can have for a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LowestOpset {
    /// The opset. Fixed shapes may allow a lower one.
    pub opset: i64,
    /// An operator that does not convert to the opset below.
    pub held_by: Option<String>,
    /// The lowest opset for which no operator is expanded.
    pub without_expansions: i64,
}

impl LowestOpset {
    fn of(mut model: Model) -> Option<Self> {
        let mut lowest = convert::lowest_opset(&mut model)?;
        // A rewrite simplifies first, which may remove what holds the opset.
        if lowest.held_by.is_some() {
            let options =
                RewriteOptions { passes: Some(vec!["fold".into(), "clean".into()]), ..Default::default() };
            if passes::run(&mut model, &options, &Meter::default(), None).is_ok() {
                lowest = convert::lowest_opset(&mut model)?;
            }
        }
        let held_by = lowest.held_by.map(|operator| operator.to_string());
        Some(LowestOpset { opset: lowest.opset, held_by, without_expansions: lowest.without_expansions })
    }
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
        // Only at its calls does a function's body have shapes.
        let plain = if self.functions().is_empty() { None } else { convert::inlined(self.clone()) };
        let plain = plain.unwrap_or_else(|| self.clone());
        let multiplications = multiplications(plain.main(), &Sizes::typical(&plain));
        Inspection {
            lowest_opset: LowestOpset::of(plain),
            multiplications,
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

    fn write_multiplications(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.multiplications.is_empty() {
            return Ok(());
        }
        let mut kinds: Vec<_> = self.multiplications.iter().collect();
        kinds.sort_by_key(|&(_, number)| Reverse(number));
        let rows =
            kinds.iter().map(|(name, number)| vec![format!("  {name}"), number.map_or("?".into(), count)]);
        let least = if kinds.iter().any(|(_, number)| number.is_none()) { "at least " } else { "" };
        let sizes = if self.figures.peak.assumption.is_some() { ", at the sizes of the peak" } else { "" };
        let total = count(multiplications::total(&self.multiplications));
        writeln!(f, "Multiplications: {least}{total}{sizes}\n{}", Table(rows.collect()))
    }
}

impl fmt::Display for LowestOpset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lowest opset: {}", self.opset)?;
        self.held_by.iter().try_for_each(|operator| write!(f, ", held by {operator}"))?;
        if self.without_expansions > self.opset {
            write!(f, "; {} without expanding operators", self.without_expansions)?;
        }
        Ok(())
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |values: &[ValueSummary]| Table(values.iter().map(ValueSummary::row).collect());
        let Snapshot { nodes, operators, weights, weight_bytes, in_place, views, peak } = &self.figures;
        let opsets: Vec<String> =
            self.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
        writeln!(f, "IR version {}; opsets: {}", self.ir_version, opsets.join(", "))?;
        self.lowest_opset.iter().try_for_each(|lowest| writeln!(f, "{lowest}"))?;
        writeln!(f, "\nInputs\n{}\nOutputs\n{}", listed(&self.inputs), listed(&self.outputs))?;

        let mut operators: Vec<_> = operators.iter().collect();
        operators.sort_by_key(|&(_, count)| Reverse(count));
        let operators =
            operators.into_iter().map(|(name, count)| vec![format!("  {name}"), count.to_string()]);
        writeln!(f, "Nodes: {nodes} ({in_place} in place, {views} views)\n{}", Table(operators.collect()))?;
        self.write_multiplications(f)?;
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
