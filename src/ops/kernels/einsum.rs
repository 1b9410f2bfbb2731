//! The kernel of `Einsum`. It multiplies the inputs from the left, and sums over a label as soon as nothing
//! later has it, so that a chain of matrices costs what its products do:
//!
//! ```text
//! ab,bc,cd->ad      is      ab  →  ac  →  ad
//! ```

use std::collections::BTreeMap;

use super::number::{Number, holds};
use super::{MOST_WORK, Wanted, constants};
use crate::ir::Tensor;
use crate::ir::strided::{Axis, places, row_major};
use crate::ops::Call;

/// A partial product may be as large as this, or as the inputs and the output together.
const LARGEST_PARTIAL: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis that `...` stands for, counted from the last.
    Unnamed(usize),
    Letter(char),
}

/// The label of each axis of a tensor of this rank.
fn labels(term: &str, rank: usize) -> Option<Vec<Label>> {
    let (front, back) = term.split_once("...").unwrap_or((term, ""));
    let unnamed = (0..rank.checked_sub(front.len() + back.len())?).rev().map(Label::Unnamed);
    Some(front.chars().map(Label::Letter).chain(unnamed).chain(back.chars().map(Label::Letter)).collect())
}

struct Equation {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    sizes: BTreeMap<Label, usize>,
}

impl Equation {
    fn read(call: &Call, wanted: &Wanted) -> Option<Self> {
        let text = call.attributes.string("equation")?.replace(' ', "");
        let (terms, result) = match text.split_once("->") {
            Some((terms, result)) => (terms, result.to_owned()),
            None => {
                let single = ('A'..='z').filter(|&letter| text.matches(letter).count() == 1);
                (&*text, "...".chars().chain(single).collect())
            }
        };
        let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
        for (slot, term) in terms.split(',').enumerate() {
            let dims = call.constant(slot)?.dims();
            let labels = labels(term, dims.len())?;
            for (&label, &size) in labels.iter().zip(dims) {
                let known = sizes.entry(label).or_insert(1);
                *known = (size as usize).max(*known);
            }
            inputs.push(labels);
        }
        let output = labels(&result, wanted.dims.len())?;
        let repeats_a_label = (1..output.len()).any(|axis| output[..axis].contains(&output[axis]));
        // Runtimes do not agree on whether axes without a name can be summed.
        let sums_unnamed =
            sizes.keys().any(|label| matches!(label, Label::Unnamed(_)) && !output.contains(label));
        (!repeats_a_label && !sums_unnamed).then_some(Equation { inputs, output, sizes })
    }

    fn count(&self, labels: &[Label]) -> Option<usize> {
        labels.iter().try_fold(1usize, |count, label| count.checked_mul(self.sizes[label]))
    }

    /// For each input, the labels that its product keeps, and those that it sums over.
    fn steps(&self) -> Vec<[Vec<Label>; 2]> {
        let last_input: BTreeMap<Label, usize> = self
            .inputs
            .iter()
            .enumerate()
            .flat_map(|(slot, own)| own.iter().map(move |&it| (it, slot)))
            .collect();
        let (mut steps, mut held) = (Vec::new(), Vec::new());
        for (slot, own) in self.inputs.iter().enumerate() {
            held.extend(own);
            held.sort_unstable();
            held.dedup();
            let is_needed = |label: &Label| last_input[label] > slot || self.output.contains(label);
            let (kept, summed): (Vec<_>, _) = held.iter().copied().partition(is_needed);
            held = if slot + 1 == self.inputs.len() { self.output.clone() } else { kept };
            steps.push([held.clone(), summed]);
        }
        steps
    }

    /// The axes that walk a tensor along `walked`. A label that it has twice walks its diagonal.
    fn axes(&self, own: &[Label], dims: &[u64], walked: &[Label]) -> Vec<Axis> {
        let stored = row_major(dims);
        let axis = |label: &Label| {
            let moving = own.iter().zip(&stored).filter(|(other, axis)| *other == label && axis.length > 1);
            Axis { length: self.sizes[label], stride: moving.map(|(_, axis)| axis.stride).sum() }
        };
        walked.iter().map(axis).collect()
    }
}

pub fn einsum(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    if wanted.element.is_float() {
        let result = contract::<f64>(call, wanted)?;
        // Which infinities meet depends on the order of the products.
        return result.iter().all(|x| x.is_finite()).then(|| wanted.of_numbers(&result))?;
    }
    let result = contract::<i128>(call, wanted)?;
    result.iter().all(|&x| holds(wanted.element, x)).then(|| wanted.of_numbers(&result))?
}

fn contract<N: Number>(call: &Call, wanted: &Wanted) -> Option<Vec<N>> {
    let inputs: Vec<&Tensor> = constants(call)?;
    if inputs.iter().any(|input| input.count() == 0) {
        return None;
    }
    let equation = Equation::read(call, wanted)?;
    let steps = equation.steps();
    let given = inputs.iter().map(|input| input.count() as usize).sum::<usize>() + wanted.count();
    let mut work = 0u64;
    for [kept, summed] in &steps {
        let count = equation.count(kept)?;
        work = work.saturating_add(count.checked_mul(equation.count(summed)?)? as u64);
        if work > MOST_WORK || count > given.max(LARGEST_PARTIAL) {
            return None;
        }
    }
    let (mut product, mut held) = (vec![N::from(1)], &Vec::new());
    for ((input, own), [kept, summed]) in inputs.iter().zip(&equation.inputs).zip(&steps) {
        let (factor, walked) = (N::all_of(input)?, [&kept[..], summed].concat());
        let held_dims: Vec<u64> = held.iter().map(|label| equation.sizes[label] as u64).collect();
        let (left, right) =
            (equation.axes(held, &held_dims, &walked), equation.axes(own, input.dims(), &walked));
        let (mut pairs, terms) = (places(0, &left).zip(places(0, &right)), equation.count(summed)?);
        let add = |sum: N, (i, j): (usize, usize)| sum.plus(product[i].times(factor[j])?);
        let sums = (0..equation.count(kept)?).map(|_| pairs.by_ref().take(terms).try_fold(N::default(), add));
        (product, held) = (sums.collect::<Option<_>>()?, kept);
    }
    Some(product)
}
