//! Ties a matrix to the table that it is the transpose of.
//!
//! An exporter that folds constants stores a language model's tied embedding twice. Narrowed as one weight, it takes
//! less room, and the logits keep 8 bits.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::reads::Role;
use crate::edit::{Editor, Patch};
use crate::ir::{GraphId, Model, Tensor, ValueId};
use crate::ops;

/// Only weights that agree in these are compared.
type Key = (GraphId, Vec<u64>, Vec<Bytes>);

/// Each matrix of products with its table, among the weights that have a plan.
pub(super) fn find(model: &Model, plans: &[(ValueId, Plan)]) -> Vec<(ValueId, ValueId)> {
    let with_role = |role, channel_axis| {
        plans.iter().filter(move |(_, plan)| {
            let has_role =
                plan.reads.iter().all(|read| read.role == role && read.channel_axis == channel_axis);
            has_role && plan.tensor.dims().len() == 2
        })
    };
    let key = |id: ValueId, matrix: &Tensor| -> Option<Key> {
        let samples = matrix.samples().into_iter().map(|block| matrix.read(&block).ok());
        Some((model.value(id).graph().id(), matrix.dims().into(), samples.collect::<Option<_>>()?))
    };
    let turned = |(id, plan): &(ValueId, Plan)| {
        let matrix = ops::transposed(&plan.tensor, &[1, 0])?;
        Some((key(*id, &matrix)?, (*id, matrix)))
    };
    let tables: FxHashMap<Key, (ValueId, Tensor)> = with_role(Role::Lookup, 0).filter_map(turned).collect();
    if tables.is_empty() {
        return Vec::new();
    }
    let tie = |(id, plan): &(ValueId, Plan)| {
        let (table, transposed) = tables.get(&key(*id, &plan.tensor)?)?;
        (*transposed == plan.tensor).then_some((*id, *table))
    };
    with_role(Role::Product, 1).filter_map(tie).collect()
}

/// Returns whether the editor allows it.
pub(super) fn tie(editor: &mut Editor, matrix: ValueId, table: ValueId) -> bool {
    let matrix = editor.model().value(matrix);
    let mut patch = Patch::new(matrix.graph());
    let transposed = patch.transpose(table.into(), &[1, 0]);
    patch.redirect(matrix, transposed);
    editor.apply(patch).is_ok()
}
