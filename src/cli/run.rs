//! `onnxprep run`.

use std::path::PathBuf;

use super::console;
use crate::onnx::Reads;
use crate::{Error, Model, Plan, RunOptions, Tensors};

#[derive(clap::Args)]
pub struct Args {
    /// The model to run
    model: PathBuf,
    /// The inputs by name, as numpy.savez writes them. A model without inputs needs none
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Where to write the outputs
    #[arg(long, value_name = "OUT.npz")]
    outputs: PathBuf,
    /// The plan to execute. Without it, one is made for these inputs
    #[arg(long, value_name = "PLAN.json")]
    plan: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), Error> {
    Reads::of_model(&*args.model)
        .and(args.inputs.as_deref(), "the file of inputs")
        .and(args.plan.as_deref(), "the plan")
        .require_spared_by(&args.outputs)?;
    let outputs = console::with_progress(|progress| {
        progress.step("reading");
        let model = Model::load(&args.model)?;
        let inputs = args.inputs.as_ref().map(Tensors::load).transpose()?.unwrap_or_default();
        let options =
            RunOptions { plan: args.plan.as_ref().map(Plan::load).transpose()?, ..RunOptions::default() };
        progress.step("running");
        model.run(&inputs, &options).map_err(|error| error.in_file(&args.model))
    })?;
    outputs.save(&args.outputs)?;
    let listing: String = outputs.iter().map(|(name, tensor)| format!("{name:?}: {tensor:?}\n")).collect();
    console::print_after_writing(listing);
    Ok(())
}
