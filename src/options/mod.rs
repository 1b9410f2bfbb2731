//! The options of a rewrite. Each struct starts from `default()`, and has public fields to set.

mod input_shape;
mod interface;
mod output_slice;
mod precision;
mod weights;

use std::path::PathBuf;
use std::str::FromStr;

pub(crate) use input_shape::{InputShape, Size};
pub use interface::{Batch, InterfaceOptions, Layout, Normalization};
pub(crate) use output_slice::{Index, OutputSlice};
pub use precision::Precision;
pub use weights::WeightType;

use crate::error::{Error, Location};

/// Sizes for a model's symbolic dimensions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShapeOptions {
    /// Fixes named dimensions.
    pub dims: Vec<(String, u64)>,
    /// Says what named dimensions are in terms of others: `("total", "past+sequence")`. An expression has
    /// `+`, `-`, `*`, names and whole numbers.
    pub relations: Vec<(String, String)>,
    /// Fixes the whole shape of inputs.
    pub input_shapes: Vec<(String, Vec<u64>)>,
    /// Bounds named dimensions. The model stays dynamic, and memory is planned for the bound.
    pub max_dims: Vec<(String, u64)>,
    /// What [`ShapeOptions::add_input_shapes`] has read.
    pub(crate) written_shapes: Vec<InputShape>,
}

impl ShapeOptions {
    /// Adds the shapes of inputs as the command takes them: `x:1,3,224,224`, `x=[-1, 3]`, `a:1x3,b:1x4`.
    /// A size of `-1` is open, and a model with one input needs no name. A rewrite can also change or free a
    /// fixed size, and name an axis: `x:1,3,height,width`.
    ///
    /// # Errors
    ///
    /// If the text is no such shape.
    pub fn add_input_shapes(&mut self, text: &str) -> Result<(), Error> {
        let shapes = InputShape::parse_all(text).map_err(|cause| Error::invalid(Location::NOWHERE, cause))?;
        self.written_shapes.extend(shapes);
        Ok(())
    }

    /// The shapes of inputs, however they were given.
    pub(crate) fn all_input_shapes(&self) -> impl Iterator<Item = InputShape> {
        let whole = self.input_shapes.iter().map(|(name, sizes)| InputShape {
            input: Some(name.clone()),
            sizes: sizes.iter().copied().map(Size::Fixed).collect(),
        });
        whole.chain(self.written_shapes.iter().cloned())
    }

    pub(crate) fn fixes_sizes(&self) -> bool {
        !self.dims.is_empty() || !self.relations.is_empty() || self.all_input_shapes().next().is_some()
    }
}

/// What [`Model::rewrite`](crate::Model::rewrite) does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RewriteOptions {
    /// Runs only these passes, in pipeline order. `None` runs all.
    pub passes: Option<Vec<String>>,
    /// Leaves these passes out, or single rules of them such as `fuse/gelu`.
    pub skip: Vec<String>,
    /// Writes no `onnxprep` operators: no aliases, copies or derived constraints.
    pub standard: bool,
    /// Values that become outputs, with their names and contents intact.
    pub keep: Vec<String>,
    /// Values of the main graph at which the result starts. Its other inputs stay if they are still needed.
    pub inputs: Vec<String>,
    /// Values of the main graph at which the result ends, in place of its outputs. What they do not need
    /// goes, inputs included.
    pub outputs: Vec<String>,
    /// Inputs that become constants. Each has one element, such as `16000` or `true`, or all of them with
    /// commas between.
    pub input_values: Vec<(String, String)>,
    /// Replaces each call of a local function by the function's body.
    pub inline_functions: bool,
    /// The most bytes that `fold` makes of smaller weights. The default is 1 MiB.
    pub fold_limit: Option<u64>,
    /// The opset of the result, from 7 to the newest. An operator that it lacks is expanded.
    pub opset: Option<u32>,
    /// Operators that the result must not have, such as `Gelu`. They are expanded, and no pass makes one.
    pub avoid: Vec<String>,
    /// Sizes and bounds of symbolic dimensions.
    pub shapes: ShapeOptions,
    /// The batch, names, types and layouts of inputs and outputs.
    pub interface: InterfaceOptions,
    /// Stores weights and computes in 16 bits, where that is safe. Inputs and outputs keep their types.
    pub precision: Option<Precision>,
    /// Real inputs, as files for [`Tensors::load`](crate::Tensors::load). `precision` keeps in float32 what
    /// overflows on them, and `check` uses them. They need ONNX Runtime.
    pub samples: Vec<PathBuf>,
    /// Stores large weights in this type, and raises the opset if that needs it. Arithmetic keeps its type.
    pub weights: Option<WeightType>,
    /// The caller gives up its input buffers, so they may be overwritten.
    pub donate_inputs: bool,
    /// Initializers that are listed as inputs become constants.
    pub freeze_initializers: bool,
    /// Node-name globs and their devices. The first match wins.
    pub placement: Vec<(String, u32)>,
    /// Spreads the unplaced nodes over this many devices.
    pub devices: Option<u32>,
    /// The bytes of weights and arena that each device can hold.
    pub device_memory: Option<u64>,
    /// Stages run concurrently, so copies are not merged.
    pub pipeline: bool,
    /// Splits work until each arena fits.
    pub memory_budget: Option<MemoryBudget>,
    /// How a memory budget's pieces are written. `None` unrolls fixed sizes, and otherwise takes whichever serves.
    pub tiles: Option<Tiles>,
    /// Records each rewrite made or refused in the summary's remarks.
    pub explain: bool,
    /// [Verifies](crate::Model::verify) the result on `samples` or seeded inputs, with ONNX Runtime.
    pub check: bool,
    /// For `check`, as [`RunOptions::runtime_library`](crate::RunOptions::runtime_library).
    pub runtime_library: Option<PathBuf>,
}

impl RewriteOptions {
    /// Whether the options choose this pass.
    pub(crate) fn runs(&self, pass: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == pass);
        self.passes.as_deref().is_none_or(is_in) && !is_in(&self.skip)
    }

    /// Whether they leave in this rule of a chosen pass.
    pub(crate) fn runs_rule(&self, pass: &str, rule: &str) -> bool {
        !self.skip.iter().any(|name| name.split_once('/') == Some((pass, rule)))
    }
}

/// How the pieces of split work are written. It parses from `loop`, `even-loop` or `unrolled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tiles {
    /// As the trips of a standard `Loop`.
    Loop,
    /// The same, with pieces of one size and no sequences.
    EvenLoop,
    /// As copies of the nodes.
    Unrolled,
}

impl FromStr for Tiles {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
            "loop" => Ok(Tiles::Loop),
            "even-loop" => Ok(Tiles::EvenLoop),
            "unrolled" => Ok(Tiles::Unrolled),
            _ => {
                let cause = format!("{text:?} is no way to write tiles; write loop, even-loop or unrolled");
                Err(Error::invalid(Location::NOWHERE, cause))
            }
        }
    }
}

/// How large an arena may be. It parses from `64MiB`, `50%` or `min`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MemoryBudget {
    /// At most this many bytes.
    Bytes(u64),
    /// At most this percentage of the arena that the same rewrite gives without a budget.
    Percent(f64),
    /// As small as 10% more arithmetic allows.
    Min,
}

impl FromStr for MemoryBudget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let budget = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|&share: &f64| share > 0.0 && share.is_finite())
                .map(Self::Percent),
            None if text.trim().eq_ignore_ascii_case("min") => Some(Self::Min),
            None => text.trim().parse::<bytesize::ByteSize>().ok().map(|size| Self::Bytes(size.as_u64())),
        };
        budget.ok_or_else(|| {
            Error::invalid(
                Location::NOWHERE,
                format!("{text:?} is no memory budget; write it like 64MiB, 50% or min"),
            )
        })
    }
}
