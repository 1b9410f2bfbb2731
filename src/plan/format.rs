//! A plan as data, and its JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::block::{Block, Step};
use crate::error::{Error, Location, Result};
use crate::files::{self, Replacement};
use crate::ir::Text;

const FORMAT: u64 = 1;
/// Each subgraph adds three levels of JSON, and no model nests this deep.
const MOST_JSON_DEPTH: usize = 256;

/// Where every value of a model lies, and the steps that run it. [`Model::plan`](crate::Model::plan) makes one.
///
/// However a plan was read, [`Plan::check`] tells whether it suits a model, and
/// [`Model::run`](crate::Model::run) checks it first.
///
/// ```
/// use onnxprep::{Model, Step};
///
/// let model = Model::load("models/schedule.onnx")?;
/// let (plan, nodes) = (model.plan()?, Vec::from_iter(model.main().nodes()));
/// for step in plan.main().steps() {
///     let Step::Compute { node, .. } = *step else { continue };
///     let output = nodes[node].output(0).unwrap().name().to_string();
///     let place = plan.main().place(&output).unwrap();
///     assert!(place.offset + place.bytes <= plan.arenas()[0].bytes);
/// }
/// # Ok::<(), onnxprep::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Absent where an earlier release's `Serialize` wrote the plan.
    #[serde(default)]
    pub(super) format: Format,
    pub(super) alignment: u64,
    /// The fingerprint of the graph that the plan is for.
    pub(super) graph: String,
    /// The shapes that the plan assumes.
    pub(super) inputs: IndexMap<String, Vec<InputDim>>,
    pub(super) max_dims: BTreeMap<String, u64>,
    pub(super) arenas: Vec<Arena>,
    #[serde(flatten)]
    pub(super) main: Block,
}

/// The number of the format. No other can be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub(super) struct Format;

impl From<Format> for u64 {
    fn from(_: Format) -> u64 {
        FORMAT
    }
}

impl TryFrom<u64> for Format {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        match number {
            FORMAT => Ok(Format),
            _ => Err(format!("the plan has format {number}, and this release reads {FORMAT}")),
        }
    }
}

/// The memory of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Arena {
    /// The device's number.
    pub device: u32,
    /// The size to allocate.
    pub bytes: u64,
    /// The most that is live at once, which no layout can go below.
    pub live_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum InputDim {
    Fixed(u64),
    Named(String),
    Open,
}

/// How a plan spells a name. JSON cannot hold one that is not UTF-8, so that is escaped.
pub(super) fn spelling(name: &Text) -> String {
    let bytes = name.as_bytes();
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), str::to_owned)
}

impl Plan {
    /// The arenas, in order of device.
    pub fn arenas(&self) -> &[Arena] {
        &self.arenas
    }

    /// Each allocation starts at a multiple of this many bytes. A view starts wherever it falls.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The most that each named dimension may be.
    pub fn max_dims(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.max_dims.iter().map(|(name, &bound)| (name.as_str(), bound))
    }

    /// The places and steps of the main graph. Those of subgraphs are in their steps.
    pub fn main(&self) -> &Block {
        &self.main
    }

    /// The names of the values that have no place because their size has no bound, those of subgraphs too.
    pub fn unplanned(&self) -> Vec<&str> {
        let (mut names, mut blocks) = (Vec::new(), vec![&self.main]);
        while let Some(block) = blocks.pop() {
            names.extend(block.unplanned());
            blocks.extend(block.steps.iter().rev().flat_map(Step::blocks));
        }
        names
    }

    /// The plan as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a plan has only strings as keys") + "\n"
    }

    /// Reads what [`Plan::to_json`] of this or an earlier release wrote.
    ///
    /// # Errors
    ///
    /// If the text is no plan, or one of a later format.
    pub fn from_json(text: &str) -> Result<Plan> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let text = text.trim_start_matches('\u{feff}');
        let read = || {
            // Another format may differ in any way, so its number is read first.
            let version: Version = parse(text).map_err(|fault| format!("this is no plan ({fault})"))?;
            Format::try_from(version.format)?;
            parse(text).map_err(|fault| format!("the plan is malformed ({fault})"))
        };
        read().map_err(|cause| {
            Error::invalid(Location::NOWHERE, format!("{cause}; make one with `onnxprep plan`"))
        })
    }

    /// Reads a plan from a JSON file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or as for [`Plan::from_json`].
    pub fn load(path: impl AsRef<Path>) -> Result<Plan> {
        let path = path.as_ref();
        Plan::from_json(&files::read_text(path)?).map_err(|error| error.in_file(path))
    }

    /// Writes the plan as JSON.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. It is then as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut file = Replacement::new(path.as_ref())?;
        let written = serde_json::to_writer_pretty(&mut file, self).map_err(io::Error::from);
        written
            .and_then(|()| file.write_all(b"\n"))
            .map_err(|error| Error::io(path.as_ref(), "write", error))?;
        file.commit()
    }
}

/// The parser's own limit on depth is below what deeply nested subgraphs need.
fn parse<T: for<'de> Deserialize<'de>>(text: &str) -> Result<T, String> {
    if depth_of(text) > MOST_JSON_DEPTH {
        return Err("it is nested too deeply".to_owned());
    }
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    T::deserialize(&mut parser)
        .and_then(|value| parser.end().map(|()| value))
        .map_err(|error| error.to_string())
}

fn depth_of(json: &str) -> usize {
    let (mut depth, mut deepest, mut is_quoted, mut bytes) = (0usize, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_quoted = !is_quoted,
            b'{' | b'[' if !is_quoted => depth += 1,
            b'}' | b']' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
