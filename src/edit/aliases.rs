//! Records which outputs share memory with inputs, and the constraints that keep this safe.

use super::Editor;
use crate::ir::{Alias, Model, NodeId, Why};

impl Editor<'_> {
    /// Forgets the facts that only the model's history shows, such as a size from a node that has since been
    /// folded. What is left is what a reader of the saved file infers, and so can prove an alias with.
    pub(crate) fn infer_as_from_file(&mut self) {
        super::infer_types(self.model);
    }

    /// Only the last pass may do this: patches take values to be pure.
    pub(crate) fn set_alias(&mut self, node: NodeId, alias: Alias) {
        self.model.set_alias(node, Some(alias));
    }

    /// `reader` must already come before `writer` in their graph.
    pub(crate) fn add_derived_constraint(&mut self, reader: NodeId, writer: NodeId) {
        self.model.add_order_edge(reader, writer, Why::Derived);
    }
}

impl Model {
    /// A copy without the operators of the `onnxprep` domain: no aliases, and no copies between devices.
    pub(crate) fn with_standard_operators(&self) -> Model {
        let mut standard = self.clone();
        standard.clear_aliases();
        standard.remove_shadowing();
        Editor::keeping_values(&mut standard).remove_copies();
        standard
    }
}
