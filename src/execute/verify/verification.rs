//! The result of a comparison, as data and as text.

use std::fmt;

use serde::Serialize;

use crate::error::Printable;
use crate::execute::Tensors;

/// What [`Model::verify`](crate::Model::verify) compared. Its `Display` says so in a few lines.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The inputs that were made, if none were given.
    #[serde(skip)]
    pub made_inputs: Option<Tensors>,
    /// The number of outputs that were compared by value.
    pub compared: usize,
    /// The largest difference of any float in them.
    pub largest_difference: f64,
    /// The figures for each of them.
    pub outputs: Vec<OutputDifference>,
    /// The outputs that depend on random operators, of which only the type and rank were compared.
    pub random_outputs: Vec<String>,
    /// What else was tried, and what could not be.
    pub notes: Vec<String>,
    /// The error that was allowed, if the rewrite was lossy.
    #[serde(skip)]
    pub(super) lossy_tolerance: Option<f64>,
}

/// How far one output lies from the original's, in the worst run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutputDifference {
    /// The output.
    pub name: String,
    /// The largest difference of any float.
    pub largest_difference: f64,
    /// The root mean square of the differences, over that of the original's floats. For other types it is
    /// the share of the elements that differ.
    pub error: f64,
}

impl Verification {
    /// The figures as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a verification has only strings as keys")
    }

    /// Takes in the figures of one output in one run.
    pub(super) fn record(&mut self, found: OutputDifference) {
        self.largest_difference = self.largest_difference.max(found.largest_difference);
        self.outputs.push(found);
        self.compared = self.outputs.len();
    }

    /// Takes in the figures of another run.
    pub(super) fn merge(&mut self, other: Verification) {
        let mut others: indexmap::IndexMap<String, OutputDifference> =
            other.outputs.into_iter().map(|output| (output.name.clone(), output)).collect();
        for own in &mut self.outputs {
            if let Some(other) = others.swap_remove(&own.name) {
                own.largest_difference = own.largest_difference.max(other.largest_difference);
                own.error = own.error.max(other.error);
            }
        }
        others.into_values().for_each(|output| self.record(output));
        self.largest_difference = self.largest_difference.max(other.largest_difference);
    }

    fn write_errors(&self, f: &mut fmt::Formatter<'_>, tolerance: f64) -> fmt::Result {
        for OutputDifference { name, largest_difference, error } in &self.outputs {
            write!(f, "the output {name:?} ")?;
            match (*error > 0.0, *largest_difference > 0.0) {
                (false, _) => writeln!(f, "is exact")?,
                (true, false) => writeln!(f, "differs in {:.2}% of its elements", 100.0 * error)?,
                (true, true) => writeln!(
                    f,
                    "has an error of {error:.1e}, and a largest difference of {largest_difference:.1e}"
                )?,
            }
        }
        let outputs = if self.compared == 1 { "output is" } else { "outputs are" };
        writeln!(
            f,
            "verified: {} {outputs} within the error of {tolerance:.1e} that is allowed (relative root mean square)",
            self.compared
        )
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 6;
        if let Some(inputs) = self.made_inputs.as_ref().filter(|inputs| inputs.iter().len() > 0) {
            let named = inputs
                .iter()
                .take(MOST_NAMED)
                .map(|(name, tensor)| format!("{} {tensor:?}", Printable(name)));
            let more = if inputs.iter().len() > MOST_NAMED { ", ..." } else { "" };
            writeln!(
                f,
                "no inputs were given, so seeded ones were made: {}{more}",
                named.collect::<Vec<_>>().join(", ")
            )?;
        }
        for name in &self.random_outputs {
            writeln!(f, "the output {name:?} is random, so its values were not compared")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", Printable(note)))?;
        if let Some(tolerance) = self.lossy_tolerance.filter(|_| self.compared > 0) {
            return self.write_errors(f, tolerance);
        }
        let outputs = if self.compared == 1 { "output agrees" } else { "outputs agree" };
        let (count, difference) = (self.compared, self.largest_difference);
        match difference > 0.0 {
            _ if count == 0 => writeln!(f, "both models run, but no output could be compared by value"),
            true => writeln!(f, "verified: {count} {outputs}, with a largest difference of {difference:.1e}"),
            false => writeln!(f, "verified: {count} {outputs} exactly"),
        }
    }
}
