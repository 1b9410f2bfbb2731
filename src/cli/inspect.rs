//! `onnxprep inspect`.

use std::path::PathBuf;

use super::console;
use super::shape_args::ShapeArgs;
use crate::Error;
use crate::rewrite::write_page;

#[derive(clap::Args)]
pub struct Args {
    /// The model to describe
    model: PathBuf,
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
    /// Also write a page with charts of the memory
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    shapes: ShapeArgs,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let inspection = console::with_progress(|progress| {
        progress.step("reading");
        let model = args.shapes.load(&args.model)?;
        progress.step("measuring");
        if let Some(path) = &args.html {
            write_page(&model, Some(&args.model), path)?;
        }
        Ok::<_, Error>(model.inspect())
    })?;
    if args.json { console::print(inspection.to_json() + "\n") } else { console::print(inspection) }
}
