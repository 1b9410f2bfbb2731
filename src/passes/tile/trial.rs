//! A candidate result, with the arena that the user would get for it.

use super::apply::{Outcome, apply};
use super::assumed::Assumed;
use super::prepare::restore_wraps;
use super::profile::{Profile, Setting};
use super::search::{Cover, Split};
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::edit::{Editor, infer_types};
use crate::error::{EditError, Error, Location, Result};
use crate::ir::{Graph, Model, Node};
use crate::ops::tiling::Obstacle;
use crate::plan::largest_arena;
use crate::solve::pack::Effort;

/// Runs the passes that follow this one.
pub(super) type Finish<'f> = &'f dyn Fn(&mut Model) -> Result<()>;

/// A model before it is split.
pub(super) struct Whole<'m> {
    pub model: &'m Model,
    /// The same after the later passes.
    pub finished: Model,
    /// The largest of its arenas.
    pub arena: u64,
    /// Whether each of its tensors has a size. A plan leaves out those that have none.
    pub has_all_sizes: bool,
    /// Whether it has padding that must be written as it was, once it is split.
    pub has_wraps: bool,
}

pub(super) struct Trial {
    pub model: Model,
    /// The largest of its arenas.
    pub arena: u64,
    /// That, or more where runtimes copy the operands of a convolution that stays whole.
    pub held: u64,
    pub nodes: usize,
    pub outcome: Outcome,
    /// As a share of the model's own.
    pub extra_arithmetic: f64,
    /// Whether layers run again after a statistic.
    pub recomputes: bool,
    /// The node that runs when the most memory is live.
    pub limiter: Option<Culprit>,
    /// The node that gives the largest value that still grows with an open axis.
    pub grower: Option<Culprit>,
}

/// A node, and why it stays whole if it must.
pub(super) struct Culprit {
    pub node: String,
    pub obstacle: Option<Obstacle>,
}

/// How trials are made and measured.
#[derive(Clone, Copy)]
pub(super) struct Bench<'b> {
    pub finish: Finish<'b>,
    pub assumed: &'b Assumed,
    /// The budget in bytes, if it is not `min`.
    pub limit: Option<u64>,
}

impl Bench<'_> {
    pub fn whole<'m>(&self, model: &'m Model, effort: Effort) -> Result<Whole<'m>> {
        let mut finished = model.clone();
        (self.finish)(&mut finished)?;
        let sizes = self.assumed.sizes(&finished);
        let arena = largest_arena(&finished, &sizes, effort).bytes;
        Ok(Whole {
            model,
            has_all_sizes: has_all_sizes(&finished, &sizes),
            finished,
            arena,
            has_wraps: false,
        })
    }

    /// The trial in which nothing is split.
    pub fn unsplit(&self, whole: &Whole, profile: &Profile) -> Trial {
        let sizes = self.assumed.sizes(&whole.finished);
        self.trial(whole.model.clone(), &whole.finished, &sizes, whole.arena, Outcome::default(), profile)
    }

    /// The trial with the arena that `plan` would give it. That takes long, and may be a little smaller.
    pub fn packed_thoroughly(&self, trial: Trial) -> Result<Trial> {
        let mut finished = trial.model.clone();
        (self.finish)(&mut finished)?;
        let sizes = self.assumed.sizes_after(&finished, &trial.outcome);
        Ok(Trial { arena: largest_arena(&finished, &sizes, Effort::Thorough).bytes, ..trial })
    }

    /// Its arena is packed quickly. The inner error says why the cover cannot be written into this model.
    pub fn split(&self, whole: &Whole, profile: &Profile, cover: &Cover) -> Result<Result<Trial, String>> {
        let mut model = whole.model.clone();
        let mut editor = Editor::keeping_values(&mut model);
        editor.enter_pass("tile");
        let outcome = match apply(&mut editor, cover) {
            Ok(outcome) => outcome,
            Err(EditError::Forbidden(reason)) => return Ok(Err(reason)),
            Err(fault) => return Err(Error::internal(Location::NOWHERE, format!("cannot split: {fault}"))),
        };
        if whole.has_wraps && !restore_wraps(&mut editor) {
            return Ok(Err("the circular padding of its pieces cannot be written in this opset".to_owned()));
        }
        // A later plan has only the file, and not what was known of the values that the loops replace.
        if cover.choices.iter().any(|choice| matches!(choice.split, Split::Loops(_))) {
            infer_types(&mut model);
        }
        let mut finished = model.clone();
        (self.finish)(&mut finished)?;
        let sizes = self.assumed.sizes_after(&finished, &outcome);
        if whole.has_all_sizes && !has_all_sizes(&finished, &sizes) {
            return Ok(Err("the sizes of its pieces could not be planned".to_owned()));
        }
        let arena = largest_arena(&finished, &sizes, Effort::Quick);
        Ok(Ok(self.trial(model, &finished, &sizes, arena.bytes, outcome, profile)))
    }

    fn trial(
        &self,
        model: Model,
        finished: &Model,
        sizes: &Sizes,
        arena: u64,
        outcome: Outcome,
        profile: &Profile,
    ) -> Trial {
        let culprit =
            |node: Node| Culprit { node: node.to_string(), obstacle: profile.obstacle_to(node.id()) };
        let peak = Liveness::of(finished.main(), &|node| node.alias(), sizes).peak();
        let growing = self.assumed.largest_growing(finished, sizes, &outcome);
        Trial {
            nodes: model.all_nodes().count(),
            model,
            arena,
            held: if self.limit.is_none() {
                arena.max(held(finished, sizes, profile.setting))
            } else {
                arena
            },
            outcome,
            extra_arithmetic: 0.0,
            recomputes: false,
            limiter: peak.and_then(|peak| peak.node).map(culprit),
            grower: growing.and_then(|value| value.producer()).map(culprit),
        }
    }
}

fn held(finished: &Model, sizes: &Sizes, setting: &Setting) -> u64 {
    let (sizes, statistics) = (sizes.clone(), Default::default());
    Profile::of(finished.main(), &Setting { sizes, finished, statistics, counts_layouts: true, ..*setting })
        .peak()
}

fn has_all_sizes(model: &Model, sizes: &Sizes) -> bool {
    let values = model.main().with_subgraphs().into_iter().flat_map(Graph::values);
    values.filter(|value| value.element().is_some()).all(|value| sizes.bytes(value).is_some())
}
