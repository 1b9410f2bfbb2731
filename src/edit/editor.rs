//! The editor: applies patches, removes what they leave unread, and keeps inferred types current.

use std::collections::VecDeque;

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::guards::Guards;
use super::order::arrange;
use super::patch::{NodeKey, NodeRef, Patch, Source, Wire};
use super::resolve::resolve;
use super::retype;
use super::typecheck::typecheck;
use super::writable::require_writable;
use crate::analysis::guardedness::Hidden;
use crate::analysis::shapes::Strict;
use crate::error::EditError;
use crate::ir::{Declaration, DeclaredType, Def, GraphId, Model, Node, NodeId, Use, ValueId};
use crate::ops;
use crate::options::RewriteOptions;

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
    pub(super) guards: Guards,
    /// Set while the facts rest on no assumption about sizes.
    pub(super) strict: Option<Strict>,
    /// Nodes whose inputs are better known than when they were last inferred.
    stale: EntitySet<NodeId>,
    stale_queue: VecDeque<NodeId>,
}

/// What a patch must pass. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Checks {
    Structure,
    Types,
    /// The target and the guards too.
    All,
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
            NodeKey::New(index) => self.nodes.get(index).copied(),
            NodeKey::Existing(id) => Some(id),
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
        let (pass, guards, strict, stale, stale_queue) = Default::default();
        Editor { model: self, pass, keeps_values: false, is_pure: false, guards, strict, stale, stale_queue }
    }
}

impl<'m> Editor<'m> {
    /// An editor for the built-in passes, on a model whose aliases have been cleared.
    pub(crate) fn keeping_values(model: &'m mut Model) -> Self {
        Editor { keeps_values: true, is_pure: true, ..model.edit() }
    }

    /// Leaves pure values for the passes if the model `is_edited`, and notes what the options let them assume.
    pub(crate) fn begin_rewrite(&mut self, options: &RewriteOptions, is_edited: bool) {
        if is_edited {
            self.model.clear_aliases();
            self.model.remove_shadowing();
            self.model.put_large_weights_first();
            self.model.header.assumptions.donate_inputs = false;
        }
        self.model.header.assumptions.donate_inputs |= options.donate_inputs;
    }

    /// Goes on with a copy of the model that was edited apart.
    pub(crate) fn adopt(&mut self, edited: Model) {
        *self.model = edited;
        (self.stale, self.guards) = Default::default();
    }

    /// From now on, refuses to reveal the sizes of these nodes, or to share what a node writes to.
    pub(crate) fn guard(&mut self, hidden: Hidden) {
        self.guards = Guards::new(self.model, hidden);
    }

    /// Lets rounding change where the step that it would have reached has gone since.
    pub(crate) fn forget_steps(&mut self) {
        self.guards.forget_steps();
    }

    /// Why the current pass may not edit this node, if it may not.
    pub(crate) fn require_editable(&self, node: Node) -> Result<(), EditError> {
        if node.annotations().excludes(&self.pass) {
            return Err(EditError::Forbidden(format!("{node} excludes this pass")));
        }
        self.guards.check_node(node)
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
        self.apply_checking(patch, if self.keeps_values { Checks::All } else { Checks::Types })
    }

    pub(super) fn apply_checking(&mut self, patch: Patch, checks: Checks) -> Result<Applied, EditError> {
        let patch = resolve(self.model, patch, &self.pass)?;
        let runs = arrange(self.model, &patch)?;
        if checks != Checks::Structure {
            let typing = typecheck(self.model, &patch, &runs[0].nodes)?;
            if checks == Checks::All {
                require_writable(self.model, &patch, &typing)?;
                self.guards.check(self.model, &patch)?;
            }
        }
        if !std::mem::replace(&mut self.is_pure, true) {
            self.model.clear_aliases();
            self.model.remove_shadowing();
        }
        let handovers = self.guards.handovers(&patch);
        let applied = self.commit(patch, runs);
        if let Some(handovers) = handovers {
            self.guards.follow(self.model, handovers, &applied);
        }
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
        for value in infer(self.model, node, self.strict.as_ref()) {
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
