//! Which values share an allocation, and where in it each one lies.
//!
//! It covers a graph and the branches and loop bodies inside it. An alias that cannot be honoured (its
//! offset is not fixed, a side has no size or is on another device) leaves the output a place of its own.

mod build;
mod control;
mod groups;

use rustc_hash::{FxHashMap, FxHashSet};

use control::is_zeros;
pub(crate) use control::{Control, Exit};

use super::sizes::Sizes;
use crate::ir::{Alias, Graph, GraphId, Node, NodeId, Value, ValueId};

/// A value's bytes within an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub value: ValueId,
    /// An index into [`Storage::allocations`].
    pub allocation: usize,
    pub offset: u64,
    pub bytes: u64,
    /// Whether it is not the value, but what its producer holds while it runs.
    pub is_scratch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub device: u32,
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Storage {
    pub slots: Vec<Slot>,
    pub allocations: Vec<Allocation>,
    slot_numbers: FxHashMap<ValueId, usize>,
    scratch_numbers: FxHashMap<NodeId, usize>,
    unplanned: FxHashSet<ValueId>,
    views: FxHashSet<NodeId>,
    zero_fills: FxHashSet<NodeId>,
    exits: FxHashMap<GraphId, Vec<Exit>>,
}

impl Storage {
    /// It does not depend on the order of the nodes, so one storage serves for many orders.
    pub fn of(graph: Graph, alias_of: &dyn Fn(Node) -> Option<Alias>, sizes: &Sizes) -> Self {
        build::build(graph, alias_of, sizes)
    }

    /// `None` for weights, values of the graphs around, views of those, and values without a size.
    pub fn slot(&self, value: Value) -> Option<Slot> {
        Some(self.slots[self.slot_number(value)?])
    }

    /// An index into [`Storage::slots`].
    pub fn slot_number(&self, value: Value) -> Option<usize> {
        self.slot_numbers.get(&value.id()).copied()
    }

    /// The same for the node's scratch memory, if that counts.
    pub fn scratch_number(&self, node: Node) -> Option<usize> {
        self.scratch_numbers.get(&node.id()).copied()
    }

    /// Whether the value needs memory, but has no size.
    pub fn is_unplanned(&self, value: Value) -> bool {
        self.unplanned.contains(&value.id())
    }

    /// Whether the node is a view that moves nothing.
    pub fn is_view(&self, node: Node) -> bool {
        self.views.contains(&node.id())
    }

    /// Whether the node never runs, because [`Exit::Zero`] stands for it.
    pub fn is_zero_fill(&self, node: Node) -> bool {
        self.zero_fills.contains(&node.id())
    }

    /// How each result of a branch gets to its `If`'s output.
    pub fn exits(&self, branch: Graph) -> &[Exit] {
        self.exits.get(&branch.id()).map_or(&[], Vec::as_slice)
    }
}
