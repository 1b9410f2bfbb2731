//! `onnxprep rewrite`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::console::{self, Progress};
use super::interface_args::InterfaceArgs;
use super::shape_args::ShapeArgs;
use crate::rewrite::RewriteJob;
use crate::{
    Error, ExternalData, MemoryBudget, Model, Precision, RewriteOptions, SaveOptions, Summary, Tiles,
    WeightType,
};

#[derive(clap::Args)]
pub struct Args {
    /// The model to read
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to write the result. It may be IN
    #[arg(value_name = "OUT")]
    output: PathBuf,

    /// Run only these passes, in pipeline order. `none` only reads and writes
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = Trimmed(pass_names()), help_heading = "Simplifying")]
    passes: Option<Vec<String>>,
    /// Run all passes but these. A single rule is written as `--explain` names it, like `fuse/gelu`
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = Trimmed(pass_or_rule), help_heading = "Simplifying")]
    skip: Vec<String>,
    /// Write only standard operators, for runtimes without local functions: no aliases and no copies
    #[arg(long, help_heading = "Simplifying")]
    standard: bool,
    /// Replace each call of a local function by the function's body
    #[arg(long, help_heading = "Simplifying")]
    inline_functions: bool,
    /// Fold no result over this size, unless it replaces as many bytes of weights [default: 1MiB]
    #[arg(long, aliases = ["size-threshold", "no-large-tensor"], value_name = "SIZE", help_heading = "Simplifying")]
    fold_limit: Option<bytesize::ByteSize>,
    /// Turn initializers that are listed as inputs into constants
    #[arg(long, help_heading = "Simplifying")]
    freeze_initializers: bool,

    /// Make a value an output, with its name and contents intact. Repeatable
    #[arg(long, value_name = "VALUE", help_heading = "Taking a part of the model")]
    keep: Vec<String>,
    /// Start the model at these values. Its other inputs stay if they are still needed
    #[arg(long, value_name = "A,B", help_heading = "Taking a part of the model")]
    inputs: Vec<String>,
    /// End the model at these values, and drop all that they do not need
    #[arg(long, value_name = "C,D", help_heading = "Taking a part of the model")]
    outputs: Vec<String>,
    /// Make an input a constant: one element, or all with commas between. Repeatable
    #[arg(long, value_name = "NAME=V", value_parser = named_value, help_heading = "Taking a part of the model")]
    input_value: Vec<(String, String)>,

    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    interface: InterfaceArgs,

    /// Store weights and compute in 16 bits, where that is safe. Inputs and outputs keep their types
    #[arg(long, alias = "dtype", value_name = "float16|bfloat16", help_heading = "Converting")]
    precision: Option<Precision>,
    /// Real inputs: --precision keeps in float32 what overflows on them, and --check uses them. Needs ONNX
    /// Runtime. Repeatable
    #[arg(long, value_name = "IN.npz", help_heading = "Converting")]
    samples: Vec<PathBuf>,
    /// Store large weights in this type. Arithmetic keeps its own, and the opset is raised where it must be
    #[arg(long, value_name = "float16|int8|int4", help_heading = "Converting")]
    weights: Option<WeightType>,
    /// Convert to this opset, up or down. An operator that it lacks is expanded
    #[arg(long, alias = "target-opset", value_name = "N", value_parser = opset, help_heading = "Converting")]
    opset: Option<u32>,
    /// Write none of these operators: they are expanded, and no pass makes one
    #[arg(long, value_name = "OP,OP", value_parser = operators, help_heading = "Converting")]
    avoid: Vec<String>,

    /// The caller gives up its input buffers, so they may be overwritten
    #[arg(long, help_heading = "Memory")]
    donate_inputs: bool,
    /// Split work until each arena fits: a size, a share of the arena without a budget, or the least
    /// within 10% more arithmetic
    #[arg(long, value_name = "SIZE|N%|min", help_heading = "Memory")]
    memory_budget: Option<MemoryBudget>,
    /// Write the pieces as trips of a Loop, as trips of one size, or as copies of the nodes [default:
    /// copies for fixed sizes, and otherwise whichever serves]
    #[arg(long, value_name = "loop|even-loop|unrolled", requires = "memory_budget", help_heading = "Memory")]
    tiles: Option<Tiles>,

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

    /// Where weights go: in one file beside OUT, or inside it. `keep` follows IN, up to 2 GiB
    #[arg(
        long,
        value_name = "keep|always|never",
        default_value = "keep",
        hide_possible_values = true,
        help_heading = "Writing and reporting"
    )]
    external_data: WeightsGo,
    /// Verify the result on --samples or seeded inputs before it replaces OUT. Needs ONNX Runtime
    #[arg(long, help_heading = "Writing and reporting")]
    check: bool,
    /// Write the summary as JSON, or as a page if FILE ends in .html
    #[arg(long, value_name = "FILE", help_heading = "Writing and reporting")]
    report: Option<PathBuf>,
    /// Print each rewrite made, and each refused with its reason
    #[arg(long, help_heading = "Writing and reporting")]
    explain: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WeightsGo {
    Keep,
    Always,
    Never,
}

fn pass_names() -> PossibleValuesParser {
    PossibleValuesParser::new(crate::passes().iter().map(|pass| pass.name).chain(["none"]))
}

fn pass_or_rule(name: &str) -> Result<String, String> {
    crate::passes::require_known(name).map(|()| name.to_owned())
}

fn opset(text: &str) -> Result<u32, String> {
    let number = text.trim().parse().map_err(|_| "write it as a number, like 13")?;
    crate::convert::known_opset(number).map(|_| number)
}

fn operators(list: &str) -> Result<String, String> {
    crate::convert::operators_in(list).map(|_| list.to_owned())
}

/// Takes an item of a list without the spaces around it, and in any letter case.
#[derive(Clone)]
struct Trimmed<P>(P);

impl<P: TypedValueParser> TypedValueParser for Trimmed<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        item: &std::ffi::OsStr,
    ) -> Result<P::Value, clap::Error> {
        self.0.parse_ref(command, arg, item.to_string_lossy().trim().to_lowercase().as_ref())
    }
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("write it like rate=16000")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl Args {
    fn rewrite_options(&self) -> RewriteOptions {
        RewriteOptions {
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
            fold_limit: self.fold_limit.map(|size| size.as_u64()),
            opset: self.opset,
            avoid: self.avoid.clone(),
            shapes: self.shapes.options(),
            interface: self.interface.options(),
            precision: self.precision,
            samples: self.samples.clone(),
            weights: self.weights,
            donate_inputs: self.donate_inputs,
            freeze_initializers: self.freeze_initializers,
            devices: self.devices,
            device_memory: self.device_memory.map(|size| size.as_u64()),
            pipeline: self.pipeline,
            memory_budget: self.memory_budget,
            tiles: self.tiles,
            check: self.check,
            explain: self.explain,
            ..RewriteOptions::default()
        }
    }

    fn job(&self, progress: &Progress) -> RewriteJob {
        RewriteJob {
            input: Some(self.input.clone()),
            placement: self.placement.clone(),
            output: Some(self.output.clone()),
            report: self.report.clone(),
            saving: self.save_options(progress),
        }
    }

    fn save_options(&self, progress: &Progress) -> SaveOptions {
        let external_data = match self.external_data {
            WeightsGo::Keep => ExternalData::Keep,
            WeightsGo::Always => ExternalData::Always,
            WeightsGo::Never => ExternalData::Never,
        };
        SaveOptions { external_data, meter: progress.meter() }
    }
}

pub fn run(args: &Args) -> Result<(), Error> {
    let summary = console::with_progress(|progress| rewrite(args, progress))?;
    let remarks: String =
        summary.remarks.iter().filter(|_| args.explain).map(|remark| format!("{remark}\n")).collect();
    console::print_after_writing(format_args!("{remarks}{summary}"));
    Ok(())
}

fn rewrite(args: &Args, progress: &Progress) -> Result<Summary, Error> {
    let job = args.job(progress);
    progress.step("reading");
    let original = Model::load(&args.input)?;
    progress.step(if args.check { "rewriting and checking" } else { "rewriting" });
    let (model, summary) = job.run(original, args.rewrite_options(), |_| {
        progress.step("writing");
        Ok(())
    })?;
    // The process is about to end, and freeing a large graph piece by piece takes a while.
    std::mem::forget(model);
    Ok(summary)
}
