//! What the chosen views make of a graph's values: regions, and families of regions.
//!
//! A region is a value with all its total views, and has the number of that value. A family is a region
//! that lies in no other, its *root*, with all that lie within it.

use rustc_hash::FxHashMap;

use super::candidates::{View, count};
use super::flow::Flow;
use super::places::Places;
use crate::ir::{Alias, Dim};
use crate::solve::order::Lists;

/// The lists and vectors have an entry per value, but those of `reads` are per node.
pub(super) struct Regions {
    pub region_of: Vec<u32>,
    pub places: Places,
    /// The regions that each node reads. A view of a part reads only that part.
    pub reads: Lists,
    pub readers: Lists,
    /// The regions that lie directly within each.
    pub children: Lists,
    /// Whether the region is a view's result, so that nothing computes it.
    pub is_view: Vec<bool>,
    pub is_read_only: Vec<bool>,
    /// An output of the graph, for each region that has one.
    pub outputs: FxHashMap<u32, u32>,
    /// The node of each partial view with one result. It can become a copy again.
    pub slicers: FxHashMap<u32, u32>,
    /// Of each region that has relatives.
    pub spans: FxHashMap<u32, Span>,
    pub families: Vec<Family>,
}

/// The elements that a region takes of its family's root.
pub(super) struct Span {
    pub family: usize,
    pub start: Dim,
    pub end: Dim,
}

#[derive(Default)]
pub(super) struct Family {
    /// The root comes first.
    pub members: Vec<u32>,
    /// Those whose span is numbers, as (bits of the length, start, region), sorted.
    fixed: Vec<(u32, u64, u32)>,
    symbolic: Vec<u32>,
}

impl Span {
    fn numbers(&self) -> Option<(u64, u64)> {
        self.start.size().zip(self.end.size())
    }

    pub fn is_apart_from(&self, other: &Span) -> bool {
        self.end.is_at_most(&other.start) || other.end.is_at_most(&self.start)
    }
}

impl Regions {
    pub fn new(flow: &Flow, views: &[&View], mut places: Places) -> Self {
        let values = flow.values.len();
        let region_of: Vec<u32> = (0..values as u32).map(|value| places.find(value) as u32).collect();
        let region = |value| Some(region_of[flow.number(value)? as usize]);
        let (mut is_view, mut is_read_only) = (vec![false; values], vec![false; values]);
        flow.lent_inputs().for_each(|input| is_read_only[input as usize] = true);
        let mut links: Vec<(u32, u32, &Dim)> = Vec::new();
        let mut slicers = FxHashMap::default();
        let mut partial: FxHashMap<u32, &View> = FxHashMap::default();
        for view in views {
            let results = flow.node(view.node).outputs().flatten().filter_map(|result| flow.number(result));
            results.for_each(|result| is_view[result as usize] = true);
            for (part, start) in view.parts.iter().filter_map(|(part, start)| Some((region(*part)?, start))) {
                match region(view.whole) {
                    None => is_read_only[part as usize] = true,
                    Some(_) if view.is_total => {}
                    Some(whole) => links.push((whole, part, start)),
                }
                if view.alias == Alias::View && !view.is_total {
                    slicers.insert(part, view.node);
                }
            }
            if !view.is_total && view.alias != Alias::ConcatView {
                partial.insert(view.node, view);
            }
        }
        let reads = regions_read(flow, &region_of, &partial);
        let outputs = flow.graph.outputs().filter_map(|output| Some((region(output)?, flow.number(output)?)));
        let mut regions = Regions {
            outputs: outputs.collect(),
            readers: reads.inverted(values),
            children: Lists::from_pairs(values, links.iter().map(|&(whole, part, _)| (whole, part))),
            spans: FxHashMap::default(),
            families: Vec::new(),
            region_of,
            places,
            reads,
            is_view,
            is_read_only,
            slicers,
        };
        let offsets: FxHashMap<u32, &Dim> = links.iter().map(|&(_, part, start)| (part, start)).collect();
        for root in (0..values as u32).filter(|root| !offsets.contains_key(root)) {
            if !regions.children[root].is_empty() {
                regions.add_family(flow, root, &offsets);
            }
        }
        regions
    }

    fn add_family(&mut self, flow: &Flow, root: u32, offsets: &FxHashMap<u32, &Dim>) {
        let mut family = Family::default();
        let mut stack = vec![(root, Dim::from(0))];
        while let Some((region, start)) = stack.pop() {
            stack.extend(self.children[region].iter().map(|child| (*child, &start + offsets[child])));
            self.is_read_only[region as usize] |= self.is_read_only[root as usize];
            let span = Span { family: self.families.len(), end: &start + count(flow.value(region)), start };
            match span.numbers() {
                Some((start, end)) => {
                    family.fixed.push((u64::BITS - end.saturating_sub(start).leading_zeros(), start, region));
                }
                None => family.symbolic.push(region),
            }
            family.members.push(region);
            self.spans.insert(region, span);
        }
        family.fixed.sort_unstable();
        self.families.push(family);
    }

    /// The region and all that lie within it.
    pub fn within(&self, region: u32) -> impl Iterator<Item = u32> {
        let mut stack = vec![region];
        std::iter::from_fn(move || stack.pop().inspect(|&next| stack.extend(&self.children[next])))
    }

    /// All relatives that may overlap the span, and a few more.
    pub fn near(&self, span: &Span) -> Box<dyn Iterator<Item = u32> + '_> {
        let family = &self.families[span.family];
        let Some((start, end)) = span.numbers() else { return Box::new(family.members.iter().copied()) };
        let of_length = move |bits: u32| {
            let from = |start: u64| family.fixed.partition_point(|&(own, at, _)| (own, at) < (bits, start));
            family.fixed.get(from(start.saturating_sub(1 << bits))..from(end)).unwrap_or_default()
        };
        let longest = family.fixed.last().map_or(0, |&(bits, ..)| bits);
        let fixed = (0..=longest).flat_map(of_length).map(|&(.., region)| region);
        Box::new(fixed.chain(family.symbolic.iter().copied()))
    }
}

fn regions_read(flow: &Flow, region_of: &[u32], partial: &FxHashMap<u32, &View>) -> Lists {
    let mut reads = Lists::default();
    let region = |value: u32| region_of[value as usize];
    for node in 0..flow.nodes.len() as u32 {
        match partial.get(&node) {
            Some(view) => {
                let operands = flow.node(node).inputs().skip(1).flatten();
                let read = operands.chain(view.parts.iter().map(|&(part, _)| part));
                reads.push_set(read.filter_map(|value| flow.number(value)).map(region));
            }
            None => reads.push_set(flow.reads[node].iter().copied().map(region)),
        }
    }
    reads
}
