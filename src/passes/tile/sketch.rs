//! One graph as the search sees it: its nodes in order, how each can be split, and the memory at each step.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::footprint::{Part, Reuse, Room, Traffic, Walk};
use crate::analysis::sizes::Sizes;
use crate::ir::{Bounds, Dim, Graph, Model, Node, NodeId, Op, Value, ValueId};
use crate::ops::tiling::{self, Obstacle, Tiling};
use crate::ops::{self, AliasRule, Call};

/// What the sketches of all graphs share.
pub(super) struct Setting<'m> {
    pub sizes: Sizes,
    pub will_alias: bool,
    /// The model after the later passes, whose order of nodes the sketch takes.
    pub finished: &'m Model,
}

pub(super) struct Sketch<'m> {
    pub graph: Graph<'m>,
    pub steps: Vec<Step<'m>>,
    /// The live bytes before each step, and after the last.
    pub between: Vec<u64>,
    pub will_alias: bool,
    step_of: FxHashMap<NodeId, usize>,
    lives: FxHashMap<ValueId, Life>,
}

pub(super) struct Step<'m> {
    pub node: Node<'m>,
    pub traffic: Traffic,
    /// The live bytes while the node runs.
    pub live: u64,
    /// The earlier steps that the node waits for, each with the input slot if it is that plain a read.
    pub waits_for: Vec<(usize, Option<usize>)>,
    /// The branches of an `If`, or the body of a `Loop`.
    pub bodies: Vec<Sketch<'m>>,
    tilings: OnceCell<Result<Vec<Result<Tiling, Obstacle>>, Obstacle>>,
}

#[derive(Clone, Copy)]
struct Life {
    bytes: u64,
    /// One past the last step that reads the value.
    end: usize,
    may_be_overwritten: bool,
}

impl<'m> Sketch<'m> {
    pub fn of(graph: Graph<'m>, setting: &Setting) -> Self {
        let order = finished_order(graph, setting.finished);
        let step_of: FxHashMap<NodeId, usize> = order.iter().map(|node| node.id()).zip(0..).collect();
        let steps: Vec<Step> = order.into_iter().map(|node| Step::of(node, &step_of, setting)).collect();
        let is_lent = graph.is_main() && !graph.model().header.assumptions.donate_inputs;
        let life = |value: Value| Life {
            bytes: setting.sizes.bytes(value).unwrap_or(0),
            end: if value.is_output() { usize::MAX } else { 0 },
            may_be_overwritten: !is_lent || value.producer().is_some(),
        };
        let values = graph.values().filter(|value| !value.is_weight());
        let lives = values.map(|value| (value.id(), life(value))).collect();
        let mut sketch =
            Sketch { graph, steps, between: Vec::new(), will_alias: setting.will_alias, step_of, lives };
        sketch.measure();
        sketch
    }

    fn measure(&mut self) {
        for (index, step) in self.steps.iter().enumerate() {
            for part in &step.traffic.reads {
                if let Part::Whole(value) = part
                    && let Some(life) = self.lives.get_mut(value)
                {
                    life.end = life.end.max(index + 1);
                }
            }
        }
        let kept = self.lives.values().filter(|life| life.end == usize::MAX);
        let mut walk = Walk::ending_with(kept.fold(0, |sum, life| life.bytes.saturating_add(sum)));
        self.between = vec![walk.live; self.steps.len() + 1];
        for index in (0..self.steps.len()).rev() {
            let live = walk.step(&self.steps[index].traffic, |part| self.room(part, self.steps.len()));
            (self.steps[index].live, self.between[index]) = (live, walk.live);
        }
    }

    /// For a walk over the steps before `end`. Weights and captured values take no room.
    pub fn room(&self, part: Part, end: usize) -> Room {
        let life = if let Part::Whole(value) = part { self.lives.get(&value) } else { None };
        Room {
            bytes: life.map_or(0, |life| life.bytes),
            outlives_walk: life.is_none_or(|life| life.end > end),
            may_be_overwritten: life.is_some_and(|life| life.may_be_overwritten),
        }
    }

    pub fn peak(&self) -> u64 {
        self.steps.iter().map(|step| step.live).max().unwrap_or(self.between[0])
    }

    pub fn step_of(&self, node: Node) -> Option<usize> {
        self.step_of.get(&node.id()).copied()
    }

    /// Why a node of this graph cannot be split along any axis.
    pub fn obstacle_to(&self, node: NodeId) -> Option<Obstacle> {
        let step = &self.steps[*self.step_of.get(&node)?];
        let shape = step.node.output(0).and_then(Value::shape).unwrap_or_default();
        match step.tilings() {
            Ok(_) if step.axes().next().is_some() => None,
            Ok(by_axis) => by_axis
                .iter()
                .zip(shape)
                .rev()
                .filter(|(_, size)| **size != 1)
                .chain(by_axis.iter().zip(shape))
                .find_map(|(outcome, _)| outcome.as_ref().err().copied()),
            Err(obstacle) => Some(obstacle),
        }
    }

    /// The step among `steps` that gives the largest value that is still live when the last of them starts.
    pub fn largest_held(&self, steps: std::ops::Range<usize>) -> Option<usize> {
        let end = steps.end;
        let held = |&step: &usize| {
            let rooms = self.steps[step].traffic.writes.iter().map(|&part| self.room(part, end));
            rooms.filter(|room| room.outlives_walk).map(|room| room.bytes).max()
        };
        steps.filter(|step| held(step).is_some()).max_by_key(held)
    }

    /// The arithmetic of the graph and of its bodies, each taken once.
    pub fn arithmetic(&self) -> u64 {
        let bodies = self.steps.iter().flat_map(|step| &step.bodies).map(Sketch::arithmetic);
        self.steps.iter().map(Step::arithmetic).chain(bodies).fold(0, u64::saturating_add)
    }

    /// Whether the parts of the value along this axis are consecutive ranges at fixed offsets.
    pub fn has_views_along(&self, value: Value, axis: usize) -> bool {
        self.will_alias && is_contiguous(value, axis)
    }
}

impl<'m> Step<'m> {
    fn of(node: Node<'m>, step_of: &FxHashMap<NodeId, usize>, setting: &Setting) -> Self {
        let inputs = node.inputs().enumerate().filter_map(|(slot, input)| Some((input?, Some(slot))));
        let captured = node.reads().skip(inputs.clone().count()).map(|value| (value, None));
        let producers =
            inputs.chain(captured).filter_map(|(value, slot)| Some((value.producer()?.id(), slot)));
        let awaited = producers.chain(node.after().iter().map(|edge| (edge.node, None)));
        let waits_for = awaited.filter_map(|(node, slot)| Some((*step_of.get(&node)?, slot))).collect();

        let planned = node.subgraphs().filter(|_| matches!(node.op(), Op::If | Op::Loop));
        let bodies: Vec<Sketch> = planned.map(|body| Sketch::of(body, setting)).collect();
        let whole = |value: Value| Part::Whole(value.id());
        let reads_contents = !matches!(node.op(), Op::Shape | Op::Size);
        let traffic = Traffic {
            reads: node.reads().filter(|_| reads_contents).map(whole).collect(),
            writes: node.outputs().flatten().map(whole).collect(),
            reuse: if setting.will_alias { reuse(node) } else { Reuse::None },
            inner: bodies.iter().map(Sketch::peak).max().unwrap_or(0),
        };
        Step { node, traffic, live: 0, waits_for, bodies, tilings: OnceCell::new() }
    }

    fn bounds(&self) -> &'m Bounds {
        &self.node.graph().model().header.assumptions.max_dims
    }

    /// The outcome for each axis of the output, unless the node stays whole along all of them.
    pub fn tilings(&self) -> Result<&[Result<Tiling, Obstacle>], Obstacle> {
        let find = || {
            if self.node.annotations().excludes("tile") {
                return Err("it excludes this pass");
            }
            tiling::obstacle(self.node).map_or(Ok(()), Err)?;
            let rank = self.node.output(0).and_then(Value::rank).ok_or("its rank is not known")?;
            Ok((0..rank).map(|axis| tiling::tiling(self.node, axis, self.bounds())).collect())
        };
        self.tilings.get_or_init(find).as_deref().map_err(|obstacle| *obstacle)
    }

    pub fn tiling(&self, axis: usize) -> Option<&Tiling> {
        self.tilings().ok()?.get(axis)?.as_ref().ok().filter(|tiling| tiling.rows > 1)
    }

    /// The axes along which the node can be split.
    pub fn axes(&self) -> impl Iterator<Item = usize> {
        (0..self.tilings().map_or(0, <[_]>::len)).filter(|&axis| self.tiling(axis).is_some())
    }

    pub fn arithmetic(&self) -> u64 {
        let outputs: Vec<_> = self.node.outputs().flatten().map(Value::ty).collect();
        ops::cost(&Call::of(self.node), &outputs, self.bounds()).unwrap_or(0)
    }
}

/// The later passes add copies between devices and may merge old ones, but leave all other nodes.
fn finished_order<'m>(graph: Graph<'m>, finished: &Model) -> Vec<Node<'m>> {
    let ids = finished.graph(graph.id()).nodes().map(Node::id);
    let order: Vec<Node> = ids.filter_map(|id| graph.model().get_node(id)).collect();
    if order.len() == graph.nodes().count() { order } else { graph.nodes().collect() }
}

fn reuse(node: Node) -> Reuse {
    let view_over = |whole: Option<Value>| {
        let is_view =
            whole.zip(Call::of(node).axis(0)).is_some_and(|(whole, axis)| is_contiguous(whole, axis));
        if is_view { Reuse::View } else { Reuse::None }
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
