//! Finds the values that options name, and answers a wrong name with the model's own.

use crate::error::{Error, Location, Result, listing};
use crate::ir::{Model, Text, Value};

impl Model {
    /// The names in lists such as `a, b`. A value's own name is never taken apart.
    pub(crate) fn names_in(&self, lists: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        for list in lists {
            let items: Vec<&str> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
            if items.is_empty() || self.main().find_value(list).is_some() {
                names.push(list.clone());
            } else {
                names.extend(items.into_iter().map(str::to_owned));
            }
        }
        names
    }

    /// The value of this name, or an error that offers the names most like it.
    pub(crate) fn main_value(&self, name: &str) -> Result<Value<'_>> {
        self.main().find_value(name).ok_or_else(|| {
            let is_inner = self.graphs().iter().any(|graph| graph.find_value(name).is_some());
            let mut names: Vec<&Text> = self.main().values().map(Value::name).collect();
            names.sort_by_cached_key(|other| std::cmp::Reverse(likeness(name.as_bytes(), other.as_bytes())));
            let cause = match is_inner {
                true => format!(
                    "the value {name:?} is inside a subgraph or a function; name one of the main graph"
                ),
                false => format!("there is no value {name:?}; the model has {}", listing(&names)),
            };
            Error::unmet(Location::NOWHERE, cause)
        })
    }

    /// The input of this name, or an error that lists the inputs.
    pub(crate) fn main_input(&self, name: &str) -> Result<Value<'_>> {
        self.main().inputs().find(|input| input.name() == name).ok_or_else(|| {
            let names: Vec<&Text> = self.main().inputs().map(Value::name).collect();
            Error::unmet(
                Location::NOWHERE,
                format!("there is no input {name:?}; the model's inputs are {}", listing(&names)),
            )
        })
    }

    /// The output of this name, or an error that lists the outputs.
    pub(crate) fn main_output(&self, name: &str) -> Result<Value<'_>> {
        self.main().outputs().find(|output| output.name() == name).ok_or_else(|| {
            let names: Vec<&Text> = self.main().outputs().map(Value::name).collect();
            Error::unmet(
                Location::NOWHERE,
                format!("there is no output {name:?}; the model's outputs are {}", listing(&names)),
            )
        })
    }
}

/// How many bytes two names share at their starts and at their ends.
fn likeness(a: &[u8], b: &[u8]) -> usize {
    let same = |(x, y): &(&u8, &u8)| x.eq_ignore_ascii_case(y);
    a.iter().zip(b).take_while(same).count() + a.iter().rev().zip(b.iter().rev()).take_while(same).count()
}
