//! Chooses the views: the largest first, as long as each value keeps one place.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::candidates::View;
use super::flow::Flow;
use super::places::Places;
use super::regions::Regions;
use super::{Outcome, Refusal};
use crate::ir::{Alias, Value};

pub(super) fn choose<'m>(
    flow: &Flow<'m>,
    views: &[View<'m>],
    outcomes: &mut [Option<Outcome<'m>>],
) -> Regions {
    let mut places = Places::new(flow.values.len());
    flow.lent_inputs().for_each(|input| places.fix(input));
    let saving = |view: &View| -> u64 {
        let results = flow.node(view.node).outputs().flatten().filter_map(|result| flow.number(result));
        results.map(|result| flow.bytes[result as usize]).sum()
    };
    let mut chosen: Vec<&View> = views.iter().collect();
    chosen.sort_by_cached_key(|view| Reverse(saving(view)));
    chosen.retain(|view| {
        let outcome = place(flow, view, &mut places).map(|()| view.alias);
        outcomes[view.node as usize] = Some(outcome);
        outcome.is_ok()
    });
    Regions::new(flow, &chosen, places)
}

fn place<'m>(flow: &Flow<'m>, view: &View<'m>, places: &mut Places) -> Result<(), Refusal<'m>> {
    let own = |part: Value<'m>| flow.number(part).ok_or(Refusal::ReadOnly(part));
    if let (true, Some(whole), [(part, _)]) = (view.is_total, flow.number(view.whole), &view.parts[..]) {
        let result = own(*part)?;
        if !places.can_join(whole, result) {
            return Err(Refusal::Placed(*part));
        }
        places.join(whole, result);
        return Ok(());
    }
    let mut seen = FxHashSet::default();
    for &(part, _) in &view.parts {
        let number = own(part)?;
        if places.is_fixed(number) || view.alias == Alias::ConcatView && !seen.insert(places.find(number)) {
            return Err(Refusal::Placed(part));
        }
    }
    view.parts.iter().filter_map(|&(part, _)| flow.number(part)).for_each(|part| places.fix(part));
    Ok(())
}
