//! Carries out a cover: replaces each region, and lays the new nodes out in the order in which they should run.

use super::builder::{Builder, Built, copier};
use super::dataflow::Dataflow;
use super::region::Region;
use super::search::{Choice, Cover, Split};
use super::{loops, unrolled};
use crate::edit::{Editor, Patch};
use crate::error::EditError;
use crate::ir::{Annotations, NodeId, ValueId};

#[derive(Default)]
pub(super) struct Outcome {
    pub splits: Vec<Done>,
    /// Values that the budget leaves out: the joining of outputs that have no bound.
    pub uncounted: Vec<ValueId>,
    /// Values whose size inference cannot know, each with one that is as large.
    pub same_size: Vec<(ValueId, ValueId)>,
}

/// What was done to one region.
pub(super) struct Done {
    /// The node that the region was grown from.
    pub seed: String,
    pub description: String,
}

/// The editor has a copy of the model that the cover was found for.
pub(super) fn apply(editor: &mut Editor, cover: &Cover) -> Built<Outcome> {
    let mut choices: Vec<&Choice> = cover.choices.iter().collect();
    choices.sort_by_key(|choice| choice.profile.graph.id());
    let mut outcome = Outcome::default();
    for choices in choices.chunk_by(|a, b| a.profile.graph == b.profile.graph) {
        let profile = choices[0].profile;
        let node_at = |step: usize| profile.steps[step].node.id();
        let mut builder = Builder::new(editor, profile.graph.id());
        let (mut order, mut done): (Vec<NodeId>, _) = (Vec::new(), 0);
        for choice in choices {
            let lost = || EditError::Forbidden("a region that was chosen cannot be found again".into());
            let region = Region::grow(profile, &choice.seed, choice.span.clone()).ok_or_else(lost)?;
            let flow = Dataflow::of(&region).ok_or_else(lost)?;
            order.extend((done..choice.span.start).map(node_at));
            answer_shape_queries(&mut builder, &region)?;
            order.append(&mut builder.added);
            order.extend(region.before().map(node_at));
            outcome.splits.push(replace(&mut builder, choice, &region, &flow)?);
            order.append(&mut builder.added);
            order.extend(region.after().map(node_at));
            done = choice.span.end;
        }
        order.extend((done..profile.steps.len()).map(node_at));
        let Builder { values, uncounted, same_size, .. } = builder;
        outcome.uncounted.extend(uncounted);
        outcome.same_size.extend(same_size);
        editor.remove_unread(values);
        order.retain(|&node| editor.model().has_node(node));
        editor.reorder(profile.graph.id(), &order);
    }
    Ok(outcome)
}

/// Computes shapes without the values that they are of, so that those need not exist whole.
fn answer_shape_queries(builder: &mut Builder, region: &Region) -> Built<()> {
    for (query, lengths) in region.shape_queries() {
        let Some(output) = query.output(0).filter(|_| builder.editor.model().has_node(query.id())) else {
            continue;
        };
        builder.start_region(output.name().clone(), query.annotations());
        let sizes = builder.vector(&lengths)?;
        let mut patch = Patch::replacing(builder.editor.model().node(query.id()));
        let sizes = sizes.wire(&mut patch);
        let (op, attributes) = copier(builder.target(), output.element());
        let answer = patch.add(op, [sizes], attributes);
        patch.write(answer, output);
        let applied = builder.editor.apply(patch)?;
        builder.added.extend(applied.added());
    }
    Ok(())
}

fn replace(builder: &mut Builder, choice: &Choice, region: &Region, flow: &Dataflow) -> Built<Done> {
    let seed = choice.profile.steps[choice.seed.step].node;
    let stem = seed.output(0).filter(|_| seed.name().is_empty()).map_or(seed.name(), |output| output.name());
    let mut members = flow.stages.iter().map(|stage| stage.step.node.annotations());
    let annotations = members.try_fold(seed.annotations().clone(), |all, own| Annotations::joined(&all, own));
    builder.start_region(stem.clone(), annotations.as_ref().unwrap_or(seed.annotations()));
    let how = match &choice.split {
        Split::Unrolled(pieces) => unrolled::emit(builder, region, flow, *pieces)?,
        Split::Loops(nest) => loops::emit(builder, region, flow, nest)?,
    };
    let nodes = match &flow.stages[..] {
        [first, .., last] => {
            let (first, last) = (first.step.node.label(), last.step.node.label());
            format!("{} nodes, from {first} to {last},", flow.stages.len())
        }
        _ => seed.label(),
    };
    Ok(Done { seed: seed.to_string(), description: format!("Split {nodes} {how}.") })
}
