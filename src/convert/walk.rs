//! Converts every node of a model.

use indexmap::IndexSet;

use super::conclusion;
use super::faults::Faults;
use super::node::{self, Edit};
use super::obstacle::{Obstacle, Outcome};
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{Model, NodeId, OLDEST_OPSET, Text, Toolchain};

/// What a conversion did.
#[derive(Default)]
pub(crate) struct Report {
    pub changes: Vec<Change>,
    /// Sentences for the summary.
    pub notes: Vec<String>,
}

pub(crate) struct Change {
    pub node: String,
    pub operator: Text,
    pub is_expansion: bool,
}

/// Converts the model, its subgraphs and its functions. After an error the model is of no use.
pub(crate) fn convert(editor: &mut Editor, toolchain: Toolchain) -> Result<Report> {
    let model = editor.model();
    let has_opset = |opset| model.roots().all(|graph| graph.opset() == opset);
    if toolchain.opset.is_none_or(has_opset) && toolchain.avoided.is_empty() {
        return Ok(Report::default());
    }
    let start = (!model.functions().is_empty()).then(|| model.clone());
    let (mut report, mut faults) = convert_nodes(editor, toolchain);

    // A function's body knows neither the types nor the attributes of its calls.
    if let Some(start) = start
        && !(faults.is_empty() && holds_at_each_call(editor.model(), &start, toolchain))
        && let Some(plain) = inlined(start)
    {
        editor.adopt(plain);
        (report, faults) = convert_nodes(editor, toolchain);
        report.notes.push("The functions were inlined, since converting them depends on their calls.".into());
    }
    faults.into_result(toolchain)?;
    Ok(report)
}

/// Writes one node as simpler ones, if it has an expansion that the target allows.
pub(crate) fn expand(editor: &mut Editor, id: NodeId) {
    let Some(node) = editor.model().get_node(id) else { return };
    let (opset, mut toolchain) = (node.opset(), editor.model().header.toolchain);
    toolchain.avoided.insert(node.op());
    convert_node(editor, id, opset, toolchain, &mut IndexSet::new()).ok();
}

fn convert_nodes(editor: &mut Editor, toolchain: Toolchain) -> (Report, Faults) {
    let (mut changes, mut notes, mut faults) = (Vec::new(), IndexSet::new(), Faults::default());
    editor.strictly(true, |editor| {
        let nodes: Vec<(NodeId, i64)> =
            editor.model().all_nodes().map(|node| (node.id(), node.opset())).collect();
        toolchain.opset.into_iter().for_each(|opset| editor.set_opset(opset));
        for (id, opset) in nodes {
            // An earlier edit may have left it unread.
            if !editor.model().has_node(id) {
                continue;
            }
            match convert_node(editor, id, opset, toolchain, &mut notes) {
                Ok(change) => changes.extend(change),
                Err(obstacle) => faults.add(editor.model().node(id), opset, toolchain, obstacle),
            }
        }
    });
    (Report { changes, notes: notes.into_iter().collect() }, faults)
}

fn convert_node(
    editor: &mut Editor,
    id: NodeId,
    opset: i64,
    toolchain: Toolchain,
    notes: &mut IndexSet<String>,
) -> Outcome<Option<Change>> {
    let node = editor.model().node(id);
    let conversion = node::conversion(node, opset, toolchain)?;
    notes.extend(conversion.caveats);
    if matches!(conversion.edit, Edit::None) {
        return Ok(None);
    }
    let change = Change {
        node: node.to_string(),
        operator: node.op_type(),
        is_expansion: !matches!(conversion.edit, Edit::Respell(_)),
    };
    match conversion.edit {
        Edit::Respell(patch) | Edit::Expand(patch) => {
            editor
                .apply_conversion(patch, conversion.is_valid)
                .map_err(|error| Obstacle::Refused(error.to_string()))?;
        }
        Edit::NestBatchedScan => editor.nest_batched_scan(id),
        Edit::None => {}
    }
    Ok(Some(change))
}

/// Whether the converted functions take the types that they are called with.
fn holds_at_each_call(converted: &Model, start: &Model, toolchain: Toolchain) -> bool {
    let lacks = |model: &Model, toolchain| {
        inlined(model.clone()).map_or_else(Vec::new, |plain| conclusion::lacks(&plain, toolchain))
    };
    let new = lacks(converted, toolchain);
    if new.is_empty() {
        return true;
    }
    let inherited = lacks(start, Toolchain::default());
    new.iter().all(|lack| inherited.contains(lack))
}

/// The model without functions, if it can be had.
pub(crate) fn inlined(mut model: Model) -> Option<Model> {
    let opset = model.main().opset();
    let common = Toolchain { opset: (opset >= OLDEST_OPSET).then_some(opset), ..Toolchain::default() };
    let mut editor = Editor::keeping_values(&mut model);
    if !convert_nodes(&mut editor, common).1.is_empty() {
        return None;
    }
    editor.inline_functions().ok()?;
    Some(model)
}
