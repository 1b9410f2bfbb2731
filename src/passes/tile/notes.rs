//! What the summary says about a budget, and the error for one that is out of reach.

use super::assumed::{Assumed, Reach};
use super::trial::{Culprit, Trial};
use crate::error::{Error, Location};
use crate::ir::{Dim, Symbol};
use crate::units::size;

pub(super) const NO_GAIN: &str = "no split that was tried needs less memory";
pub(super) const TOO_LITTLE: &str =
    "the best split saves less than a fifth, which a runtime's own copies would undo";
pub(super) const MAY_LOSE: &str = "No deeper split was found. A runtime's own copies may undo so small a saving, so \
    use this result only where the plan's arena counts.";

/// Of many regions, such as one for each layer, so many are described.
const FIRST_SPLITS: usize = 4;

/// What was found, and in which setting.
pub(super) struct Finding<'f> {
    pub trial: &'f Trial,
    pub assumed: &'f Assumed,
    /// The arena without a budget.
    pub before: u64,
    /// Why a split that was found could not be written, or why no loop can be.
    pub refusal: Option<&'f str>,
}

impl Finding<'_> {
    /// For a model that needed no split.
    pub fn fits_already(&self) -> String {
        format!(
            "{} of {} fits the budget{}, so nothing was split.",
            self.subject(),
            size(self.before),
            self.scope()
        )
    }

    pub fn notes(&self) -> Vec<String> {
        let Finding { trial, assumed, before, .. } = *self;
        let splits = &trial.outcome.splits;
        let described = if splits.len() > 2 * FIRST_SPLITS { FIRST_SPLITS } else { splits.len() };
        let mut notes: Vec<String> =
            splits[..described].iter().map(|split| split.description.clone()).collect();
        if described < splits.len() {
            notes.push(format!("Split {} more regions, which --explain names.", splits.len() - described));
        }
        if notes.is_empty() {
            let (setter, help) = (self.setter(), self.help());
            return vec![format!(
                "Nothing was split: the peak of {} is set by {setter}. {help}.",
                size(before)
            )];
        }
        let share = 100.0 * trial.arena.max(1) as f64 / before.max(1) as f64;
        let share = if assumed.reach == Reach::Any {
            String::new()
        } else {
            format!(", {share:.1}% of the {} without a budget", size(before))
        };
        let (subject, arena, extra) = (self.subject(), size(trial.arena), 100.0 * trial.extra_arithmetic);
        notes.push(format!(
            "{subject} is at most {arena}{}{share}, for {extra:.1}% more arithmetic.",
            self.scope()
        ));
        if trial.recomputes {
            let help = if assumed.reach == Reach::Any {
                "Bounds (--max-dim) or fixed sizes"
            } else {
                "A larger budget"
            };
            notes.push(format!(
                "Images too large to keep are computed again after each statistic. {help} would repeat less."
            ));
        }
        if let Some(grower) = &trial.grower {
            notes.push(format!(
                "It grows with the input, most of all the result of {}.",
                with_obstacle(grower)
            ));
        }
        notes
    }

    pub fn out_of_reach(&self, limit: u64) -> Error {
        let (least, scope, setter) = (self.trial.arena, self.scope(), self.setter());
        let cause = format!(
            "the memory budget of {} is out of reach: the least peak found{scope} is {} ({least} bytes), set by \
             {setter}. Raise the budget to that, or use smaller inputs",
            size(limit),
            size(least),
        );
        Error::unmet(Location::NOWHERE, cause)
    }

    fn subject(&self) -> &'static str {
        match self.assumed.open.is_empty() {
            true => "The arena",
            false => "Without inputs, outputs and their joining, the working memory",
        }
    }

    /// The sizes for which the figure holds.
    fn scope(&self) -> String {
        let Assumed { batch, open, size, .. } = self.assumed;
        let mut parts = Vec::new();
        match &self.trial.grower {
            _ if open.is_empty() => {}
            None => parts.push(format!("any {}", names(open))),
            Some(_) => parts.push(format!("{} up to {}", names(open), size)),
        }
        if !batch.is_empty() {
            parts.push("a batch of 1".to_owned());
        }
        if parts.is_empty() { String::new() } else { format!(" for {}", parts.join(" and ")) }
    }

    fn setter(&self) -> String {
        let setter = self.trial.limiter.as_ref().map_or("the inputs".to_owned(), with_obstacle);
        match self.refusal {
            Some(refusal) => format!("{setter} ({refusal})"),
            None => setter,
        }
    }

    fn help(&self) -> &'static str {
        let obstacle = self.trial.limiter.as_ref().and_then(|limiter| limiter.obstacle);
        match obstacle {
            Some(obstacle) if obstacle.contains("excludes") => "Remove \"tile\" from its onnxprep.exclude",
            _ if self.assumed.open.is_empty() => {
                "Smaller inputs would help, or more arithmetic: give the budget as a size"
            }
            _ => {
                "Fixed sizes (--input-shape) allow more splits, and a budget given as a size more arithmetic"
            }
        }
    }
}

fn with_obstacle(culprit: &Culprit) -> String {
    match culprit.obstacle {
        Some(obstacle) => format!("{}, which stays whole because {obstacle}", culprit.node),
        None => culprit.node.clone(),
    }
}

fn names(symbols: &[Symbol]) -> String {
    if !symbols.iter().all(|symbol| matches!(symbol, Symbol::Named(_))) {
        return "open size".to_owned();
    }
    let names: Vec<String> = symbols.iter().map(|symbol| Dim::from(symbol.clone()).to_string()).collect();
    match &names[..] {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        _ => names.concat(),
    }
}
