//! Gives the values of subgraphs names that hide no outer one.

use rustc_hash::FxHashSet;

use crate::ir::{Model, Value};

impl Model {
    /// Renames each value of a subgraph that has the name of a value around it. Otherwise a rewrite that
    /// made the subgraph read the outer one would, in the file, mean the inner one.
    pub(crate) fn remove_shadowing(&mut self) {
        let graphs = self.graphs();
        let is_shared = |value: &Value| self.is_value_name_shared(value.id());
        let shared =
            graphs.iter().filter(|_| graphs.len() > 1).flat_map(|graph| graph.values()).filter(is_shared);
        let shared: Vec<Value> = shared.collect();
        let names_by_graph: FxHashSet<_> =
            shared.iter().map(|value| (value.graph().id(), value.name())).collect();
        let shadows = |value: &&Value| {
            value.graph().scopes().skip(1).any(|outer| names_by_graph.contains(&(outer.id(), value.name())))
        };
        for value in shared.iter().filter(shadows).map(|value| value.id()).collect::<Vec<_>>() {
            self.unshare_value_name(value);
        }
    }
}
