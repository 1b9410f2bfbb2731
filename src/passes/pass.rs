//! What a built-in pass is: rules for the shared worklist, and steps that each belong to a phase.

use super::context::Context;
use super::rules::Rule;
use crate::edit::Editor;
use crate::error::Result;
use crate::options::RewriteOptions;

/// A built-in pass.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct PassInfo {
    /// The name that options and annotations use.
    pub name: &'static str,
    /// What the pass does, in a line.
    pub summary: &'static str,
    /// By family. At one node the first rule that matches wins.
    pub(super) rules: &'static [&'static [Rule]],
    pub(super) steps: &'static [(Phase, Step)],
    /// The names in its remarks that `--skip` takes, besides those of its rules.
    pub(super) switches: &'static [&'static str],
    /// What the options ask for that cannot be had without the pass.
    pub(super) needed_for: fn(&RewriteOptions) -> Option<&'static str>,
}

pub(super) type Step = fn(&mut Editor, &mut Context) -> Result<()>;

/// In the order in which they run. Within a phase, passes run in the order of their list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Reads what needs the file's own nodes and names.
    Prepare,
    /// Raises the opset, so that the rules may use newer operators.
    Raise,
    /// Runs the rules of all passes until nothing changes.
    Simplify,
    /// Changes the interface where that takes the simplified model.
    Adapt,
    /// Lowers the opset, and expands what the target lacks.
    Convert,
    /// Narrows types. It comes after all rules that compute on weights.
    Narrow,
    /// Splits work. It measures its trials with the later phases.
    Tile,
    /// Decides where and when nodes run.
    Arrange,
    /// States aliases and types, and changes no value.
    Annotate,
}

impl Phase {
    pub const ALL: [Phase; 9] = {
        use Phase::*;
        [Prepare, Raise, Simplify, Adapt, Convert, Narrow, Tile, Arrange, Annotate]
    };

    /// Whether the rules run again on what it made.
    pub fn is_simplified(self) -> bool {
        matches!(self, Phase::Adapt | Phase::Convert)
    }
}

impl PassInfo {
    pub(super) const fn new(name: &'static str, summary: &'static str) -> Self {
        PassInfo { name, summary, rules: &[], steps: &[], switches: &[], needed_for: |_| None }
    }

    /// The name and a one-line summary of each of the pass's rewrite rules, if it is made of rules.
    pub fn rules(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.rule_list().map(|rule| (rule.name, rule.summary))
    }

    pub(super) fn rule_list(&self) -> impl Iterator<Item = &'static Rule> + use<> {
        self.rules.iter().copied().flatten()
    }

    pub(super) fn rule_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.rule_list().map(|rule| rule.name).chain(self.switches.iter().copied())
    }

    pub(super) fn step(&self, phase: Phase) -> Option<Step> {
        self.steps.iter().find(|step| step.0 == phase).map(|step| step.1)
    }

    /// Whether it does more than annotate, so that a file's aliases may no longer hold after it.
    pub(super) fn edits(&self) -> bool {
        !self.rules.is_empty() || self.steps.iter().any(|step| step.0 < Phase::Annotate)
    }
}
