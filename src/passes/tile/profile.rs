//! The memory profile of one graph: its nodes in order, the live bytes at each, and how each can be split.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::estimate::{Accesses, BackwardWalk, Buffer, BufferInfo, Reuse};
use super::lengths::Lengths;
use super::prepare::Statistic;
use crate::analysis::sizes::Sizes;
use crate::ir::{Dim, Graph, Model, Node, NodeId, Op, Value, ValueId};
use crate::ops::tiling::{self, Cuts, Obstacle, Sliding, Tiling};
use crate::ops::{self, AliasRule, Call};
use crate::options::Tiles;

/// What the profiles of all graphs share.
pub(super) struct Setting<'m> {
    /// With a size for each dimension that has no bound.
    pub sizes: Sizes,
    pub will_alias: bool,
    /// Whether a convolution holds an operand a second time, in the runtime's layout, as it does next to a split.
    pub counts_layouts: bool,
    pub tiles: Tiles,
    /// Whether a region may loop over axes that are all fixed.
    pub loops_over_fixed_axes: bool,
    /// The model after the later passes, whose order of nodes the profile takes.
    pub finished: &'m Model,
    /// Those that a loop may sum, by the value that they are of.
    pub statistics: FxHashMap<ValueId, Vec<&'m Statistic>>,
}

pub(super) struct Profile<'m> {
    pub graph: Graph<'m>,
    pub setting: &'m Setting<'m>,
    pub steps: Vec<Step<'m>>,
    /// The live bytes before each step, and after the last.
    pub between: Vec<u64>,
    step_of: FxHashMap<NodeId, usize>,
    lifetimes: FxHashMap<ValueId, Lifetime>,
    lengths: OnceCell<Lengths>,
}

pub(super) struct Step<'m> {
    pub node: Node<'m>,
    pub accesses: Accesses,
    /// The live bytes while the node runs.
    pub live: u64,
    pub arithmetic: u64,
    /// The earlier steps that the node waits for, each with the input slot if it is that plain a read.
    pub waits_for: Vec<(usize, Option<usize>)>,
    /// The branches of an `If`, or the body of a `Loop`.
    pub bodies: Vec<Profile<'m>>,
    setting: &'m Setting<'m>,
    /// For each axis of the output, unless the node stays whole along all of them.
    splits: OnceCell<Result<Vec<Result<Split, Obstacle>>, Obstacle>>,
}

/// How a node is split along one axis. Which kind it is follows from [`Setting::tiles`].
enum Split {
    Unrolled(Tiling),
    Loop(Sliding),
}

#[derive(Clone, Copy)]
struct Lifetime {
    bytes: u64,
    /// One past the last step that reads the value.
    end: usize,
    may_be_overwritten: bool,
}

impl<'m> Profile<'m> {
    pub fn of(graph: Graph<'m>, setting: &'m Setting<'m>) -> Self {
        let order = finished_order(graph, setting.finished);
        let step_of: FxHashMap<NodeId, usize> = order.iter().map(|node| node.id()).zip(0..).collect();
        let steps: Vec<Step> = order.into_iter().map(|node| Step::of(node, &step_of, setting)).collect();
        let keeps_inputs = graph.is_main() && !graph.model().header.assumptions.donate_inputs;
        let lifetime = |value: Value| Lifetime {
            bytes: setting.sizes.bytes(value).unwrap_or(0),
            end: if value.is_output() { usize::MAX } else { 0 },
            may_be_overwritten: !keeps_inputs || value.producer().is_some(),
        };
        let values = graph.values().filter(|value| !value.is_weight());
        let lifetimes = values.map(|value| (value.id(), lifetime(value))).collect();
        let (between, lengths) = Default::default();
        let mut profile = Profile { graph, setting, steps, between, step_of, lifetimes, lengths };
        profile.find_last_reads();
        profile.add_up_live_bytes();
        profile
    }

    fn find_last_reads(&mut self) {
        for (index, step) in self.steps.iter().enumerate() {
            for buffer in &step.accesses.reads {
                if let Buffer::Value(value) = buffer
                    && let Some(lifetime) = self.lifetimes.get_mut(value)
                {
                    lifetime.end = lifetime.end.max(index + 1);
                }
            }
        }
    }

    fn add_up_live_bytes(&mut self) {
        let count = self.steps.len();
        let outputs = self.lifetimes.values().filter(|lifetime| lifetime.end == usize::MAX);
        let mut walk = BackwardWalk::ending_with(outputs.map(|it| it.bytes).fold(0, u64::saturating_add));
        self.between = vec![walk.live; count + 1];
        for index in (0..count).rev() {
            self.steps[index].live =
                walk.step(&self.steps[index].accesses, |buffer| self.info(buffer, count));
            self.between[index] = walk.live;
        }
    }

    /// For a walk over the steps before `end`. Weights and captured values take no bytes.
    pub fn info(&self, buffer: Buffer, end: usize) -> BufferInfo {
        let lifetime = if let Buffer::Value(value) = buffer { self.lifetimes.get(&value) } else { None };
        BufferInfo {
            bytes: lifetime.map_or(0, |lifetime| lifetime.bytes),
            is_live_out: lifetime.is_none_or(|lifetime| lifetime.end > end),
            may_be_overwritten: lifetime.is_some_and(|lifetime| lifetime.may_be_overwritten),
        }
    }

    /// What the value counts for in this graph.
    pub fn counted_bytes(&self, value: Value) -> u64 {
        self.lifetimes.get(&value.id()).map_or(0, |lifetime| lifetime.bytes)
    }

    /// The most rows that the value has along an axis.
    pub fn rows(&self, value: Value, axis: usize) -> Option<i64> {
        self.setting.sizes.largest(value.shape()?.get(axis)?)
    }

    /// The most bytes that the value has, whether or not they count.
    pub fn bytes(&self, value: Value) -> Option<u64> {
        let mut sizes = (0..value.rank()?).map(|axis| u64::try_from(self.rows(value, axis)?).ok());
        value.element()?.bytes_for(sizes.try_fold(1u64, |count, size| count.checked_mul(size?))?)
    }

    pub fn peak(&self) -> u64 {
        self.steps.iter().map(|step| step.live).max().unwrap_or(self.between[0])
    }

    pub fn step_of(&self, node: Node) -> Option<usize> {
        self.step_of.get(&node.id()).copied()
    }

    pub fn lengths(&self) -> &Lengths {
        self.lengths.get_or_init(|| Lengths::of(self.steps.iter().map(|step| step.node)))
    }

    /// Why a node of this graph cannot be split along any axis, or along one that has no bound.
    pub fn obstacle_to(&self, node: NodeId) -> Option<Obstacle> {
        let step = &self.steps[*self.step_of.get(&node)?];
        let shape = step.node.output(0).and_then(Value::shape).unwrap_or_default();
        let by_axis = match step.splits() {
            Ok(by_axis) => by_axis.iter().map(|split| split.as_ref().err().copied()).zip(shape),
            Err(obstacle) => return Some(obstacle),
        };
        let bounds = &self.graph.model().header.assumptions.max_dims;
        let is_open =
            |size: &Dim| size.upper_bound(bounds).is_none() && self.setting.sizes.largest(size) != Some(1);
        let mut unbounded = by_axis.clone().rev().filter(|(_, size)| is_open(size));
        if step.axes().next().is_some() {
            return unbounded.find_map(|(obstacle, _)| obstacle);
        }
        let long_axes = by_axis.clone().rev().filter(|(_, size)| **size != 1);
        long_axes.chain(by_axis).find_map(|(obstacle, _)| obstacle)
    }

    /// The step among `steps` that gives the largest value that is still live when the last of them starts.
    pub fn largest_held(&self, steps: Range<usize>) -> Option<usize> {
        let end = steps.end;
        let held = |&step: &usize| {
            let written = self.steps[step].accesses.writes.iter().map(|&buffer| self.info(buffer, end));
            written.filter(|info| info.is_live_out).map(|info| info.bytes).max()
        };
        steps.filter(|step| held(step).is_some()).max_by_key(held)
    }

    /// The arithmetic of the graph and of its bodies, each taken once.
    pub fn arithmetic(&self) -> u64 {
        let bodies = self.steps.iter().flat_map(|step| &step.bodies).map(Profile::arithmetic);
        self.steps.iter().map(|step| step.arithmetic).chain(bodies).fold(0, u64::saturating_add)
    }

    /// Whether the parts of the value along this axis are consecutive ranges at fixed offsets.
    pub fn has_views_along(&self, value: Value, axis: usize) -> bool {
        self.setting.will_alias && is_contiguous(value, axis)
    }
}

impl<'m> Step<'m> {
    fn of(node: Node<'m>, step_of: &FxHashMap<NodeId, usize>, setting: &'m Setting<'m>) -> Self {
        let inputs = node.inputs().enumerate().filter_map(|(slot, input)| Some((input?, Some(slot))));
        let captured = node.captures().into_iter().map(|value| (value, None));
        let producers =
            inputs.chain(captured).filter_map(|(value, slot)| Some((value.producer()?.id(), slot)));
        let awaited = producers.chain(node.after().iter().map(|edge| (edge.node, None)));
        let waits_for = awaited.filter_map(|(node, slot)| Some((*step_of.get(&node)?, slot))).collect();

        let mut bodies = Vec::new();
        if matches!(node.op(), Op::If | Op::Loop) {
            bodies.extend(node.subgraphs().map(|body| Profile::of(body, setting)));
        }
        let mut accesses = Accesses {
            writes: node.outputs().flatten().map(|value| Buffer::Value(value.id())).collect(),
            reuse: if setting.will_alias { reuse(node) } else { Reuse::None },
            scratch: bodies.iter().map(Profile::peak).max().unwrap_or(setting.sizes.scratch(node)),
            ..Accesses::default()
        };
        if !matches!(node.op(), Op::Shape | Op::Size) {
            accesses.reads.extend(node.reads().map(|value| Buffer::Value(value.id())));
        }
        let arithmetic = arithmetic(node, &setting.sizes);
        if setting.counts_layouts && node.op() == Op::Conv {
            let images = [node.input(0), node.output(0)].into_iter().flatten();
            accesses.scratch = images.filter_map(|image| setting.sizes.bytes(image)).max().unwrap_or(0);
        }
        Step { node, accesses, live: 0, arithmetic, waits_for, bodies, setting, splits: OnceCell::new() }
    }

    fn splits(&self) -> Result<&[Result<Split, Obstacle>], Obstacle> {
        let find = || {
            if self.node.annotations().excludes("tile") {
                return Err("it excludes this pass");
            }
            if self.setting.tiles != Tiles::Unrolled && self.node.is_constrained() {
                return Err("its ordering constraints would not hold inside a Loop");
            }
            tiling::obstacle(self.node).map_or(Ok(()), Err)?;
            let shape = self.node.output(0).and_then(Value::shape).ok_or("its rank is not known")?;
            Ok(shape.iter().enumerate().map(|(axis, size)| self.split_along(axis, size)).collect())
        };
        self.splits.get_or_init(find).as_deref().map_err(|obstacle| *obstacle)
    }

    fn split_along(&self, axis: usize, size: &Dim) -> Result<Split, Obstacle> {
        let split = match self.setting.tiles {
            Tiles::Unrolled => {
                let bounds = &self.node.graph().model().header.assumptions.max_dims;
                Split::Unrolled(tiling::tiling(self.node, axis, bounds)?)
            }
            Tiles::Loop | Tiles::EvenLoop => Split::Loop(tiling::sliding(self.node, axis)?),
        };
        match self.setting.sizes.largest(size) {
            Some(2..) => Ok(split),
            Some(_) => Err("it has only one position along the axis"),
            None => Err("its size depends on the data"),
        }
    }

    fn split(&self, axis: usize) -> Option<&Split> {
        self.splits().ok()?.get(axis)?.as_ref().ok()
    }

    /// The inputs that are cut when the node is split along this axis, if it can be.
    pub fn cuts(&self, axis: usize) -> Option<&Cuts> {
        Some(match self.split(axis)? {
            Split::Unrolled(tiling) => &tiling.cuts,
            Split::Loop(sliding) => &sliding.cuts,
        })
    }

    pub fn tiling(&self, axis: usize) -> Option<&Tiling> {
        if let Split::Unrolled(tiling) = self.split(axis)? { Some(tiling) } else { None }
    }

    pub fn sliding(&self, axis: usize) -> Option<&Sliding> {
        if let Split::Loop(sliding) = self.split(axis)? { Some(sliding) } else { None }
    }

    /// The axes along which the node can be split.
    pub fn axes(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.splits().map_or(0, <[_]>::len)).filter(|&axis| self.split(axis).is_some())
    }
}

pub(super) fn arithmetic(node: Node, sizes: &Sizes) -> u64 {
    let count = ops::arithmetic(&Call::of(node), node.output(0).map(Value::ty));
    count.and_then(|count| sizes.largest(&count)).unwrap_or(0).max(0) as u64
}

/// The later passes add copies between devices and may merge old ones, but leave all other nodes.
fn finished_order<'m>(graph: Graph<'m>, finished: &Model) -> Vec<Node<'m>> {
    let ids = finished.graph(graph.id()).nodes().map(Node::id);
    let order: Vec<Node> = ids.filter_map(|id| graph.model().get_node(id)).collect();
    if order.len() == graph.nodes().count() { order } else { graph.nodes().collect() }
}

fn reuse(node: Node) -> Reuse {
    let view_over = |whole: Option<Value>| match whole.zip(Call::of(node).axis(0)) {
        Some((whole, axis)) if is_contiguous(whole, axis) => Reuse::View,
        _ => Reuse::None,
    };
    match ops::alias_rule(node.op()) {
        _ if node.annotations().excludes("inplace") => Reuse::None,
        AliasRule::None | AliasRule::Selects => Reuse::None,
        AliasRule::OverwritesAny | AliasRule::OverwritesFirst => Reuse::Overwrite,
        AliasRule::Reshapes => Reuse::View,
        AliasRule::Splits => view_over(node.input(0)),
        AliasRule::Concatenates => view_over(node.output(0)),
    }
}

fn is_contiguous(value: Value, axis: usize) -> bool {
    let outer = value.shape().and_then(|shape| shape.get(..axis));
    value.ty().fixed_shape().is_some() && outer.is_some_and(|outer| Dim::product(outer) == 1)
}
