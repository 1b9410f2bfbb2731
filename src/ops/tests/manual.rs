//! Keeps the lists in docs/operators.md equal to the table. `UPDATE_DOCS=1 cargo test` rewrites them.

use std::fs;

use crate::ir::Op;
use crate::ops::info::{OpInfo, Purity};
use crate::ops::{AliasRule, plugins, table};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib ops::tests::manual -->\n";

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    names.sort();
    names.join(", ")
}

fn lists() -> String {
    let with = |test: fn(OpInfo) -> bool| {
        listed(Op::STANDARD.iter().filter(|&&op| test(table::info(op))).map(|op| op.name()))
    };
    let rows = [
        ("Folded", with(|info| info.kernel.is_some() || info.propagation.is_some())),
        ("Not folded", with(|info| info.kernel.is_none() && info.propagation.is_none())),
        ("Contents followed", with(|info| info.propagation.is_some())),
        ("Can be random", with(|info| !matches!(info.purity, Purity::Pure))),
        ("May overwrite any input", with(|info| info.alias == AliasRule::OverwritesAny)),
        ("May overwrite input 0", with(|info| info.alias == AliasRule::OverwritesFirst)),
        (
            "May be a view",
            with(|info| {
                !matches!(info.alias, AliasRule::None | AliasRule::OverwritesAny | AliasRule::OverwritesFirst)
            }),
        ),
    ];
    let mut text = String::from("\n## The default domain\n\n| Property | Operators |\n|---|---|\n");
    text.extend(rows.map(|(property, names)| format!("| {property} | {names} |\n")));
    text += "\n## Opaque operators with shape rules\n\n| Domain | Operators |\n|---|---|\n";
    for (domain, entries) in plugins::DOMAINS {
        let domain =
            if domain.is_empty() { "Default, from ONNX Runtime".into() } else { format!("`{domain}`") };
        text += &format!(
            "| {domain} | {} |\n",
            listed(entries.iter().flat_map(|(names, _)| names.iter().copied()))
        );
    }
    text
}

#[test]
fn the_manual_lists_the_table() {
    let page = fs::read_to_string(PAGE).unwrap();
    let expected = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, lists());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, expected).unwrap();
    } else {
        assert_eq!(page, expected);
    }
}
