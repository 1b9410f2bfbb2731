//! What became of the large weights, as text.

use std::fmt;

use super::table::Table;
use crate::passes::WeightGroup;
use crate::units::size;

/// A table of those that were narrowed, and a sentence for each reason that others were left.
pub(super) fn write(f: &mut fmt::Formatter<'_>, groups: &[WeightGroup]) -> fmt::Result {
    let row = |group: &WeightGroup| {
        let label = format!("  {}", group.stored_as?);
        Some(vec![label, group.count.to_string(), size(group.bytes_before), size(group.bytes_after)])
    };
    let mut rows: Vec<_> = groups.iter().filter_map(row).collect();
    if !rows.is_empty() {
        rows.insert(0, ["stored as", "weights", "before", "after"].map(String::from).into());
        write!(f, "\n{}", Table(rows))?;
    }
    for group in groups {
        let Some(reason) = &group.refusal else { continue };
        let others =
            if group.count > 1 { format!(" and {} like it", group.count - 1) } else { String::new() };
        writeln!(f, "Left the weight {:?}{others} ({}): {reason}.", group.example, size(group.bytes_before))?;
    }
    Ok(())
}
