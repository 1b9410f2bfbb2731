//! Makes a plan: packs each device's allocations, and lists the places and steps of each graph.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::block::{Block, Place, Step};
use super::format::{Arena, Format, Plan, spelling};
use super::identity;
use crate::analysis::liveness;
use crate::analysis::sizes::Sizes;
use crate::analysis::storage::{Control, Exit, Storage};
use crate::error::{Error, Location, Result};
use crate::ir::{Alias, Dim, ElementType, Graph, Model, Node, Op};
use crate::parallel;
use crate::solve::pack::{Effort, pack};

const ALIGNMENT: u64 = 64;

/// The main graph's storage, unless a size rests on an input's dimension that has no bound.
pub(super) fn storage(
    model: &Model,
    alias_of: &dyn Fn(Node) -> Option<Alias>,
    sizes: &Sizes,
) -> Result<Storage> {
    let storage = Storage::of(model.main(), alias_of, sizes);
    let values = model.main().with_subgraphs().into_iter().flat_map(Graph::values);
    let mut symbols = FxHashSet::default();
    for value in values.filter(|&value| storage.is_unplanned(value)) {
        if value.element().is_some_and(|element| element != ElementType::String) {
            let dims = value.shape().unwrap_or_default().iter().filter(|dim| sizes.largest(dim).is_none());
            symbols.extend(dims.flat_map(Dim::symbols));
        }
    }
    let mut unbounded = sizes.unbounded_inputs(model);
    unbounded.retain(|open| match open.dim {
        Some(dim) => dim.symbol().is_some_and(|symbol| symbols.contains(symbol)),
        None => storage.is_unplanned(open.input),
    });
    match unbounded.request() {
        Some(request) => Err(Error::unmet(Location::NOWHERE, format!("sizes depend on {request}"))),
        None => Ok(storage),
    }
}

/// The arenas, and where each allocation starts in its own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ArenaLayout {
    pub(super) arenas: Vec<Arena>,
    pub(super) starts: Vec<u64>,
}

impl ArenaLayout {
    /// The size of each device's arena.
    pub fn bytes(&self) -> BTreeMap<u32, u64> {
        self.arenas.iter().map(|arena| (arena.device, arena.bytes)).collect()
    }
}

pub(super) fn pack_arenas(model: &Model, storage: &Storage, effort: Effort) -> ArenaLayout {
    let mut devices = liveness::buffers(model.main(), storage);
    let nodes = model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    for device in nodes.filter_map(|node| node.annotations().device).chain(devices.is_empty().then_some(0)) {
        devices.entry(device).or_default();
    }
    let mut starts = vec![0; storage.allocations.len()];
    let pack_device = |(device, own): (u32, liveness::DeviceBuffers)| {
        let packing = pack(&own.buffers, ALIGNMENT, effort);
        own.allocations
            .iter()
            .zip(packing.offsets)
            .for_each(|(&allocation, start)| starts[allocation] = start);
        Arena { device, bytes: packing.bytes, live_bytes: packing.live_bytes }
    };
    ArenaLayout { arenas: devices.into_iter().map(pack_device).collect(), starts }
}

pub(super) fn plan(model: &Model, storage: &Storage, effort: Effort) -> Plan {
    let (graph, ArenaLayout { arenas, starts }) =
        parallel::both(|| identity::fingerprint(model), || pack_arenas(model, storage, effort));
    let bounds = &model.header.assumptions.max_dims;
    Plan {
        format: Format,
        alignment: ALIGNMENT,
        graph,
        inputs: identity::input_shapes(model),
        max_dims: bounds.iter().map(|(name, &bound)| (spelling(name), bound)).collect(),
        arenas,
        main: Layout { storage, starts }.block(model.main()),
    }
}

struct Layout<'a> {
    storage: &'a Storage,
    starts: Vec<u64>,
}

impl Layout<'_> {
    fn block(&self, graph: Graph) -> Block {
        let mut block = Block::default();
        if graph.holder().is_none() {
            block.values.reserve(self.storage.slots.len());
        }
        for value in graph.values() {
            if let Some(slot) = self.storage.slot(value) {
                let device = self.storage.allocations[slot.allocation].device;
                let offset = self.starts[slot.allocation].saturating_add(slot.offset);
                block.values.insert(spelling(value.name()), Place { device, offset, bytes: slot.bytes });
            } else if self.storage.is_unplanned(value) {
                block.unplanned.push(spelling(value.name()));
            }
        }
        let runs = |&(_, node): &(usize, Node)| node.op() != Op::Constant && !self.storage.is_zero_fill(node);
        block.steps =
            graph.nodes().enumerate().filter(runs).map(|(index, node)| self.step(index, node)).collect();
        block
    }

    fn step(&self, index: usize, node: Node) -> Step {
        match Control::of(node) {
            Some(Control::If(branches)) => {
                let [then, r#else] = branches.map(|branch| Box::new(self.branch(node, branch)));
                Step::If { node: index, then, r#else }
            }
            Some(Control::Loop { body, .. }) => Step::Loop { node: index, body: Box::new(self.block(body)) },
            None => Step::Compute { node: index },
        }
    }

    fn branch(&self, holder: Node, branch: Graph) -> Block {
        let mut block = self.block(branch);
        for ((result, output), exit) in branch.outputs().zip(holder.outputs()).zip(self.storage.exits(branch))
        {
            block.steps.extend(output.map(|output| spelling(output.name())).and_then(|to| match exit {
                Exit::None => None,
                Exit::Copy => Some(Step::Copy { from: spelling(result.name()), to }),
                Exit::Zero => Some(Step::Zero { to }),
            }));
        }
        block
    }
}
