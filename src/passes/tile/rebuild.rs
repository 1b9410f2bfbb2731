//! Carries out a cover: applies each region's patch, and lays the nodes out band by band.

use super::bands::Wiring;
use super::emit::emit;
use super::region::Region;
use super::script::Script;
use super::search::{Choice, Cover};
use super::shape_queries::answer;
use crate::edit::Editor;
use crate::error::{EditError, Error, Result};
use crate::ir::{Model, NodeId};

/// What was done to one region.
pub(super) struct Split {
    /// The node that the region was grown from.
    pub seed: NodeId,
    pub description: String,
}

/// `model` is a copy of the one that the cover was found for.
pub(super) fn rebuild(model: &mut Model, cover: &Cover) -> Result<Vec<Split>> {
    let mut editor = Editor::keeping_values(model);
    editor.enter_pass("tile");
    let mut choices: Vec<&Choice> = cover.choices.iter().collect();
    choices.sort_by_key(|choice| choice.sketch.graph.id());
    let mut splits = Vec::new();
    for choices in choices.chunk_by(|a, b| a.sketch.graph == b.sketch.graph) {
        let sketch = choices[0].sketch;
        let node_at = |step: usize| sketch.steps[step].node.id();
        let (mut order, mut done) = (Vec::new(), 0);
        for choice in choices {
            let region = Region::grow(sketch, choice.seed, choice.span.clone());
            let wiring = Wiring::of(&region);
            let script = Script::write(&wiring, choice.pieces);
            let seed = sketch.steps[choice.seed.step].node;
            let fault =
                |fault: EditError| Error::internal(seed.location(), format!("cannot split it: {fault}"));
            order.extend((done..choice.span.start).map(node_at));
            for query in region.shape_queries() {
                if let Some(patch) = editor
                    .model()
                    .get_node(query.id())
                    .and_then(|query| answer(query, &|size| region.holder_of(size)))
                {
                    order.extend(editor.apply(patch).map_err(fault)?.added());
                }
            }
            order.extend(region.before().map(node_at));
            order.extend(
                editor.apply(emit(&region, &wiring, &script, editor.model())).map_err(fault)?.added(),
            );
            order.extend(region.after().map(node_at));
            done = choice.span.end;
            splits.push(Split { seed: seed.id(), description: describe(choice, &wiring, &script) });
        }
        order.extend((done..sketch.steps.len()).map(node_at));
        order.retain(|&node| editor.model().has_node(node));
        editor.reorder(sketch.graph.id(), &order);
    }
    Ok(splits)
}

fn describe(choice: &Choice, wiring: &Wiring, script: &Script) -> String {
    let nodes = match &wiring.stations[..] {
        [first, .., last] => {
            format!("{} nodes, from {} to {},", wiring.stations.len(), first.node.label(), last.node.label())
        }
        _ => choice.sketch.steps[choice.seed.step].node.label(),
    };
    let axis = wiring.stations.last().map_or(0, |last| last.member.axis);
    let halos = if script.hands_on { ", with halo rows handed on" } else { "" };
    format!("Split {nodes} into {} pieces along axis {axis}{halos}.", script.parts)
}
