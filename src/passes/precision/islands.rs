//! Joins the `float32` islands where narrowing what lies between them would only add `Cast`s.
//!
//! ```text
//! wide -> Cast -> Neg -> Cast -> wide        becomes        wide -> Neg -> wide
//! ```

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::units::{Unit, Units};
use crate::analysis::precision::Reason;
use crate::ir::{Model, ValueId};
use crate::ops;

/// A narrow region without a product or a large weight pays for its `Cast`s from this many computing nodes on.
const FEWEST_PROFITABLE_NODES: usize = 8;

/// For each value that is no weight, the units that give or read it.
type Neighbours = SecondaryMap<ValueId, SmallVec<[usize; 2]>>;

pub(super) fn widen_unprofitable(model: &Model, units: &mut Units) {
    let mut neighbours = Neighbours::new();
    for (index, unit) in units.all.iter().enumerate() {
        touched(model, unit).for_each(|value| neighbours[value].push(index));
    }
    widen_small_regions(model, units, &neighbours);
    widen_where_casts_go(model, units, &neighbours);
}

/// The values that need a `Cast` if their other end has another width, once for each use.
fn touched(model: &Model, unit: &Unit) -> impl Iterator<Item = ValueId> {
    let read = unit.reads.iter().filter_map(|&(site, _)| model.read_at(site));
    read.filter(|value| !value.is_weight() || value.constant().is_none())
        .map(|value| value.id())
        .chain(unit.gives.iter().copied())
}

fn widen_small_regions(model: &Model, units: &mut Units, neighbours: &Neighbours) {
    let mut is_seen: Vec<bool> = units.all.iter().map(|unit| unit.reason.is_some()).collect();
    // Readers of one wide value are no region: either can widen without a new Cast.
    let mut uncrossed = EntitySet::new();
    let narrow = units.all.iter().filter(|unit| unit.reason.is_none());
    uncrossed.extend(narrow.flat_map(|unit| unit.gives.iter().copied()));
    for start in 0..units.all.len() {
        if std::mem::replace(&mut is_seen[start], true) {
            continue;
        }
        let (mut region, mut done) = (vec![start], 0);
        while let Some(&next) = region.get(done) {
            for value in touched(model, &units.all[next]) {
                if !uncrossed.contains(value) {
                    continue;
                }
                uncrossed.remove(value);
                let unseen =
                    neighbours[value].iter().filter(|&&unit| !std::mem::replace(&mut is_seen[unit], true));
                region.extend(unseen);
            }
            done += 1;
        }
        let members = || region.iter().map(|&index| &units.all[index]);
        let computing =
            members().flat_map(|unit| &unit.nodes).filter(|&&node| !ops::only_moves(model.node(node).op()));
        if computing.count() < FEWEST_PROFITABLE_NODES && !members().any(|unit| unit.is_worthwhile) {
            region.iter().for_each(|&index| units.all[index].reason = Some(Reason::Casts));
        }
    }
}

/// Widens each unit that has fewer `Cast`s around it when it is wide, until there is none.
fn widen_where_casts_go(model: &Model, units: &mut Units, neighbours: &Neighbours) {
    // A value needs one Cast if some of its ends are narrow, but not all.
    let (mut ends, mut narrow_ends) =
        (SecondaryMap::<ValueId, usize>::new(), SecondaryMap::<ValueId, usize>::new());
    let is_indifferent = units.is_indifferent();
    for value in model.graphs().into_iter().flat_map(|graph| graph.values()) {
        ends[value.id()] = 1 + value.uses().iter().filter(|site| !is_indifferent(site)).count();
    }
    for unit in units.all.iter().filter(|unit| unit.reason.is_none()) {
        touched(model, unit).for_each(|value| narrow_ends[value] += 1);
    }

    let mut pending: Vec<usize> = (0..units.all.len()).rev().collect();
    while let Some(index) = pending.pop() {
        let unit = &mut units.all[index];
        if unit.reason.is_some() || unit.is_worthwhile {
            continue;
        }
        let mut own: SmallVec<[ValueId; 4]> = touched(model, unit).collect();
        own.sort();
        let casts = |value: ValueId, narrow: usize| i64::from(0 < narrow && narrow < ends[value]);
        let saved = own.chunk_by(|a, b| a == b).map(|same| {
            let narrow = narrow_ends[same[0]];
            casts(same[0], narrow) - casts(same[0], narrow - same.len())
        });
        if saved.sum::<i64>() <= 0 {
            continue;
        }
        unit.reason = Some(Reason::Casts);
        for value in own {
            narrow_ends[value] -= 1;
            // Only the first and the last few ends to widen change what the others save.
            if narrow_ends[value] + 1 == ends[value] || narrow_ends[value] <= 2 {
                pending.extend(&neighbours[value]);
            }
        }
    }
}
