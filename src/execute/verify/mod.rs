//! Compares a rewritten model with its original.
//!
//! The original runs with memory of its own for each value. The rewritten model runs in the arenas of a
//! plan, with real overwrites, and with poison in every byte that is dead.

mod compare;
mod contents;
mod shapes;

use std::fmt;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::datum::Datum;
use super::machine::{Machine, Watcher};
use super::runtime::Kernels;
use super::{Tensors, feeds, plan_for};
use crate::check::aliases;
use crate::error::{Error, Location, Printable, Result};
use crate::ir::{Model, Text, Value};
use crate::options::ShapeOptions;
use crate::plan::Program;
use compare::{Agreement, Tolerance};
use contents::Recipe;

/// How many sets of sizes the original is tried on, before the caller is asked for inputs.
const MOST_TRIES: usize = 8;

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
}

impl Default for VerifyOptions {
    fn default() -> Self {
        VerifyOptions {
            inputs: None,
            shapes: ShapeOptions::default(),
            rtol: 1e-3,
            atol: 0.0,
            runtime_library: None,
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
}

impl Model {
    /// Checks the aliases of `rewritten`, runs it and this model on the same inputs, and compares each of
    /// this model's outputs with the output of the same name.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`] if an alias is unsafe or an output differs. Otherwise as for [`Model::run`].
    pub fn verify(&self, rewritten: &Model, options: &VerifyOptions) -> Result<Verification> {
        aliases::check(rewritten)?;
        let tolerance = Tolerance { relative: options.rtol, absolute: options.atol };
        let kernels = Kernels::load(options.runtime_library.as_deref())?;
        let mut trial = Trial { original: self, rewritten, tolerance, kernels };
        if let Some(inputs) = &options.inputs {
            let expected = trial.run_original(inputs, None)?;
            return trial.compare(inputs, &expected);
        }
        let (inputs, expected) = trial.seeded_run(&options.shapes)?;
        let mut verification = trial.compare(&inputs, &expected)?;
        // A flag often chooses between two halves of a model.
        if let Some(flipped) = contents::with_flags_flipped(&inputs)
            && let Ok(expected) = trial.run_original(&flipped, None)
        {
            let difference = trial.compare(&flipped, &expected)?.largest_difference;
            verification.largest_difference = verification.largest_difference.max(difference);
        }
        Ok(Verification { made_inputs: Some(inputs), ..verification })
    }
}

struct Trial<'m> {
    original: &'m Model,
    rewritten: &'m Model,
    tolerance: Tolerance,
    kernels: Kernels,
}

impl Trial<'_> {
    fn run_original(&mut self, inputs: &Tensors, watcher: Option<Watcher>) -> Result<Vec<Datum>> {
        let (program, feeds) = (Program::without_arenas(self.original), feeds::bind(self.original, inputs)?);
        let outputs = Machine::new(&program, &mut self.kernels, false)?.run(feeds, watcher);
        outputs.map_err(|error| with_cause(error, |cause| format!("in the original model, {cause}")))
    }

    fn run_rewritten(&mut self, inputs: &Tensors, watcher: Option<Watcher>) -> Result<Vec<Datum>> {
        let (fixed, plan) = plan_for(self.rewritten, inputs)?;
        let (program, feeds) = (plan.program(&fixed)?, feeds::bind(self.rewritten, inputs)?);
        Machine::new(&program, &mut self.kernels, true)?.run(feeds, watcher)
    }

    /// Inputs that the original accepts, and its outputs.
    fn seeded_run(&mut self, given: &ShapeOptions) -> Result<(Tensors, Vec<Datum>)> {
        let mut first_error = None;
        for shapes in shapes::candidates(self.original, self.rewritten, given)?.take(MOST_TRIES) {
            let mut tried = None;
            for recipe in [Recipe::Varied, Recipe::Ones] {
                let inputs = contents::seeded(self.original, &shapes, recipe)?;
                if tried.replace(inputs.clone()).is_some_and(|tried| tried == inputs) {
                    continue;
                }
                match self.run_original(&inputs, None) {
                    Ok(expected) => return Ok((inputs, expected)),
                    Err(error) => _ = first_error.get_or_insert(error),
                }
            }
        }
        let error = first_error
            .unwrap_or_else(|| Error::unmet(Location::NOWHERE, "the inputs are too large to make"));
        let remedy =
            "If the seeded inputs do not suit the model, set sizes with --dim, or use `verify --inputs`";
        Err(with_cause(error, |cause| format!("{}. {remedy}", cause.trim_end_matches('.'))))
    }

    fn compare(&mut self, inputs: &Tensors, expected: &[Datum]) -> Result<Verification> {
        let rewritten = self.rewritten.main();
        let actual: FxHashMap<&Text, (Value, Datum)> = rewritten
            .outputs()
            .zip(self.run_rewritten(inputs, None)?)
            .map(|end| (end.0.name(), end))
            .collect();
        let random = compare::random_values(self.original);
        let mut verification = Verification::default();
        for (output, expected) in self.original.main().outputs().zip(expected) {
            let wrong = |how: &str| {
                Error::mismatch(Location::NOWHERE, format!("the output {:?} {how}", output.name()))
            };
            let (twin, actual) =
                actual.get(output.name()).ok_or_else(|| wrong("of the original is missing"))?;
            if random.contains(&output.id()) {
                let kind =
                    |datum: &Datum| datum.tensor().map(|tensor| (tensor.element(), tensor.dims().len()));
                if kind(expected) != kind(actual) {
                    return Err(wrong("has another type or rank than in the original"));
                }
                verification.random_outputs.push(output.name().to_string_lossy().into_owned());
                continue;
            }
            match self.tolerance.compare(expected, actual)? {
                Agreement::Close(difference) => {
                    verification.compared += 1;
                    verification.largest_difference = verification.largest_difference.max(difference);
                }
                Agreement::Differs(how) => {
                    let origin = self.origin(inputs, *twin)?;
                    return Err(wrong(&format!("{how}{}", origin.unwrap_or_default())));
                }
            }
        }
        Ok(verification)
    }

    /// Runs both again, to find the earliest value with a name in both from which the fault reaches `output`.
    fn origin(&mut self, inputs: &Tensors, output: Value) -> Result<Option<String>> {
        let (mut expected, mut verdicts) = (FxHashMap::default(), FxHashMap::default());
        let suspects: FxHashSet<&Text> = sources(output, |_| true).into_iter().map(Value::name).collect();
        let mut record = |value: Value, load: &dyn Fn() -> Option<Datum>| {
            expected.extend(suspects.get(value.name()).and_then(|&name| Some((name, load()?))));
        };
        self.run_original(inputs, Some(&mut record))?;
        let tolerance = self.tolerance;
        let mut judge = |value: Value, load: &dyn Fn() -> Option<Datum>| {
            let verdict = expected
                .remove(value.name())
                .and_then(|expected| tolerance.compare(&expected, &load()?).ok());
            verdicts.extend(verdict.map(|verdict| (value.id(), verdict)));
        };
        self.run_rewritten(inputs, Some(&mut judge))?;
        let unexplained =
            sources(output, |value| !matches!(verdicts.get(&value.id()), Some(Agreement::Close(_))));
        let differing = unexplained.into_iter().filter_map(|value| match verdicts.get(&value.id())? {
            Agreement::Differs(how) => Some((value, value.producer()?, how)),
            Agreement::Close(_) => None,
        });
        let first = differing
            .min_by_key(|(_, producer, _)| producer.position())
            .filter(|(value, ..)| *value != output);
        Ok(first.map(|(value, producer, how)| {
            format!(
                ". The first value to go wrong is {:?}, a result of {}, which {how}",
                value.name(),
                producer.op_type()
            )
        }))
    }
}

/// The value and those that it is computed from, as far back as `is_followed` allows.
fn sources<'m>(value: Value<'m>, is_followed: impl Fn(Value) -> bool) -> Vec<Value<'m>> {
    let (mut found, mut seen, mut done) = (vec![value], FxHashSet::default(), 0);
    while let Some(&next) = found.get(done) {
        let reads = next
            .producer()
            .filter(|producer| seen.insert(producer.id()))
            .into_iter()
            .flat_map(|node| node.reads());
        found.extend(reads.filter(|&read| is_followed(read)));
        done += 1;
    }
    found
}

fn with_cause(mut error: Error, change: impl FnOnce(&str) -> String) -> Error {
    if let Error::Runtime { cause, .. } | Error::Unmet { cause, .. } = &mut error {
        *cause = change(cause);
    }
    error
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
        let outputs = if self.compared == 1 { "output agrees" } else { "outputs agree" };
        let (count, difference) = (self.compared, self.largest_difference);
        match difference > 0.0 {
            _ if count == 0 => writeln!(f, "both models run, but no output could be compared by value"),
            true => writeln!(f, "verified: {count} {outputs}, with a largest difference of {difference:.1e}"),
            false => writeln!(f, "verified: {count} {outputs} exactly"),
        }
    }
}
