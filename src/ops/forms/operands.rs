//! Finds an operand by its name, as an attribute or as an input, wherever the node's opset has it.
//!
//! A reader gives `None` if the operand is not known before the run or is not valid, and `Some(None)` if the
//! node leaves it out.

use crate::ir::{Attribute, Dim, Facts, Tensor};
use crate::ops::Call;
use crate::ops::schema::Schema;

/// No list of axes, sizes or amounts is longer.
const LONGEST_LIST: u64 = 128;

/// An axis counted from the front.
pub(crate) fn axis_in(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis.checked_add(rank as i64)? } else { axis })
        .ok()
        .filter(|&axis| axis < rank)
}

/// The amounts before and after each axis, as ONNX lists them: all that come before, then all that come after.
pub(crate) fn flat_pads(amounts: &[(i64, i64)]) -> Vec<i64> {
    amounts.iter().map(|pair| pair.0).chain(amounts.iter().map(|pair| pair.1)).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Attribute(&'a Attribute),
    Input(&'a Facts),
}

impl<'a> Call<'a> {
    pub(super) fn operand(&self, name: &str) -> Option<Option<Operand<'a>>> {
        let attribute = self.attributes.get(name);
        let Some(slot) = self.slot_named(name) else { return Some(attribute.map(Operand::Attribute)) };
        // An attribute that belongs to another opset may be meant to count, and does not.
        attribute.is_none().then(|| self.input(slot).map(Operand::Input))
    }

    /// The number of the input of this name, if the opset has it as an input.
    pub fn slot_named(&self, name: &str) -> Option<usize> {
        Schema::of(self.op, self.opset)?.slot_named(name)
    }

    /// A list of integers, of which some may be symbolic. One integer is a list of one.
    pub fn list(&self, name: &str) -> Option<Option<Vec<Dim>>> {
        let Some(operand) = self.operand(name)? else { return Some(None) };
        Some(Some(match operand {
            Operand::Attribute(Attribute::Ints(values)) => values.iter().map(|&value| value.into()).collect(),
            Operand::Attribute(&Attribute::Int(value)) => vec![value.into()],
            Operand::Attribute(_) => return None,
            Operand::Input(facts) if is_empty(facts) => Vec::new(),
            Operand::Input(facts) => facts.elements()?,
        }))
    }

    /// A list that must be given, and of which perhaps only the length is known.
    pub fn partly_known_list(&self, name: &str) -> Option<Vec<Dim>> {
        if let Some(given) = self.list(name) {
            return given;
        }
        let Operand::Input(facts) = self.operand(name)?? else { return None };
        let length = facts.ty.count()?.size()?;
        (length <= LONGEST_LIST).then(|| vec![Dim::UNKNOWN; length as usize])
    }

    /// [`Call::list`], where every element must be a number.
    pub fn int_list(&self, name: &str) -> Option<Option<Vec<i64>>> {
        match self.list(name)? {
            Some(values) => values.iter().map(Dim::known).collect::<Option<_>>().map(Some),
            None => Some(None),
        }
    }

    /// A constant operand. An empty input counts as left out, which is how old opsets skip a slot.
    pub fn tensor(&self, name: &str) -> Option<Option<Tensor>> {
        let Some(operand) = self.operand(name)? else { return Some(None) };
        Some(match operand {
            Operand::Attribute(&Attribute::Float(value)) => Some(Tensor::scalar(value)),
            Operand::Attribute(Attribute::Floats(values)) => Some(Tensor::vector(values.clone())),
            Operand::Attribute(_) => return None,
            Operand::Input(facts) if is_empty(facts) => None,
            Operand::Input(facts) => {
                Some(facts.constant().filter(|tensor| tensor.count() <= LONGEST_LIST)?.clone())
            }
        })
    }

    /// The distinct `axes` of a tensor of this rank.
    pub fn axes(&self, rank: usize) -> Option<Option<Vec<usize>>> {
        let Some(given) = self.int_list("axes")? else { return Some(None) };
        let axes: Vec<usize> = given.iter().map(|&axis| axis_in(axis, rank)).collect::<Option<_>>()?;
        let is_distinct =
            axes.len() <= rank && (1..axes.len()).all(|index| !axes[..index].contains(&axes[index]));
        is_distinct.then_some(Some(axes))
    }

    /// The `axis` attribute, within the rank of input 0.
    pub fn axis(&self, default: i64) -> Option<usize> {
        axis_in(self.attributes.int("axis").unwrap_or(default), self.shape(0)?.len())
    }

    /// The `perm` of a `Transpose`.
    pub fn permutation(&self) -> Option<Vec<usize>> {
        let Some(given) = self.attributes.ints("perm") else {
            return Some((0..self.shape(0)?.len()).rev().collect());
        };
        let mut sorted = given.to_vec();
        sorted.sort_unstable();
        let fits = self.shape(0).is_none_or(|shape| shape.len() == given.len());
        (fits && sorted.into_iter().eq(0..given.len() as i64))
            .then(|| given.iter().map(|&axis| axis as usize).collect())
    }
}

fn is_empty(facts: &Facts) -> bool {
    facts.ty.shape().is_some_and(|shape| shape == [0])
}
