//! `onnxprep verify`.

use std::path::PathBuf;

use super::console;
use super::shape_args::ShapeArgs;
use crate::{Error, Model, Tensors, VerifyOptions};

#[derive(clap::Args)]
pub struct Args {
    /// The model whose outputs are right
    original: PathBuf,
    /// The model to check, which runs with real overwrites
    rewritten: PathBuf,
    /// The inputs by name, as numpy.savez writes them. Without it, seeded ones are made
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Floats may differ by R times the output's largest magnitude
    #[arg(long, value_name = "R", value_parser = tolerance, default_value_t = VerifyOptions::default().rtol)]
    rtol: f64,
    /// Floats may differ by A more
    #[arg(long, value_name = "A", value_parser = tolerance, default_value_t = VerifyOptions::default().atol)]
    atol: f64,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    shapes: ShapeArgs,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("write a number, 0 or more")
}

pub fn run(args: &Args) -> Result<(), Error> {
    let verification = console::with_progress(|progress| {
        progress.step("reading");
        let (original, rewritten) = (args.shapes.load(&args.original)?, Model::load(&args.rewritten)?);
        let inputs = args.inputs.as_ref().map(Tensors::load).transpose()?;
        let options = VerifyOptions {
            inputs,
            rtol: args.rtol,
            atol: args.atol,
            original_file: Some(args.original.clone()),
            rewritten_file: Some(args.rewritten.clone()),
            ..VerifyOptions::default()
        };
        progress.step("running");
        original.verify(&rewritten, &options).map_err(|error| error.in_file(&args.rewritten))
    })?;
    if args.json {
        return console::print(format_args!("{}\n", verification.to_json()));
    }
    console::print(verification)
}
