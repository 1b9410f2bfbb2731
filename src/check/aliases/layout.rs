//! Where the promises put each value of one graph.

use rustc_hash::{FxHashMap, FxHashSet};

use super::promises::{Promise, elements};
use super::{NOT_OWN, fault, is_own};
use crate::error::Result;
use crate::ir::{Dim, Graph, Value, ValueId};

/// Elements of the outermost value that holds the same bytes.
pub(super) struct Range {
    /// The first value with exactly this range and these bytes.
    origin: ValueId,
    pub start: Dim,
    pub end: Dim,
}

impl Range {
    pub fn numbers(&self) -> Option<[i64; 2]> {
        Some([self.start.known()?, self.end.known()?])
    }

    pub fn is_same(&self, other: &Range) -> bool {
        self.origin == other.origin || self.start == other.start && self.end == other.end
    }

    pub fn may_overlap(&self, other: &Range) -> bool {
        self.origin == other.origin
            || !(self.end.is_at_most(&other.start) || other.end.is_at_most(&self.start))
    }
}

#[derive(Default)]
pub(super) struct Layout<'m> {
    /// For a view of all of a value, the first value with that range.
    origins: FxHashMap<ValueId, Value<'m>>,
    /// For an origin that is part of another, that one and the start within it.
    wholes: FxHashMap<ValueId, (Value<'m>, Dim)>,
}

impl<'m> Layout<'m> {
    /// The promises are in the order of their nodes.
    pub fn new(graph: Graph<'m>, promises: &[Promise<'m>]) -> Result<Self> {
        let mut layout = Layout::default();
        // As `origins`, but through overwrites too: the first value in each place.
        let mut tenants: FxHashMap<ValueId, Value> = FxHashMap::default();
        let mut placed = FxHashSet::default();
        for promise @ &Promise { node, part, whole, .. } in promises {
            let tenant = |value: Value<'m>| tenants.get(&value.id()).copied().unwrap_or(value);
            let Some(start) = &promise.start else {
                tenants.insert(part.id(), tenant(whole));
                if !promise.is_write() {
                    layout.origins.insert(part.id(), layout.origin(whole));
                }
                continue;
            };
            if !is_own(graph, tenant(part)) {
                return Err(fault(
                    node,
                    format!("it would have to move {}, which is {NOT_OWN}", tenant(part)),
                ));
            }
            if !placed.insert(tenant(part).id()) {
                return Err(fault(node, format!("{part} would have to be in two places")));
            }
            layout.wholes.insert(layout.origin(part).id(), (layout.origin(whole), start.clone()));
        }
        Ok(layout)
    }

    /// The outermost value that holds this one's bytes.
    pub fn root(&mut self, value: Value<'m>) -> Value<'m> {
        self.locate(value).0
    }

    pub fn range(&mut self, value: Value<'m>) -> Range {
        let (origin, start) = (self.origin(value), self.locate(value).1);
        Range { origin: origin.id(), end: &start + elements(origin), start }
    }

    fn origin(&self, value: Value<'m>) -> Value<'m> {
        self.origins.get(&value.id()).copied().unwrap_or(value)
    }

    /// The root, and the start within it. All on the way there are linked to the root for the next time.
    fn locate(&mut self, value: Value<'m>) -> (Value<'m>, Dim) {
        let (mut root, mut way) = (self.origin(value), Vec::new());
        while let Some((whole, start)) = self.wholes.get(&root.id()) {
            way.push((root, start.clone()));
            root = *whole;
        }
        let mut start = Dim::from(0);
        for (part, offset) in way.into_iter().rev() {
            start = start + offset;
            self.wholes.insert(part.id(), (root, start.clone()));
        }
        (root, start)
    }
}
