//! Whether data edges and constraints lead from one node to another.

use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::ir::{Node, NodeId, Value};

#[derive(Default)]
pub(super) struct Paths {
    /// Kept, since finding what a node with subgraphs reads takes a walk.
    predecessors: FxHashMap<NodeId, SmallVec<[NodeId; 4]>>,
}

impl Paths {
    /// Walks back from the writer, the latest node first, until it has met all readers or passed them.
    pub fn first_without_path<'m>(
        &mut self,
        readers: &[(Node<'m>, Value<'m>)],
        writer: Node<'m>,
    ) -> Option<(Node<'m>, Value<'m>)> {
        let earliest = readers.iter().map(|(reader, _)| reader.position()).min()?;
        let mut missing: FxHashSet<NodeId> = readers.iter().map(|(reader, _)| reader.id()).collect();
        let mut met = FxHashSet::default();
        let mut frontier = BinaryHeap::from([(writer.position(), writer.id())]);
        while !missing.is_empty()
            && let Some((_, id)) = frontier.pop()
        {
            let find = || writer.model().node(id).predecessors().map(Node::id).collect();
            for &first in self.predecessors.entry(id).or_insert_with(find).iter() {
                let position = writer.model().node(first).position();
                if position >= earliest && met.insert(first) {
                    missing.remove(&first);
                    frontier.push((position, first));
                }
            }
        }
        readers.iter().copied().find(|(reader, _)| missing.contains(&reader.id()))
    }
}
