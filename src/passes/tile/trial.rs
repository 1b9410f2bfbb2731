//! A candidate result, with the arena that the user would get for it.

use super::rebuild::{Split, rebuild};
use super::search::Cover;
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::error::Result;
use crate::ir::{Model, Node};
use crate::plan::arena_bytes;
use crate::solve::pack::Effort;

/// Runs the passes that follow this one.
pub(super) type Finish<'f> = &'f dyn Fn(&mut Model) -> Result<()>;

pub(super) struct Trial {
    pub model: Model,
    /// The same after the later passes.
    pub finished: Model,
    /// The largest of its arenas.
    pub arena: u64,
    pub splits: Vec<Split>,
    pub extra_arithmetic: u64,
}

impl Trial {
    /// Its arena is exact, since a percentage is taken of it.
    pub fn unsplit(model: &Model, finish: Finish) -> Result<Trial> {
        Trial::of(model, &Cover::default(), finish)?.packed_thoroughly()
    }

    /// Its arena is packed quickly, so the user's may turn out a little smaller.
    pub fn of(original: &Model, cover: &Cover, finish: Finish) -> Result<Trial> {
        let mut model = original.clone();
        let splits = rebuild(&mut model, cover)?;
        let mut finished = model.clone();
        finish(&mut finished)?;
        let arena = largest_arena(&finished, Effort::Quick)?;
        Ok(Trial { model, finished, arena, splits, extra_arithmetic: cover.extra_arithmetic() })
    }

    pub fn packed_thoroughly(self) -> Result<Trial> {
        Ok(Trial { arena: largest_arena(&self.finished, Effort::Thorough)?, ..self })
    }

    pub fn or_smaller(self, other: Trial) -> Trial {
        if other.arena < self.arena { other } else { self }
    }

    /// The node that runs when the most memory is live.
    pub fn limiter(&self) -> Option<Node<'_>> {
        Liveness::of(self.finished.main(), &|node| node.alias(), &Sizes::bounded(&self.finished)).peak()?.node
    }
}

fn largest_arena(model: &Model, effort: Effort) -> Result<u64> {
    Ok(arena_bytes(model, effort)?.into_values().max().unwrap_or(0))
}
