//! Operators as simpler ones. Where an operator has several expansions, the first that can be written is taken.

mod activations;
mod arithmetic;
mod attention;
pub(super) mod experimental;
mod indexing;
mod layout;
mod logic;
mod norms;
mod products;
mod quantization;
mod reductions;
mod renamed;
mod sampling;
mod signals;

pub(super) use arithmetic::with_sign_of_divisor;
pub(super) use attention::{PADS_ITS_MASK, key_count, whole_mask};

use super::obstacle::Outcome;
use super::operation::Operation;
use super::term::Term;
use crate::ir::Op;

const FAMILIES: &[&[Expansion]] = &[
    activations::ALL,
    arithmetic::ALL,
    attention::ALL,
    indexing::ALL,
    layout::ALL,
    logic::ALL,
    norms::ALL,
    products::ALL,
    quantization::ALL,
    reductions::ALL,
    renamed::ALL,
    sampling::ALL,
    signals::ALL,
];

pub(super) struct Expansion {
    pub ops: &'static [Op],
    /// For the manual. No two are the same.
    pub formula: &'static str,
    build: Build,
}

enum Build {
    One(for<'b> fn(&Operation<'b>) -> Outcome<Term<'b>>),
    Several(for<'b> fn(&Operation<'b>) -> Outcome<Vec<Term<'b>>>),
}

/// An expansion that gives the first output.
pub(super) const fn one(
    ops: &'static [Op],
    formula: &'static str,
    build: for<'b> fn(&Operation<'b>) -> Outcome<Term<'b>>,
) -> Expansion {
    Expansion { ops, formula, build: Build::One(build) }
}

pub(super) const fn several(
    ops: &'static [Op],
    formula: &'static str,
    build: for<'b> fn(&Operation<'b>) -> Outcome<Vec<Term<'b>>>,
) -> Expansion {
    Expansion { ops, formula, build: Build::Several(build) }
}

impl Expansion {
    pub fn build<'b>(&self, operation: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
        match self.build {
            Build::One(build) => Ok(vec![build(operation)?]),
            Build::Several(build) => build(operation),
        }
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Expansion> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn of(op: Op) -> impl Iterator<Item = &'static Expansion> {
    all().filter(move |expansion| expansion.ops.contains(&op))
}
