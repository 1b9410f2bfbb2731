//! Gives nodes the devices that a placement assigns to their names.

use globset::{Candidate, Glob, GlobBuilder, GlobSet};

use super::{NAME, needs_device};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Graph, Text};
use crate::passes::Log;

/// More idle patterns than this are counted, not listed.
const MOST_NOTES: usize = 5;

pub(super) fn apply(editor: &mut Editor, placement: &[(String, u32)], log: &mut Log) -> Result<()> {
    if placement.is_empty() {
        return Ok(());
    }
    let patterns = Patterns::new(placement.iter().map(|(pattern, _)| pattern.as_str()))?;
    let (mut matches, mut wins) = (vec![false; placement.len()], vec![false; placement.len()]);
    let (mut devices, mut example) = (Vec::new(), None);
    for node in editor.model().main().with_subgraphs().into_iter().flat_map(Graph::nodes) {
        example = example.or(Some(node.name()).filter(|name| !name.is_empty()));
        let found = patterns.matching(node.name());
        found.iter().for_each(|&index| matches[index] = true);
        let Some(&first) = found.iter().min() else { continue };
        wins[first] = true;
        if needs_device(node) && !node.annotations().excludes(NAME) {
            devices.push((node.id(), placement[first].1));
        }
    }
    let idle = (0..placement.len()).filter(|&index| !wins[index]);
    for index in idle.clone().take(MOST_NOTES) {
        let why = match example {
            _ if matches[index] => "matches only nodes that an earlier pattern takes".to_owned(),
            Some(name) => format!("matches no node; a node's name looks like {name:?}"),
            None => "matches no node; the nodes have no names".to_owned(),
        };
        log.notes.push(format!("The placement's pattern {:?} {why}.", placement[index].0));
    }
    if let more @ 1.. = idle.count().saturating_sub(MOST_NOTES) {
        log.notes.push(format!("{more} more of the placement's patterns place no node."));
    }
    devices.into_iter().for_each(|(node, device)| editor.set_device(node, device));
    Ok(())
}

/// Node names hold brackets, so a pattern has two readings: as a glob, and with only `*` and `?` special.
struct Patterns {
    readings: GlobSet,
    /// The pattern of each reading.
    owners: Vec<usize>,
}

impl Patterns {
    fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self> {
        let (mut readings, mut owners) = (Vec::new(), Vec::new());
        for (index, pattern) in patterns.enumerate() {
            let mut stars: Vec<char> = pattern.chars().collect();
            // `**` is special only between the parts of a path.
            stars.dedup_by(|a, b| *a == '*' && *b == '*');
            let escaped = |&c: &char| "[]{}\\".contains(c).then_some('\\').into_iter().chain([c]);
            let mut spellings: Vec<String> =
                vec![stars.iter().collect(), stars.iter().flat_map(escaped).collect()];
            spellings.dedup();
            readings.extend(spellings.iter().filter_map(|spelling| glob(spelling)));
            owners.resize(readings.len(), index);
        }
        let readings = GlobSet::new(readings).map_err(|error| {
            let cause =
                format!("the placement has too many patterns ({error}); cover more nodes with each `*`");
            Error::invalid(Location::NOWHERE, cause)
        })?;
        Ok(Patterns { readings, owners })
    }

    fn matching(&self, name: &Text) -> Vec<usize> {
        let found = self.readings.matches_candidate(&Candidate::from_bytes(name.as_bytes()));
        found.into_iter().map(|reading| self.owners[reading]).collect()
    }
}

fn glob(pattern: &str) -> Option<Glob> {
    GlobBuilder::new(pattern).literal_separator(false).backslash_escape(true).build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        !Patterns::new([pattern].into_iter()).unwrap().matching(&name.into()).is_empty()
    }

    #[test]
    fn a_star_crosses_slashes() {
        assert!(matches("/encoder/*", "/encoder/layer.0/attention/MatMul"));
        assert!(matches("*/MatMul", "/encoder/layer.0/MatMul"));
        assert!(matches("*.0/Add", "/layer.0/Add"));
        assert!(matches("*", ""));
        assert!(!matches("/layer.1/*", "/layer.10/Add"));
        assert!(!matches("**/Add", "Add"));
    }

    #[test]
    fn brackets_are_a_class_or_themselves() {
        assert!(matches("/layer.[0-2]/*", "/layer.1/Add"));
        assert!(matches("/layer.{3,11}/*", "/layer.11/Add"));
        assert!(matches("Sequential[block]/*", "Sequential[block]/Conv2d[0]"));
        assert!(matches("open[*", "open[0]"));
        assert!(!matches("/layer.[0-2]/*", "/layer.3/Add"));
    }
}
