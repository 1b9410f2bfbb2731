//! `onnxprep rewrite`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;

use super::console::{self, Progress};
use super::shape_args::ShapeArgs;
use crate::files::Replacement;
use crate::onnx::require_apart;
use crate::{Error, ExternalData, MemoryBudget, Model, RewriteOptions, SaveOptions, Summary};

#[derive(clap::Args)]
pub struct Args {
    /// The model to read
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to write the result. It may be IN
    #[arg(value_name = "OUT")]
    output: PathBuf,

    /// Run only these passes, in pipeline order. `none` only reads and writes
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = pass_names(&["none"]), hide_possible_values = true)]
    passes: Option<Vec<String>>,
    /// Run all passes but these
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = pass_names(&[]), hide_possible_values = true)]
    skip: Vec<String>,
    /// Write only standard operators, for runtimes without local functions: no aliases and no copies
    #[arg(long)]
    standard: bool,
    /// Make a value an output, with its name and contents intact. Repeatable
    #[arg(long, value_name = "VALUE")]
    keep: Vec<String>,
    /// Start the model at these values. Its other inputs stay if they are still needed
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    inputs: Vec<String>,
    /// End the model at these values, and drop all that they do not need
    #[arg(long, value_name = "C,D", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Make an input a constant: one element, or all with commas between. Repeatable
    #[arg(long, value_name = "NAME=V", value_parser = named_value)]
    input_value: Vec<(String, String)>,
    /// Replace each call of a local function by the function's body
    #[arg(long)]
    inline_functions: bool,
    /// Turn initializers that are listed as inputs into constants
    #[arg(long)]
    freeze_initializers: bool,
    /// Where weights go: in one file beside OUT, or inside it
    #[arg(long, value_name = "WHEN", default_value = "keep")]
    external_data: WeightsGo,
    /// Verify the result on seeded inputs before it replaces OUT. Needs ONNX Runtime
    #[arg(long)]
    check: bool,

    /// The caller gives up its input buffers, so they may be overwritten
    #[arg(long, help_heading = "Memory")]
    donate_inputs: bool,
    /// Split work until each arena fits: a size, a share of the arena without a budget, or the least
    /// within 10% more arithmetic
    #[arg(long, value_name = "SIZE|N%|min", help_heading = "Memory")]
    memory_budget: Option<MemoryBudget>,

    /// A JSON object from node-name globs to device numbers. The first match wins
    #[arg(long, value_name = "FILE", help_heading = "Devices")]
    placement: Option<PathBuf>,
    /// Spread the unplaced nodes over N devices
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Devices")]
    devices: Option<u32>,
    /// The most that one device holds, weights and arena together
    #[arg(long, value_name = "SIZE", help_heading = "Devices")]
    device_memory: Option<bytesize::ByteSize>,
    /// Stages run concurrently, so copies are not merged
    #[arg(long, help_heading = "Devices")]
    pipeline: bool,

    /// Write the summary as JSON, or as a page if FILE ends in .html
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    report: Option<PathBuf>,
    /// Print each rewrite made, and each refused with its reason
    #[arg(long, help_heading = "Reporting")]
    explain: bool,

    #[command(flatten)]
    shapes: ShapeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WeightsGo {
    /// As in IN, and outside past 2 GiB
    Keep,
    /// Outside
    Always,
    /// Inside
    Never,
}

fn pass_names(extra: &'static [&'static str]) -> PossibleValuesParser {
    PossibleValuesParser::new(crate::passes().iter().map(|pass| pass.name).chain(extra.iter().copied()))
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("write it like rate=16000")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Args {
    fn rewrite_options(&self) -> Result<RewriteOptions, Error> {
        let mut options = RewriteOptions {
            passes: self
                .passes
                .as_ref()
                .map(|names| names.iter().filter(|name| *name != "none").cloned().collect()),
            skip: self.skip.clone(),
            standard: self.standard,
            keep: self.keep.clone(),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            input_values: self.input_value.clone(),
            inline_functions: self.inline_functions,
            shapes: self.shapes.options(),
            donate_inputs: self.donate_inputs,
            freeze_initializers: self.freeze_initializers,
            devices: self.devices,
            device_memory: self.device_memory.map(|size| size.as_u64()),
            pipeline: self.pipeline,
            memory_budget: self.memory_budget,
            check: self.check,
            explain: self.explain || self.report.is_some(),
            ..RewriteOptions::default()
        };
        if let Some(path) = &self.placement {
            options.read_placement(path)?;
        }
        Ok(options)
    }

    fn save_options(&self) -> SaveOptions {
        let external_data = match self.external_data {
            WeightsGo::Keep => ExternalData::Keep,
            WeightsGo::Always => ExternalData::Always,
            WeightsGo::Never => ExternalData::Never,
        };
        SaveOptions { external_data }
    }
}

pub fn run(args: &Args) -> Result<(), Error> {
    if let Some(report) = &args.report {
        require_apart(report, &args.input)?;
        require_apart(report, &args.output)?;
    }
    let summary = console::with_progress(|progress| rewrite(args, progress))?;
    let remarks: String =
        summary.remarks.iter().filter(|_| args.explain).map(|remark| format!("{remark}\n")).collect();
    console::print(format_args!("{remarks}{summary}"))
}

fn rewrite(args: &Args, progress: &Progress) -> Result<Summary, Error> {
    let options = args.rewrite_options()?;
    progress.step("reading");
    let original = Model::load(&args.input)?;
    progress.step(if args.check { "rewriting and checking" } else { "rewriting" });
    let (model, summary) = original.rewrite(&options).map_err(|error| error.in_file(&args.input))?;
    progress.step("writing");
    // The report is drafted first, so that a path that cannot be written fails before OUT changes.
    let report =
        args.report.as_deref().map(|path| draft_report(path, &model, &summary, &args.output)).transpose()?;
    model.save(&args.output, &args.save_options())?;
    report.map_or(Ok(()), Replacement::commit)?;
    // The process is about to end, and freeing a large graph piece by piece takes a while.
    std::mem::forget(model);
    Ok(summary)
}

fn draft_report(path: &Path, model: &Model, summary: &Summary, output: &Path) -> Result<Replacement, Error> {
    let is_page = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    let report =
        if is_page { model.to_html(&console::file_name(output), Some(summary)) } else { summary.to_json() };
    let mut draft = Replacement::new(path)?;
    draft.write_all(report.as_bytes()).map_err(|error| Error::io(path, "write", error))?;
    Ok(draft)
}
