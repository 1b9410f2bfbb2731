//! What every pass is handed: the options, and a place to say what it did and what it refused.

use std::fmt::Display;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::PrecisionSummary;
use super::pass::Phase;
use super::weights::WeightGroup;
use crate::analysis::items::Items;
use crate::error::Result;
use crate::files::Meter;
use crate::ir::{Model, ValueId};
use crate::options::RewriteOptions;

/// Runs a model on the user's samples, and gives the largest magnitude of each `float` that they reach.
pub(crate) type Sampler<'s> = &'s dyn Fn(&Model) -> Result<FxHashMap<ValueId, f64>>;

pub(crate) struct Context<'o> {
    pub options: &'o RewriteOptions,
    /// Whether `inplace` will run, so that earlier passes count on its aliases.
    pub will_alias: bool,
    /// The devices on which the file has the inputs of the model arrive.
    pub arrivals: Vec<(ValueId, u32)>,
    /// Whether the model is only to be measured, and not saved.
    pub is_trial: bool,
    /// Counts the bytes of weights that a slow step has read.
    pub meter: Meter,
    pub sampler: Option<Sampler<'o>>,
    pub log: Log,
}

impl<'o> Context<'o> {
    pub fn new(options: &'o RewriteOptions) -> Self {
        let will_alias = options.runs("inplace") && !options.standard;
        let (meter, log) = (Meter::default(), Log::new(options.explain));
        Context { options, will_alias, arrivals: Vec::new(), is_trial: false, meter, sampler: None, log }
    }

    /// Runs the phases after `tile` on a trial copy, so that its plan is the one that the user would get.
    pub fn finisher(&self) -> impl Fn(&mut Model) -> Result<()> + use<'o> {
        let (options, arrivals) = (self.options, self.arrivals.clone());
        move |trial| {
            let log = Log::default();
            let mut cx = Context { arrivals: arrivals.clone(), is_trial: true, log, ..Context::new(options) };
            super::pipeline::run_phases(trial, &mut cx, Phase::Arrange)
        }
    }
}

/// One rewrite, made or refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// The rule within the pass.
    pub rule: &'static str,
    /// The node or value concerned.
    pub at: String,
    /// Why the rewrite was refused. `None` if it was made.
    pub refusal: Option<String>,
}

impl Display for Remark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.refusal {
            None => write!(f, "made    {}/{}: {}", self.pass, self.rule, self.at),
            Some(reason) => write!(f, "refused {}/{}: {}: {reason}", self.pass, self.rule, self.at),
        }
    }
}

/// Always counts the rewrites made. It keeps remarks, and formats their text, only when asked to explain.
#[derive(Clone, Default)]
pub(crate) struct Log {
    explains: bool,
    pub pass: &'static str,
    pub counts: IndexMap<(&'static str, &'static str), u64>,
    pub remarks: Vec<Remark>,
    /// Sentences for the summary, such as what was split.
    pub notes: Vec<String>,
    /// Where `batch` left the items in each output, which a check must know.
    pub output_items: Vec<Items>,
    pub precision: Option<PrecisionSummary>,
    pub weights: Vec<WeightGroup>,
}

impl Log {
    pub fn new(explains: bool) -> Self {
        Log { explains, ..Log::default() }
    }

    pub fn explains(&self) -> bool {
        self.explains
    }

    pub fn made(&mut self, rule: &'static str, at: impl Display) {
        *self.counts.entry((self.pass, rule)).or_default() += 1;
        self.remark(rule, at, || None);
    }

    pub fn refused(&mut self, rule: &'static str, at: impl Display, reason: impl Display) {
        self.remark(rule, at, || Some(reason.to_string()));
    }

    pub fn made_count(&self) -> u64 {
        self.counts.values().sum()
    }

    fn remark(&mut self, rule: &'static str, at: impl Display, refusal: impl FnOnce() -> Option<String>) {
        if self.explains {
            self.remarks.push(Remark { pass: self.pass, rule, at: at.to_string(), refusal: refusal() });
        }
    }
}
