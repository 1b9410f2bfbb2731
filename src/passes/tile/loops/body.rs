//! Copies a region's nodes into the body of a loop.

use super::geometry::Geometry;
use super::{Emitter, Results, Scope, known};
use crate::analysis::footprint::{dequantizes_weight, is_fused_weight, is_narrow_matrix};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Node, NodeSpec, Op, Value, ValueId};
use crate::ops::forms::{Extent, Form, Pad, Resize, Slice};
use crate::ops::tiling::{Part, PartialNode, Resampling, Sliding, needs_a_target};
use crate::passes::tile::builder::{Built, Input};
use crate::passes::tile::dataflow::{Dataflow, Stage};
use crate::passes::tile::integer::Int;

/// Tools infer shapes from the weights of a node's own graph, so the body gets a copy of each small one.
const LARGEST_COPIED_WEIGHT: u64 = 1 << 10;

/// Where the pieces of a stage lie in a trip.
pub(super) struct Frame {
    /// Of its result.
    pub shape: Vec<Int>,
    pub origin: Vec<Int>,
    /// Of its first input.
    pub input_origin: Vec<Int>,
    /// The axis along which the input has just the rows that are read, with any padding.
    pub carried_axis: Option<usize>,
}

/// Operands that take the place of a node's own, by slot. `None` omits one.
type Operands = Vec<(usize, Option<Input>)>;

impl Scope {
    pub(super) fn frame(&self, stage: &Stage) -> Frame {
        let (input, output) = (stage.inputs[0].unwrap_or(stage.outputs[0]), stage.outputs[0]);
        Frame {
            shape: self.shapes[output].clone(),
            origin: self.origins[output].clone(),
            input_origin: self.origins[input].clone(),
            carried_axis: None,
        }
    }

    pub(super) fn lead_length(&self, flow: &Dataflow, geometry: &Geometry) -> Built<Int> {
        Ok(self.shapes[geometry.lead][known(flow.streams[geometry.lead].axes[geometry.level])?].clone())
    }

    /// The same streams, if the lead had this length along the axis.
    pub(super) fn along(&self, flow: &Dataflow, geometry: &Geometry, lead_length: &Int) -> Scope {
        self.with_lengths(flow, geometry, &geometry.lengths(flow, lead_length))
    }

    pub(super) fn with_lengths(&self, flow: &Dataflow, geometry: &Geometry, lengths: &[Int]) -> Scope {
        let mut scope = self.clone();
        for ((stream, shape), length) in flow.streams.iter().zip(&mut scope.shapes).zip(lengths) {
            if let Some(axis) = stream.axes[geometry.level] {
                shape[axis] = length.clone();
            }
        }
        scope
    }
}

/// The stage's node for a window of its inputs.
pub(super) fn node_on_a_part(stage: &Stage) -> Option<PartialNode> {
    let along = stage.axes.iter().filter_map(|&axis| Some((axis, stage.step.sliding(axis)?)));
    Sliding::on_a_part(stage.step.node, along).ok()
}

impl<'p, 'm> Emitter<'_, '_, 'p, 'm, '_> {
    /// Runs all stages on the sources that `scope` has, and gives the exits.
    pub(super) fn copy_stages(&mut self, mut scope: Scope) -> Built<Results> {
        for stage in &self.flow.stages {
            let operands: Vec<_> = stage.inputs.iter().map(|stream| scope.values[(*stream)?]).collect();
            let partial = known(node_on_a_part(stage))?;
            let results = self.copy_stage(stage, partial, &operands, &scope.frame(stage))?;
            for (&output, result) in stage.outputs.iter().zip(results) {
                scope.values[output] = Some(result);
            }
        }
        self.results(|stream| scope.values[stream])
    }

    /// Adds `partial` to the innermost body. `pieces` has the inputs that are cut.
    pub(super) fn copy_stage(
        &mut self,
        stage: &Stage<'p, 'm>,
        mut partial: PartialNode,
        pieces: &[Option<ValueId>],
        frame: &Frame,
    ) -> Built<Vec<ValueId>> {
        let node = stage.step.node;
        let crop = Slice::of(node).filter(|_| stage.has_part(Part::Fitted));
        if crop.is_some() || stage.has_part(Part::Resampled) {
            let piece = match self.flow.dequantizer(stage, 0) {
                Some(dequantizer) => self.copy_producer(dequantizer, pieces[0])?,
                None => known(pieces[0])?,
            };
            return Ok(vec![match crop {
                Some(slice) => self.crop(&slice, piece, frame)?,
                None => self.resample(stage, &known(Resampling::of(node))?, piece, frame)?,
            }]);
        }
        let sizes = match stage.has_part(Part::Fitted) {
            true => self.pad_operands(node, known(pieces[0])?, frame)?,
            false => self.size_operands(node, &frame.shape)?,
        };
        if needs_a_target(node) && node.op() != Op::Reshape {
            (partial.op, partial.attributes) = (Op::Reshape, Attributes::default());
        }
        let mut replaced: Vec<Option<Input>> = vec![None; pieces.len().max(Resize::SIZES + 1)];
        let is_sized = |slot: usize| sizes.iter().any(|operand| operand.0 == slot);
        let is_kept = |slot: usize| (slot == 0 || partial.operands.is_none()) && !is_sized(slot);
        for (slot, input) in node.inputs().enumerate().filter(|&(slot, _)| is_kept(slot)) {
            let producer = match pieces[slot] {
                Some(_) => self.flow.dequantizer(stage, slot),
                None => {
                    input.and_then(Value::producer).filter(|&producer| is_fused_with_its_reader(producer))
                }
            };
            replaced[slot] = match producer {
                Some(producer) if is_narrow_matrix(producer) => Some(self.move_matrix(producer)?.into()),
                Some(producer) if let Some(cast) = cast_before_scaling(producer) => {
                    let floats = self.copy_producer(cast, None)?;
                    Some(self.copy_producer(producer, Some(floats))?.into())
                }
                Some(producer) => Some(self.copy_producer(producer, pieces[slot])?.into()),
                None => pieces[slot].map(Input::Value),
            };
        }
        sizes.iter().for_each(|(slot, operand)| replaced[*slot].clone_from(operand));
        let stem = if node.name().is_empty() {
            self.flow.streams[stage.outputs[0]].value.name()
        } else {
            node.name()
        };
        let (name, notes) = (stem.with_suffix("@tile"), node.spec().notes.clone());
        let annotations = node.spec().annotations.clone();
        let spec = NodeSpec { name, notes, annotations, ..NodeSpec::new(partial.op, partial.attributes) };
        self.builder.add_in(self.builder.innermost(), |patch| {
            let kept = if partial.operands.is_some() { 1 } else { replaced.len() };
            let mut wires: Vec<Option<Wire>> = (0..kept)
                .map(|slot| match &replaced[slot] {
                    Some(input) => Some(input.wire(patch)),
                    None if is_sized(slot) => None,
                    None => node.input(slot).map(|input| captured(patch, input)),
                })
                .collect();
            wires.truncate(wires.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
            let copy = patch.add_with_constants(spec, wires, partial.operands);
            patch.set_output_count(copy, stage.outputs.len());
        })
    }

    /// The operand that gives the size of the node's result, if it has one.
    fn size_operands(&mut self, node: Node, shape: &[Int]) -> Built<Operands> {
        if needs_a_target(node) || node.op() == Op::Expand {
            return Ok(vec![(1, Some(self.builder.vector(shape)?))]);
        }
        let Some(Resize { axes, extent: Extent::Sizes(_), .. }) = Resize::of(node) else {
            return Ok(Vec::new());
        };
        let sizes: Vec<Int> = axes.iter().map(|&axis| shape[axis].clone()).collect();
        Ok(vec![(Resize::SIZES, Some(self.builder.vector(&sizes)?))])
    }

    /// What the slice keeps of this piece, which has the frame's shape.
    fn crop(&mut self, slice: &Slice, mut piece: ValueId, frame: &Frame) -> Built<ValueId> {
        for along in slice.axes.iter().filter(|along| frame.carried_axis != Some(along.axis)) {
            let (start, length) = (known(along.start.known())?, &frame.shape[along.axis]);
            piece = match length.fixed().map(|length| start + length).or(along.end.known()) {
                Some(end) => self.builder.slice(piece, along.axis, start, end)?,
                // Inference would lose the bound of a computed end.
                None => {
                    let rows = self.builder.range(length)? + start;
                    self.builder.gather(piece, along.axis, &rows)?
                }
            };
        }
        Ok(piece)
    }

    /// The operands with which a `Pad` of this piece gives the frame's shape.
    fn pad_operands(&mut self, node: Node, piece: ValueId, frame: &Frame) -> Built<Operands> {
        let amounts = known(Pad::of(node))?.amounts.into_iter().enumerate();
        let (mut befores, mut afters) = (Vec::new(), Vec::new());
        for (axis, (before, after)) in amounts {
            let before =
                Int::Fixed(if frame.carried_axis == Some(axis) { 0 } else { known(before.known())? });
            afters.push(match after.known() {
                _ if frame.carried_axis == Some(axis) => Int::Fixed(0),
                Some(after) => Int::Fixed(after),
                None => &frame.shape[axis] - Int::Size(piece, axis) - &before,
            });
            befores.push(before);
        }
        // The amounts are for all axes, so it names none.
        Ok(vec![(1, Some(self.builder.vector(&[befores, afters].concat())?)), (3, None)])
    }

    /// Copies a matrix's `DequantizeLinear` into the body with its inputs. ONNX Runtime fails to load a product
    /// whose codes or scales are in a graph around it, unless the body transposes them.
    fn move_matrix(&mut self, dequantizer: Node) -> Built<ValueId> {
        let mut transposed = Vec::new();
        for input in dequantizer.inputs().flatten() {
            let transpose = input.produced_by(Op::Transpose);
            transposed.push(transpose.map(|node| self.copy_producer(node, None)).transpose()?);
        }
        let outputs = self.builder.add_in(self.builder.innermost(), |patch| {
            let wire = |(input, transposed): (Value, Option<ValueId>)| match input.constant() {
                Some(tensor) if transposed.is_none() => {
                    patch.add_named_constant(input.name().with_suffix("@tile"), tensor.clone())
                }
                _ => transposed.unwrap_or(input.id()).into(),
            };
            let wires: Vec<Wire> = dequantizer.inputs().flatten().zip(transposed).map(wire).collect();
            patch.add(Op::DequantizeLinear, wires, dequantizer.attributes().clone());
        })?;
        Ok(outputs[0])
    }

    /// Copies a node into the body, to work on `piece` or on what it reads now.
    fn copy_producer(&mut self, node: Node, piece: Option<ValueId>) -> Built<ValueId> {
        let outputs = self.builder.add_in(self.builder.innermost(), |patch| {
            let mut wires: Vec<Option<Wire>> = Vec::new();
            for (slot, input) in node.inputs().enumerate() {
                wires.push(match piece {
                    Some(piece) if slot == 0 => Some(piece.into()),
                    _ => input.map(|input| captured(patch, input)),
                });
            }
            patch.add_spec(NodeSpec::new(node.op(), node.attributes().clone()), wires);
        })?;
        Ok(outputs[0])
    }
}

/// Whether runtimes take the node and its reader as one, which they do only within a graph.
fn is_fused_with_its_reader(node: Node) -> bool {
    let is_fused = match node.op() {
        // A copy of a shared matrix would look unshared in the body, but have its codes outside.
        Op::DequantizeLinear
            if node.successors().any(|reader| matches!(reader.op(), Op::MatMul | Op::Gemm)) =>
        {
            is_fused_weight(node) || !dequantizes_weight(node)
        }
        op => op == Op::DequantizeLinear || widens_a_weight(node) || cast_before_scaling(node).is_some(),
    };
    is_fused && !node.annotations().excludes("tile")
}

fn widens_a_weight(node: Node) -> bool {
    node.op() == Op::Cast && node.input(0).is_some_and(Value::is_weight)
}

/// The `Cast` of `Cast(codes) * scales`, given the `Mul`.
fn cast_before_scaling(node: Node<'_>) -> Option<Node<'_>> {
    if node.op() != Op::Mul || !node.input(1)?.is_weight() {
        return None;
    }
    node.input(0)?.producer().filter(|&cast| widens_a_weight(cast))
}

fn captured(patch: &mut Patch, value: Value) -> Wire {
    match value.constant() {
        Some(tensor) if value.is_weight() && tensor.byte_size() <= LARGEST_COPIED_WEIGHT => {
            patch.add_named_constant(value.name().with_suffix("@tile"), tensor.clone())
        }
        _ => value.into(),
    }
}
