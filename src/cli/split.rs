//! `onnxprep split`.

use std::path::PathBuf;

use super::console;
use crate::{Error, Manifest, Model};

#[derive(clap::Args)]
pub struct Args {
    /// The model, placed by `rewrite --devices N`, `rewrite --placement FILE` or annotations
    #[arg(value_name = "MODEL")]
    model: PathBuf,
    /// The folder for the stage files and manifest.json. Earlier stages in it are replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let manifest = console::with_progress(|progress| {
        progress.step("reading");
        let model = Model::load(&args.model)?;
        progress.step("writing the stages");
        model.split(&args.folder).map_err(|error| error.in_file(&args.model))
    })?;
    console::print_after_writing(listing(&manifest));
    Ok(())
}

fn listing(manifest: &Manifest) -> String {
    let mut lines = String::new();
    for stage in &manifest.stages {
        let (inputs, outputs) = (stage.inputs.len(), stage.outputs.len());
        lines += &format!("{}: device {}, {inputs} in, {outputs} out\n", stage.file, stage.device);
    }
    if manifest.stages.len() == 1 {
        lines += "The model is on one device. `onnxprep rewrite --devices N` spreads it over more.\n";
    }
    lines
}
