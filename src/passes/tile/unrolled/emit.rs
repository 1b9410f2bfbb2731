//! Turns the program of an unrolled region into standard operators.

use super::program::{Action, Program};
use super::{axis, tiling};
use crate::edit::{Cut, Patch, Wire};
use crate::error::EditError;
use crate::ir::{Attributes, Node, NodeId, NodeSpec, Op};
use crate::ops::tiling::Rows;
use crate::passes::band_order;
use crate::passes::tile::builder::{Builder, Built, Input};
use crate::passes::tile::dataflow::{Dataflow, Stage, Stream};
use crate::passes::tile::integer::Int;
use crate::passes::tile::region::Region;

struct Emitter<'e, 'p, 'm> {
    flow: &'e Dataflow<'p, 'm>,
    program: &'e Program,
    patch: Patch,
    /// For each piece that exists so far.
    wires: Vec<Option<Wire>>,
    /// Whether a `Slice` can wait for something, by taking its limits as inputs.
    can_wait: bool,
    can_split: bool,
    /// The pieces that the last band ended in, until a gate is made of them.
    awaited: Vec<Wire>,
    gate: Option<Wire>,
}

/// Replaces the region. Its nodes join the builder's in the order in which they should run. Returns what was
/// done, to follow "Split these nodes".
pub(in crate::passes::tile) fn emit(
    builder: &mut Builder,
    region: &Region,
    flow: &Dataflow,
    pieces: i64,
) -> Built<String> {
    let program = Program::write(region, flow, pieces);
    let mut stated_shapes = vec![None; flow.streams.len()];
    for exit in flow.exits() {
        stated_shapes[exit] = stated_shape(builder, region, &flow.streams[exit])?;
    }
    let target = builder.target();
    let mut emitter = Emitter {
        flow,
        program: &program,
        patch: Patch::new(region.profile.graph),
        wires: vec![None; program.pieces.len()],
        can_wait: !target.has_attribute(Op::Slice, "starts") && band_order::can_be_written(target),
        can_split: target.has(Op::Split),
        awaited: Vec::new(),
        gate: None,
    };
    // A node that only fed a Shape has gone with it.
    let members = region.members().map(|member| region.profile.steps[member.step].node.id());
    members.filter_map(|id| builder.editor.model().get_node(id)).for_each(|node| emitter.patch.replace(node));

    // The steps between the phases, each with the number of new nodes that run before it.
    let mut whole_steps: Vec<(usize, NodeId)> = Vec::new();
    for action in &program.actions {
        match *action {
            Action::RunWhole(step) => {
                whole_steps.push((emitter.patch.node_count(), region.profile.steps[step].node.id()))
            }
            _ => emitter.act(action, &stated_shapes)?,
        }
    }
    emitter.patch.share_constants();
    let applied = builder.editor.apply(emitter.patch)?;
    let mut done = 0;
    for (count, node) in whole_steps {
        builder.added.extend(applied.added()[done..count].iter().chain([&node]));
        done = count;
    }
    builder.added.extend(&applied.added()[done..]);

    let axis = flow.stages.last().map_or(0, |last| last.axes[0]);
    let halos = if program.hands_rows_on { ", with rows handed on" } else { "" };
    Ok(format!("into {} pieces along axis {axis}{halos}", program.most_pieces))
}

/// No inference sees that the pieces of a bounded axis add up to its size, so a `Reshape` to this says it.
fn stated_shape(builder: &mut Builder, region: &Region, exit: &Stream) -> Built<Option<Input>> {
    let Some(length) = region.length(exit.value, axis(exit)).filter(|length| length.fixed().is_none()) else {
        return Ok(None);
    };
    let mut shape = vec![Int::Fixed(0); exit.value.rank().unwrap_or_default()];
    shape[axis(exit)] = length;
    builder.vector(&shape).map(Some)
}

impl<'e, 'p, 'm> Emitter<'e, 'p, 'm> {
    fn act(&mut self, action: &Action, stated_shapes: &[Option<Input>]) -> Built<()> {
        let first = self.patch.node_count();
        let stream = match action {
            &Action::Slice(piece) => {
                self.wires[piece] = Some(self.slice_source(self.stream_of(piece), self.rows(piece)));
                self.stream_of(piece)
            }
            Action::Compute { stage, inputs, outputs } => {
                self.compute(&self.flow.stages[*stage], inputs, outputs)?;
                self.stream_of(outputs[0])
            }
            Action::Split { piece, fragments } => {
                self.split(*piece, fragments);
                self.stream_of(*piece)
            }
            Action::Join { fragments, piece } => {
                self.wires[*piece] = Some(self.join(self.stream_of(*piece), fragments));
                self.stream_of(*piece)
            }
            &Action::Resume { waiting, piece } => {
                let all = 0..i64::MAX;
                let waiting = self.wire(waiting);
                let resumed = self
                    .gate()
                    .map(|gate| self.slice_after(gate, waiting, axis(self.stream_of(piece)), &all));
                self.wires[piece] = resumed.or(Some(waiting));
                self.stream_of(piece)
            }
            Action::JoinExit { stream, fragments } => {
                let exit = &self.flow.streams[*stream];
                let mut whole = self.join(exit, fragments);
                if let Some(shape) = &stated_shapes[*stream] {
                    let shape = shape.wire(&mut self.patch);
                    whole = self.patch.add(Op::Reshape, [whole, shape], Attributes::default());
                }
                self.patch.write(whole, exit.value);
                exit
            }
            Action::EndBand(pieces) => {
                self.end_band(pieces);
                return Ok(());
            }
            Action::RunWhole(_) => return Ok(()),
        };
        let producer = stream.value.producer().map(Node::name).filter(|name| !name.is_empty());
        self.patch.name_from(first, producer.unwrap_or(stream.value.name()));
        Ok(())
    }

    fn stream_of(&self, piece: usize) -> &'e Stream<'m> {
        &self.flow.streams[self.program.pieces[piece].stream]
    }

    fn rows(&self, piece: usize) -> &'e Rows {
        &self.program.pieces[piece].rows
    }

    fn wire(&self, piece: usize) -> Wire {
        self.wires[piece].expect("a program makes each piece before it reads it")
    }

    fn split(&mut self, piece: usize, fragments: &[usize]) {
        let (data, axis, first) = (self.wire(piece), axis(self.stream_of(piece)), self.rows(piece).start);
        let parts: Vec<Rows> =
            fragments.iter().map(|&it| self.rows(it).start - first..self.rows(it).end - first).collect();
        let sizes: Vec<i64> = parts.iter().map(|rows| rows.end - rows.start).collect();
        let split = self.can_split.then(|| self.patch.split(data, axis, &sizes));
        for (slot, (&fragment, rows)) in fragments.iter().zip(&parts).enumerate() {
            self.wires[fragment] = Some(match split {
                Some(split) => split.output(slot),
                None => self.patch.slice(data, &[cut(axis, rows)]),
            });
        }
    }

    fn join(&mut self, stream: &Stream, fragments: &[usize]) -> Wire {
        let wires: Vec<Wire> = fragments.iter().map(|&fragment| self.wire(fragment)).collect();
        self.patch.concat(wires, axis(stream))
    }

    fn compute(&mut self, stage: &Stage<'p, 'm>, inputs: &[Option<usize>], outputs: &[usize]) -> Built<()> {
        let (node, axis, rows) = (stage.step.node, stage.axes[0], self.rows(outputs[0]));
        let partial = tiling(stage).partial_node(node, axis, rows);
        let partial = partial.map_err(|obstacle| EditError::Forbidden(format!("{node}: {obstacle}")))?;
        let mut wires: Vec<Option<Wire>> = node.inputs().map(|input| input.map(Wire::from)).collect();
        for (slot, piece) in inputs.iter().enumerate().filter_map(|(slot, piece)| Some((slot, (*piece)?))) {
            wires[slot] = Some(match self.flow.dequantizer(stage, slot) {
                Some(dequantizer) => self.dequantize(dequantizer, self.wire(piece)),
                None => self.wire(piece),
            });
        }
        let stem = if node.name().is_empty() { self.stream_of(outputs[0]).value.name() } else { node.name() };
        let name = stem.with_suffix(&format!("@{}", rows.start));
        // Exporters write long notes, so only the first piece keeps them.
        let notes = if rows.start == 0 { node.spec().notes.clone() } else { None };
        let spec = NodeSpec { name, notes, ..NodeSpec::new(partial.op, partial.attributes) };
        let new = self.patch.add_with_constants(spec, wires, partial.operands);
        self.patch.set_output_count(new, outputs.len());
        for (slot, &output) in outputs.iter().enumerate() {
            self.wires[output] = Some(match &partial.crop {
                Some(rows) => self.patch.slice(new.output(slot), &[cut(axis, rows)]),
                None => new.output(slot),
            });
        }
        Ok(())
    }

    fn dequantize(&mut self, dequantizer: Node, piece: Wire) -> Wire {
        let settings = dequantizer.inputs().skip(1).map(|input| input.map(Wire::from));
        let spec = NodeSpec::new(dequantizer.op(), dequantizer.attributes().clone());
        self.patch.add_spec(spec, [Some(piece)].into_iter().chain(settings)).output(0)
    }

    /// A runtime that picks its own order could interleave bands that share rows or outputs, and would then
    /// hold most of each tensor at once. So each band's slices wait for the band before.
    fn end_band(&mut self, pieces: &[usize]) {
        let needs_order = self.program.hands_rows_on || self.flow.exits().count() > 1;
        if needs_order && self.can_wait && !pieces.is_empty() {
            self.awaited = pieces.iter().map(|&piece| self.wire(piece)).collect();
        }
    }

    fn gate(&mut self) -> Option<Wire> {
        if !self.awaited.is_empty() {
            self.gate = Some(band_order::gate(&mut self.patch, std::mem::take(&mut self.awaited)));
        }
        self.gate
    }

    fn slice_source(&mut self, source: &Stream, rows: &Rows) -> Wire {
        let (data, axis) = (source.value.into(), axis(source));
        let bounds = &source.value.model().header.assumptions.max_dims;
        let open_size = source.value.shape().map(|shape| &shape[axis]).filter(|size| size.known().is_none());
        // The last piece takes all that is left, so that an input over its bound still gets the right answer.
        let is_last = open_size.is_some_and(|size| size.upper_bound(bounds) == Some(rows.end));
        let rows = rows.start..if is_last { i64::MAX } else { rows.end };
        // Some versions of ONNX's inference give a part of a named axis that name, and ONNX Runtime then takes
        // all pieces to be of one size. Behind a gate, the limits are hidden from it.
        if open_size.is_some() && self.can_wait && self.gate().is_none() {
            self.awaited.push(data);
        }
        match self.gate() {
            Some(gate) => self.slice_after(gate, data, axis, &rows),
            None => self.patch.slice(data, &[cut(axis, &rows)]),
        }
    }

    fn slice_after(&mut self, gate: Wire, data: Wire, axis: usize, rows: &Rows) -> Wire {
        band_order::slice_after(&mut self.patch, gate, data, cut(axis, rows))
    }
}

fn cut(axis: usize, rows: &Rows) -> Cut {
    Cut { axis, start: rows.start, end: rows.end, step: 1 }
}
