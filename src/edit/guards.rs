//! What no built-in pass may do. The editor asks before each patch, so no rule can forget.

use cranelift_entity::EntitySet;

use super::editor::Applied;
use super::patch::Source;
use super::resolve::Resolved;
use crate::analysis::exactness::Exactness;
use crate::analysis::guardedness::Hidden;
use crate::error::EditError;
use crate::ir::{Model, Node, NodeId, Type, Value, ValueId};
use crate::ops;

#[derive(Default)]
pub(super) struct Guards {
    pub hidden: Hidden,
    /// The values that a node updates in place. Each must stay a tensor of its own.
    updated: EntitySet<ValueId>,
    /// Made for the first patch that changes rounding, and kept true from then on.
    exactness: Option<Exactness>,
}

/// What a patch does to values whose last bit matters.
pub(super) struct Handovers {
    exact: Vec<Source>,
    rewired: Vec<NodeId>,
}

impl Guards {
    pub fn new(model: &Model, hidden: Hidden) -> Self {
        Guards { hidden, updated: updated_values(model), exactness: None }
    }

    /// A step that has been removed since no longer counts.
    pub fn forget_steps(&mut self) {
        self.exactness = None;
    }

    pub fn check_node(&self, node: Node) -> Result<(), EditError> {
        if self.hidden.forbids(node) {
            return Err(revealing(node));
        }
        Ok(())
    }

    pub fn check(&mut self, model: &Model, patch: &Resolved) -> Result<(), EditError> {
        let rewired = || patch.rewired.iter().map(|edge| edge.0);
        patch.replaced.iter().copied().chain(rewired()).try_for_each(|id| self.check_node(model.node(id)))?;
        for &(value, source) in &patch.redirected {
            self.check_declaration(model.value(value), source)?;
        }
        let handovers = || patch.written.iter().chain(&patch.redirected);
        for &(value, source) in handovers() {
            // A `Constant` that becomes a weight is the same tensor still.
            let stays = model.value(value).is_weight() && matches!(source, Source::Constant(_));
            let is_updated = self.updated.contains(value) && !stays;
            if is_updated || matches!(source, Source::Value(other) if self.updated.contains(other)) {
                return Err(EditError::Forbidden("a node in training mode writes to the value".into()));
            }
        }
        if patch.changes_rounding {
            let exactness = self.exactness.get_or_insert_with(|| Exactness::of(model));
            let rewired_results = rewired().flat_map(|id| model.node(id).outputs().flatten());
            let mut changed = handovers().map(|&(value, _)| model.value(value)).chain(rewired_results);
            if let Some(value) = changed.find(|value| exactness.contains(value.id())) {
                let reason = format!("{value} leads to a step, which would magnify a change in rounding");
                return Err(EditError::Forbidden(reason));
            }
        }
        Ok(())
    }

    /// The value that takes an output's place also takes its declared shape, which runtimes believe.
    fn check_declaration(&self, value: Value, heir: Source) -> Result<(), EditError> {
        let Source::Value(heir) = heir else { return Ok(()) };
        let declared = value.declared().and_then(|declared| declared.ty.as_ref());
        let states_shape =
            value.is_output() && declared.is_some_and(|ty| Type::from_declared(ty).shape().is_some());
        match value.model().value(heir).producer() {
            Some(producer) if states_shape && self.hidden.contains(producer.id()) => Err(revealing(producer)),
            _ => Ok(()),
        }
    }

    /// To be taken before the patch is committed, and given to [`Guards::follow`] after.
    pub fn handovers(&self, patch: &Resolved) -> Option<Handovers> {
        let exactness = self.exactness.as_ref()?;
        let exact = patch.redirected.iter().filter(|(value, _)| exactness.contains(*value));
        let rewired = patch.rewired.iter().map(|edge| edge.0).collect();
        Some(Handovers { exact: exact.map(|&(_, source)| source).collect(), rewired })
    }

    pub fn follow(&mut self, model: &Model, handovers: Handovers, applied: &Applied) {
        let Some(exactness) = &mut self.exactness else { return };
        for source in handovers.exact {
            if let Some(heir) = applied.value(super::Wire(source)).and_then(|id| model.get_value(id)) {
                exactness.add_value(heir);
            }
        }
        let changed = applied.order.iter().chain(&handovers.rewired);
        changed.filter_map(|&id| model.get_node(id)).for_each(|node| exactness.add_node(node));
    }
}

fn revealing(node: Node) -> EditError {
    EditError::Forbidden(format!("{node} hides a size with which runtimes might not load the model"))
}

/// What nodes update in place, and what calls pass to a function that updates it.
fn updated_values(model: &Model) -> EntitySet<ValueId> {
    let mut updated = EntitySet::new();
    let mut is_growing = false;
    for node in model.all_nodes() {
        for value in ops::updated_inputs(node).iter().filter_map(|&slot| node.input(slot)) {
            is_growing |= updated.insert(value.id());
        }
    }
    while std::mem::take(&mut is_growing) {
        for call in model.all_nodes() {
            let Some(callee) = call.callee() else { continue };
            for (formal, passed) in model.graph(callee.body).inputs().zip(call.inputs()) {
                if let Some(passed) = passed
                    && updated.contains(formal.id())
                {
                    is_growing |= updated.insert(passed.id());
                }
            }
        }
    }
    updated
}
