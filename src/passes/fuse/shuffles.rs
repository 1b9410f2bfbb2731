//! Shortens three reshapes and transposes in a row.
//!
//! Each axis is cut into the factors that the reshapes need, and the factors are followed through the chain:
//!
//! ```text
//! [2, 7, 12]  Transpose  [7, 2, 12]  Reshape  [7, 2, 3, 4]  Transpose  [7, 3, 2, 4]
//!  a  b  c d              b  a  c d            b  a  c  d               b  c  a  d
//! ```
//!
//! If the factors of each first axis stay together, one `Transpose` does it and a reshape follows. If those of
//! each last axis were together, as here, a reshape comes first. Either may turn out to be needless.

use std::ops::Range;

use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::Call;
use crate::passes::rules::moves::{Move, RESHAPING, inverse, permuted};
use crate::passes::rules::neighbours::feeder;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "shuffles",
    summary: "Three reshapes and `Transpose`s in a row become two or fewer",
    action: Action::Exact(RESHAPING, shorten),
}];

/// The factors of a tensor's sizes, without those of 1.
struct Factors {
    /// In the order that they have in the chain's input.
    sizes: Vec<Dim>,
    /// The order that they have now.
    order: Vec<usize>,
}

impl Factors {
    fn of(shape: &[Dim]) -> Self {
        let sizes: Vec<Dim> = shape.iter().filter(|size| **size != 1).cloned().collect();
        Factors { order: (0..sizes.len()).collect(), sizes }
    }

    /// For each axis of a tensor of this shape, its places in the present order. Factors are cut as needed.
    fn group(&mut self, shape: &[Dim]) -> Option<Vec<Range<usize>>> {
        let quotient = |a: &Dim, b: &Dim| Some(a.floor_div(b)).filter(|quotient| quotient * b == *a);
        let (mut groups, mut place) = (Vec::new(), 0);
        for size in shape {
            let (start, mut rest) = (place, size.clone());
            while rest != 1 {
                let factor = *self.order.get(place)?;
                if quotient(&rest, &self.sizes[factor]).is_none() {
                    self.cut(place, quotient(&self.sizes[factor], &rest)?, rest.clone());
                }
                rest = quotient(&rest, &self.sizes[factor])?;
                place += 1;
            }
            groups.push(start..place);
        }
        (place == self.order.len()).then_some(groups)
    }

    fn cut(&mut self, place: usize, inner: Dim, outer: Dim) {
        let factor = self.order[place];
        self.sizes.splice(factor..=factor, [outer, inner]);
        self.order.iter_mut().filter(|other| **other > factor).for_each(|other| *other += 1);
        self.order.insert(place + 1, factor + 1);
    }

    fn transpose(&mut self, shape: &[Dim], axes: &[usize]) -> Option<()> {
        let groups = permuted(&self.group(shape)?, axes);
        self.order = groups.into_iter().flatten().map(|place| self.order[place]).collect();
        Some(())
    }
}

/// The order in which the axes of a shape stand among other factors, if each axis stays in one piece there.
/// `groups` has each axis's factors, and `places` where each factor is. An axis of size 1 goes where `like`
/// has one, or else last.
fn axis_order(groups: &[Range<usize>], places: &[usize], like: &[Dim]) -> Option<Vec<usize>> {
    let stays_whole =
        |group: &Range<usize>| places[group.clone()].windows(2).all(|pair| pair[1] == pair[0] + 1);
    if !groups.iter().all(stays_whole) {
        return None;
    }
    let (units, mut order): (Vec<usize>, Vec<usize>) =
        (0..groups.len()).partition(|&axis| groups[axis].is_empty());
    order.sort_by_key(|&axis| places[groups[axis].start]);
    let mut unit_places = (0..like.len()).filter(|&axis| like[axis] == 1);
    for unit in units {
        order.insert(unit_places.next().unwrap_or(usize::MAX).min(order.len()), unit);
    }
    Some(order)
}

fn shorten(site: &Site) -> Option<Patch> {
    let before = |node| feeder(node, 0).filter(|earlier| RESHAPING.contains(&earlier.op()));
    let middle = before(site.node)?;
    let chain = [before(middle)?, middle, site.node];
    let x = chain[0].input(0)?;
    let (from, to) = (x.shape()?, site.node.output(0)?.shape()?);
    if from.iter().any(|size| *size == 0) {
        return None;
    }
    let mut factors = Factors::of(from);
    for transpose in chain.iter().filter(|node| node.op() == Op::Transpose) {
        factors.transpose(transpose.input(0)?.shape()?, &Call::of(*transpose).permutation()?)?;
    }
    let last_axes = factors.group(to)?;
    let in_first_order = Factors { order: (0..factors.sizes.len()).collect(), sizes: factors.sizes.clone() };
    let first_axes = { in_first_order }.group(from)?;

    let transpose_first = axis_order(&first_axes, &inverse(&factors.order), to).and_then(|order| {
        let reshape = Move::reshaping(Some(&permuted(from, &order)), to)?;
        Some([Move::transposing(order), reshape])
    });
    let reshape_first = axis_order(&last_axes, &factors.order, from).and_then(|order| {
        Some([Move::reshaping(Some(from), &permuted(to, &order))?, Move::transposing(inverse(&order))])
    });
    let ways = transpose_first.into_iter().chain(reshape_first);
    let moves = ways.min_by_key(|moves| moves[0].node_count() + moves[1].node_count())?;
    let is_private = |node: &&Node| node.output(0).and_then(Value::sole_reader).is_some();
    let freed = 1 + [chain[1], chain[0]].iter().take_while(is_private).count();
    site.require(
        moves[0].node_count() + moves[1].node_count() < freed,
        "the moves before it are needed elsewhere",
    )?;
    let mut patch = site.replacing(&[chain[2], chain[1], chain[0]]);
    let result = moves.iter().fold(Wire::from(x), |data, step| step.emit(&mut patch, data));
    site.giving(patch, result)
}
