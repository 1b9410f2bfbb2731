//! Runs both models on one set of inputs, node by node and as whole files, and judges their outputs.

use super::compare::{self, Agreement, Tolerance};
use super::contents::{self, Integers};
use super::origin::Search;
use super::whole::{Outputs, WholeFile, WholeFiles};
use super::{OutputDifference, Verification, VerifyOptions, shapes};
use crate::error::{Error, Location, Result};
use crate::execute::datum::Datum;
use crate::execute::machine::{Machine, Watcher};
use crate::execute::runtime::Kernels;
use crate::execute::{Tensors, feeds, plan_for};
use crate::ir::{Model, Symbol, Text, Value};
use crate::options::ShapeOptions;
use crate::plan::Program;

/// How many sets of sizes the original is tried on, before the caller is asked for inputs.
const MOST_TRIES: usize = 8;

pub(super) struct Harness<'m> {
    original: &'m Model,
    rewritten: &'m Model,
    /// The two without their functions, if those must be compared as well.
    inlined: Option<&'m [Model; 2]>,
    original_file: WholeFile<'m>,
    rewritten_file: WholeFile<'m>,
    tolerance: Tolerance,
    kernels: Kernels,
}

/// What the original gives.
pub(super) struct Expected {
    outputs: Outputs,
    /// Why it ran only as a whole, if so.
    stepwise_fault: Option<Error>,
}

/// An output of the original that the other model does not match.
struct Difference<'m> {
    output: &'m Text,
    how: String,
}

impl<'m> Harness<'m> {
    pub fn new(
        original: &'m Model,
        rewritten: &'m Model,
        inlined: Option<&'m [Model; 2]>,
        options: &VerifyOptions,
        files: &'m WholeFiles,
    ) -> Result<Self> {
        let of_each = Tolerance::Each { relative: options.rtol, absolute: options.atol };
        Ok(Harness {
            original,
            rewritten,
            inlined,
            original_file: WholeFile::new(original, files.original, files),
            rewritten_file: WholeFile::new(rewritten, files.rewritten, files),
            tolerance: options.lossy_tolerance.map_or(of_each, Tolerance::Overall),
            kernels: Kernels::load(options.runtime_library.as_deref())?,
        })
    }

    fn run_original(&mut self, model: &Model, inputs: &Tensors, watcher: Option<Watcher>) -> Result<Outputs> {
        let (program, feeds) = (Program::without_arenas(model), feeds::bind(model, inputs)?);
        let outputs = Machine::new(&program, &mut self.kernels, false)?.run(feeds, watcher)?;
        Ok(by_name(model, outputs))
    }

    fn run_rewritten(
        &mut self,
        model: &Model,
        inputs: &Tensors,
        watcher: Option<Watcher>,
    ) -> Result<Outputs> {
        let (fixed, plan) = plan_for(model, inputs)?;
        let (program, feeds) = (plan.program(&fixed)?, feeds::bind(model, inputs)?);
        let outputs = Machine::new(&program, &mut self.kernels, true)?.run(feeds, watcher)?;
        Ok(by_name(model, outputs))
    }

    pub fn verify(&mut self, inputs: &Tensors) -> Result<Verification> {
        let expected = self.expect(inputs)?;
        self.compare(inputs, &expected)
    }

    /// The original is at fault only if it does not run as a whole either: a kernel may need a constant operand.
    pub fn expect(&mut self, inputs: &Tensors) -> Result<Expected> {
        let fault = match self.run_original(self.original, inputs, None) {
            Ok(outputs) => return Ok(Expected { outputs, stepwise_fault: None }),
            Err(fault @ Error::Runtime { .. }) => fault,
            Err(other) => return Err(other),
        };
        match self.original_file.run(&self.kernels, inputs)? {
            Ok(outputs) => Ok(Expected { outputs, stepwise_fault: Some(fault) }),
            Err(_) => Err(with_cause(fault, |cause| format!("in the original model, {cause}"))),
        }
    }

    /// Inputs that the original accepts, and its outputs.
    pub fn seeded_run(&mut self, given: &ShapeOptions) -> Result<(Tensors, Expected)> {
        let mut first_error = None;
        for shapes in shapes::candidates(self.original, self.rewritten, given)?.take(MOST_TRIES) {
            let mut tried = None;
            for integers in [Integers::Varied, Integers::Ones] {
                let inputs = contents::seeded(self.original, &shapes, integers)?;
                if tried.replace(inputs.clone()).is_some_and(|tried| tried == inputs) {
                    continue;
                }
                match self.expect(&inputs) {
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

    pub fn compare(&mut self, inputs: &Tensors, expected: &Expected) -> Result<Verification> {
        if let Some(fault) = &expected.stepwise_fault {
            let actual = self
                .rewritten_file
                .run(&self.kernels, inputs)?
                .map_err(|fault| only_original_runs(&fault))?;
            let mut verification = self
                .agreement(&expected.outputs, &actual, self.tolerance.for_optimized(self.rewritten))?
                .map_err(|it| it.error(""))?;
            verification.notes.push(format!(
                "only whole files were run, without real overwrites, as the original does not run node by node: {fault}"
            ));
            return Ok(verification);
        }
        let mut verification =
            self.compare_steps([self.original, self.rewritten], inputs, &expected.outputs)?;
        if let Some([original, rewritten]) = self.inlined {
            verification.merge(self.compare_steps([original, rewritten], inputs, &expected.outputs)?);
        }
        verification.notes.push(self.compare_whole(inputs, &expected.outputs)?);
        Ok(verification)
    }

    /// Runs the rewritten model's file, and says how that went. The original's is needed only to excuse a fault.
    fn compare_whole(&mut self, inputs: &Tensors, stepwise: &Outputs) -> Result<String> {
        const AGREES: &str = "the whole file also loads and agrees in ONNX Runtime, with its default options";
        let tolerance = self.tolerance.for_optimized(self.rewritten);
        let agrees_with_steps = |harness: &Self, whole: &Outputs| -> Result<bool> {
            let mut expected = stepwise.clone();
            expected.retain(|name, _| whole.contains_key(name));
            Ok(harness.agreement(&expected, whole, tolerance)?.is_ok())
        };
        let actual = self.rewritten_file.run(&self.kernels, inputs)?;
        let opset = self.rewritten.main().opset();
        match &actual {
            Ok(actual) if agrees_with_steps(self, actual)? => return Ok(AGREES.to_owned()),
            Err(_) if opset != self.original.main().opset() && !self.kernels.knows_opset(opset) => {
                return Ok(format!(
                    "the whole file was not tried: this ONNX Runtime does not know opset {opset}"
                ));
            }
            _ => {}
        }
        let expected = match self.original_file.run(&self.kernels, inputs)? {
            Ok(expected) => expected,
            Err(fault) => {
                return Ok(format!(
                    "the whole file was not compared: given the original, ONNX Runtime {fault}"
                ));
            }
        };
        let actual = actual.map_err(|fault| only_original_runs(&fault))?;
        match self.agreement(&expected, &actual, tolerance)? {
            Ok(_) => Ok(AGREES.to_owned()),
            Err(difference) if agrees_with_steps(self, &expected)? => Err(difference.error(
                ". That is so only when ONNX Runtime optimizes the whole file, as it does by default",
            )),
            Err(_) => Ok("the whole file also runs in ONNX Runtime, but was not compared: the runtime's \
                          optimizations alone move the original's outputs past the tolerance"
                .to_owned()),
        }
    }

    /// Compares those outputs of the original that `expected` has.
    fn agreement(
        &self,
        expected: &Outputs,
        actual: &Outputs,
        tolerance: Tolerance,
    ) -> Result<Result<Verification, Difference<'m>>> {
        let random = compare::random_values(self.original);
        let mut verification = Verification::default();
        for output in self.original.main().outputs() {
            let name = output.name().to_string_lossy();
            let wrong = |how: &str| Ok(Err(Difference { output: output.name(), how: how.to_owned() }));
            let Some(expected) = expected.get(&*name) else { continue };
            let Some(actual) = actual.get(&*name) else { return wrong("of the original is missing") };
            if random.contains(&output.id()) {
                let kind =
                    |datum: &Datum| datum.tensor().map(|tensor| (tensor.element(), tensor.dims().len()));
                if kind(expected) != kind(actual) {
                    return wrong("has another type or rank than in the original");
                }
                verification.random_outputs.push(name.into_owned());
                continue;
            }
            if matches!(tolerance, Tolerance::Overall(_)) && differ_in_computed_size(output, expected, actual)
            {
                let note = format!(
                    "rounding changed the size of the output {name:?}, so its values were not compared"
                );
                verification.notes.push(note);
                continue;
            }
            match tolerance.compare(expected, actual)? {
                Agreement::Close(gap) => verification.record(OutputDifference {
                    name: name.into_owned(),
                    largest_difference: gap.largest,
                    error: gap.error,
                }),
                Agreement::Differs(how) => return wrong(&how),
            }
        }
        Ok(Ok(verification))
    }

    /// Runs the second model node by node. If an output differs, both run again to find out why.
    fn compare_steps(
        &mut self,
        [original, rewritten]: [&Model; 2],
        inputs: &Tensors,
        expected: &Outputs,
    ) -> Result<Verification> {
        let actual = self.run_rewritten(rewritten, inputs, None)?;
        let difference = match self.agreement(expected, &actual, self.tolerance)? {
            Ok(verification) => return Ok(verification),
            Err(difference) => difference,
        };
        let Some(twin) = rewritten.main().outputs().find(|twin| twin.name() == difference.output) else {
            return Err(difference.error(""));
        };
        let mut search = Search::new(twin, self.tolerance);
        self.run_original(original, inputs, Some(&mut |value, load| search.see_original(value, load)))?;
        self.run_rewritten(rewritten, inputs, Some(&mut |value, load| search.see_rewritten(value, load)))?;
        Err(difference.error(&search.conclusion().map(|cause| format!(". {cause}")).unwrap_or_default()))
    }
}

/// Whether two results differ a little in a size that the model computes from its floats, such as a number of boxes.
fn differ_in_computed_size(output: Value, expected: &Datum, actual: &Datum) -> bool {
    let (Some(expected), Some(actual)) = (expected.tensor(), actual.tensor()) else { return false };
    let is_computed = |axis: usize| {
        let Some(size) = output.shape().and_then(|shape| shape.get(axis)) else { return true };
        let is_inner = |symbol: &Symbol| matches!(symbol, Symbol::Axis(value, _) if output.model().get_value(*value).is_none_or(|it| it.producer().is_some()));
        size.is_unknown() || size.symbols().into_iter().any(is_inner)
    };
    let is_near = |(axis, (&a, &b)): (usize, (&u64, &u64))| {
        a == b || is_computed(axis) && a.abs_diff(b) <= (a / 4).max(2)
    };
    let (wanted, got) = (expected.dims(), actual.dims());
    expected.element() == actual.element()
        && wanted != got
        && wanted.len() == got.len()
        && wanted.iter().zip(got).enumerate().all(is_near)
}

impl Difference<'_> {
    fn error(&self, more: &str) -> Error {
        Error::mismatch(Location::NOWHERE, format!("the output {:?} {}{more}", self.output, self.how))
    }
}

fn only_original_runs(fault: &str) -> Error {
    let cause =
        format!("ONNX Runtime runs the original as a whole file, but given the rewritten model it {fault}");
    Error::mismatch(Location::NOWHERE, cause)
}

fn by_name(model: &Model, outputs: Vec<Datum>) -> Outputs {
    model.main().outputs().map(|output| output.name().to_string_lossy().into_owned()).zip(outputs).collect()
}

pub(super) fn with_cause(mut error: Error, change: impl FnOnce(&str) -> String) -> Error {
    if let Error::Runtime { cause, .. } | Error::Unmet { cause, .. } | Error::Mismatch { cause, .. } =
        &mut error
    {
        *cause = change(cause);
    }
    error
}
