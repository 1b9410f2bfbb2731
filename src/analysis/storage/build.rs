//! Walks a graph once, and joins the values that aliases and branches put in one allocation.

use rustc_hash::FxHashMap;

use super::groups::Groups;
use super::{Allocation, Control, Exit, Slot, Storage, is_zeros};
use crate::analysis::sizes::Sizes;
use crate::ir::{Alias, Dim, Graph, Node, Op, Value};
use crate::ops::Call;

/// A value, and the byte at which it starts in another.
type Part<'m> = (Value<'m>, u64);

struct Builder<'a> {
    alias_of: &'a dyn Fn(Node) -> Option<Alias>,
    sizes: &'a Sizes,
    storage: Storage,
    /// Its members are numbered as the storage's slots.
    groups: Groups,
    depth: u32,
}

pub(super) fn build(graph: Graph, alias_of: &dyn Fn(Node) -> Option<Alias>, sizes: &Sizes) -> Storage {
    let mut builder =
        Builder { alias_of, sizes, storage: Storage::default(), groups: Groups::default(), depth: 0 };
    builder.add_graph(graph);
    builder.finish()
}

impl Builder<'_> {
    fn add_graph(&mut self, graph: Graph) {
        self.depth += 1;
        graph.inputs().filter(|input| !input.is_weight()).for_each(|input| self.add_value(input));
        for node in graph.nodes() {
            if node.op() != Op::Constant && !self.storage.is_zero_fill(node) {
                self.add_node(node);
            }
        }
        self.depth -= 1;
    }

    fn add_value(&mut self, value: Value) {
        let Some(bytes) = self.sizes.bytes(value) else {
            self.storage.unplanned.insert(value.id());
            return;
        };
        self.storage.slot_numbers.insert(value.id(), self.storage.slots.len());
        self.add_slot(value, bytes, false);
    }

    fn add_scratch(&mut self, node: Node) {
        let bytes = self.sizes.scratch(node);
        if bytes > 0
            && let Some(output) = node.output(0)
        {
            self.storage.scratch_numbers.insert(node.id(), self.storage.slots.len());
            self.add_slot(output, bytes, true);
        }
    }

    fn add_slot(&mut self, value: Value, bytes: u64, is_scratch: bool) {
        self.storage.slots.push(Slot { value: value.id(), allocation: 0, offset: 0, bytes, is_scratch });
        self.groups.push(bytes, self.sizes.placement.value(value), self.depth);
    }

    fn add_node(&mut self, node: Node) {
        let alias = (self.alias_of)(node);
        let view = alias.and_then(|alias| self.view_parts(node, alias));
        let is_outside = |value| self.storage.slot(value).is_none() && !self.storage.is_unplanned(value);
        if alias != Some(Alias::ConcatView) && view.as_ref().is_some_and(|(whole, _)| is_outside(*whole)) {
            self.storage.views.insert(node.id());
            return;
        }
        node.outputs().flatten().for_each(|output| self.add_value(output));
        self.add_scratch(node);
        if let Some((whole, parts)) = view
            && self.join(whole, &parts).is_some()
        {
            self.storage.views.insert(node.id());
        }
        if let Some(Alias::Overwrites(slot)) = alias
            && let Some((target, result)) = node.input(slot as usize).zip(node.output(0))
        {
            self.join(target, &[(result, 0)]);
        }
        match Control::of(node) {
            Some(Control::If(branches)) => {
                branches.into_iter().for_each(|branch| self.add_branch(node, branch))
            }
            Some(Control::Loop { body, .. }) => self.add_graph(body),
            None => {}
        }
    }

    /// The whole and the parts of a view, if every part starts at a fixed byte.
    fn view_parts<'m>(&self, node: Node<'m>, alias: Alias) -> Option<(Value<'m>, Vec<Part<'m>>)> {
        let (whole, parts): (_, Option<Vec<Value>>) = match (alias, node.op()) {
            (Alias::View, _) if node.outputs().skip(1).all(|output| output.is_none()) => {
                let (whole, start) = (node.input(0)?, Call::of(node).view_offset()?);
                return Some((whole, vec![(node.output(0)?, self.byte_of(whole, &start)?)]));
            }
            (Alias::SplitView, Op::Split) => (node.input(0)?, node.outputs().collect()),
            (Alias::ConcatView, Op::Concat) => (node.output(0)?, node.inputs().collect()),
            _ => return None,
        };
        let mut end = Dim::from(0);
        let place = |part: Value<'m>| {
            let start = self.byte_of(whole, &end)?;
            end = &end + part.ty().count().unwrap_or(Dim::UNKNOWN);
            Some((part, start))
        };
        let parts = parts?.into_iter().map(place).collect::<Option<_>>()?;
        Call::of(node).parts_are_ranges().then_some((whole, parts))
    }

    fn byte_of(&self, whole: Value, element: &Dim) -> Option<u64> {
        match self.sizes.fixed(element)? {
            0 => Some(0),
            element => element.checked_mul(whole.element()?.width()? as u64),
        }
    }

    /// Puts all the parts in the whole, or none.
    fn join(&mut self, whole: Value, parts: &[Part]) -> Option<()> {
        let whole = self.storage.slot_number(whole)?;
        let parts = parts.iter().map(|&(part, offset)| Some((self.storage.slot_number(part)?, offset)));
        let mut parts: Vec<(usize, u64)> = parts.collect::<Option<_>>()?;
        parts.retain(|&(part, _)| self.storage.slots[part].bytes > 0);
        let mut root_offsets = FxHashMap::default();
        for &(part, offset) in &parts {
            let (root, start) = self.groups.find(part);
            let root_offset = i128::from(offset) - start;
            let is_torn = parts.len() > 1 && *root_offsets.entry(root).or_insert(root_offset) != root_offset;
            if is_torn || self.groups.group(part).device != self.groups.group(whole).device {
                return None;
            }
        }
        parts.into_iter().for_each(|(part, offset)| self.groups.join(part, whole, offset));
        Some(())
    }

    fn add_branch(&mut self, holder: Node, branch: Graph) {
        let ends = || branch.outputs().zip(holder.outputs());
        let zeros: Vec<bool> = ends().map(|(result, _)| is_zeros(result, branch)).collect();
        let fills =
            ends().zip(&zeros).filter(|(_, is_zeros)| **is_zeros).filter_map(|(end, _)| end.0.producer());
        self.storage.zero_fills.extend(fills.filter(|fill| fill.op() != Op::Constant).map(Node::id));
        self.add_graph(branch);
        let exit = |((result, output), is_zeros): ((Value, Option<Value>), bool)| match output {
            None => Exit::None,
            Some(_) if is_zeros => Exit::Zero,
            Some(output) if self.compute_in_place(result, output).is_some() => Exit::None,
            Some(_) => Exit::Copy,
        };
        let exits = ends().zip(zeros).map(exit).collect();
        self.storage.exits.insert(branch.id(), exits);
    }

    /// Moves the result's allocation into the output's place, if it is the branch's own and fits there.
    fn compute_in_place(&mut self, result: Value, output: Value) -> Option<()> {
        let member = self.storage.slot_number(result)?;
        let (group, start) = (self.groups.group(member), self.groups.find(member).1);
        let fits = start == group.low && group.high - start <= self.storage.slot(output)?.bytes.into();
        let is_empty = self.storage.slots[member].bytes == 0;
        (fits && !is_empty && group.depth > self.depth).then(|| self.join(output, &[(result, 0)]))?
    }

    fn finish(self) -> Storage {
        let Builder { mut storage, groups, .. } = self;
        let clamp = |bytes: i128| u64::try_from(bytes).unwrap_or(u64::MAX);
        let mut numbers = vec![None; storage.slots.len()];
        for (member, slot) in storage.slots.iter_mut().enumerate() {
            let (root, start) = groups.find(member);
            let group = groups.group(root);
            slot.offset = clamp(start - group.low);
            slot.allocation = *numbers[root].get_or_insert_with(|| {
                storage
                    .allocations
                    .push(Allocation { device: group.device, bytes: clamp(group.high - group.low) });
                storage.allocations.len() - 1
            });
        }
        storage
    }
}
