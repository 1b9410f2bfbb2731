//! What onnxprep and its users say about a node or a model, beyond what it computes.

use super::{Bounds, NodeId, Relations};

/// A node's settings, parsed once from its metadata or from PopART's attributes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Annotations {
    pub device: Option<u32>,
    pub stage: Option<i64>,
    /// The phase in which the node runs. Absent means 0.
    pub context: Option<i64>,
    pub priority: Option<f64>,
    /// The passes that must leave the node alone.
    pub exclude: Vec<String>,
}

impl Annotations {
    pub const NONE: &Annotations =
        &Annotations { device: None, stage: None, context: None, priority: None, exclude: Vec::new() };

    pub fn is_empty(&self) -> bool {
        self == Self::NONE
    }

    pub fn context(&self) -> i64 {
        self.context.unwrap_or(0)
    }

    pub fn excludes(&self, pass: &str) -> bool {
        self.exclude.iter().any(|name| name == pass)
    }

    /// The annotations of one node that does the work of two, or the setting that keeps them apart.
    pub fn joined(&self, other: &Annotations) -> Result<Annotations, &'static str> {
        fn agreed<T: PartialEq>(a: Option<T>, b: Option<T>, what: &str) -> Result<Option<T>, &str> {
            if a.is_some() && b.is_some() && a != b { Err(what) } else { Ok(a.or(b)) }
        }
        if self.context() != other.context() {
            return Err("contexts");
        }
        let mut exclude = self.exclude.clone();
        exclude.extend(other.exclude.iter().filter(|pass| !self.excludes(pass)).cloned());
        Ok(Annotations {
            device: agreed(self.device, other.device, "devices")?,
            stage: agreed(self.stage, other.stage, "stages")?,
            context: self.context.or(other.context),
            priority: self.priority.into_iter().chain(other.priority).reduce(f64::max),
            exclude,
        })
    }
}

/// How a node's output shares memory with its input. A `ReluInplace` is a `Relu` with this set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alias {
    /// Output 0 is written over the input of this number.
    Overwrites(u32),
    /// Output 0 is one range of input 0.
    View,
    /// The outputs are consecutive ranges of input 0.
    SplitView,
    /// The inputs are consecutive ranges of output 0.
    ConcatView,
}

/// One end of a constraint that two nodes of a graph run in order. The other node holds the mirror image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OrderEdge {
    pub node: NodeId,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    /// Survives every pass.
    User,
    /// Keeps an alias safe. A later rewrite drops it and derives it afresh.
    Derived,
}

/// What a rewritten model takes for granted, recorded in its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Assumptions {
    pub donate_inputs: bool,
    pub max_dims: Bounds,
    pub relations: Relations,
}
