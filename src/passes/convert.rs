//! The `convert` pass: takes the model to the opset that was asked for, and expands what the toolchain lacks.

use std::collections::BTreeMap;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::convert;
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::Toolchain;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Raise, raise), (Phase::Convert, lower)],
    needed_for: |options| match options.opset {
        Some(_) => Some("an opset"),
        None if options.avoid.is_empty() => None,
        None => Some("avoiding operators"),
    },
    ..PassInfo::new("convert", "Converts to --opset, and expands what it lacks or --avoid names")
};

/// Avoided operators stay for now, since the rules may yet remove them.
fn raise(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let opset = editor.model().header.toolchain.opset;
    if opset > Some(editor.model().main().opset()) {
        run(editor, cx, Toolchain { opset, ..Toolchain::default() })?;
    }
    Ok(())
}

fn lower(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let toolchain = editor.model().header.toolchain;
    run(editor, cx, toolchain)
}

fn run(editor: &mut Editor, cx: &mut Context, toolchain: Toolchain) -> Result<()> {
    let from = editor.model().main().opset();
    let report = convert::convert(editor, toolchain)?;
    let mut expanded: BTreeMap<String, usize> = BTreeMap::new();
    for change in report.changes {
        if change.is_expansion && change.operator != "Constant" {
            *expanded.entry(change.operator.to_string()).or_default() += 1;
        }
        cx.log.made(if change.is_expansion { "expand" } else { "respell" }, change.node);
    }
    if let Some(to) = toolchain.opset.filter(|&to| to != from && from > 0) {
        cx.log.notes.push(format!("Converted from opset {from} to {to}."));
    }
    if !expanded.is_empty() {
        let kinds: Vec<String> = expanded.iter().map(|(name, count)| format!("{count} {name}")).collect();
        cx.log.notes.push(format!("Expanded {}.", kinds.join(", ")));
    }
    cx.log.notes.extend(report.notes);
    Ok(())
}
