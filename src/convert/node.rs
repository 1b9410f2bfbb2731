//! Works out what stands for one node, and makes a patch of it. The model is not touched.

use rustc_hash::FxHashMap;

use super::builder::{Builder, Draft, Source};
use super::obstacle::{Obstacle, Outcome, require};
use super::operation::Operation;
use super::term::Term;
use super::versions;
use crate::edit::{NodeRef, Patch, Wire};
use crate::ir::{Facts, NEWEST_OPSET, Node, NodeSpec, OLDEST_OPSET, Op, Toolchain, Value};
use crate::ops::{Lack, Schema, Signature, Target};

pub(super) struct Conversion {
    pub edit: Edit,
    /// Sentences for the summary.
    pub caveats: Vec<String>,
}

pub(super) enum Edit {
    None,
    /// One node of the same operator takes the node's place.
    Respell(Patch),
    Expand(Patch),
    NestBatchedScan,
}

/// `opset` is the one that the node was written for.
pub(super) fn conversion(node: Node, opset: i64, toolchain: Toolchain) -> Outcome<Conversion> {
    let only = |edit| Ok(Conversion { edit, caveats: Vec::new() });
    let target = Target::of(node.graph()).converted(toolchain);
    let Some(op) = standard_op(node) else { return only(Edit::None) };
    let version = |opset| Schema::of(op, opset).map(|schema| schema.since);
    let is_same_version =
        opset == target.opset() || opset >= OLDEST_OPSET && version(opset) == version(target.opset());
    if is_same_version && opset <= NEWEST_OPSET && !toolchain.avoided.contains(op) {
        return only(Edit::None);
    }
    require(opset <= NEWEST_OPSET, Obstacle::Feature("its opset is newer than onnxprep knows"))?;
    require(opset >= OLDEST_OPSET, Obstacle::Feature("its opset is older than onnxprep knows"))?;
    require(
        !node.attributes().refer_to_caller()
            || versions::is_alike(op, opset, target.opset()) && target.has(op),
        Obstacle::Feature("a function's caller sets its attributes"),
    )?;
    if node.attributes().refer_to_caller() {
        return only(Edit::None);
    }
    if node.has_subgraphs() && versions::control::loses_batch_axis(node, opset, target)? {
        return only(Edit::NestBatchedScan);
    }
    versions::control::require_subgraphs_to_hold(node, opset, target.opset())?;

    // A plug-in with the name of a later operator is read as that operator's first version.
    let is_plugin = opset < op.since();
    let opset = opset.max(op.since());
    let own_target = target.converted(Toolchain { opset: Some(opset), ..Toolchain::default() });
    let inherited = own_target.lacks(&known_signature(node, op));
    let is_other = |lack: &Lack| matches!(lack, Lack::Operand(..) | Lack::Omission(..) | Lack::Spelling(_));
    if is_plugin && inherited.iter().any(is_other) {
        return Err(Obstacle::Feature("it is a plug-in, and differs from the standard operator of its name"));
    }
    let builder = Builder::new(target, inherited);
    let outputs = write(&builder, node, op, opset)?;
    let mut draft = builder.draft.take();
    let caveats = std::mem::take(&mut draft.caveats);
    Ok(Conversion { edit: edit(node, op, draft, &outputs, target)?, caveats })
}

/// The operator of the node's name, also where the node is opaque.
pub(super) fn standard_op(node: Node) -> Option<Op> {
    match node.foreign() {
        Some(name) if name.domain.is_empty() && node.callee().is_none() => {
            Op::from_name(name.name.as_bytes())
        }
        Some(_) => None,
        None => Some(node.op()).filter(|&op| op != Op::DeviceCopy),
    }
}

/// A slot of unknown type passes for any.
pub(super) fn known_signature(node: Node<'_>, op: Op) -> Signature<'_> {
    let types = |value: Value| crate::ops::TypeSet::of(value.ty()).unwrap_or_default();
    Signature { op, inputs: node.inputs().map(|input| input.map(types)).collect(), ..Signature::of(node) }
}

/// Gives what stands for each output that matters, with its slot.
fn write<'b>(builder: &'b Builder, node: Node<'b>, op: Op, opset: i64) -> Outcome<Vec<(usize, Source)>> {
    let term = |value: Value<'b>| Term { builder, source: Source::Value(value.id()), facts: value.facts() };
    let facts =
        |output: Option<Value<'b>>| output.map_or_else(|| builder.keep(Facts::default()), Value::facts);
    let output_count = node.outputs().rposition(|output| output.is_some()).map_or(1, |last| last + 1);
    let operation = Operation {
        builder,
        op,
        opset,
        attributes: node.attributes().clone(),
        inputs: node.inputs().map(|input| input.map(term)).collect(),
        results: (0..output_count).map(|slot| facts(node.output(slot))).collect(),
    };
    let terms = builder.write(&operation)?;
    let mut sources = Vec::new();
    for (slot, output) in node.outputs().enumerate() {
        match (output, terms.get(slot)) {
            (Some(output), Some(term))
                if slot == 0
                    || !output.uses().is_empty()
                    || terms.len() == 1
                    || matches!((terms[0].source, term.source), (Source::Output(a, _), Source::Output(b, _)) if a == b) =>
            {
                // An output of a graph needs a node of its own.
                let needs_copy = output.is_output() && matches!(term.source, Source::Value(_));
                let term =
                    if needs_copy { builder.write(&builder.op(Op::Identity, [*term]))?[0] } else { *term };
                sources.push((slot, term.source));
            }
            (Some(output), None) if !output.uses().is_empty() => {
                return Err(Obstacle::Feature("one of its optional outputs cannot be computed otherwise"));
            }
            _ => {}
        }
    }
    Ok(sources)
}

fn edit(node: Node, op: Op, draft: Draft, outputs: &[(usize, Source)], target: Target) -> Outcome<Edit> {
    let is_needed = needed_steps(&draft, outputs);
    let mut needed = draft.steps.iter().zip(&is_needed).filter(|pair| *pair.1).map(|pair| pair.0);
    let only_step = needed.next().filter(|step| step.op == op && needed.next().is_none());
    if let Some(step) = only_step {
        let has_same_input = |slot: usize| {
            step.inputs.get(slot).copied().flatten()
                == node.input(slot).map(|input| Source::Value(input.id()))
        };
        let has_same_inputs =
            step.inputs.len() >= node.inputs().len() && (0..step.inputs.len()).all(has_same_input);
        if step.op == node.op() && step.attributes == *node.attributes() && has_same_inputs {
            return Ok(Edit::None);
        }
    }
    let is_respelled = only_step.is_some();

    let mut wiring = Wiring {
        patch: Patch::replacing(node),
        draft: &draft,
        target,
        nodes: FxHashMap::default(),
        constants: FxHashMap::default(),
    };
    for index in (0..draft.steps.len()).filter(|&index| is_needed[index]) {
        wiring.add_step(index)?;
    }
    for &(slot, source) in outputs {
        let wire = wiring.wire(source)?;
        wiring.patch.redirect(node.output(slot).ok_or_else(Obstacle::malformed)?, wire);
    }
    Ok(if is_respelled { Edit::Respell(wiring.patch) } else { Edit::Expand(wiring.patch) })
}

fn needed_steps(draft: &Draft, outputs: &[(usize, Source)]) -> Vec<bool> {
    let mut is_needed = vec![false; draft.steps.len()];
    let mut pending: Vec<Source> = outputs.iter().map(|output| output.1).collect();
    while let Some(source) = pending.pop() {
        if let Source::Output(step, _) = source
            && !std::mem::replace(&mut is_needed[step], true)
        {
            pending.extend(draft.steps[step].inputs.iter().flatten());
        }
    }
    is_needed
}

/// Copies steps of a draft into a patch.
struct Wiring<'d> {
    patch: Patch,
    draft: &'d Draft,
    target: Target,
    nodes: FxHashMap<usize, NodeRef>,
    constants: FxHashMap<usize, Wire>,
}

impl Wiring<'_> {
    fn add_step(&mut self, index: usize) -> Outcome<()> {
        let step = &self.draft.steps[index];
        let inputs = step.inputs.iter().map(|input| input.map(|source| self.wire(source)).transpose());
        let inputs = inputs.collect::<Outcome<Vec<_>>>()?;
        let node = self.patch.add_spec(NodeSpec::new(step.op, step.attributes.clone()), inputs);
        self.patch.set_output_count(node, step.output_count);
        self.nodes.insert(index, node);
        Ok(())
    }

    fn wire(&mut self, source: Source) -> Outcome<Wire> {
        match source {
            Source::Value(id) => Ok(id.into()),
            Source::Output(step, slot) => Ok(self.nodes[&step].output(slot)),
            Source::Constant(index) => {
                let tensor = &self.draft.constants[index];
                if let Some(lack) = self.target.weight_lack(tensor.element()) {
                    return Err(lack.into());
                }
                Ok(*self.constants.entry(index).or_insert_with(|| self.patch.add_constant(tensor.clone())))
            }
            Source::Failure => Err(Obstacle::malformed()),
        }
    }
}
