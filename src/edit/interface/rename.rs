//! Renames inputs, outputs and dimensions, all at once.

use indexmap::{IndexMap, IndexSet};

use crate::edit::infer_types;
use crate::error::{Error, Location, Result, listing};
use crate::ir::{DeclaredSize, Model, Text, Value, ValueId};

/// New names by old ones.
struct Renames {
    values: IndexMap<Text, Text>,
    dims: IndexMap<Text, Text>,
}

impl Model {
    /// Each pair is an old and a new name. An inner value or dimension that has one of the new names gives it up.
    /// Returns a sentence for the summary.
    pub(crate) fn rename(&mut self, pairs: &[(String, String)]) -> Result<Option<String>> {
        if pairs.is_empty() {
            return Ok(None);
        }
        let renames = self.renames(pairs)?;
        self.drop_second_declarations();
        self.rename_values(&renames.values);
        self.rename_dims(&renames.dims);
        let changes: IndexSet<String> =
            pairs.iter().map(|(old, new)| format!("{old:?} to {new:?}")).collect();
        Ok(Some(format!("Renamed {}.", Vec::from_iter(changes).join(", "))))
    }

    /// Checks the pairs against the interface. A name may be both a value's and a dimension's.
    fn renames(&self, pairs: &[(String, String)]) -> Result<Renames> {
        let fault = |cause: String| Err(Error::unmet(Location::NOWHERE, cause));
        let values: IndexSet<Text> = self.ends().map(|value| value.name().clone()).collect();
        let dims: IndexSet<Text> = self.ends().flat_map(dim_names).collect();
        let mut all: IndexMap<Text, Text> = IndexMap::new();
        for (old, new) in pairs {
            if !values.contains(old.as_bytes()) && !dims.contains(old.as_bytes()) {
                let [values, dims] = [&values, &dims].map(|names| listing(&Vec::from_iter(names)));
                return fault(format!(
                    "there is no input, output or dimension {old:?}; the inputs and outputs are {values}, and \
                     the dimensions are {dims}"
                ));
            }
            if new.is_empty() {
                return fault(format!("the new name of {old:?} is empty"));
            }
            if all
                .insert(old.as_str().into(), new.as_str().into())
                .is_some_and(|other| other != *new.as_str())
            {
                return fault(format!("{old:?} is given two new names; give one"));
            }
        }
        // One name for two dimensions would claim that they are equal.
        for names in [&values, &dims] {
            let mut taken: IndexMap<&Text, &Text> = IndexMap::new();
            for old in names {
                let new = all.get(old).unwrap_or(old);
                if let Some(other) = taken.insert(new, old) {
                    return fault(format!("{other:?} and {old:?} would both be named {new:?}"));
                }
            }
        }
        let among =
            |names: &IndexSet<Text>| all.clone().into_iter().filter(|(old, _)| names.contains(old)).collect();
        Ok(Renames { values: among(&values), dims: among(&dims) })
    }

    fn rename_values(&mut self, renames: &IndexMap<Text, Text>) {
        let renamed: IndexMap<ValueId, &Text> =
            self.ends().filter_map(|value| Some((value.id(), renames.get(value.name())?))).collect();
        let new_names: IndexSet<&Text> = renames.values().collect();
        let inner = self.main().with_subgraphs().into_iter().flat_map(|graph| graph.values());
        let is_in_the_way =
            |value: &Value| new_names.contains(value.name()) && !renamed.contains_key(&value.id());
        let in_the_way: Vec<ValueId> = inner.filter(is_in_the_way).map(Value::id).collect();
        for (&value, &name) in &renamed {
            self.rename_value(value, name.clone());
        }
        for value in in_the_way {
            let name = self.fresh_value_name(self.value(value).name().clone());
            self.rename_value(value, name);
        }
    }

    fn rename_dims(&mut self, renames: &IndexMap<Text, Text>) {
        let new_names: IndexSet<&Text> = renames.values().collect();
        let values: Vec<ValueId> =
            self.graphs().into_iter().flat_map(|graph| graph.values()).map(Value::id).collect();
        for value in values {
            for dim in self.declared_dims_mut(value) {
                let Some(old) = dim.size.label() else { continue };
                if let Some(new) = renames.get(old) {
                    dim.size = DeclaredSize::Name(new.clone());
                } else if new_names.contains(old) {
                    dim.size = DeclaredSize::Open;
                }
            }
        }
        let new_name = |old: &Text| renames.get(old).unwrap_or(old).clone();
        let assumed = &mut self.header.assumptions;
        // A bound may have outlived its dimension, and is not for the one that now takes the name.
        assumed.max_dims.retain(|name, _| renames.contains_key(name) || !new_names.contains(name));
        assumed.max_dims = assumed.max_dims.iter().map(|(name, &most)| (new_name(name), most)).collect();
        assumed.relations = assumed.relations.renamed(new_name);
        infer_types(self);
    }

    /// The inputs, then the outputs.
    fn ends(&self) -> impl Iterator<Item = Value<'_>> {
        self.main().inputs().chain(self.main().outputs())
    }
}

/// The names in the value's declared shape.
pub(super) fn dim_names(value: Value) -> Vec<Text> {
    let mut ty = value.declared().and_then(|declared| declared.ty.clone());
    let dims = ty.as_mut().and_then(|ty| ty.dims_mut());
    dims.into_iter().flatten().filter_map(|dim| dim.size.label().cloned()).collect()
}
