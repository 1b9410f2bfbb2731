//! Local rewrite rules, and the one worklist on which the rules of all passes run.

pub(super) mod formulas;
pub(super) mod moves;
pub(super) mod neighbours;
pub(super) mod pattern;
mod site;
mod worklist;

pub(super) use site::Site;
pub(super) use worklist::{apply, run};

use super::context::Log;
use crate::edit::{Editor, Patch};
use crate::ir::{GraphId, NodeId, Op};

pub(crate) struct Rule {
    pub name: &'static str,
    /// One line for the manual.
    pub summary: &'static str,
    pub action: Action,
}

/// An action at a node lists the operators that it looks at, or none if it looks at all.
pub(crate) enum Action {
    /// Proposes a patch that gives the same bits.
    Exact(&'static [Op], fn(&Site) -> Option<Patch>),
    /// Proposes a patch that may round floats otherwise. The editor refuses it where that would matter.
    Rounds(&'static [Op], fn(&Site) -> Option<Patch>),
    /// Edits at a node in a way that a patch cannot express.
    Edit(&'static [Op], fn(&mut Editor, NodeId) -> Option<Edited>),
    /// Looks at a whole graph after each sweep of it, and logs what it does.
    Graph(fn(&mut Editor, GraphId, &mut Log)),
}

/// The nodes to visit next, in the graph's order, or the reason for a refusal.
pub(crate) type Edited = Result<Vec<NodeId>, String>;

/// The most that a rule may add to the file by copying a weight that something else still reads.
pub(super) const MOST_COPIED_BYTES: u64 = 16 << 10;
