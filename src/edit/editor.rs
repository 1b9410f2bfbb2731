//! The editor: applies patches, removes what they leave unread, and keeps inferred types current.

use std::collections::VecDeque;

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::order::arrange;
use super::patch::{NodeRef, Patch, Source, Target, Wire};
use super::resolve::resolve;
use super::retype;
use super::typecheck::typecheck;
use crate::error::EditError;
use crate::ir::{Declaration, DeclaredType, Def, GraphId, Model, Node, NodeId, Use, ValueId};
use crate::ops;

/// Changes a model, one [`Patch`] at a time. Get one from [`Model::edit`] or in a [`Pass`](crate::Pass).
///
/// Patches work on pure values: the first one that is applied turns in-place operators and views back
/// into standard ones. [`Model::rewrite`] chooses them afresh.
pub struct Editor<'m> {
    pub(super) model: &'m mut Model,
    pass: String,
    /// Built-in passes keep every value as it was, so old facts stay true and are refreshed lazily.
    keeps_values: bool,
    is_pure: bool,
    /// Nodes whose inputs are better known than when they were last inferred.
    stale: EntitySet<NodeId>,
    stale_queue: VecDeque<NodeId>,
}

/// What an applied [`Patch`] made.
#[derive(Clone, Debug)]
pub struct Applied {
    pub(super) nodes: Vec<NodeId>,
    pub(super) values: FxHashMap<Source, ValueId>,
    /// The new nodes, in the graph's order.
    pub(crate) order: Vec<NodeId>,
}

impl Applied {
    /// The identifier of a node of the patch.
    pub fn node(&self, node: NodeRef) -> Option<NodeId> {
        match node.0 {
            Target::New(index) => self.nodes.get(index).copied(),
            Target::Existing(id) => Some(id),
        }
    }

    /// The identifier of a value that the patch made.
    pub fn value(&self, wire: Wire) -> Option<ValueId> {
        if let Source::Value(id) = wire.0 { Some(id) } else { self.values.get(&wire.0).copied() }
    }
}

impl Model {
    /// An editor for this model.
    pub fn edit(&mut self) -> Editor<'_> {
        let (stale, stale_queue) = Default::default();
        Editor { model: self, pass: String::new(), keeps_values: false, is_pure: false, stale, stale_queue }
    }
}

impl<'m> Editor<'m> {
    /// An editor for the built-in passes, on a model whose aliases have been cleared.
    pub(crate) fn keeping_values(model: &'m mut Model) -> Self {
        Editor { keeps_values: true, is_pure: true, ..model.edit() }
    }

    /// Sets the pass that the next edits belong to, which nodes may exclude.
    pub(crate) fn enter_pass(&mut self, pass: &str) {
        pass.clone_into(&mut self.pass);
    }

    /// The model as it is now.
    pub fn model(&self) -> &Model {
        self.model
    }

    /// Checks the patch, then applies all of it.
    ///
    /// New nodes are sorted, named and typed, and existing ones move if an edge or a constraint needs
    /// it. Nodes and weights that the patch leaves unread are removed.
    ///
    /// # Errors
    ///
    /// See [`EditError`]. After an error the model is exactly as it was.
    pub fn apply(&mut self, patch: Patch) -> Result<Applied, EditError> {
        let patch = resolve(self.model, patch, &self.pass)?;
        let runs = arrange(self.model, &patch)?;
        typecheck(self.model, &patch, &runs[0].nodes)?;
        if !std::mem::replace(&mut self.is_pure, true) {
            self.model.clear_aliases();
            self.model.remove_shadowing();
        }
        let applied = self.commit(patch, runs);
        while let Some(node) = self.stale_queue.pop_front() {
            self.refresh(node);
        }
        Ok(applied)
    }

    /// Infers the node again if an edit has changed what it reads. Returns whether it did.
    pub(crate) fn refresh(&mut self, node: NodeId) -> bool {
        let is_stale = self.stale.contains(node) && self.model.has_node(node);
        if is_stale {
            self.stale.remove(node);
            self.infer(node);
        }
        is_stale
    }

    pub(super) fn infer(&mut self, node: NodeId) {
        let infer = if self.keeps_values { retype::infer_more } else { retype::infer_afresh };
        let home = self.model.node(node).graph().id();
        for value in infer(self.model, node) {
            if self.model.value(value).graph().id() == home {
                self.mark_readers_stale(value);
            }
        }
    }

    pub(super) fn mark_stale(&mut self, node: NodeId) {
        if self.stale.insert(node) && !self.keeps_values {
            self.stale_queue.push_back(node);
        }
    }

    pub(super) fn mark_readers_stale(&mut self, value: ValueId) {
        for index in 0..self.model.value(value).uses().len() {
            let value = self.model.value(value);
            let site = value.uses()[index];
            let holder =
                if let Use::Output(graph, _) = site { self.model.graph(graph).holder() } else { None };
            if let Some(reader) = value.graph().reader_of(site).or(holder).map(Node::id) {
                self.mark_stale(reader);
            }
        }
    }

    /// Whether the current pass may remove the node without a replacement, once nothing reads it.
    pub(crate) fn may_drop(&self, node: Node) -> bool {
        !node.is_constrained() && !node.annotations().excludes(&self.pass) && ops::is_removable(node)
    }

    /// Removes these values if nothing reads them, and then all that only they needed.
    pub(crate) fn remove_unread(&mut self, values: Vec<ValueId>) {
        self.remove_dead(&[], values, &FxHashSet::default());
    }

    /// A `replaced` node goes even if it is opaque or has constraints. A `pinned` one stays.
    pub(super) fn remove_dead(
        &mut self,
        replaced: &[NodeId],
        mut values: Vec<ValueId>,
        pinned: &FxHashSet<NodeId>,
    ) {
        let is_replaced: FxHashSet<NodeId> = replaced.iter().copied().collect();
        let mut nodes = replaced.to_vec();
        loop {
            for value in values.drain(..) {
                match self
                    .model
                    .get_value(value)
                    .filter(|value| value.uses().is_empty())
                    .map(|value| value.def())
                {
                    Some(Def::Weight(_)) => self.model.define(value, Def::Nothing),
                    Some(Def::Node(producer, _)) => nodes.push(*producer),
                    _ => {}
                }
            }
            let Some(id) = nodes.pop() else { return };
            let Some(node) = self.model.get_node(id).filter(|_| !pinned.contains(&id)) else { continue };
            if node.outputs().flatten().all(|output| output.uses().is_empty())
                && (is_replaced.contains(&id) || self.may_drop(node))
            {
                values.extend(node.reads().map(|value| value.id()));
                self.model.remove_node(id);
            }
        }
    }

    /// Sets the type that the file states for a value.
    pub(crate) fn set_declared_type(&mut self, value: ValueId, ty: Option<DeclaredType>) {
        let declared = self.model.declaration_mut(value);
        let notes = declared.take().map(|old| old.notes).unwrap_or_default();
        *declared = (ty.is_some() || !notes.is_empty()).then(|| Box::new(Declaration { ty, notes }));
    }

    /// Lays the graph's nodes out in this order, which must hold each once and respect every edge.
    pub(crate) fn reorder(&mut self, graph: GraphId, order: &[NodeId]) {
        debug_assert_eq!(order.len(), self.model.graph(graph).nodes().count());
        for &node in order {
            let last = self.model.graph(graph).last_node().map(Node::id);
            if last != Some(node) {
                self.model.move_node(node, graph, last);
            }
        }
    }
}
