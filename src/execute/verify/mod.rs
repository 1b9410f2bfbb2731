//! Compares a rewritten model with its original.
//!
//! The original runs with memory of its own for each value. The rewritten model runs in the arenas of a
//! plan, with real overwrites, and with poison in every byte that is dead. Then its whole file runs as a user
//! would run it, since a runtime also checks and optimizes what no single node shows.

mod compare;
mod contents;
mod harness;
mod shapes;
mod whole;

use std::fmt;
use std::path::PathBuf;

pub(crate) use whole::WholeFiles;

use super::Tensors;
use crate::check::aliases;
use crate::error::{Printable, Result};
use crate::ir::Model;
use crate::options::ShapeOptions;
use harness::{Harness, with_cause};

/// The options of [`Model::verify`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The inputs. Without them, seeded ones are made.
    pub inputs: Option<Tensors>,
    /// Sizes and bounds for the inputs that are made.
    pub shapes: ShapeOptions,
    /// Floats may differ by this much times the output's largest magnitude. The default is 0.001.
    pub rtol: f64,
    /// Floats may differ by this much more. The default is 0.
    pub atol: f64,
    /// As [`RunOptions::runtime_library`](crate::RunOptions::runtime_library).
    pub runtime_library: Option<PathBuf>,
    /// The file that holds the original, for ONNX Runtime to load as it is. Without it, the model is saved to a
    /// temporary folder if need be.
    pub original_file: Option<PathBuf>,
    /// The same for the rewritten model.
    pub rewritten_file: Option<PathBuf>,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        VerifyOptions {
            inputs: None,
            shapes: ShapeOptions::default(),
            rtol: 1e-3,
            atol: 0.0,
            runtime_library: None,
            original_file: None,
            rewritten_file: None,
        }
    }
}

/// What [`Model::verify`] compared. Its `Display` says so in a few lines.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The inputs that were made, if none were given.
    pub made_inputs: Option<Tensors>,
    /// The number of outputs that were compared by value.
    pub compared: usize,
    /// The largest difference of any float in them.
    pub largest_difference: f64,
    /// The outputs that depend on random operators, of which only the type and rank were compared.
    pub random_outputs: Vec<String>,
    /// What else was tried, and what could not be.
    pub notes: Vec<String>,
}

impl Model {
    /// Checks the aliases of `rewritten`, runs it and this model on the same inputs, and compares each of
    /// this model's outputs with the output of the same name. If ONNX Runtime can load and run this model as a
    /// whole with its default options, it must be able to do so with `rewritten` too.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`](crate::Error::Mismatch) if an alias is unsafe, an output differs, or only this model runs as a whole.
    /// Otherwise as for [`Model::run`].
    pub fn verify(&self, rewritten: &Model, options: &VerifyOptions) -> Result<Verification> {
        let files = WholeFiles {
            original: options.original_file.as_deref(),
            rewritten: options.rewritten_file.as_deref(),
            ..WholeFiles::default()
        };
        self.verify_files(rewritten, options, &files)
    }

    /// `files` takes the place of those in the options.
    pub(crate) fn verify_files(
        &self,
        rewritten: &Model,
        options: &VerifyOptions,
        files: &WholeFiles,
    ) -> Result<Verification> {
        aliases::check(rewritten)?;
        let mut harness = Harness::new(self, rewritten, options, files)?;
        if let Some(inputs) = &options.inputs {
            let expected = harness.expect(inputs)?;
            return harness.compare(inputs, &expected);
        }
        let (inputs, expected) = harness.seeded_run(&options.shapes)?;
        let mut verification = harness.compare(&inputs, &expected)?;
        for (change, varied) in contents::variations(self, &inputs) {
            // The original may rightly refuse such inputs.
            let Ok(expected) = harness.expect(&varied) else { continue };
            let again = harness.compare(&varied, &expected);
            let again =
                again.map_err(|error| with_cause(error, |cause| format!("with {change}, {cause}")))?;
            verification.largest_difference = verification.largest_difference.max(again.largest_difference);
            verification.notes.push(format!("the models were also compared with {change}"));
        }
        Ok(Verification { made_inputs: Some(inputs), ..verification })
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
        let outputs = if self.compared == 1 { "output agrees" } else { "outputs agree" };
        let (count, difference) = (self.compared, self.largest_difference);
        match difference > 0.0 {
            _ if count == 0 => writeln!(f, "both models run, but no output could be compared by value"),
            true => writeln!(f, "verified: {count} {outputs}, with a largest difference of {difference:.1e}"),
            false => writeln!(f, "verified: {count} {outputs} exactly"),
        }
    }
}
