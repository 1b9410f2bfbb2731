//! Counts what became of the weights, for the summary.

use indexmap::IndexMap;
use serde::Serialize;

use super::refusal::Refusal;
use super::widen::{Stored, Widening};
use crate::options::WeightType;
use crate::passes::Log;

/// Large weights that [`RewriteOptions::weights`](crate::RewriteOptions::weights) stored in one type, or left for
/// one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WeightGroup {
    /// Their type, unless they were left.
    pub stored_as: Option<WeightType>,
    /// Why they were left.
    pub refusal: Option<String>,
    /// How many there are.
    pub count: u64,
    /// The name of the first.
    pub example: String,
    /// Their size as they came.
    pub bytes_before: u64,
    /// Their size now, with scales and zero points.
    pub bytes_after: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    groups: IndexMap<(Option<WeightType>, Option<String>), WeightGroup>,
    widened_at_load: u64,
    widened_each_run: u64,
}

pub(super) fn rule_name(weight_type: WeightType) -> &'static str {
    match weight_type {
        WeightType::Float16 => "float16",
        WeightType::Int8 => "int8",
        WeightType::Int4 => "int4",
    }
}

impl Tally {
    pub fn add_narrowed(&mut self, name: String, bytes: u64, stored: &Stored) {
        self.add(Some(stored.weight_type), None, name, (bytes, stored.bytes));
        self.widened_at_load += u64::from(stored.widening == Widening::AtLoad);
        self.widened_each_run += u64::from(stored.widening == Widening::EachRun);
    }

    pub fn add_left(&mut self, name: String, bytes: u64, refusal: &Refusal) {
        // A reason that names a node would make a group of each weight.
        let reason = match refusal {
            Refusal::Forbidden(_) => "its readers cannot be changed, as --explain tells".to_owned(),
            _ => refusal.to_string(),
        };
        self.add(None, Some(reason), name, (bytes, bytes));
    }

    fn add(
        &mut self,
        stored_as: Option<WeightType>,
        refusal: Option<String>,
        name: String,
        bytes: (u64, u64),
    ) {
        let first =
            || WeightGroup { stored_as, refusal: refusal.clone(), example: name, ..Default::default() };
        let group = self.groups.entry((stored_as, refusal.clone())).or_insert_with(first);
        group.count += 1;
        group.bytes_before += bytes.0;
        group.bytes_after += bytes.1;
    }

    pub fn report(self, asked: WeightType, log: &mut Log) {
        log.weights = self.groups.into_values().collect();
        log.weights.sort_by_key(|group| (group.stored_as.is_none(), std::cmp::Reverse(group.bytes_before)));
        if log.weights.iter().all(|group| group.stored_as.is_none()) {
            log.notes.push(format!("--weights {asked} found no large weight to narrow."));
            return;
        }
        log.notes
            .push(format!("--weights {asked} is lossy: the outputs change, and --check tells how much."));
        let widened = [
            (self.widened_at_load, "while loading, so those shrink only the file"),
            (self.widened_each_run, "in each run: it fuses no matrix that is shared or cast"),
        ];
        for (count, when) in widened.into_iter().filter(|&(count, _)| count > 0) {
            log.notes.push(format!("ONNX Runtime widens {count} of the weights {when}."));
        }
    }
}
