//! The keywords of the Python functions, as the crate's options.

use std::path::PathBuf;
use std::str::FromStr;

use onnxprep::frontend::RewriteJob;
use onnxprep::{ExternalData, InterfaceOptions, RewriteOptions, SaveOptions, ShapeOptions};
use pyo3::prelude::*;

use crate::raise;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Shapes {
    dims: Vec<(String, u64)>,
    relations: Vec<(String, String)>,
    input_shapes: Vec<(String, Vec<u64>)>,
    /// Shapes as the command takes them.
    written_shapes: Vec<String>,
    max_dims: Vec<(String, u64)>,
}

/// Each setting is text, as the command takes it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Interface {
    batch: Option<String>,
    rename: Vec<(String, String)>,
    input_types: Vec<(String, String)>,
    output_types: Vec<(String, String)>,
    input_layouts: Vec<(String, String)>,
    output_layouts: Vec<(String, String)>,
    reverse_channels: Vec<String>,
    normalize: Vec<(String, String)>,
    slices: Vec<String>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Rewriting {
    passes: Option<Vec<String>>,
    skip: Vec<String>,
    standard: bool,
    keep: Vec<String>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    input_values: Vec<(String, String)>,
    inline_functions: bool,
    fold_limit: Option<String>,
    opset: Option<u32>,
    avoid: Vec<String>,
    shapes: Shapes,
    interface: Interface,
    precision: Option<String>,
    samples: Vec<PathBuf>,
    weights: Option<String>,
    donate_inputs: bool,
    freeze_initializers: bool,
    placement: Vec<(String, u32)>,
    placement_file: Option<PathBuf>,
    devices: Option<u32>,
    device_memory: Option<String>,
    pipeline: bool,
    memory_budget: Option<String>,
    tiles: Option<String>,
    explain: bool,
    check: bool,
    runtime_library: Option<PathBuf>,
    target: Option<PathBuf>,
    report: Option<PathBuf>,
    external_data: String,
}

impl Shapes {
    pub fn into_options(self) -> Result<ShapeOptions, onnxprep::Error> {
        let mut options = ShapeOptions::default();
        (options.dims, options.input_shapes, options.max_dims) =
            (self.dims, self.input_shapes, self.max_dims);
        options.relations = self.relations;
        self.written_shapes.iter().try_for_each(|text| options.add_input_shapes(text))?;
        Ok(options)
    }
}

impl Interface {
    fn into_options(self) -> Result<InterfaceOptions, onnxprep::Error> {
        let mut options = InterfaceOptions::default();
        options.batch = self.batch.map(|text| text.parse()).transpose()?;
        options.renames = self.rename;
        options.input_types = parsed(self.input_types)?;
        options.output_types = parsed(self.output_types)?;
        options.input_layouts = parsed(self.input_layouts)?;
        options.output_layouts = parsed(self.output_layouts)?;
        options.reverse_channels = self.reverse_channels;
        options.normalize = parsed(self.normalize)?;
        options.slices = self.slices;
        Ok(options)
    }
}

fn parsed<T: FromStr>(settings: Vec<(String, String)>) -> Result<Vec<(String, T)>, T::Err> {
    settings.into_iter().map(|(name, text)| Ok((name, text.parse()?))).collect()
}

impl Rewriting {
    pub fn into_options(self) -> PyResult<(RewriteOptions, RewriteJob)> {
        let size = |text: String| match text.parse::<bytesize::ByteSize>() {
            Ok(size) => Ok(size.as_u64()),
            Err(_) => Err(raise(format!("{text:?} is no size; write it like 8GiB"))),
        };
        let mut options = RewriteOptions::default();
        options.passes = self.passes;
        options.skip = self.skip;
        options.standard = self.standard;
        options.keep = self.keep;
        options.inputs = self.inputs;
        options.outputs = self.outputs;
        options.input_values = self.input_values;
        options.inline_functions = self.inline_functions;
        options.fold_limit = self.fold_limit.map(size).transpose()?;
        options.opset = self.opset;
        options.avoid = self.avoid;
        options.shapes = self.shapes.into_options().map_err(raise)?;
        options.interface = self.interface.into_options().map_err(raise)?;
        options.precision = self.precision.map(|text| text.parse()).transpose().map_err(raise)?;
        options.samples = self.samples;
        options.weights = self.weights.map(|text| text.parse()).transpose().map_err(raise)?;
        options.donate_inputs = self.donate_inputs;
        options.freeze_initializers = self.freeze_initializers;
        options.placement = self.placement;
        options.devices = self.devices;
        options.device_memory = self.device_memory.map(size).transpose()?;
        options.pipeline = self.pipeline;
        options.memory_budget = self.memory_budget.map(|text| text.parse()).transpose().map_err(raise)?;
        options.tiles = self.tiles.map(|text| text.parse()).transpose().map_err(raise)?;
        options.explain = self.explain;
        options.check = self.check;
        options.runtime_library = self.runtime_library;
        let job = RewriteJob {
            input: None,
            placement: self.placement_file,
            output: self.target,
            report: self.report,
            saving: saving(&self.external_data)?,
        };
        Ok((options, job))
    }
}

fn saving(external_data: &str) -> PyResult<SaveOptions> {
    let mut options = SaveOptions::default();
    options.external_data = match external_data {
        "keep" => ExternalData::Keep,
        "always" => ExternalData::Always,
        "never" => ExternalData::Never,
        other => {
            return Err(raise(format!("external_data is \"keep\", \"always\" or \"never\", not {other:?}")));
        }
    };
    Ok(options)
}
