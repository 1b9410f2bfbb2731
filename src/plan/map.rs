//! Arenas as maps: which value lies where, and when.

use std::ops::RangeInclusive;

use super::{Arena, ArenaLayout, build};
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::analysis::storage::Storage;
use crate::ir::{Model, Value};
use crate::solve::pack::Effort;

pub(crate) struct ArenaMap<'m> {
    pub arena: Arena,
    pub tenants: Vec<Tenant<'m>>,
}

pub(crate) struct Tenant<'m> {
    pub value: Value<'m>,
    /// Indices of the main graph's nodes.
    pub steps: RangeInclusive<usize>,
    pub offset: u64,
    pub bytes: u64,
    /// Values that alias each other have the same number.
    pub allocation: usize,
}

/// The layout of the model's plan. Where a dimension is open, that of a plan for the sizes that the peak takes.
/// `known` spares the packing, if [`arena_layout`](super::arena_layout) has given it for this model.
pub(crate) fn arena_maps<'m>(model: &'m Model, known: Option<&ArenaLayout>) -> Vec<ArenaMap<'m>> {
    let sizes = if known.is_some() { Sizes::bounded(model) } else { Sizes::typical(model) };
    let storage = Storage::of(model.main(), &|node| node.alias(), &sizes);
    let ArenaLayout { arenas, starts } = match known {
        Some(layout) if layout.starts.len() == storage.allocations.len() => layout.clone(),
        _ => build::pack_arenas(model, &storage, Effort::Thorough),
    };
    let mut maps: Vec<ArenaMap> =
        arenas.into_iter().map(|arena| ArenaMap { arena, tenants: Vec::new() }).collect();
    for (slot, device, steps) in
        Liveness::in_order(model.main(), model.main().nodes().collect(), &storage).lives()
    {
        if let Ok(index) = maps.binary_search_by_key(&device, |map| map.arena.device) {
            let (value, offset) =
                (model.value(slot.value), starts[slot.allocation].saturating_add(slot.offset));
            maps[index].tenants.push(Tenant {
                value,
                steps,
                offset,
                bytes: slot.bytes,
                allocation: slot.allocation,
            });
        }
    }
    maps
}
