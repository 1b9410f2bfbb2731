//! The places and the steps of one graph of a plan.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

/// The values and steps of one graph: the main graph, a branch of an `If`, or the body of a `Loop`.
///
/// A name that the graph does not define belongs to the nearest block around it. In a name that is not UTF-8,
/// bytes are escaped as `\xff`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub(super) values: IndexMap<String, Place, FxBuildHasher>,
    #[serde(default)]
    pub(super) unplanned: Vec<String>,
    pub(super) steps: Vec<Step>,
}

impl Block {
    /// Each value of the graph that lies in an arena. Weights and views of them do not.
    pub fn places(&self) -> impl ExactSizeIterator<Item = (&str, Place)> {
        self.values.iter().map(|(name, &place)| (name.as_str(), place))
    }

    /// Where the graph's value of this name lies, if it is in an arena.
    pub fn place(&self, name: &str) -> Option<Place> {
        self.values.get(name).copied()
    }

    /// The graph's values whose size has no bound. The executor allocates them.
    pub fn unplanned(&self) -> impl ExactSizeIterator<Item = &str> {
        self.unplanned.iter().map(String::as_str)
    }

    /// The steps, which run one after another.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

/// A range of an arena. A tensor lies at its start, packed and in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// The device of the arena.
    pub device: u32,
    /// The bytes from the start of the arena.
    pub offset: u64,
    /// The most that the value takes.
    pub bytes: u64,
}

impl Place {
    pub(crate) fn end(self) -> u64 {
        self.offset.saturating_add(self.bytes)
    }

    pub(crate) fn overlaps(self, other: Place) -> bool {
        self.device == other.device && self.offset.max(other.offset) < self.end().min(other.end())
    }
}

/// One thing that an executor does. A `node` is an index into [`Graph::nodes`](crate::Graph::nodes) of the
/// block's graph.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Step {
    /// Run a node.
    #[non_exhaustive]
    Compute {
        /// The node.
        node: usize,
    },
    /// Read the condition of an `If`, and run one of its branches.
    #[non_exhaustive]
    If {
        /// The `If`.
        node: usize,
        /// The branch for true.
        then: Box<Block>,
        /// The branch for false.
        r#else: Box<Block>,
    },
    /// Run the body of a `Loop` once for each iteration, and move the carried values in and out of it.
    #[non_exhaustive]
    Loop {
        /// The `Loop`.
        node: usize,
        /// Its body.
        body: Box<Block>,
    },
    /// Copy a branch's result to an output of its `If`.
    #[non_exhaustive]
    Copy {
        /// The result.
        from: String,
        /// The output, which is in the block around.
        to: String,
    },
    /// Fill an output of the branch's `If` with zeros.
    #[non_exhaustive]
    Zero {
        /// The output, which is in the block around.
        to: String,
    },
}

impl Step {
    /// The blocks inside the step.
    pub(super) fn blocks(&self) -> Vec<&Block> {
        match self {
            Step::If { then, r#else, .. } => vec![then, r#else],
            Step::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }
}
