//! Runs a plan in real arenas, and compares two models. Only `runtime` sees ONNX Runtime.

mod arenas;
mod control;
mod datum;
mod feeds;
mod machine;
mod npy;
#[cfg_attr(not(feature = "runtime"), path = "no_runtime.rs")]
mod runtime;
mod samples;
mod tensors;
mod verify;

use std::path::PathBuf;

pub(crate) use samples::Samples;
pub use tensors::Tensors;
pub(crate) use verify::WholeFiles;
pub use verify::{OutputDifference, Verification, VerifyOptions};

use crate::error::Result;
use crate::ir::Model;
use crate::plan::{Plan, plan_with};
use crate::solve::pack::Effort;
use machine::Machine;
use runtime::Kernels;

/// The options of [`Model::run`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The plan to execute. Without one, a plan is made for the shapes of the inputs.
    pub plan: Option<Plan>,
    /// ONNX Runtime's shared library. Without it, `ORT_DYLIB_PATH` is used, and then the library of an
    /// installed `onnxruntime` Python package. The first that loads serves the whole process.
    pub runtime_library: Option<PathBuf>,
}

impl Model {
    /// Executes a plan in real arenas, with ONNX Runtime's kernels, and gives the outputs by name.
    /// The items of an output that is a sequence are named `NAME.0`, `NAME.1` and so on.
    ///
    /// # Errors
    ///
    /// If an input is missing or does not suit the model, the plan is stale or wrong, an input is past the
    /// plan's bounds, or ONNX Runtime is missing or cannot compute a node.
    pub fn run(&self, inputs: &Tensors, options: &RunOptions) -> Result<Tensors> {
        let (model, plan);
        let plan = match &options.plan {
            Some(given) => {
                model = given.specialise(self)?;
                feeds::require_within_plan(&feeds::bind(self, inputs)?, &model)?;
                given
            }
            None => {
                (model, plan) = plan_for(self, inputs)?;
                &plan
            }
        };
        let program = plan.program(&model)?;
        let mut kernels = Kernels::load(options.runtime_library.as_deref())?;
        let outputs = Machine::new(&program, &mut kernels, false)?.run(feeds::bind(self, inputs)?, None)?;
        let mut named = Tensors::new();
        for (output, datum) in model.main().outputs().zip(outputs) {
            named.extend(datum.flattened(&output.name().to_string_lossy())?);
        }
        Ok(named)
    }
}

/// The model with the shapes of these inputs, and its plan.
fn plan_for(model: &Model, inputs: &Tensors) -> Result<(Model, Plan)> {
    let fixed = feeds::with_shapes_of(model, &feeds::bind(model, inputs)?)?;
    let plan = plan_with(&fixed, Effort::Quick)?;
    Ok((fixed, plan))
}
