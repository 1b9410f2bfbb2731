//! Memory plans: a place for every value in one arena per device, and the steps that use them.
//!
//! `build` makes a plan, `format` and `block` hold it, `program` ties its names to a model, and `check` replays it.

mod block;
mod build;
mod check;
mod format;
mod identity;
mod map;
mod program;
#[cfg(test)]
mod tests;

pub use block::{Block, Place, Step};
pub(crate) use build::ArenaLayout;
pub use format::{Arena, Plan};
pub(crate) use map::{ArenaMap, arena_maps};
pub(crate) use program::{Action, Assignment, Program, Routine};

use crate::analysis::sizes::Sizes;
use crate::analysis::storage::Storage;
use crate::check::aliases;
use crate::error::{Error, Location, Result};
use crate::ir::{Alias, ElementType, Graph, Model, Node, Op};
use crate::solve::pack::Effort;

impl Model {
    /// Gives every value a place, keeping the model's order and aliases. Sizes come from fixed shapes and
    /// from bounds, which [`Model::set_shapes`] sets. An independent checker has replayed the result.
    ///
    /// # Errors
    ///
    /// If a dimension of an input is neither fixed nor bounded, or the model's aliases are unsafe.
    pub fn plan(&self) -> Result<Plan> {
        plan_with(self, Effort::Thorough)
    }
}

pub(crate) fn plan_with(model: &Model, effort: Effort) -> Result<Plan> {
    model.main().with_subgraphs().into_iter().flat_map(Graph::nodes).try_for_each(require_one_condition)?;
    let sizes = Sizes::bounded(model);
    let attempt = |storage: &Storage| {
        let plan = build::plan(model, storage, effort);
        check::replay(model, &plan, &sizes).map(drop).map(|()| plan)
    };
    let storage = build::storage(model, &|node| node.alias(), &sizes)?;
    let mut outcome = attempt(&storage);
    if outcome.is_err() {
        aliases::check(model)?;
    }
    if outcome.is_err() && model.all_nodes().any(|node| is_inexact_view(node, &storage)) {
        // Ranges that never meet in a run can meet at their bounds. Without overwrites that does no harm.
        let only_views = |node: Node| node.alias().filter(|alias| !matches!(alias, Alias::Overwrites(_)));
        outcome = attempt(&build::storage(model, &only_views, &sizes)?);
    }
    outcome.map_err(|fault| Error::internal(Location::NOWHERE, format!("the plan fails its check: {fault}")))
}

fn require_one_condition(node: Node) -> Result<()> {
    let Some(ty) = node.input(0).filter(|_| node.op() == Op::If).map(|condition| condition.ty()) else {
        return Ok(());
    };
    let is_boolean = ty.element().is_none_or(|element| element == ElementType::Bool);
    if is_boolean && ty.count().and_then(|count| count.size()).is_none_or(|count| count == 1) {
        return Ok(());
    }
    Err(Error::invalid(node.location(), format!("its condition must be one bool, and is {ty}")))
}

/// Whether the plan cannot state the range that the node is a view of.
fn is_inexact_view(node: Node, storage: &Storage) -> bool {
    let is_fixed = || node.outputs().flatten().all(|output| output.ty().fixed_shape().is_some());
    matches!(node.alias(), Some(Alias::View | Alias::SplitView)) && !(storage.is_view(node) && is_fixed())
}

/// The largest arena that values of these sizes take, or with [`Effort::Quick`] perhaps more.
pub(crate) fn largest_arena(model: &Model, sizes: &Sizes, effort: Effort) -> Arena {
    let storage = Storage::of(model.main(), &|node| node.alias(), sizes);
    let arenas = build::pack_arenas(model, &storage, effort).arenas;
    arenas.into_iter().max_by_key(|arena| arena.bytes).expect("a plan has an arena for device 0 at least")
}

/// The arenas that [`Model::plan`] gives, with the offsets that were found, for [`arena_maps`] to show.
pub(crate) fn arena_layout(model: &Model, effort: Effort) -> Result<ArenaLayout> {
    let storage = build::storage(model, &|node| node.alias(), &Sizes::bounded(model))?;
    Ok(build::pack_arenas(model, &storage, effort))
}

impl Plan {
    /// Replays the plan against a model, without running anything.
    ///
    /// # Errors
    ///
    /// If the plan is for another graph, or would lose a value that is still needed.
    pub fn check(&self, model: &Model) -> Result<()> {
        self.program(&self.specialise(model)?).map(drop)
    }

    /// Ties the plan to a model that has the plan's dimensions, and replays it.
    pub(crate) fn program<'m>(&self, model: &'m Model) -> Result<Program<'m>> {
        check::replay(model, self, &Sizes::bounded(model)).map_err(|fault| {
            Error::invalid(Location::NOWHERE, format!("the plan is wrong: {fault}. Plan the model again"))
        })
    }
}
