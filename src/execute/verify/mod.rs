//! Compares a rewritten model with its original.
//!
//! The original runs with memory of its own for each value. The rewritten model runs in the arenas of a
//! plan, with real overwrites, and with poison in every byte that is dead. Then its whole file runs as a user
//! would run it, since a runtime also checks and optimizes what no single node shows.

mod compare;
mod contents;
mod harness;
mod origin;
mod shapes;
mod verification;
mod whole;

use std::path::PathBuf;

pub use verification::{OutputDifference, Verification};
pub(crate) use whole::WholeFiles;

use super::{Samples, Tensors};
use crate::check::aliases;
use crate::error::Result;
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
    /// If there are any, they take the place of the inputs.
    pub(crate) samples: Samples,
    /// After a lossy rewrite, the most that an output's error may be. It takes the place of `rtol` and `atol`.
    pub(crate) lossy_tolerance: Option<f64>,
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
            samples: Samples::default(),
            lossy_tolerance: None,
        }
    }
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
        let inlined = with_rounding_shown(self, rewritten);
        let mut harness = Harness::new(self, rewritten, inlined.as_ref(), options, files)?;
        let verification = match &options.inputs {
            _ if !options.samples.is_empty() => on_samples(&mut harness, &options.samples)?,
            Some(inputs) => harness.verify(inputs)?,
            None => self.on_seeded_inputs(&mut harness, options)?,
        };
        Ok(Verification { lossy_tolerance: options.lossy_tolerance, ..verification })
    }

    fn on_seeded_inputs(&self, harness: &mut Harness, options: &VerifyOptions) -> Result<Verification> {
        let (inputs, expected) = harness.seeded_run(&options.shapes)?;
        let mut verification = harness.compare(&inputs, &expected)?;
        // Padding at the start masks whole rows of a decoder's scores. They hold nothing but rounding.
        let pads_start = options.lossy_tolerance.is_none();
        for (change, varied) in contents::variations(self, &inputs, pads_start) {
            // The original may rightly refuse such inputs.
            let Ok(expected) = harness.expect(&varied) else { continue };
            let again = harness.compare(&varied, &expected);
            verification
                .merge(again.map_err(|error| with_cause(error, |cause| format!("with {change}, {cause}")))?);
            verification.notes.push(format!("the models were also compared with {change}"));
        }
        Ok(Verification { made_inputs: Some(inputs), ..verification })
    }
}

fn on_samples(harness: &mut Harness, samples: &Samples) -> Result<Verification> {
    let mut all: Option<Verification> = None;
    for (path, inputs) in &samples.0 {
        let found = harness.verify(inputs);
        let found =
            found.map_err(|error| with_cause(error, |cause| format!("on {}, {cause}", path.display())))?;
        match &mut all {
            Some(all) => all.merge(found),
            None => all = Some(found),
        }
    }
    let (mut all, count) = (all.unwrap_or_default(), samples.0.len());
    let noun = if count == 1 { "sample" } else { "samples" };
    all.notes.insert(0, format!("the models were compared on {count} {noun}"));
    Ok(all)
}

/// Both models without their functions, if the second computes in 16 bits. A call runs as one kernel, inside which
/// the CPU provider does not round.
fn with_rounding_shown(original: &Model, rewritten: &Model) -> Option<[Model; 2]> {
    if rewritten.functions().is_empty() {
        return None;
    }
    let inlined = |model: &Model| {
        let mut model = model.clone();
        model.inline_functions().ok().map(|()| model)
    };
    let rewritten = inlined(rewritten)?;
    if !rewritten.all_nodes().any(|node| node.outputs().flatten().any(compare::is_half)) {
        return None;
    }
    Some([inlined(original)?, rewritten])
}
