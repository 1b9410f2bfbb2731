//! Deals with the nodes that cannot run once an option has fixed the sizes of the inputs.

use super::Editor;
use crate::analysis::shapes::{self, Failure};
use crate::error::{Error, Result};
use crate::ir::{Model, Op};

impl Model {
    /// The failures that `original`, which differs only in its sizes, does not have.
    pub(super) fn new_failures(&self, original: &Model) -> Vec<Failure> {
        let mut failures = shapes::failures(self);
        if !failures.is_empty() {
            let old = shapes::failures(original);
            failures.retain(|new| !old.iter().any(|old| (old.node, old.call) == (new.node, new.call)));
        }
        failures
    }

    pub(super) fn require_runnable(&self, original: &Model) -> Result<()> {
        let Some(failure) = self.new_failures(original).into_iter().find(|failure| failure.guard.is_none())
        else {
            return Ok(());
        };
        let cause = format!("with these sizes the model can never run: {}. Give other sizes", failure.cause);
        Err(Error::unmet(self.node(failure.node).location(), cause))
    }

    /// Runtimes refuse a model whose sizes do not suit a branch, even if that is never taken. So each such `If`
    /// becomes its other branch. Returns a sentence for each.
    pub(crate) fn drop_unsuited_branches(&mut self, original: &Model) -> Vec<String> {
        let mut notes = Vec::new();
        let failures = self.new_failures(original);
        let guards: Vec<_> = failures.iter().filter_map(|failure| failure.guard).collect();
        for Failure { guard, call, cause, .. } in failures {
            let Some(branch) = guard.filter(|&guard| call.is_none() && self.has_graph(guard)) else {
                continue;
            };
            let Some(holder) = self.graph(branch).holder().filter(|holder| holder.op() == Op::If) else {
                continue;
            };
            let Some(other) = holder.subgraphs().map(|graph| graph.id()).find(|id| !guards.contains(id))
            else {
                continue;
            };
            // `fold` removes a branch that a constant rules out, and one that a constant takes is not optional.
            if holder.input(0).is_some_and(|condition| condition.constant().is_some()) {
                continue;
            }
            let note = format!(
                "With these sizes one branch of {holder} cannot run ({cause}), so only the other is kept."
            );
            self.clear_aliases();
            self.remove_shadowing();
            if Editor::keeping_values(self).inline_branch(other).is_ok() {
                notes.push(note);
            }
        }
        if !notes.is_empty() {
            super::infer_types(self);
        }
        notes
    }
}
