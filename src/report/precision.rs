//! What `--precision` did, as text.

use std::fmt;

use crate::error::Printable;
use crate::passes::PrecisionSummary;

impl fmt::Display for PrecisionSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PrecisionSummary { element, narrowed, casts, kept } = self;
        let total = narrowed + kept.iter().map(|kept| kept.nodes).sum::<u64>();
        if *narrowed == 0 {
            writeln!(f, "No node went from float32 to {element}.")?;
        } else {
            let noun = if *casts == 1 { "Cast" } else { "Casts" };
            writeln!(
                f,
                "Lossy: {narrowed} of {total} float32 nodes now compute in {element}, with {casts} new {noun}."
            )?;
        }
        if !kept.is_empty() {
            writeln!(f, "These stay float32:")?;
        }
        let width = kept.iter().map(|kept| kept.nodes.to_string().len()).max().unwrap_or(0);
        for kept in kept {
            let more = if kept.nodes > 1 { ", ..." } else { "" };
            writeln!(f, "  {:>width$}  {}: {}{more}", kept.nodes, kept.reason, Printable(&kept.first))?;
        }
        Ok(())
    }
}
