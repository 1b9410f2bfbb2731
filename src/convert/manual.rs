//! Keeps the tables in docs/opsets.md equal to the code. `UPDATE_DOCS=1 cargo test` rewrites them.

use std::fs;

use rustc_hash::FxHashSet;

use super::expansions::{self, Expansion, experimental};
use super::workarounds;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/opsets.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib convert::manual -->\n";

/// The ways of one operator stay in the order in which they are tried.
fn table(title: &str, heading: &str, ways: impl Iterator<Item = &'static Expansion>) -> String {
    let mut ways: Vec<&Expansion> = ways.collect();
    ways.sort_by_key(|way| way.ops.first().map(|op| op.name()));
    let mut text = format!("\n## {title}\n\n| Operator | {heading} |\n|---|---|\n");
    for way in ways {
        let names: Vec<String> = way.ops.iter().map(|op| format!("`{}`", op.name())).collect();
        let names = if names.is_empty() { "Any".to_owned() } else { names.join(", ") };
        text += &format!("| {names} | {} |\n", way.formula);
    }
    text
}

#[test]
fn the_manual_lists_every_way() {
    let page = fs::read_to_string(PAGE).unwrap();
    let expected = [
        page.split_once(MARK).unwrap().0,
        MARK,
        &table("Expansions", "Becomes", expansions::all()),
        &table("Workarounds", "What the version lacks, and what stands for it", workarounds::ALL.iter()),
        "\n## Experimental operators\n\nThese are expanded on the way to opset 10 or later.\n\n",
        "| Operator | Becomes |\n|---|---|\n",
        &experimental::ALL
            .iter()
            .map(|(name, way)| format!("| `{name}` | {} |\n", way.formula))
            .collect::<String>(),
    ]
    .concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, expected).unwrap();
    } else {
        assert_eq!(page, expected);
    }
}

/// The builder tells the ways apart by their formulas.
#[test]
fn no_two_ways_have_one_formula() {
    let mut seen = FxHashSet::default();
    for way in expansions::all().chain(workarounds::ALL).chain(experimental::ALL.iter().map(|entry| &entry.1))
    {
        assert!(seen.insert(way.formula), "{}", way.formula);
    }
}
