//! Relates the dimensions of a model's inputs to each other.

use std::collections::BTreeMap;

use crate::error::{Error, Location, Result};
use crate::ir::{Dim, Model, Relations, Symbol, Text, Unrelatable};

impl Model {
    /// The relations that the model assumes, with these equations added.
    pub(super) fn relations_with(&self, equations: &[(String, String)]) -> Result<Relations> {
        let mut relations = self.header.assumptions.relations.clone();
        for (name, text) in equations {
            let Some(value) = Dim::parse(text) else {
                let cause = format!(
                    "{text:?} is no size: write a whole number, 0 or more, or a sum like past+sequence or 8*rows"
                );
                return Err(Error::invalid(Location::NOWHERE, cause));
            };
            let used = value.symbols().into_iter().filter_map(Symbol::name).map(Text::to_string_lossy);
            let names = used.map(String::from).chain([name.clone()]);
            self.named_sizes(&names.map(|name| (name, 0)).collect::<Vec<_>>())?;
            equate(&mut relations, &name.as_str().into(), &value)?;
        }
        Ok(relations)
    }

    /// Hands the bound of a sum on to its terms.
    pub(super) fn bound_related_dims(&mut self) {
        let assumed = &mut self.header.assumptions;
        for (name, most) in assumed.relations.implied_bounds(&assumed.max_dims) {
            let bound = assumed.max_dims.entry(name).or_insert(most);
            *bound = most.min(*bound);
        }
    }
}

/// Puts fixed sizes into the relations, and adds to `sizes` those that follow.
pub(super) fn settle(relations: &mut Relations, sizes: &mut BTreeMap<Text, u64>) -> Result<()> {
    if relations.is_empty() {
        return Ok(());
    }
    for (name, &size) in sizes.iter() {
        equate(relations, name, &Dim::from(size as i64))?;
    }
    sizes.extend(relations.take_numbers());
    Ok(())
}

fn equate(relations: &mut Relations, name: &Text, value: &Dim) -> Result<()> {
    let earlier = relations.iter().map(|(name, value)| format!("{name}={value}"));
    let earlier = earlier.collect::<Vec<_>>().join(", ");
    relations.equate(name, value).map_err(|why| {
        let beside = if earlier.is_empty() { String::new() } else { format!(" beside {earlier}") };
        let cause = match why {
            Unrelatable::Contradiction => format!("{name}={value} cannot hold{beside}"),
            Unrelatable::Unsolvable => format!("{name}={value} gives no dimension a whole size{beside}"),
        };
        Error::unmet(Location::NOWHERE, cause)
    })
}
