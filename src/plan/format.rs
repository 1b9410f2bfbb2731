//! A plan as data, and its JSON.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Location, Result};
use crate::files;
use crate::ir::Text;

pub(super) const FORMAT: u64 = 1;
/// Each subgraph adds three levels of JSON, and no model nests this deep.
const MOST_JSON_DEPTH: usize = 256;

/// Where every value of a model lies, and the steps that run it. [`Model::plan`](crate::Model::plan) makes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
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

/// The values and steps of one graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Block {
    pub values: IndexMap<String, Place, FxBuildHasher>,
    #[serde(default)]
    pub unplanned: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub device: u32,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub(super) enum Step {
    Compute { node: usize },
    If { node: usize, then: Box<Block>, r#else: Box<Block> },
    Loop { node: usize, body: Box<Block> },
    Copy { from: String, to: String },
    Zero { to: String },
}

impl Place {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.bytes)
    }

    pub fn overlaps(self, other: Place) -> bool {
        self.device == other.device && self.offset.max(other.offset) < self.end().min(other.end())
    }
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

    /// The names of the values that have no place because their size has no bound, those of subgraphs too.
    pub fn unplanned(&self) -> Vec<&str> {
        let (mut names, mut blocks) = (Vec::new(), vec![&self.main]);
        while let Some(block) = blocks.pop() {
            names.extend(block.unplanned.iter().map(String::as_str));
            blocks.extend(block.steps.iter().rev().flat_map(Step::blocks));
        }
        names
    }

    /// The plan as JSON.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct File<'a> {
            format: u64,
            #[serde(flatten)]
            plan: &'a Plan,
        }
        let file = File { format: FORMAT, plan: self };
        serde_json::to_string_pretty(&file).expect("a plan has only strings as keys") + "\n"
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
        let cause = match parse::<Version>(text) {
            Ok(Version { format: FORMAT }) => match parse(text) {
                Ok(plan) => return Ok(plan),
                Err(fault) => format!("the plan is malformed ({fault})"),
            },
            Ok(Version { format }) => {
                format!("the plan has format {format}, and this release reads {FORMAT}")
            }
            Err(fault) => format!("this is no plan ({fault})"),
        };
        Err(Error::invalid(Location::NOWHERE, format!("{cause}; make one with `onnxprep plan`")))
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
        files::replace(path.as_ref(), self.to_json().as_bytes())
    }
}

impl Step {
    /// The blocks inside the step.
    fn blocks(&self) -> Vec<&Block> {
        match self {
            Step::If { then, r#else, .. } => vec![then, r#else],
            Step::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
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
