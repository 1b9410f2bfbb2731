//! A node apart from any graph, which a conversion may change until the target takes it.

use super::builder::Builder;
use super::obstacle::{Obstacle, Outcome};
use super::term::Term;
use crate::ir::{Attribute, Attributes, Facts, Op};
use crate::ops::forms::Form;
use crate::ops::{Call, Signature, TypeSet, axis_in};

#[derive(Clone)]
pub(super) struct Operation<'b> {
    pub builder: &'b Builder,
    pub op: Op,
    /// The opset in which it is to be read.
    pub opset: i64,
    pub attributes: Attributes,
    pub inputs: Vec<Option<Term<'b>>>,
    /// What is known of each output.
    pub results: Vec<&'b Facts>,
}

impl<'b> Operation<'b> {
    pub fn call(&self) -> Call<'_> {
        Call {
            op: self.op,
            foreign: None,
            opset: self.opset,
            attributes: &self.attributes,
            inputs: self.inputs.iter().map(|input| input.map(|term| term.facts)).collect(),
            output_count: self.results.len(),
        }
    }

    /// A slot of unknown type passes for any.
    pub fn signature(&self) -> Signature<'_> {
        let types = |facts: &Facts| TypeSet::of(&facts.ty).unwrap_or(TypeSet::NONE);
        Signature {
            op: self.op,
            attributes: &self.attributes,
            inputs: self.inputs.iter().map(|input| input.map(|term| types(term.facts))).collect(),
            outputs: self.results.iter().map(|facts| Some(types(facts))).collect(),
        }
    }

    pub fn form<F: Form>(&self, computed: &'static str) -> Outcome<F> {
        self.input(0)?.rank()?;
        F::read(&self.call()).ok_or(Obstacle::Computed(computed))
    }

    pub fn optional(&self, slot: usize) -> Option<Term<'b>> {
        *self.inputs.get(slot)?
    }

    pub fn input(&self, slot: usize) -> Outcome<Term<'b>> {
        self.optional(slot).ok_or_else(Obstacle::malformed)
    }

    /// The first inputs, none of which is optional.
    pub fn operands<const N: usize>(&self) -> Outcome<[Term<'b>; N]> {
        let terms: Vec<Term> = (0..N).map_while(|slot| self.optional(slot)).collect();
        terms.try_into().map_err(|_| Obstacle::malformed())
    }

    pub fn all_inputs(&self) -> impl Iterator<Item = Term<'b>> {
        self.inputs.iter().flatten().copied()
    }

    pub fn set_input(&mut self, slot: usize, term: Term<'b>) {
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        self.inputs[slot] = Some(term);
    }

    pub fn take_input(&mut self, slot: usize) -> Option<Term<'b>> {
        self.inputs.get_mut(slot)?.take()
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attributes.int(name).unwrap_or(default)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.attributes.float(name).map_or(default, f64::from)
    }

    pub fn string<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.attributes.string(name).unwrap_or(default)
    }

    /// A list of integers, from an attribute or a constant input. `None` if it is left out.
    pub fn ints(&self, name: &'static str) -> Outcome<Option<Vec<i64>>> {
        self.call().int_list(name).ok_or(Obstacle::Computed(name))
    }

    /// The `axis` attribute, counted from the front of input 0.
    pub fn axis(&self, default: i64) -> Outcome<usize> {
        axis_in(self.int("axis", default), self.input(0)?.rank()?).ok_or_else(Obstacle::malformed)
    }

    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.attributes.set(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.attributes.remove(name);
        self
    }

    pub fn with_input(mut self, slot: usize, term: Term<'b>) -> Self {
        self.set_input(slot, term);
        self
    }

    /// Writes the operation, and gives its outputs. If it cannot be written, the builder keeps the reason.
    pub fn outputs(self) -> Vec<Term<'b>> {
        self.builder.emit(self)
    }

    pub fn output(self) -> Term<'b> {
        self.outputs()[0]
    }
}
