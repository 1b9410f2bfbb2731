//! Works out what stands for one node, and makes a patch of it. The model is not touched.

use rustc_hash::FxHashMap;

use super::builder::{Builder, Draft, Source};
use super::expansions::experimental;
use super::obstacle::{Obstacle, Outcome, require};
use super::operation::Operation;
use super::term::Term;
use super::versions;
use crate::edit::{NodeRef, Patch, Wire};
use crate::ir::{Facts, NEWEST_OPSET, Node, NodeSpec, OLDEST_OPSET, Op, Toolchain, Value};
use crate::ops::{self, Lack, Lacks, Schema, Signature, Target};

pub(super) struct Conversion {
    pub edit: Edit,
    /// Whether the node suits the shapes of its inputs. In a branch that they never take, it need not.
    pub is_valid: bool,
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

impl From<Edit> for Conversion {
    fn from(edit: Edit) -> Self {
        Conversion { edit, is_valid: true, caveats: Vec::new() }
    }
}

/// `opset` is the one that the node was written for.
pub(super) fn conversion(node: Node, opset: i64, toolchain: Toolchain) -> Outcome<Conversion> {
    let target = Target::of(node.graph()).converted(toolchain);
    let Some(op) = standard_op(node) else { return opaque_conversion(node, opset, target) };
    let version = |opset| Schema::of(op, opset).map(|schema| schema.since);
    let is_same_version =
        opset == target.opset() || opset >= OLDEST_OPSET && version(opset) == version(target.opset());
    if is_same_version && opset <= NEWEST_OPSET && !toolchain.avoided.contains(op) {
        return Ok(Edit::None.into());
    }
    require(opset <= NEWEST_OPSET, Obstacle::Feature("its opset is newer than onnxprep knows"))?;
    require(target.opset() >= OLDEST_OPSET, Obstacle::Feature("its opset is older than onnxprep writes"))?;
    if node.attributes().refer_to_caller() {
        let stays = opset >= OLDEST_OPSET && versions::is_alike(op, opset, target.opset()) && target.has(op);
        require(stays, SET_BY_CALLER)?;
        return Ok(Edit::None.into());
    }
    if node.has_subgraphs() && versions::control::loses_batch_axis(node, opset, target)? {
        return Ok(Edit::NestBatchedScan.into());
    }
    versions::control::require_subgraphs_to_hold(node, opset, target.opset())?;

    let builder = Builder::new(node, target, inherited_lacks(node, op, opset, target)?);
    // A plug-in with the name of a later operator is read as that operator's first version.
    let mut operation = operation_of(&builder, node, op, opset.max(op.since()));
    if operation.opset < OLDEST_OPSET {
        builder.attempt(|| versions::legacy::upgrade(&mut operation))?;
    }
    let conversion = finish(&builder, node, op, &builder.write(&operation)?)?;
    let is_valid = matches!(conversion.edit, Edit::None) || ops::infer(&operation.call()).is_ok();
    Ok(Conversion { is_valid, ..conversion })
}

const SET_BY_CALLER: Obstacle = Obstacle::Feature("a function's caller sets its attributes");

/// An opaque node stays, unless it is known that runtimes refuse it in the new opset.
fn opaque_conversion(node: Node, opset: i64, target: Target) -> Outcome<Conversion> {
    let is_dropped = opset < experimental::DROPPED_IN && experimental::DROPPED_IN <= target.opset();
    let Some(way) = experimental::of(node).filter(|_| is_dropped) else { return Ok(Edit::None.into()) };
    require(!node.attributes().refer_to_caller(), SET_BY_CALLER)?;
    let builder = Builder::new(node, target, Lacks::new());
    let terms = builder.follow(way, &operation_of(&builder, node, Op::Other, opset))?;
    finish(&builder, node, Op::Other, &terms)
}

/// What the node lacks in its own opset, which is no new fault.
fn inherited_lacks(node: Node, op: Op, opset: i64, target: Target) -> Outcome<Lacks> {
    let own = Toolchain { opset: Some(opset.max(op.since()).max(OLDEST_OPSET)), ..Toolchain::default() };
    let mut lacks = target.converted(own).lacks(&known_signature(node, op));
    let is_of_operands =
        |lack: &Lack| matches!(lack, Lack::Operand(..) | Lack::Omission(..) | Lack::Spelling(_));
    if opset < op.since() && lacks.iter().any(is_of_operands) {
        return Err(Obstacle::Feature("it is a plug-in, and differs from the standard operator of its name"));
    }
    if opset < OLDEST_OPSET {
        lacks.retain(|lack| !is_of_operands(lack));
    }
    Ok(lacks)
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
    let types = |value: Value| ops::TypeSet::of(value.ty()).unwrap_or_default();
    Signature { op, inputs: node.inputs().map(|input| input.map(types)).collect(), ..Signature::of(node) }
}

fn operation_of<'b>(builder: &'b Builder, node: Node<'b>, op: Op, opset: i64) -> Operation<'b> {
    let term = |value: Value<'b>| Term { builder, source: Source::Value(value.id()), facts: value.facts() };
    let facts =
        |output: Option<Value<'b>>| output.map_or_else(|| builder.keep(Facts::default()), Value::facts);
    let output_count = node.outputs().rposition(|output| output.is_some()).map_or(1, |last| last + 1);
    Operation {
        builder,
        op,
        opset,
        attributes: node.attributes().clone(),
        inputs: node.inputs().map(|input| input.map(term)).collect(),
        results: (0..output_count).map(|slot| facts(node.output(slot))).collect(),
    }
}

/// Puts the terms in the place of the node's outputs.
fn finish<'b>(builder: &'b Builder, node: Node, op: Op, terms: &[Term<'b>]) -> Outcome<Conversion> {
    let step_of = |term: &Term| if let Source::Output(step, _) = term.source { Some(step) } else { None };
    let mut sources = Vec::new();
    for (slot, output) in node.outputs().enumerate().filter_map(|(slot, output)| Some((slot, output?))) {
        let is_read = !output.uses().is_empty();
        let Some(mut term) = terms.get(slot).copied() else {
            require(!is_read, Obstacle::Feature("one of its optional outputs cannot be computed otherwise"))?;
            continue;
        };
        let comes_with_first = slot == 0 || step_of(&term).is_some() && step_of(&term) == step_of(&terms[0]);
        if !is_read && !comes_with_first {
            continue;
        }
        // An output of a graph needs a node of its own.
        if output.is_output() && matches!(term.source, Source::Value(_)) {
            term = builder.write(&term.op(Op::Identity))?[0];
        }
        sources.push((slot, term.source));
    }
    let mut draft = builder.draft.take();
    let caveats = std::mem::take(&mut draft.caveats);
    Ok(Conversion { caveats, ..edit(node, op, draft, &sources, builder.target)?.into() })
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
