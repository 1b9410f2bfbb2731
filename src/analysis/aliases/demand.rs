//! States a graph's need for memory in plain integers, so that orders can be tried quickly.
//!
//! A family is cut wherever a region starts or ends, and each interval is a buffer that dies by itself.

use std::ops::Range;

use indexmap::IndexSet;

use super::Setting;
use super::candidates::Overwrite;
use super::flow::Flow;
use super::regions::{Family, Regions};
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::ir::{Node, Op};
use crate::solve::order::{Buffer, Problem};

/// Further devices share the pools of the first.
const MOST_POOLS: usize = 16;
/// A family whose readers read more intervals than this on average is not cut.
const MOST_INTERVALS: usize = 64;

struct Builder<'a, 'm> {
    flow: &'a Flow<'m>,
    regions: &'a Regions,
    sizes: &'a Sizes,
    devices: IndexSet<u32>,
    buffers: Vec<Buffer>,
    /// The buffers of each region.
    runs: Vec<Range<u32>>,
}

pub(super) fn problem(flow: &Flow, regions: &Regions, overwrites: &[Overwrite], setting: Setting) -> Problem {
    let (devices, runs) = (IndexSet::new(), vec![0..0; flow.values.len()]);
    let mut builder = Builder { flow, regions, sizes: setting.sizes, devices, buffers: Vec::new(), runs };
    builder.add_regions();
    let mut problem = Problem { after: flow.after.clone(), ..Problem::default() };
    let mut places = regions.places.clone();
    let mut overwrites = overwrites.iter().peekable();
    for (number, &node) in (0..).zip(&flow.nodes) {
        let scratch = node.has_subgraphs().then(|| builder.add_scratch(node, setting));
        let run = |region: u32| builder.runs[region as usize].clone();
        let results = node.outputs().flatten().filter_map(|result| flow.number(result));
        problem
            .makes
            .push(results.filter(|&made| !regions.is_view[made as usize]).flat_map(run).chain(scratch));
        problem.reads.push_set(regions.reads[number].iter().copied().flat_map(run));
        let own = overwrites.next_if(|overwrite| overwrite.node == number);
        let targets = own.iter().flat_map(|own| own.targets.iter().map(|&(_, target)| (target, own.result)));
        let targets = targets.filter(|&(target, result)| places.can_join(target, result));
        let targets = targets.map(|(target, _)| regions.region_of[target as usize]);
        problem.reuses.push(targets.filter(|&region| !regions.is_read_only[region as usize]).map(run));
        problem.priorities.push(priority(node));
    }
    Problem { pools: builder.devices.len().clamp(1, MOST_POOLS), buffers: builder.buffers, ..problem }
}

/// An integer that sorts as the node's priority does.
fn priority(node: Node) -> i64 {
    let priority = node.annotations().priority.filter(|priority| !priority.is_nan()).unwrap_or(0.0);
    let magnitude = priority.abs().to_bits() as i64;
    if priority < 0.0 { -magnitude } else { magnitude }
}

impl Builder<'_, '_> {
    fn add_regions(&mut self) {
        let (flow, regions) = (self.flow, self.regions);
        for family in &regions.families {
            self.add_intervals(family);
        }
        for value in 0..flow.values.len() {
            if !regions.is_view[value] && self.runs[value].is_empty() {
                let buffer =
                    self.add_buffer(flow.bytes[value], self.sizes.placement.value(flow.values[value]));
                self.runs[value] = buffer..buffer + 1;
            }
        }
        for output in flow.graph.outputs().filter_map(|output| flow.number(output)) {
            let run = self.runs[regions.region_of[output as usize] as usize].clone();
            run.for_each(|buffer| self.buffers[buffer as usize].is_kept = true);
        }
    }

    /// Adds nothing if an offset is not known or the intervals are too many.
    fn add_intervals(&mut self, family: &Family) -> Option<()> {
        let (flow, regions) = (self.flow, self.regions);
        let root = flow.value(*family.members.first().filter(|&&root| self.has_memory(root))?);
        let width = root.element()?.width()? as u64;
        let bytes_of = |region: &u32| {
            let start =
                self.sizes.fixed(&regions.spans[region].start)?.saturating_mul(width).min(Buffer::LARGEST);
            Some([start, (start + flow.bytes[*region as usize]).min(Buffer::LARGEST)])
        };
        let spans: Vec<[u64; 2]> = family.members.iter().map(bytes_of).collect::<Option<_>>()?;
        let mut cuts = spans.concat();
        cuts.sort_unstable();
        cuts.dedup();
        let buffer_at = |byte: u64| (self.buffers.len() + cuts.partition_point(|&cut| cut < byte)) as u32;
        let runs: Vec<Range<u32>> =
            spans.iter().map(|&[start, end]| buffer_at(start)..buffer_at(end)).collect();
        let uses = family.members.iter().map(|&region| 1 + regions.readers[region].len());
        let reads: usize = uses.clone().zip(&runs).map(|(uses, run)| uses * run.len()).sum();
        if reads > MOST_INTERVALS * uses.sum::<usize>() {
            return None;
        }
        for interval in cuts.windows(2) {
            self.add_buffer(interval[1] - interval[0], self.sizes.placement.value(root));
        }
        family.members.iter().zip(runs).for_each(|(&region, run)| self.runs[region as usize] = run);
        Some(())
    }

    /// A view of a weight or of a captured value has none.
    fn has_memory(&self, region: u32) -> bool {
        !(self.regions.is_view[region as usize] && self.regions.is_read_only[region as usize])
    }

    /// What the node's subgraphs need while it runs. A branch computes its results in their places.
    fn add_scratch(&mut self, node: Node, setting: Setting) -> u32 {
        let peaks = node.subgraphs().map(|body| Liveness::of(body, setting.inner, self.sizes).peak_bytes());
        let results = node.outputs().flatten().filter_map(|result| self.flow.number(result));
        let shared =
            results.filter(|_| node.op() == Op::If).map(|result| self.flow.bytes[result as usize]).sum();
        self.add_buffer(peaks.max().unwrap_or(0).saturating_sub(shared), self.sizes.placement.node(node))
    }

    fn add_buffer(&mut self, bytes: u64, device: u32) -> u32 {
        let pool = self.devices.insert_full(device).0 % MOST_POOLS;
        self.buffers.push(Buffer { bytes: bytes.min(Buffer::LARGEST), pool, is_kept: false });
        self.buffers.len() as u32 - 1
    }
}
