//! Collects the nodes that will stand for one node, and finds a way to write each that the target allows.

use std::cell::RefCell;

use typed_arena::Arena;

use super::expansions::{self, Expansion};
use super::obstacle::{Obstacle, Outcome};
use super::operation::Operation;
use super::term::Term;
use super::{versions, workarounds};
use crate::ir::{Attributes, Facts, Node, Op, Tensor, ValueId};
use crate::ops::{self, Lack, Schema, Target, TypeSet};

/// The opset in which workarounds and expansions are written.
pub(super) const FORMULA_OPSET: i64 = 25;
/// The largest constant that is computed in place of an operator which cannot be written.
const MOST_COMPUTED_BYTES: u64 = 16 << 20;

/// Where a [`Term`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Value(ValueId),
    Constant(usize),
    /// This slot of this step.
    Output(usize, usize),
    /// An operation that could not be written.
    Failure,
}

/// A node as the target spells it.
pub(super) struct Step {
    pub op: Op,
    pub attributes: Attributes,
    pub inputs: Vec<Option<Source>>,
    pub output_count: usize,
}

/// All that was written, ways that led nowhere included.
#[derive(Default)]
pub(super) struct Draft {
    pub steps: Vec<Step>,
    pub constants: Vec<Tensor>,
    /// Sentences for the summary.
    pub caveats: Vec<String>,
    /// The first thing that went wrong on the current way. Formulas need no `?`, since it is kept here.
    obstacle: Option<Obstacle>,
    /// The ways that are being followed, by their descriptions. None may lead back to itself.
    ways: Vec<&'static str>,
}

pub(super) struct Builder {
    pub target: Target,
    /// What the node lacked before, which is no new fault.
    inherited: ops::Lacks,
    /// Whether an unknown type stays unknown. In a function, inlining would show it.
    has_all_types: bool,
    facts: Arena<Facts>,
    pub draft: RefCell<Draft>,
}

impl Builder {
    pub fn new(node: Node, target: Target, inherited: ops::Lacks) -> Self {
        let has_all_types = node.graph().model().functions().is_empty();
        Builder { target, inherited, has_all_types, facts: Arena::new(), draft: RefCell::default() }
    }

    pub fn keep(&self, facts: Facts) -> &Facts {
        self.facts.alloc(facts)
    }

    /// An operation with one output, which is written once that is asked for.
    pub fn op<'b>(&'b self, op: Op, inputs: impl IntoIterator<Item = Term<'b>>) -> Operation<'b> {
        Operation {
            builder: self,
            op,
            opset: FORMULA_OPSET,
            attributes: Attributes::default(),
            inputs: inputs.into_iter().map(Some).collect(),
            results: vec![self.keep(Facts::default())],
        }
    }

    pub fn constant(&self, tensor: Tensor) -> Term<'_> {
        let constants = &mut self.draft.borrow_mut().constants;
        constants.push(tensor.clone());
        Term { builder: self, source: Source::Constant(constants.len() - 1), facts: self.keep(tensor.into()) }
    }

    pub fn ints(&self, values: impl Into<Vec<i64>>) -> Term<'_> {
        self.constant(Tensor::vector(values.into()))
    }

    pub fn caveat(&self, sentence: impl Into<String>) {
        self.draft.borrow_mut().caveats.push(sentence.into());
    }

    /// A float attribute as an input beside `x`. Without `CastLike`, the unknown type of an opaque result is guessed.
    pub fn input_beside<'b>(&'b self, x: Term<'b>, attribute: f32) -> Term<'b> {
        if x.element().is_ok() || self.target.has(Op::CastLike) || !self.has_all_types {
            return x.number(attribute.into());
        }
        self.caveat(
            "A value of unknown type was taken to be float32. If it is not, use --opset 15 or later.",
        );
        self.constant(Tensor::scalar(attribute))
    }

    /// The term, or a stand-in with which the current way will fail.
    pub fn or_fail<'b>(&'b self, outcome: Outcome<Term<'b>>) -> Term<'b> {
        outcome.unwrap_or_else(|obstacle| self.fail(obstacle))
    }

    fn fail(&self, obstacle: Obstacle) -> Term<'_> {
        self.draft.borrow_mut().obstacle.get_or_insert(obstacle);
        Term { builder: self, source: Source::Failure, facts: self.keep(Facts::default()) }
    }

    /// Writes a part of a formula. What inference can compute becomes a constant.
    pub fn emit<'b>(&'b self, mut operation: Operation<'b>) -> Vec<Term<'b>> {
        let count = operation.results.len();
        let failed = |obstacle| vec![self.fail(obstacle); count];
        if self.draft.borrow().obstacle.is_some() {
            return failed(Obstacle::Unsuited);
        }
        let results = match ops::infer(&operation.call()) {
            Ok(results) => results,
            Err(cause) => return failed(Obstacle::Refused(cause)),
        };
        if let Some(known) = results.iter().map(Facts::constant).collect::<Option<Vec<_>>>() {
            return known.into_iter().map(|tensor| self.constant(tensor.clone())).collect();
        }
        operation.results = results.into_iter().map(|facts| self.keep(facts)).collect();
        self.write(&operation).unwrap_or_else(failed)
    }

    /// Writes the operation in the first way that leads anywhere.
    pub fn write<'b>(&'b self, operation: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
        let mut obstacle = match self.attempt(|| self.respell(operation.clone(), true)) {
            Ok(outputs) => return Ok(outputs),
            Err(obstacle) => obstacle,
        };
        let lacks_only_a_kernel = matches!(obstacle, Obstacle::Lack(Lack::Kernel(..)));
        if !lacks_only_a_kernel && let Some(constants) = self.computed(operation) {
            return Ok(constants);
        }
        // Formulas rely on valid operands.
        ops::infer(&operation.call()).map_err(Obstacle::Refused)?;
        let workarounds = workarounds::of(operation.op).filter(|_| self.target.has(operation.op));
        for way in workarounds.chain(expansions::of(operation.op)) {
            match self.follow(way, operation) {
                Ok(outputs) => return Ok(outputs),
                Err(Obstacle::Unsuited) => {}
                Err(later) => obstacle = later,
            }
        }
        if lacks_only_a_kernel {
            self.attempt(|| self.respell(operation.clone(), false))
        } else {
            Err(obstacle)
        }
    }

    pub fn follow<'b>(&'b self, way: &Expansion, operation: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
        if self.draft.borrow().ways.contains(&way.formula) {
            return Err(Obstacle::Unsuited);
        }
        self.draft.borrow_mut().ways.push(way.formula);
        let outcome = self.attempt(|| {
            // A formula may compute in a wider type.
            let narrowed = |(output, wanted): (Term<'b>, &&Facts)| match wanted.ty.element() {
                Some(element) if output.element().is_ok() => output.cast(element),
                _ => output,
            };
            Ok(way.build(operation)?.into_iter().zip(&operation.results).map(narrowed).collect())
        });
        self.draft.borrow_mut().ways.pop();
        outcome
    }

    /// Runs a part of a formula, and gives the first obstacle that it met.
    pub fn attempt<T>(&self, way: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let caveat_count = self.draft.borrow().caveats.len();
        let outcome = way();
        let mut draft = self.draft.borrow_mut();
        let outcome = draft.obstacle.take().map_or(outcome, Err);
        if outcome.is_err() {
            draft.caveats.truncate(caveat_count);
        }
        outcome
    }

    /// Writes the operation as one node of its own operator.
    fn respell<'b>(&'b self, mut operation: Operation<'b>, needs_kernel: bool) -> Outcome<Vec<Term<'b>>> {
        if let Some(lack) = self.target.operator_lack(operation.op) {
            return Err(lack.into());
        }
        versions::respell(&mut operation, self.target.opset())?;
        let mut lacks = self.target.lacks(&operation.signature());
        lacks.retain(|lack| !self.inherited.contains(lack));
        let is_kernel = |lack: &Lack| matches!(lack, Lack::Kernel(..));
        if let Some(lack) = lacks.iter().find(|lack| !is_kernel(lack)) {
            return Err(lack.clone().into());
        }
        // What ONNX Runtime did not run before is meant for another runtime.
        if let Some(lack) = lacks.pop().filter(|_| !self.inherited.iter().any(is_kernel)) {
            if needs_kernel && self.has_any_kernel(operation.op) {
                return Err(lack.into());
            }
            self.caveat(format!("{lack} in opset {}.", self.target.opset()));
        }
        Ok(self.push(operation))
    }

    fn has_any_kernel(&self, op: Op) -> bool {
        let output = Schema::of(op, self.target.opset()).and_then(|schema| schema.output(0));
        output.is_some_and(|slot| slot.runnable != TypeSet::NONE)
    }

    fn push<'b>(&'b self, operation: Operation<'b>) -> Vec<Term<'b>> {
        let Operation { op, attributes, inputs, results, .. } = operation;
        let steps = &mut self.draft.borrow_mut().steps;
        let output =
            |(slot, &facts)| Term { builder: self, source: Source::Output(steps.len(), slot), facts };
        let outputs = results.iter().enumerate().map(output).collect();
        let inputs = inputs.iter().map(|input| input.map(|term| term.source)).collect();
        steps.push(Step { op, attributes, inputs, output_count: results.len() });
        outputs
    }

    /// The results as constants, if they are known. Quantized weights stay as small as they are.
    fn computed<'b>(&'b self, operation: &Operation<'b>) -> Option<Vec<Term<'b>>> {
        let known = operation.results.iter().map(|facts| facts.constant().cloned());
        let has_constant_inputs = operation.all_inputs().all(|input| input.facts.constant().is_some());
        let tensors = match known.collect::<Option<Vec<Tensor>>>() {
            Some(known) => known,
            None if has_constant_inputs && operation.op != Op::DequantizeLinear => {
                ops::evaluate(&operation.call(), MOST_COMPUTED_BYTES)?
            }
            None => return None,
        };
        Some(tensors.into_iter().map(|tensor| self.constant(tensor)).collect())
    }
}
