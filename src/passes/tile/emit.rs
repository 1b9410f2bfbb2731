//! Turns a script into a patch of standard operators.

use super::bands::{Station, Stream, Wiring};
use super::region::Region;
use super::script::{Action, Script};
use super::shape_queries::size_vector;
use crate::edit::{Cut, Patch, Wire};
use crate::ir::{Attributes, Dim, Model, Node, NodeSpec, Op};
use crate::ops::tiling::Rows;

struct Emitter<'e, 's, 'm> {
    region: &'e Region<'s, 'm>,
    wiring: &'e Wiring<'s, 'm>,
    script: &'e Script,
    patch: Patch,
    /// For each piece that exists so far.
    wires: Vec<Option<Wire>>,
    /// The pieces that the last band ended in, until a gate is made of them.
    awaited: Vec<Wire>,
    gate: Option<Wire>,
}

/// The patch's nodes come in the order in which they should run. `edited` is the model that it is for.
pub(super) fn emit(region: &Region, wiring: &Wiring, script: &Script, edited: &Model) -> Patch {
    let (patch, wires) = (Patch::new(region.sketch.graph), vec![None; script.pieces.len()]);
    let mut emitter = Emitter { region, wiring, script, patch, wires, awaited: Vec::new(), gate: None };
    // A node that only fed a Shape has gone with it.
    let members = wiring.stations.iter().filter_map(|station| edited.get_node(station.node.id()));
    members.for_each(|node| emitter.patch.replace(node));
    script.actions.iter().for_each(|action| emitter.act(action));
    emitter.patch.share_constants();
    emitter.patch
}

impl<'e, 'm> Emitter<'e, '_, 'm> {
    fn act(&mut self, action: &Action) {
        let first = self.patch.node_count();
        let stream = match action {
            &Action::Slice(piece) => {
                self.wires[piece] = Some(self.slice(self.stream_of(piece), &self.script.pieces[piece].rows));
                self.stream_of(piece)
            }
            Action::Compute { station, inputs, outputs } => {
                self.compute(&self.wiring.stations[*station], inputs, outputs);
                self.stream_of(outputs[0])
            }
            Action::Split { piece, fragments } => {
                let rows = fragments.iter().map(|&fragment| &self.script.pieces[fragment].rows);
                let sizes: Vec<i64> = rows.map(|rows| rows.end - rows.start).collect();
                let split = self.patch.split(self.wire(*piece), self.stream_of(*piece).axis, &sizes);
                fragments.iter().zip(0..).for_each(|(&it, slot)| self.wires[it] = Some(split.output(slot)));
                self.stream_of(*piece)
            }
            Action::Join { fragments, piece } => {
                self.wires[*piece] = Some(self.join(self.stream_of(*piece), fragments));
                self.stream_of(*piece)
            }
            Action::Finish(pieces) => return self.finish_band(pieces),
            Action::Gather { stream, fragments } => {
                self.gather(&self.wiring.streams[*stream], fragments);
                &self.wiring.streams[*stream]
            }
        };
        let producer = stream.value.producer().map(Node::name).filter(|name| !name.is_empty());
        self.patch.name_from(first, producer.unwrap_or(stream.value.name()));
    }

    fn stream_of(&self, piece: usize) -> &'e Stream<'m> {
        &self.wiring.streams[self.script.pieces[piece].stream]
    }

    fn wire(&self, piece: usize) -> Wire {
        self.wires[piece].expect("a script makes each piece before it reads it")
    }

    fn join(&mut self, stream: &Stream, fragments: &[usize]) -> Wire {
        let wires: Vec<Wire> = fragments.iter().map(|&fragment| self.wire(fragment)).collect();
        self.patch.concat(wires, stream.axis)
    }

    fn compute(&mut self, station: &Station, inputs: &[Option<usize>], outputs: &[usize]) {
        let (node, axis) = (station.node, station.member.axis);
        let rows = &self.script.pieces[outputs[0]].rows;
        let piece = station.tiling.piece(node, axis, rows);
        let wires = node
            .inputs()
            .zip(inputs)
            .map(|(whole, part)| part.map(|it| self.wire(it)).or(whole.map(Wire::from)));
        let mut wires: Vec<Option<Wire>> = wires.collect();
        for (slot, list) in piece.operands {
            wires.resize(wires.len().max(slot + 1), None);
            wires[slot] = list.map(|list| self.patch.add_ints(list));
        }
        let stem = if node.name().is_empty() { self.stream_of(outputs[0]).value.name() } else { node.name() };
        let name = stem.with_suffix(&format!("@{}", rows.start));
        // Exporters write long notes, so only the first piece keeps them.
        let notes = node.spec().notes.as_ref().filter(|_| rows.start == 0).cloned();
        let new =
            self.patch.add_spec(NodeSpec { name, notes, ..NodeSpec::new(piece.op, piece.attributes) }, wires);
        self.patch.set_output_count(new, outputs.len());
        for (slot, &output) in outputs.iter().enumerate() {
            let cropped =
                piece.crop.as_ref().map(|rows| self.patch.slice(new.output(slot), &[cut(axis, rows)]));
            self.wires[output] = cropped.or(Some(new.output(slot)));
        }
    }

    /// A runtime that picks its own order could interleave bands that share rows or outputs, and would then
    /// hold most of each tensor at once. So each band's slices wait for the band before.
    fn finish_band(&mut self, pieces: &[usize]) {
        let exits = self.wiring.streams.iter().filter(|stream| stream.is_exit).count();
        if (self.script.hands_on || exits > 1) && self.region.sketch.graph.opset() >= 10 && !pieces.is_empty()
        {
            self.awaited = pieces.iter().map(|&piece| self.wire(piece)).collect();
        }
    }

    /// A vector that holds one 0, and depends on the last band without reading its contents.
    fn gate(&mut self) -> Option<Wire> {
        if !self.awaited.is_empty() {
            let mut zero = self.patch.add_ints([0]);
            for piece in std::mem::take(&mut self.awaited) {
                let size = self.patch.add(Op::Size, [piece], Attributes::default());
                zero = self.patch.add(Op::Mul, [zero, size], Attributes::default());
            }
            self.gate = Some(zero);
        }
        self.gate
    }

    fn slice(&mut self, source: &Stream, rows: &Rows) -> Wire {
        // The last piece takes all that is left, so that an input over its bound still gets the right answer.
        let is_open =
            rows.end == source.rows && size_along(source).is_some_and(|size| size.known().is_none());
        let rows = rows.start..if is_open { i64::MAX } else { rows.end };
        let Some(gate) = self.gate() else {
            return self.patch.slice(source.value.into(), &[cut(source.axis, &rows)]);
        };
        let [start, end, axis] =
            [rows.start, rows.end, source.axis as i64].map(|it| self.patch.add_ints([it]));
        let start = self.patch.add(Op::Add, [start, gate], Attributes::default());
        self.patch.add(Op::Slice, [source.value.into(), start, end, axis], Attributes::default())
    }

    fn gather(&mut self, exit: &Stream<'m>, fragments: &[usize]) {
        let mut whole = self.join(exit, fragments);
        // No inference sees that pieces of a bounded axis add up to its size, so a Reshape says it.
        if let Some(size) = size_along(exit).filter(|size| size.known().is_none()) {
            let mut target = vec![Dim::from(0); exit.value.rank().unwrap_or_default()];
            target[exit.axis] = size.clone();
            let source =
                self.wiring.streams.iter().find(|it| it.producer.is_none() && size_along(it) == Some(size));
            let holders = |size: &Dim| self.region.holder_of(size).or(source.map(|it| (it.value, it.axis)));
            let target = size_vector(&mut self.patch, &target, &holders)
                .expect("a bounded axis enters a region through a source");
            whole = self.patch.add(Op::Reshape, [whole, target], Attributes::default());
        }
        self.patch.write(whole, exit.value);
    }
}

fn size_along<'m>(stream: &Stream<'m>) -> Option<&'m Dim> {
    stream.value.shape()?.get(stream.axis)
}

pub(super) fn cut(axis: usize, rows: &Rows) -> Cut {
    Cut { axis, start: rows.start, end: rows.end, step: 1 }
}
