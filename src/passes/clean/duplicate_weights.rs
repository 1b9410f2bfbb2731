//! Merges weights with the same type, shape and bytes, and reads no more of them than it must.
//!
//! Candidates are narrowed by type and shape, then by a sample, then by a hash of everything. Large
//! weights are read block by block, so they never become resident.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::edit::{Editor, Patch};
use crate::ir::{Block, Def, Graph, GraphId, Model, Op, Tensor, TensorData, Value, ValueId};
use crate::parallel;
use crate::passes::context::Log;
use crate::passes::rules::{Action, Rule};

/// Tools infer shapes from the weights of a node's own graph, so small ones stay in theirs.
pub(super) const LARGEST_LOCAL_WEIGHT: u64 = 1 << 10;
const RULE: &str = "duplicate-weight";

pub(super) const RULES: &[Rule] = &[Rule {
    name: RULE,
    summary: "Weights with the same type, shape and bytes become one",
    action: Action::Graph(merge),
}];

fn merge(editor: &mut Editor, root: GraphId, log: &mut Log) {
    if editor.model().graph(root).holder().is_some() {
        return;
    }
    for group in likely_duplicates(editor.model().graph(root)) {
        for &duplicate in &group[1..] {
            let (kept, duplicate) = (editor.model().value(group[0]), editor.model().value(duplicate));
            if dense(kept).is_none() || dense(kept) != dense(duplicate) {
                continue;
            }
            let Some(home) = meeting_place(kept, duplicate) else { continue };
            let at = if log.explains() { duplicate.to_string() } else { String::new() };
            let mut patch = Patch::new(duplicate.graph());
            patch.redirect(duplicate, kept);
            editor.hoist_weight(group[0], home);
            match editor.apply(patch) {
                Ok(_) => log.made(RULE, at),
                Err(reason) => log.refused(RULE, at, reason),
            }
        }
    }
}

fn dense(value: Value<'_>) -> Option<&Tensor> {
    if let Def::Weight(tensor) = value.def() { Some(tensor) } else { None }
}

/// The graph that one weight for both must be in.
fn meeting_place(kept: Value, duplicate: Value) -> Option<GraphId> {
    let is_shared = |scope: &Graph| duplicate.graph().scopes().any(|other| other == *scope);
    let home = kept.graph().scopes().find(is_shared)?;
    (kept.graph() == duplicate.graph() || dense(kept)?.byte_size() > LARGEST_LOCAL_WEIGHT)
        .then_some(home.id())
}

/// Groups of weights that are almost surely equal, each in the order of the graphs. An output is in
/// none, as it needs a weight of its own.
fn likely_duplicates(root: Graph) -> Vec<Vec<ValueId>> {
    let model = root.model();
    let weights = root.with_subgraphs().into_iter().flat_map(Graph::weights);
    let candidates =
        weights.filter(|&weight| dense(weight).is_some() && !weight.is_output() && !weight.uses().is_empty());
    let mut groups = vec![candidates.map(Value::id).collect::<Vec<_>>()];
    groups = refine(model, groups, |weight, tensor| {
        // ONNX Runtime fails to load a product whose codes or scales are in a graph around it.
        let is_quantized = weight.readers().any(|reader| reader.op() == Op::DequantizeLinear);
        let scope = (tensor.byte_size() <= LARGEST_LOCAL_WEIGHT || is_quantized).then(|| weight.graph().id());
        Some(FxBuildHasher.hash_one((tensor.element(), tensor.dims(), scope)))
    });
    groups = refine(model, groups, |_, tensor| hash(tensor, tensor.samples()));
    groups = groups.into_iter().flat_map(|group| by_contents(model, group)).collect();
    groups.sort_unstable();
    groups
}

/// Splits each group by a key, and drops what is left alone or cannot be read.
fn refine(
    model: &Model,
    groups: Vec<Vec<ValueId>>,
    key: impl Fn(Value, &Tensor) -> Option<u64>,
) -> Vec<Vec<ValueId>> {
    let mut finer = Vec::new();
    for group in groups {
        let keyed =
            group.into_iter().filter_map(|id| Some((key(model.value(id), dense(model.value(id))?)?, id)));
        let mut keyed: Vec<(u64, ValueId)> = keyed.collect();
        keyed.sort_by_key(|entry| entry.0);
        let runs = keyed.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1);
        finer.extend(runs.map(|run| run.iter().map(|entry| entry.1).collect()));
    }
    finer
}

/// Splits a group by a hash of everything. Equal weights must be cut into the same blocks to hash alike.
fn by_contents(model: &Model, group: Vec<ValueId>) -> Vec<Vec<ValueId>> {
    let is_transposed = group.iter().filter_map(|&id| dense(model.value(id))).any(Tensor::is_transposed);
    refine(model, vec![group], |_, tensor| hash(tensor, tensor.blocks_as(is_transposed).iter()))
}

fn hash(tensor: &Tensor, blocks: impl IntoIterator<Item = Block>) -> Option<u64> {
    if let TensorData::Strings(strings) = tensor.data() {
        return Some(FxBuildHasher.hash_one(strings));
    }
    let (blocks, mut hash) = (Vec::from_iter(blocks), 0);
    let of_block = |number| tensor.read(&blocks[number]).map(|bytes| FxBuildHasher.hash_one(bytes));
    parallel::in_order(blocks.len(), of_block, |next| {
        hash = FxBuildHasher.hash_one((hash, next));
        Ok(())
    })
    .ok()?;
    Some(hash)
}
