//! Lays a graph and its control flow out in one line of moments, and finds when each value is live.
//!
//! The branches of an `If` follow each other, so they share memory. A loop's body appears once.

use crate::analysis::storage::{Control, Storage};
use crate::ir::{Graph, Node, Op, Type, Value};

/// A slot of the storage holds its value during the moments `first..=last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Life {
    pub slot: usize,
    pub first: u32,
    pub last: u32,
}

pub(super) struct Timeline {
    /// One for each slot, then one more for each output of an `If`: the end of its first branch.
    pub lives: Vec<Life>,
    /// The last moment of each node of the order. The inputs are in place at moment 0.
    pub ends: Vec<u32>,
}

struct Walk<'a> {
    storage: &'a Storage,
    lives: Vec<Life>,
    now: u32,
}

impl Timeline {
    pub fn new<'m>(graph: Graph<'m>, order: &[Node<'m>], storage: &Storage) -> Self {
        let lives = (0..storage.slots.len()).map(|slot| Life { slot, first: 0, last: 0 }).collect();
        let mut walk = Walk { storage, lives, now: 0 };
        let visit = |&node: &Node| {
            walk.visit(node);
            walk.now
        };
        let ends = order.iter().map(visit).collect();
        walk.read(graph.outputs());
        Timeline { lives: walk.lives, ends }
    }
}

impl Walk<'_> {
    fn read<'m>(&mut self, values: impl IntoIterator<Item = Value<'m>>) {
        for slot in values.into_iter().filter_map(|value| self.storage.slot_number(value)) {
            self.lives[slot].last = self.now;
        }
    }

    fn write<'m>(&mut self, values: impl IntoIterator<Item = Value<'m>>) {
        for slot in values.into_iter().filter_map(|value| self.storage.slot_number(value)) {
            self.lives[slot] = Life { slot, first: self.now, last: self.now };
        }
    }

    fn visit(&mut self, node: Node) {
        self.now += 1;
        match Control::of(node) {
            Some(Control::If(branches)) => self.visit_if(node, branches),
            Some(Control::Loop { body, carried }) => self.visit_loop(node, body, carried),
            None => {
                self.write(node.outputs().flatten());
                if let Some(slot) = self.storage.scratch_number(node) {
                    self.lives[slot] = Life { slot, first: self.now, last: self.now };
                }
                if self.storage.is_view(node) && node.op() != Op::Concat {
                    self.visit_view(node);
                } else if !matches!(node.op(), Op::Shape | Op::Size) {
                    self.read(node.reads());
                }
            }
        }
    }

    /// A view of a part needs only that part, but from the moment that the whole was written.
    fn visit_view(&mut self, node: Node) {
        // The other operands give the view its shape, which an executor may have to compute.
        self.read(node.inputs().skip(1).flatten());
        let Some(whole) = node.input(0).and_then(|whole| self.storage.slot_number(whole)) else { return };
        for part in node.outputs().flatten().filter_map(|part| self.storage.slot_number(part)) {
            let range = |slot: usize| (self.storage.slots[slot].offset, self.storage.slots[slot].bytes);
            if range(part) == range(whole) {
                self.lives[whole].last = self.now;
            } else {
                self.lives[part].first = self.lives[whole].first;
            }
        }
    }

    fn visit_if(&mut self, node: Node, branches: [Graph; 2]) {
        self.read(node.inputs().flatten());
        for (number, branch) in branches.into_iter().enumerate() {
            branch.nodes().for_each(|inner| self.visit(inner));
            self.now += 1;
            let fills =
                branch.outputs().filter_map(Value::producer).filter(|&fill| self.storage.is_zero_fill(fill));
            self.read(fills.filter_map(|fill| fill.input(0)).chain(branch.outputs()));
            self.write(node.outputs().flatten());
            if number == 0 {
                for slot in node.outputs().flatten().filter_map(|output| self.storage.slot_number(output)) {
                    self.lives.push(self.lives[slot]);
                }
            }
        }
        self.read(node.captures());
    }

    fn visit_loop(&mut self, node: Node, body: Graph, carried: usize) {
        // A carried sequence grows from trip to trip, as a scan output does.
        let (sequences, finals): (Vec<Value>, Vec<Value>) =
            node.outputs().take(carried).flatten().partition(|value| matches!(value.ty(), Type::Sequence(_)));
        let scans = || node.outputs().skip(carried).flatten().chain(sequences.iter().copied());
        self.read(node.inputs().flatten());
        self.now += 1;
        self.write(body.inputs().chain(scans()));
        body.nodes().for_each(|inner| self.visit(inner));
        self.read(body.outputs().chain(node.captures()));
        self.now += 1;
        self.read(scans());
        self.write(finals);
    }
}
