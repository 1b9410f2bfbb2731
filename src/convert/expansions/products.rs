//! Matrix products.

use super::{Expansion, one};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::{END, listed};
use crate::convert::term::Term;
use crate::ir::Op;

pub(super) const ALL: &[Expansion] = &[
    one(&[Op::Einsum], "`Transpose`, `MatMul` and `ReduceSum`, two inputs at a time", einsum),
    one(&[Op::Gemm], "`alpha * MatMul(a, b) + beta * c`", gemm),
    one(&[Op::MatMul], "`Gemm`, where the second input is a matrix", product_by_gemm),
];

fn gemm<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [mut a, mut b] = it.operands()?;
    if it.flag("transA") {
        let rank = a.rank().unwrap_or(2);
        a = if rank > 2 { a.swap_axes(rank - 2, rank - 1) } else { a.op(Op::Transpose).output() };
    }
    if it.flag("transB") {
        b = b.transpose(&[1, 0]);
    }
    let (alpha, beta) = (it.float("alpha", 1.0), it.float("beta", 1.0));
    let is_whole = alpha.fract() == 0.0 && beta.fract() == 0.0;
    require(is_whole || a.element()?.is_float(), Obstacle::Feature("it scales integers by a fraction"))?;
    let bias = if beta == 0.0 { None } else { it.optional(2) };
    Ok(a.matmul(b).scaled(alpha).plus(bias.map(|bias| bias.scaled(beta))))
}

fn product_by_gemm<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [a, b] = it.operands()?;
    require(b.rank()? == 2 && a.rank()? > 0, Obstacle::Feature("its second input is no matrix"))?;
    let last = a.rank()? - 1;
    let rows = a.op(Op::Flatten).with("axis", last as i64).output();
    Ok(rows.binary(Op::Gemm, b).reshape(a.sizes(0..last).into_iter().chain([b.size(1)])))
}

/// An axis of an `Einsum`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of those that `...` stands for, with its distance from their end.
    Unnamed(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A tensor with a label for each axis.
struct Factor<'b> {
    term: Term<'b>,
    labels: Vec<Label>,
}

/// The labels of one side's term, with `...` standing for what is left of `rank`.
fn labels_of(text: &str, rank: usize) -> Vec<Label> {
    let letters = |text: &str| text.chars().map(Label::Letter).collect::<Vec<_>>();
    let Some((front, back)) = text.split_once("...") else { return letters(text) };
    let distances = (0..rank.saturating_sub(front.len() + back.len())).rev();
    [
        letters(front),
        distances.map(|distance| Label::Unnamed(std::cmp::Reverse(distance))).collect(),
        letters(back),
    ]
    .concat()
}

fn einsum<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let equation = it.string("equation", "").replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    let factor = |(text, term): (&str, Term<'b>)| Ok(Factor { labels: labels_of(text, term.rank()?), term });
    let mut factors = inputs.split(',').zip(it.all_inputs()).map(factor).collect::<Outcome<Vec<_>>>()?;
    // Inference has checked the equation, if it has found a rank.
    let rank = it.results[0].ty.shape().ok_or_else(Obstacle::malformed)?.len();
    let wanted = output.map_or_else(|| implied_labels(&factors), |text| labels_of(text, rank));

    factors.reverse();
    let mut product = factors.pop().ok_or_else(Obstacle::malformed)?.without_repeats()?;
    while let Some(next) = factors.pop() {
        let needed: Vec<Label> =
            factors.iter().flat_map(|later| &later.labels).chain(&wanted).copied().collect();
        product = product.times(next.without_repeats()?, &needed)?;
    }
    Ok(product.summed_to(&wanted).arranged(&wanted))
}

/// Without `->`, the result has the unnamed axes, and then the letters that occur once.
fn implied_labels(factors: &[Factor]) -> Vec<Label> {
    let all = || factors.iter().flat_map(|factor| factor.labels.iter().copied());
    let stays = |&label: &Label| {
        matches!(label, Label::Unnamed(_)) || all().filter(|&other| other == label).count() == 1
    };
    let mut labels: Vec<Label> = all().filter(stays).collect();
    labels.sort();
    labels.dedup();
    labels
}

impl<'b> Factor<'b> {
    fn axis_of(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Takes the diagonal wherever a label occurs twice.
    fn without_repeats(self) -> Outcome<Self> {
        let rank = self.labels.len();
        let first_of = |axis: usize| self.axis_of(self.labels[axis]).unwrap_or(axis);
        let Some(second) = (0..rank).find(|&axis| first_of(axis) != axis) else { return Ok(self) };
        let pair = [first_of(second), second];
        let mut order: Vec<usize> = (0..rank).filter(|axis| !pair.contains(axis)).chain(pair).collect();
        let size = self.term.fixed_size(second)?;
        let merged =
            self.term.transpose(&order).view([vec![0; rank - 2], vec![size.saturating_mul(size)]].concat());
        order.pop();
        let labels = order.into_iter().map(|axis| self.labels[axis]).collect();
        Factor { term: merged.strided(rank - 2, 0, END, size.saturating_add(1)), labels }.without_repeats()
    }

    /// Sums over the other labels.
    fn summed_to(self, kept: &[Label]) -> Self {
        let axes = listed((0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])));
        let labels = self.labels.into_iter().filter(|label| kept.contains(label)).collect();
        Factor { term: self.term.sum(&axes).squeeze(&axes), labels }
    }

    /// The tensor with these axes, of which those that it lacks have a size of 1.
    fn arranged(&self, labels: &[Label]) -> Term<'b> {
        let order: Vec<usize> = labels.iter().filter_map(|&label| self.axis_of(label)).collect();
        let lacking = (0..labels.len()).filter(|&axis| self.axis_of(labels[axis]).is_none());
        self.term.transpose(&order).unsqueeze(&listed(lacking))
    }

    /// Multiplies, and sums over what is not `needed` later.
    ///
    /// One label that only this side has gives the rows, and one of the other's the columns. All others that stay
    /// are batch axes, which `MatMul` broadcasts.
    fn times(self, other: Self, needed: &[Label]) -> Outcome<Self> {
        let left = self.summed_to(&[needed, &other.labels].concat());
        let right = other.summed_to(&[needed, &left.labels].concat());
        let only_in = |own: &Self, other: &Self| -> Vec<Label> {
            own.labels.iter().copied().filter(|label| !other.labels.contains(label)).collect()
        };
        let (row, column) = (only_in(&left, &right).pop(), only_in(&right, &left).pop());
        let all = [left.labels.clone(), only_in(&right, &left)].concat();
        let (mut batch, inner): (Vec<Label>, Vec<Label>) =
            all.iter().partition(|label| needed.contains(label));
        let is_one = |factor: &Self, label| {
            factor.axis_of(label).is_some_and(|axis| factor.term.fixed_size(axis) == Ok(1))
        };
        if inner.is_empty() || inner.iter().any(|&label| is_one(&left, label) != is_one(&right, label)) {
            let term = left.arranged(&all) * right.arranged(&all);
            return Ok(Factor { term, labels: all }.summed_to(needed));
        }
        batch.retain(|&label| Some(label) != row && Some(label) != column);
        let rows = left.as_matrices(&batch, row, &inner);
        let columns = right.as_matrices(&batch, column, &inner).swap_axes(batch.len(), batch.len() + 1);
        let absent = [row, column].into_iter().zip(batch.len()..).filter(|(label, _)| label.is_none());
        let term = rows.matmul(columns).squeeze(&listed(absent.map(|(_, axis)| axis)));
        Ok(Factor { term, labels: batch.into_iter().chain(row).chain(column).collect() })
    }

    /// The tensor with the axes `batch`, `outer` or a new one, and all of `inner` as one.
    fn as_matrices(&self, batch: &[Label], outer: Option<Label>, inner: &[Label]) -> Term<'b> {
        const ABSENT: Label = Label::Letter('_');
        let term = self.arranged(&[batch, &[outer.unwrap_or(ABSENT)], inner].concat());
        if inner.len() == 1 {
            return term;
        }
        let front = batch.len() + 1;
        let merged = term.builder.product(term.sizes(front..front + inner.len()));
        term.reshape(term.sizes(0..front).into_iter().chain([merged]))
    }
}
