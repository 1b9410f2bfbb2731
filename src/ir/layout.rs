//! The order of each graph's nodes: a linked list whose labels compare two nodes in constant time.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::{GraphId, NodeId};

const SPACING: u64 = 1 << 30;

#[derive(Clone, Default)]
pub(super) struct Layout {
    ends: SecondaryMap<GraphId, Ends>,
    links: SecondaryMap<NodeId, Link>,
}

#[derive(Clone, Copy, Default)]
struct Ends {
    first: PackedOption<NodeId>,
    last: PackedOption<NodeId>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    previous: PackedOption<NodeId>,
    next: PackedOption<NodeId>,
    position: u64,
}

impl Layout {
    pub fn first(&self, graph: GraphId) -> Option<NodeId> {
        self.ends[graph].first.expand()
    }

    pub fn last(&self, graph: GraphId) -> Option<NodeId> {
        self.ends[graph].last.expand()
    }

    pub fn next(&self, node: NodeId) -> Option<NodeId> {
        self.links[node].next.expand()
    }

    pub fn previous(&self, node: NodeId) -> Option<NodeId> {
        self.links[node].previous.expand()
    }

    pub fn position(&self, node: NodeId) -> u64 {
        self.links[node].position
    }

    /// Links `node` in after `previous`, or at the start.
    pub fn insert(&mut self, graph: GraphId, previous: Option<NodeId>, node: NodeId) {
        let next = previous.map_or(self.first(graph), |previous| self.next(previous));
        self.join(graph, previous, Some(node));
        self.join(graph, Some(node), next);
        self.label(node, previous.map_or(0, |previous| self.position(previous)));
    }

    pub fn remove(&mut self, graph: GraphId, node: NodeId) {
        self.join(graph, self.previous(node), self.next(node));
    }

    fn join(&mut self, graph: GraphId, left: Option<NodeId>, right: Option<NodeId>) {
        match left {
            Some(left) => self.links[left].next = right.into(),
            None => self.ends[graph].first = right.into(),
        }
        match right {
            Some(right) => self.links[right].previous = left.into(),
            None => self.ends[graph].last = left.into(),
        }
    }

    /// Spreads out the shortest run from `start` whose room exceeds the square of its length. That
    /// takes amortised logarithmic time (Dietz and Sleator).
    fn label(&mut self, start: NodeId, floor: u64) {
        let (mut count, mut beyond) = (1u64, self.next(start));
        while let Some(node) = beyond.filter(|&node| self.position(node) - floor <= (count + 1) * (count + 1))
        {
            count += 1;
            beyond = self.next(node);
        }
        let step = beyond.map_or(SPACING, |node| (self.position(node) - floor) / (count + 1));
        let mut node = Some(start);
        for index in 1..=count {
            let link = &mut self.links[node.expect("the run was counted")];
            link.position = floor + index * step;
            node = link.next.expand();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_follow_the_order_when_one_gap_is_filled_again_and_again() {
        let (mut layout, graph) = (Layout::default(), GraphId::from_u32(0));
        for index in 0..5000 {
            let previous =
                [None, Some(NodeId::from_u32(0)), Some(NodeId::from_u32(index / 2))][index as usize % 3];
            layout.insert(graph, previous, NodeId::from_u32(index));
        }
        let nodes: Vec<_> = std::iter::successors(layout.first(graph), |&node| layout.next(node)).collect();
        assert_eq!(nodes.len(), 5000);
        assert!(nodes.windows(2).all(|pair| layout.position(pair[0]) < layout.position(pair[1])));
    }
}
