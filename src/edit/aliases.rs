//! Records which outputs share memory with inputs, and the constraints that keep this safe.

use super::Editor;
use crate::ir::{Alias, NodeId, Why};

impl Editor<'_> {
    /// Only the last pass may do this: patches take values to be pure.
    pub(crate) fn set_alias(&mut self, node: NodeId, alias: Alias) {
        self.model.set_alias(node, Some(alias));
    }

    /// `reader` must already come before `writer` in their graph.
    pub(crate) fn add_derived_constraint(&mut self, reader: NodeId, writer: NodeId) {
        self.model.add_order_edge(reader, writer, Why::Derived);
    }
}
