//! Builds the nodes that stand for one node, and moves the items of its inputs to where it needs them.
//!
//! Every `Node`, `Value` and shape here is of the model for one item. A `Wire` is of the batch.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::items::Items;
use crate::edit::{NodeRef, Patch, Wire};
use crate::ir::{Attributes, Dim, Graph, Node, Op, Value, ValueId};
use crate::options::Batch;

/// For each output slot, the new value and where it has the items.
pub(super) type Results = Vec<(Wire, Items)>;

/// What is known of the nodes so far.
pub(super) struct State {
    /// The number of items, unless only the run tells.
    pub count: Option<i64>,
    /// An input and its axis that has this number.
    counted: (ValueId, usize),
    items: FxHashMap<ValueId, Items>,
}

impl State {
    pub fn new(batch: &Batch, inputs: &[(Value, usize)]) -> Self {
        State {
            count: if let Batch::Fixed(count) = *batch { Some(count.into()) } else { None },
            counted: (inputs[0].0.id(), inputs[0].1),
            items: inputs.iter().map(|&(input, axis)| (input.id(), Items::Along(axis))).collect(),
        }
    }

    pub fn items(&self, value: Value) -> Items {
        self.items.get(&value.id()).copied().unwrap_or(Items::Shared)
    }

    pub fn is_batched(&self, value: Value) -> bool {
        self.items(value) != Items::Shared
    }

    pub fn set(&mut self, value: Value, items: Items) {
        self.items.insert(value.id(), items);
    }
}

pub(super) struct Builder<'a> {
    pub patch: Patch,
    pub state: &'a State,
    replaced: Option<Node<'a>>,
}

impl<'a> Builder<'a> {
    pub fn in_graph(graph: Graph, state: &'a State) -> Self {
        Builder { patch: Patch::new(graph), state, replaced: None }
    }

    pub fn replacing(node: Node<'a>, state: &'a State) -> Self {
        Builder { patch: Patch::replacing(node), state, replaced: Some(node) }
    }

    pub fn node(&self) -> Node<'a> {
        self.replaced.expect("only the builder of a node is asked for it")
    }

    /// The node's outputs stay the same values, so that their readers need no change.
    pub fn giving(mut self, results: &Results) -> Patch {
        let node = self.node();
        for (output, &(mut wire, _)) in node.outputs().zip(results) {
            if node.inputs().flatten().any(|input| wire == input.into()) {
                wire = self.op(Op::Identity, [wire]);
            }
            output.into_iter().for_each(|output| self.patch.write(wire, output));
        }
        self.patch
    }

    pub fn op(&mut self, op: Op, inputs: impl IntoIterator<Item = Wire>) -> Wire {
        self.patch.add(op, inputs, Attributes::default())
    }

    /// The node again, with each input's items where `place` wants them.
    pub fn rebuild(&mut self, place: impl Fn(usize, Value) -> Items) -> Option<NodeRef> {
        let inputs = self.inputs(place)?;
        Some(self.patch.rebuild(self.node(), inputs))
    }

    pub fn inputs(&mut self, place: impl Fn(usize, Value) -> Items) -> Option<Vec<Option<Wire>>> {
        let node = self.node();
        let read = |(slot, input): (usize, Option<Value>)| match input {
            Some(input) => self.read(input, place(slot, input)).map(Some),
            None => Some(None),
        };
        node.inputs().enumerate().map(read).collect()
    }

    /// The outputs of a rebuilt node, all with the items in one place.
    pub fn all_outputs(&self, node: NodeRef, items: Items) -> Results {
        (0..self.node().outputs().len()).map(|slot| (node.output(slot), items)).collect()
    }

    /// The value with its items in this place. A shared value is repeated for each.
    pub fn read(&mut self, value: Value, wanted: Items) -> Option<Wire> {
        match (self.state.items(value), wanted) {
            (own, wanted) if own == wanted => Some(value.into()),
            (_, Items::Shared) => None,
            (own, wanted) => self.moved(value.into(), value.shape()?, own, wanted),
        }
    }

    /// The value stacked, with axes of size 1 before its own until an item has this rank.
    pub fn stacked_at_rank(&mut self, value: Value, rank: usize) -> Option<Wire> {
        let added: Vec<usize> = (1..=rank.checked_sub(value.rank()?)?).collect();
        let stacked = self.read(value, Items::Stacked)?;
        Some(if added.is_empty() { stacked } else { self.patch.unsqueeze(stacked, &added) })
    }

    /// `shape` is that of one item.
    pub fn moved(&mut self, data: Wire, shape: &[Dim], from: Items, to: Items) -> Option<Wire> {
        let rank = shape.len();
        Some(match (from, to) {
            (Items::Stacked, Items::Stacked) | (Items::Shared, Items::Shared) => data,
            (Items::Along(from), Items::Along(to)) if from == to => data,
            (_, Items::Shared) => return None,
            (_, Items::Along(axis)) if axis >= rank => return None,
            (Items::Shared, Items::Along(axis)) if shape[axis] == 1 => self.repeated(data, rank, axis),
            (Items::Shared, Items::Stacked) => self.repeated(data, rank + 1, 0),
            (Items::Along(from), Items::Along(to)) if shape[from] == 1 && shape[to] == 1 => {
                let mut order: Vec<usize> = (0..rank).collect();
                order.swap(from, to);
                self.patch.transpose(data, &order)
            }
            // A `Reshape` would take the 0 for an order to copy a size.
            (Items::Along(axis), Items::Stacked) | (Items::Stacked, Items::Along(axis))
                if shape[axis] != 1 && shape.contains(&0.into()) =>
            {
                return None;
            }
            (Items::Along(axis), Items::Stacked) => {
                let parted = self.parted(data, shape, axis);
                self.with_axis_moved(parted, rank + 1, axis, 0)
            }
            (Items::Stacked, Items::Along(axis)) => {
                let beside = self.with_axis_moved(data, rank + 1, 0, axis);
                self.merged(beside, shape, axis)
            }
            (_, Items::Along(_)) => {
                let stacked = self.moved(data, shape, from, Items::Stacked)?;
                self.moved(stacked, shape, Items::Stacked, to)?
            }
        })
    }

    pub fn with_axis_moved(&mut self, data: Wire, rank: usize, from: usize, to: usize) -> Wire {
        let mut order: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.patch.transpose(data, &order)
    }

    fn repeated(&mut self, data: Wire, rank: usize, axis: usize) -> Wire {
        let target = self.count_among_ones(rank, axis);
        self.op(Op::Expand, [data, target])
    }

    /// `[.., N*s, ..]` as `[.., N, s, ..]`.
    fn parted(&mut self, data: Wire, shape: &[Dim], axis: usize) -> Wire {
        let sizes = match shape[axis].known() {
            Some(1) => return self.patch.unsqueeze(data, &[axis + 1]),
            Some(size @ 2..) => vec![self.patch.add_ints([self.state.count.unwrap_or(-1), size])],
            _ => vec![self.count(), self.patch.add_ints([-1])],
        };
        self.reshaped_at(data, shape, axis, sizes, axis + 1)
    }

    /// `[.., N, s, ..]` as `[.., N*s, ..]`.
    fn merged(&mut self, data: Wire, shape: &[Dim], axis: usize) -> Wire {
        if shape[axis] == 1 {
            return self.patch.squeeze(data, &[axis + 1]);
        }
        let rest = self.patch.add_ints([-1]);
        self.reshaped_at(data, shape, axis, vec![rest], axis + 2)
    }

    /// Puts `sizes` in the place of an item's `axis`. In `data`, the axes after that start at `later`.
    fn reshaped_at(
        &mut self,
        data: Wire,
        shape: &[Dim],
        axis: usize,
        sizes: Vec<Wire>,
        later: usize,
    ) -> Wire {
        // A 0 copies the size.
        let before: Vec<i64> = shape[..axis].iter().map(|size| size.known().unwrap_or(0)).collect();
        let after = &shape[axis + 1..];
        let after = match after.iter().map(Dim::known).collect::<Option<Vec<i64>>>() {
            Some(known) => self.patch.add_ints(known),
            None => self.sizes(data, later..later + after.len()),
        };
        let parts = [vec![self.patch.add_ints(before)], sizes, vec![after]].concat();
        let target = self.patch.concat(parts, 0);
        self.op(Op::Reshape, [data, target])
    }

    /// The sizes of these axes, as a vector.
    pub fn sizes(&mut self, data: Wire, axes: Range<usize>) -> Wire {
        let shape = self.op(Op::Shape, [data]);
        let axes = self.patch.add_ints(Vec::from_iter(axes.map(|axis| axis as i64)));
        self.op(Op::Gather, [shape, axes])
    }

    /// The number of items, as a vector of one.
    pub fn count(&mut self) -> Wire {
        let (input, axis) = self.state.counted;
        match self.state.count {
            Some(count) => self.patch.add_ints([count]),
            None => self.sizes(input.into(), axis..axis + 1),
        }
    }

    /// `[1, N, 1]` for axis 1 of 3.
    pub fn count_among_ones(&mut self, rank: usize, axis: usize) -> Wire {
        let (before, after) =
            (self.patch.add_ints(vec![1; axis]), self.patch.add_ints(vec![1; rank - axis - 1]));
        let count = self.count();
        self.patch.concat([before, count, after], 0)
    }
}
