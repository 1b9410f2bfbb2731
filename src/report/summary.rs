//! The summary of a rewrite.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::table::Table;
use super::{DeviceSummary, Snapshot, devices, weights};
use crate::execute::OutputDifference;
use crate::passes::{Log, PrecisionSummary, Remark, WeightGroup};
use crate::plan::ArenaLayout;
use crate::units::size;

/// What a rewrite did. `Display` gives a short before-and-after table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The model as it came.
    pub before: Snapshot,
    /// The model as it left.
    pub after: Snapshot,
    /// How often each rule was applied.
    pub rewrites: Vec<RuleCount>,
    /// Each device, if the model is placed.
    pub devices: Vec<DeviceSummary>,
    /// What was narrowed and what was not, if [`RewriteOptions::precision`](crate::RewriteOptions::precision) was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<PrecisionSummary>,
    /// How far each output moved, if [`RewriteOptions::check`](crate::RewriteOptions::check) was set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<OutputDifference>,
    /// What became of the large weights, if [`RewriteOptions::weights`](crate::RewriteOptions::weights) was set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<WeightGroup>,
    /// What else the passes have to say, such as what was split.
    pub notes: Vec<String>,
    /// Each rewrite made or refused, if [`RewriteOptions::explain`](crate::RewriteOptions::explain) was set.
    pub remarks: Vec<Remark>,
    /// The arenas as they were packed for `devices`, which the page shows.
    #[serde(skip)]
    pub(super) layout: Option<ArenaLayout>,
}

/// How often a rule was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RuleCount {
    /// The pass.
    pub pass: &'static str,
    /// The rule within the pass.
    pub rule: &'static str,
    /// The number of rewrites.
    pub count: u64,
}

impl Summary {
    pub(crate) fn new(
        before: Snapshot,
        after: Snapshot,
        devices: Vec<DeviceSummary>,
        layout: Option<ArenaLayout>,
        log: Log,
    ) -> Self {
        let rewrites =
            log.counts.into_iter().map(|((pass, rule), count)| RuleCount { pass, rule, count }).collect();
        Summary {
            before,
            after,
            rewrites,
            devices,
            precision: log.precision,
            check: Vec::new(),
            weights: log.weights,
            notes: log.notes,
            remarks: log.remarks,
            layout,
        }
    }

    pub(crate) fn with_check(self, check: Vec<OutputDifference>) -> Self {
        Summary { check, ..self }
    }

    /// The summary as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a summary has only strings as keys")
    }

    /// The operators whose counts changed most.
    fn changed_operators(&self) -> Vec<(&String, u64, u64)> {
        const SHOWN: usize = 8;
        let count = |snapshot: &Snapshot, name| snapshot.operators.get(name).copied().unwrap_or(0);
        let names: BTreeSet<&String> =
            self.before.operators.keys().chain(self.after.operators.keys()).collect();
        let rows = names.into_iter().map(|name| (name, count(&self.before, name), count(&self.after, name)));
        let mut changed: Vec<_> = rows.filter(|(_, before, after)| before != after).collect();
        changed.sort_by_key(|&(_, before, after)| std::cmp::Reverse(before.abs_diff(after)));
        changed.truncate(SHOWN);
        changed
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |label: &str, figure: &dyn Fn(&Snapshot) -> String| {
            vec![label.to_owned(), figure(&self.before), figure(&self.after)]
        };
        let mut rows = vec![
            vec![String::new(), "before".into(), "after".into()],
            row("nodes", &|s| s.nodes.to_string()),
        ];
        let operator = |(name, before, after): (&String, u64, u64)| {
            vec![format!("  {name}"), before.to_string(), after.to_string()]
        };
        rows.extend(self.changed_operators().into_iter().map(operator));
        rows.push(row("in place", &|s| s.in_place.to_string()));
        rows.push(row("views", &|s| s.views.to_string()));
        rows.push(row("weights", &|s| size(s.weight_bytes)));
        rows.push(row("memory peak", &|s| size(s.peak.bytes)));
        write!(f, "{}", Table(rows))?;
        if !self.devices.is_empty() {
            write!(f, "\n{}", devices::table(&self.devices))?;
        }
        self.precision.iter().try_for_each(|precision| write!(f, "\n{precision}"))?;
        weights::write(f, &self.weights)?;
        self.after.peak.assumption.iter().chain(&self.notes).try_for_each(|note| writeln!(f, "{note}"))
    }
}
