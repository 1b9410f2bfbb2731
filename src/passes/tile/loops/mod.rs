//! Splits a region into the trips of a standard `Loop`, or of two nested ones. That takes axes of any length.
//!
//! `geometry` finds how the region's values line up along an axis. A loop then gets its halos in one of two
//! ways: `overlap` computes them again, and `carry` hands them from trip to trip. `fit` chooses between those,
//! `body` copies the nodes, `join` makes the results whole, and `sums` takes their statistics.

mod body;
mod carry;
mod fit;
mod geometry;
mod join;
mod overlap;
mod resample;
mod sums;

use smallvec::SmallVec;

pub(super) use fit::fit;

use super::builder::{Builder, Built};
use super::dataflow::Dataflow;
use super::integer::Int;
use super::region::Region;
use crate::edit::Patch;
use crate::error::EditError;
use crate::ir::{Graph, GraphId, Op, Type, ValueId};
use crate::ops::Target;
use crate::options::Tiles;
use geometry::Geometry;
use sums::Partial;

/// The slot of the first value that a `Loop` carries.
const FIRST_CARRIED: usize = 2;

/// The loops of a region, from the outside in. Only the innermost can carry halos.
pub(super) type Nest = SmallVec<[Level; 2]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Level {
    /// Which of the region's axes the loop runs along.
    pub axis: usize,
    /// The most [units](Geometry) by which it advances in a trip.
    pub units: i64,
    pub carries: bool,
}

/// The streams as the graph around a loop sees them, or as its body does.
#[derive(Clone)]
struct Scope {
    /// For each stream, its value if it exists here.
    values: Vec<Option<ValueId>>,
    shapes: Vec<Vec<Int>>,
    /// For each stream, the place on the whole of its first element here.
    origins: Vec<Vec<Int>>,
}

/// What some loops give, or what one trip does.
struct Results {
    /// For each exit.
    exits: Vec<ValueId>,
    /// For each statistic.
    sums: Vec<Partial>,
}

struct Emitter<'a, 'e, 'p, 'm, 'n> {
    builder: &'a mut Builder<'e, 'n>,
    region: &'a Region<'p, 'm>,
    flow: &'a Dataflow<'p, 'm>,
    /// The streams before they are split.
    whole: &'a Scope,
    /// The bodies of the loops.
    bodies: Vec<GraphId>,
}

/// Whether the graph can hold all that a loop over pieces is made of.
pub(super) fn can_be_written(graph: Graph) -> bool {
    let target = Target::of(graph);
    let operators = [Op::Loop, Op::Range, Op::Gather, Op::Slice];
    operators.into_iter().all(|op| target.has(op)) && graph.model().header.ir_version > 3
}

/// Replaces the region. Returns what was done, to follow "Split these nodes".
pub(super) fn emit(builder: &mut Builder, region: &Region, flow: &Dataflow, nest: &[Level]) -> Built<String> {
    let values = flow.streams.iter().map(|stream| stream.producer.is_none().then(|| stream.value.id()));
    let shapes = known(whole_shapes(region, flow))?;
    let origins = shapes.iter().map(|shape| vec![Int::Fixed(0); shape.len()]).collect();
    let mut whole = Scope { values: values.collect(), shapes, origins };
    for level in nest {
        let geometry = known(Geometry::of(region, flow, level.axis))?;
        whole = whole.along(flow, &geometry, &whole.lead_length(flow, &geometry)?);
    }
    let mut emitter = Emitter { builder, region, flow, whole: &whole, bodies: Vec::new() };
    let results = emitter.nest(nest, &whole)?;
    let bodies = emitter.bodies;

    // The last node of each join is made again, as the producer of the exit itself.
    let model = builder.editor.model();
    let mut patch = Patch::new(region.profile.graph);
    let replaced = region.replaced().map(|step| region.profile.steps[step].node.id());
    replaced.filter_map(|id| model.get_node(id)).for_each(|node| patch.replace(node));
    let mut heirs: Vec<_> =
        flow.exits().map(|exit| flow.streams[exit].value.id()).zip(results.exits).collect();
    for (sum, summed) in flow.sums.iter().zip(results.sums) {
        heirs.push((sum.statistic.result, summed.value));
        heirs.extend(sum.statistic.variance.zip(summed.variance));
    }
    for (value, whole) in heirs {
        let last = known(model.value(whole).producer())?;
        let again = patch.rebuild(last, last.inputs().map(|input| input.map(Into::into)));
        patch.write(again.output(0), region.profile.graph.model().value(value));
    }
    let applied = builder.editor.apply(patch)?;
    builder.added.extend(applied.added());
    bodies.into_iter().for_each(|body| builder.editor.sink_weights(body));
    describe(region, flow, nest)
}

impl Emitter<'_, '_, '_, '_, '_> {
    /// Computes the exits from the sources that `scope` has, in these loops.
    fn nest(&mut self, levels: &[Level], scope: &Scope) -> Built<Results> {
        let Some(level) = levels.first() else {
            return self.copy_stages(scope.clone());
        };
        let geometry = known(Geometry::of(self.region, self.flow, level.axis))?;
        match level.carries {
            true => self.carrying_loop(&geometry, *level, scope),
            false => self.overlapping_loop(&geometry, levels, scope),
        }
    }

    /// What a trip gives, if `piece_of` has its rows of each stream.
    fn results(&mut self, piece_of: impl Fn(usize) -> Option<ValueId>) -> Built<Results> {
        let flow = self.flow;
        let exits = flow.exits().map(|exit| known(piece_of(exit))).collect::<Built<_>>()?;
        let sums = flow.sums.iter().map(|&sum| self.start_sum(sum, known(piece_of(sum.stream))?));
        Ok(Results { exits, sums: sums.collect::<Built<_>>()? })
    }

    /// Only a sequence joins with one copy. But it has no place in a plan, and OpenVINO cannot run it.
    fn joins_by_sequence(&self, geometry: &Geometry) -> bool {
        let can_carry = |exit: usize| {
            let sequence = Type::Sequence(Box::new(self.flow.streams[exit].value.ty().clone()));
            self.builder.target().takes_type(Op::Loop, FIRST_CARRIED, &sequence)
                && self.builder.target().takes_type(Op::ConcatFromSequence, 0, &sequence)
        };
        geometry.is_unbounded
            && [Op::SequenceEmpty, Op::SequenceInsert].into_iter().all(|op| self.builder.target().has(op))
            && self.region.profile.setting.tiles != Tiles::EvenLoop
            && self.flow.exits().all(can_carry)
    }
}

/// The shape of each stream. `None` if a size is known only once the region has run.
///
/// The split axes are left at 0, since they follow from the length of a source.
fn whole_shapes(region: &Region, flow: &Dataflow) -> Option<Vec<Vec<Int>>> {
    let mut shapes = Vec::with_capacity(flow.streams.len());
    for stream in &flow.streams {
        let size = |axis| match stream.producer {
            Some(_) if stream.axes.contains(&Some(axis)) => Some(Int::Fixed(0)),
            _ => region.length(stream.value, axis),
        };
        shapes.push((0..stream.value.rank()?).map(size).collect::<Option<_>>()?);
    }
    Some(shapes)
}

/// For what the search has found to exist.
fn known<T>(found: Option<T>) -> Built<T> {
    found.ok_or_else(|| EditError::Forbidden("a loop over pieces lacks what its choice relied on".into()))
}

fn describe(region: &Region, flow: &Dataflow, nest: &[Level]) -> Built<String> {
    let last = known(flow.stages.last())?;
    let mut loops = Vec::new();
    for level in nest {
        let geometry = known(Geometry::of(region, flow, level.axis))?;
        let rows = level.units * geometry.rates[last.outputs[0]];
        let halos = match geometry.halo() {
            0 => "",
            _ if level.carries => ", with halos carried",
            _ => ", with halos computed again",
        };
        loops.push(format!(
            "a Loop over up to {rows} positions of axis {} at a time{halos}",
            last.axes[level.axis]
        ));
    }
    let sums = match flow.sums.len() {
        0 => String::new(),
        1 => ", which sums a statistic".to_owned(),
        count => format!(", which sums {count} statistics"),
    };
    Ok(format!("into {}{sums}", loops.join(", and in it ")))
}
