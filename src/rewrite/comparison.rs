//! `--check`: compares the result with the original, within a tolerance that suits the options.

use crate::error::{Error, Result};
use crate::execute::{OutputDifference, Samples, VerifyOptions, WholeFiles};
use crate::ir::Model;
use crate::options::{Batch, Precision, RewriteOptions, ShapeOptions, WeightType};

/// The error that the lossy options may cause together, if there are any. Sound models stay far below it.
fn lossy_tolerance(options: &RewriteOptions) -> Option<f64> {
    let of_precision = options.precision.map(|precision| match precision {
        Precision::Float16 => 0.05,
        Precision::Bfloat16 => 0.2,
    });
    let of_weights = options.weights.map(|weights| match weights {
        WeightType::Float16 => 0.02,
        WeightType::Int8 => 0.2,
        WeightType::Int4 => 0.7,
    });
    of_precision.into_iter().chain(of_weights).reduce(|first, second| first + second)
}

/// Gives each output's figures, and adds to the summary's notes.
pub(super) fn check(
    original: &Model,
    result: &Model,
    (options, samples): (&RewriteOptions, &Samples),
    files: &WholeFiles,
    notes: &mut Vec<String>,
) -> Result<Vec<OutputDifference>> {
    let how = VerifyOptions {
        runtime_library: options.runtime_library.clone(),
        shapes: several_items(result, options),
        samples: samples.clone(),
        lossy_tolerance: lossy_tolerance(options),
        ..VerifyOptions::default()
    };
    match original.verify_files(result, &how, files) {
        Ok(verification) => {
            notes.extend(verification.to_string().lines().map(str::to_owned));
            Ok(verification.outputs)
        }
        Err(error) if options.precision == Some(Precision::Bfloat16) && lacks_bfloat16(&error) => {
            notes.push(
                "not checked: ONNX Runtime's CPU provider cannot run this model in bfloat16".to_owned(),
            );
            Ok(Vec::new())
        }
        Err(Error::Mismatch { at, cause })
            if how.lossy_tolerance.is_some() && cause.contains("the output") =>
        {
            let remedy = match (samples.is_empty(), options.precision) {
                (true, Some(_)) => {
                    "Give real inputs with --samples, so that what overflows on them stays float32"
                }
                (true, None) => "Seeded inputs may not suit the model: give real ones with --samples",
                (false, _) => "To accept this error, leave --check out",
            };
            Err(Error::mismatch(at, format!("{cause}. {remedy}")))
        }
        Err(error) => Err(error),
    }
}

/// Seeded inputs must have more than one item to show that a batch works.
fn several_items(result: &Model, options: &RewriteOptions) -> ShapeOptions {
    const COUNT: u64 = 3;
    let Some(Batch::Named(name)) = &options.interface.batch else { return ShapeOptions::default() };
    let bound = result.header.assumptions.max_dims.get(name.as_bytes());
    let count = bound.map_or(COUNT, |&most| most.min(COUNT));
    ShapeOptions { dims: vec![(name.clone(), count)], ..ShapeOptions::default() }
}

/// Whether a kernel is missing for the result, although the original has run.
fn lacks_bfloat16(error: &Error) -> bool {
    let (Error::Runtime { cause, .. } | Error::Mismatch { cause, .. }) = error else { return false };
    cause.contains("Could not find an implementation") && !cause.contains("in the original model")
}
