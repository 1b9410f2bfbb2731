//! Puts a rounded weight into the model, and gives each reader its floats again.

use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::products;
use super::reads::{Read, Role};
use super::refusal::Refusal;
use super::rounding::{BLOCK, Rounded};
use crate::edit::{Editor, Patch, Wire};
use crate::ir::{Attributes, ElementType, GraphId, Node, Op, Tensor, ValueId};
use crate::options::WeightType;

/// What became of a weight.
pub(super) struct Stored {
    pub weight_type: WeightType,
    pub bytes: u64,
    pub widening: Widening,
}

/// When ONNX Runtime makes floats of the codes, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Widening {
    /// It multiplies by the codes, or looks rows up in them.
    Never,
    AtLoad,
    EachRun,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Codes,
    /// As `DequantizeLinear` takes them.
    Scales,
    /// With the rank of the codes, so that they broadcast.
    Factors,
    ZeroPoints,
}

pub(super) fn store(editor: &mut Editor, plan: &Plan, rounded: &Rounded) -> Result<Stored, Refusal> {
    let mut placed = FxHashMap::default();
    let mut widening = Widening::Never;
    for (number, read) in plan.reads.iter().enumerate() {
        let node = editor.model().node(read.node);
        let patch = Patch::new(node.graph());
        let mut writer = Writer { plan, rounded, read, node, patch, placed: &placed, added: Vec::new() };
        widening = widening.max(writer.supply());
        // Runtimes fuse no codes that two products of one graph share.
        let is_rival = |other: &Read| other.graph == read.graph && plan.is_dequantized_for(other);
        if is_rival(read) && plan.reads[number + 1..].iter().any(is_rival) {
            widening = Widening::EachRun;
        }
        let Writer { patch, added, .. } = writer;
        let applied = editor.apply(patch).map_err(|reason| Refusal::Forbidden(reason.to_string()))?;
        for (place @ (_, graph), wire) in added {
            let value = applied.value(wire).expect("a new node reads each part");
            editor.hoist_weight(value, graph);
            placed.insert(place, value);
        }
    }
    let bytes = placed.values().map(|&part| editor.model().value(part).stored_bytes()).sum();
    Ok(Stored { weight_type: plan.weight_type, bytes, widening })
}

/// Writes the patch for one read.
struct Writer<'a> {
    plan: &'a Plan,
    rounded: &'a Rounded,
    read: &'a Read,
    node: Node<'a>,
    patch: Patch,
    /// The parts that earlier reads have added, by the graph that has them.
    placed: &'a FxHashMap<(Part, GraphId), ValueId>,
    added: Vec<((Part, GraphId), Wire)>,
}

impl Writer<'_> {
    fn supply(&mut self) -> Widening {
        let (plan, read) = (self.plan, self.read);
        // ONNX Runtime fails to load a product that it would fuse, if the codes are in a graph around it.
        let is_fused = plan.is_dequantized_for(read) && (read.graph == plan.home || plan.stored_axis() == 0);
        if read.role == Role::Lookup {
            self.look_up();
            Widening::Never
        } else if is_fused {
            let matrix = self.matrix();
            self.patch.name_from(0, &plan.name);
            products::multiply(&mut self.patch, self.node, read.slot, matrix);
            self.patch.annotate(self.node.annotations());
            // A `Cast` between the two keeps them apart.
            if read.element == plan.wide { Widening::Never } else { Widening::EachRun }
        } else {
            self.supply_whole();
            Widening::AtLoad
        }
    }

    /// The rows are looked up first, so that the table never exists in floats.
    fn look_up(&mut self) {
        let indices = self.node.input(1).map(Wire::from);
        let gather = |writer: &mut Self, part| {
            let table = writer.part(part);
            writer.patch.add(Op::Gather, [table].into_iter().chain(indices), writer.node.attributes().clone())
        };
        self.patch.replace(self.node);
        let codes = gather(self, Part::Codes);
        let rows = self.widened(codes, |writer| gather(writer, Part::Factors));
        self.node.output(0).into_iter().for_each(|output| self.patch.redirect(output, rows));
    }

    /// The weight as `[summed, channels]`.
    fn matrix(&mut self) -> Wire {
        let order = if self.plan.stored_axis() == 0 { [1, 0] } else { [0, 1] };
        let turned = |writer: &mut Self, part| {
            let stored = writer.part(part);
            writer.patch.transpose(stored, &order)
        };
        let mut inputs = vec![turned(self, Part::Codes)];
        let attributes = if self.plan.weight_type == WeightType::Int4 {
            inputs.extend([Part::Scales, Part::ZeroPoints].map(|part| turned(self, part)));
            Attributes::default().with("axis", 0i64).with("block_size", BLOCK as i64)
        } else {
            inputs.push(self.part(Part::Scales));
            Attributes::default().with("axis", 1i64)
        };
        let matrix = self.patch.add(Op::DequantizeLinear, inputs, attributes);
        self.cast(matrix, self.plan.wide, self.read.element)
    }

    /// ONNX Runtime folds a `Cast` and a `Mul` while loading. It would run a `DequantizeLinear` each time, and
    /// lose its faster kernels for constant weights: MobileNet then takes twice as long.
    fn supply_whole(&mut self) {
        let codes = self.part(Part::Codes);
        let mut weight = self.widened(codes, |writer| writer.part(Part::Factors));
        if self.read.is_transposed {
            weight = self.patch.transpose(weight, &[1, 0]);
        }
        self.patch.reconnect(weight, self.node, self.read.slot);
        self.patch.name_from(0, &self.plan.name);
        self.patch.annotate(self.node.annotations());
    }

    fn widened(&mut self, codes: Wire, factors: impl FnOnce(&mut Self) -> Wire) -> Wire {
        if self.plan.weight_type == WeightType::Float16 {
            return self.cast(codes, ElementType::Float16, self.read.element);
        }
        let factors = factors(self);
        let floats = self.cast(codes, ElementType::Int8, self.plan.wide);
        let product = self.patch.add(Op::Mul, [floats, factors], Attributes::default());
        self.cast(product, self.plan.wide, self.read.element)
    }

    fn cast(&mut self, value: Wire, from: ElementType, to: ElementType) -> Wire {
        if from == to {
            return value;
        }
        self.patch.add(Op::Cast, [value], Attributes::default().with("to", to.code()))
    }

    fn part(&mut self, part: Part) -> Wire {
        // Each graph has the scales of the channels for itself, as they too must be near to be fused.
        let is_own = part == Part::Scales && self.plan.weight_type == WeightType::Int8;
        let place = (part, if is_own { self.read.graph } else { self.plan.home });
        if let Some(&value) = self.placed.get(&place) {
            return value.into();
        }
        let (suffix, tensor) = match part {
            Part::Codes => (format!("_{}", self.plan.weight_type), Some(self.rounded.codes.clone())),
            Part::Scales => ("_scales".into(), self.rounded.scales.clone()),
            Part::Factors => ("_factors".into(), self.factors()),
            Part::ZeroPoints => ("_zero_points".into(), self.rounded.zero_points.clone()),
        };
        let tensor = tensor.expect("a type has the parts that its readers ask for");
        let wire = self.patch.add_named_constant(self.plan.name.with_suffix(&suffix), tensor);
        self.added.push((place, wire));
        wire
    }

    fn factors(&self) -> Option<Tensor> {
        let scales = self.rounded.scales.as_ref()?;
        let mut dims = vec![1; self.rounded.codes.dims().len()];
        dims[self.plan.stored_axis()] = scales.count();
        scales.reshaped(&dims)
    }
}
