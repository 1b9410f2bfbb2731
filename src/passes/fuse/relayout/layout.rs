//! Another arrangement of a tensor's axes, and the moves into and out of it.

use std::ops::Range;

use crate::ir::{Dim, Node, Op, Value};
use crate::ops::Call;
use crate::passes::rules::moves::{Move, RESHAPING, inverse, permuted};

/// More axes are not compared in all groupings.
const HIGHEST_RANK: usize = 8;

/// The new axes in their order. A layout either permutes the old axes or regroups them, never both.
#[derive(Clone)]
pub(super) struct Layout {
    /// The number of old axes.
    pub rank: usize,
    groups: Vec<Group>,
}

#[derive(Clone)]
enum Group {
    /// This old axis, whatever its size.
    Kept(usize),
    /// These old axes, which must have the sizes `from`, as axes of the sizes `to`.
    Regrouped { axes: Range<usize>, from: Vec<Dim>, to: Vec<Dim> },
}

impl Layout {
    /// The layout that a `Transpose` or a reshape gives its input.
    pub fn made_by(node: Node) -> Option<Layout> {
        match node.op() {
            Op::Transpose => Some(Layout::permuting(&Call::of(node).permutation()?)),
            _ => Layout::regrouping(node.input(0)?.shape()?, node.output(0)?.shape()?),
        }
    }

    /// The layout in which its output is its input again.
    pub fn undoing(node: Node) -> Option<Layout> {
        match node.op() {
            Op::Transpose => Some(Layout::permuting(&inverse(&Call::of(node).permutation()?))),
            _ => Layout::regrouping(node.output(0)?.shape()?, node.input(0)?.shape()?),
        }
    }

    fn permuting(order: &[usize]) -> Layout {
        Layout { rank: order.len(), groups: order.iter().map(|&axis| Group::Kept(axis)).collect() }
    }

    /// Cuts both shapes into the shortest runs that hold equally many elements.
    fn regrouping(old: &[Dim], new: &[Dim]) -> Option<Layout> {
        if old.len().max(new.len()) > HIGHEST_RANK || old.iter().any(|size| *size == 0) {
            return None;
        }
        let (mut groups, mut axis, mut new) = (Vec::new(), 0, new);
        while axis < old.len() || !new.is_empty() {
            let rest = &old[axis..];
            let (taken, given) = if rest.first() == new.first() {
                groups.push(Group::Kept(axis));
                (1, 1)
            } else {
                let lengths =
                    (0..=rest.len()).flat_map(|taken| (0..=new.len()).map(move |given| (taken, given)));
                let is_run = |&(taken, given): &(usize, usize)| {
                    Dim::product(&rest[..taken]) == Dim::product(&new[..given])
                };
                let (taken, given) = lengths.skip(1).find(is_run)?;
                let (from, to) = (rest[..taken].to_vec(), new[..given].to_vec());
                groups.push(Group::Regrouped { axes: axis..axis + taken, from, to });
                (taken, given)
            };
            (axis, new) = (axis + taken, &new[given..]);
        }
        Some(Layout { rank: old.len(), groups })
    }

    /// The old axes in their new order, if the layout changes that order.
    pub fn order(&self) -> Option<Vec<usize>> {
        let kept =
            self.groups.iter().map(|group| if let Group::Kept(axis) = group { Some(*axis) } else { None });
        kept.collect::<Option<Vec<usize>>>().filter(|order| !order.is_sorted())
    }

    /// The new number of an old axis, unless that is regrouped.
    pub fn axis(&self, old: usize) -> Option<usize> {
        let place =
            self.groups.iter().position(|group| matches!(group, Group::Kept(axis) if *axis == old))?;
        Some(self.groups[..place].iter().map(Group::new_rank).sum())
    }

    pub fn new_rank(&self) -> usize {
        self.groups.iter().map(Group::new_rank).sum()
    }

    /// The layout of what is left when these axes go. None of them may be regrouped.
    pub fn without(&self, dropped: &[usize]) -> Layout {
        let renumbered = |axis: usize| axis - dropped.iter().filter(|&&other| other < axis).count();
        let group = |group: &Group| match group.clone() {
            Group::Kept(axis) => (!dropped.contains(&axis)).then(|| Group::Kept(renumbered(axis))),
            Group::Regrouped { axes, from, to } => {
                Some(Group::Regrouped { axes: renumbered(axes.start)..renumbered(axes.end), from, to })
            }
        };
        Layout { rank: self.rank - dropped.len(), groups: self.groups.iter().filter_map(group).collect() }
    }

    /// The new shape of a tensor, which may have fewer axes, or sizes of 1, and be broadcast.
    pub fn shape(&self, old: &[Dim]) -> Option<Vec<Dim>> {
        let old = self.padded(old)?;
        let mut shape = Vec::new();
        for group in &self.groups {
            match group {
                Group::Kept(axis) => shape.push(old[*axis].clone()),
                Group::Regrouped { axes, from, to } if old[axes.clone()] == *from => {
                    shape.extend_from_slice(to)
                }
                Group::Regrouped { axes, to, .. } if old[axes.clone()].iter().all(|size| *size == 1) => {
                    shape.extend(to.iter().map(|_| Dim::from(1)));
                }
                Group::Regrouped { .. } => return None,
            }
        }
        Some(shape)
    }

    /// The shape with sizes of 1 before it, up to the layout's rank.
    pub fn padded(&self, shape: &[Dim]) -> Option<Vec<Dim>> {
        let added = std::iter::repeat_n(Dim::from(1), self.rank.checked_sub(shape.len())?);
        Some(added.chain(shape.iter().cloned()).collect())
    }

    /// Brings a tensor of this shape into the layout.
    pub fn entry(&self, old: &[Dim]) -> Option<Move> {
        let (padded, new) = (self.padded(old)?, self.shape(old)?);
        // Sizes of 1 in front are broadcast as if they were not there.
        if old.len() < self.rank
            && new.ends_with(old)
            && Dim::product(&new) == Dim::product(old)
            && self.keeps_order(&padded)
        {
            return Some(Move::Nothing);
        }
        match self.order() {
            Some(order) if old.len() == self.rank => Some(Move::Transpose(order)),
            _ if self.keeps_order(&padded) => Move::reshaping(Some(old), &new),
            _ => None,
        }
    }

    fn keeps_order(&self, padded: &[Dim]) -> bool {
        self.order().is_none_or(|order| order.into_iter().filter(|&axis| padded[axis] != 1).is_sorted())
    }

    /// Brings a tensor out of the layout, to have this shape.
    pub fn exit(&self, old: &[Dim]) -> Option<Move> {
        match self.order() {
            Some(order) => Some(Move::Transpose(inverse(&order))),
            None => Move::reshaping(Some(&self.shape(old)?), old),
        }
    }

    /// One move for `earlier` and then the entry, if that node is of the layout's kind.
    pub fn entry_through(&self, earlier: Node) -> Option<Move> {
        let (source, value) = self.ends(earlier)?;
        if value.rank()? != self.rank {
            return None;
        }
        match self.order() {
            Some(order) => Some(Move::transposing(permuted(&Call::of(earlier).permutation()?, &order))),
            None => Move::reshaping(source.shape(), &self.shape(value.shape()?)?),
        }
    }

    /// One move for the exit and then `later`, if that node is of the layout's kind.
    pub fn exit_through(&self, later: Node) -> Option<Move> {
        let (value, result) = self.ends(later)?;
        match self.order() {
            Some(order) => {
                Some(Move::transposing(permuted(&inverse(&order), &Call::of(later).permutation()?)))
            }
            None => Move::reshaping(Some(&self.shape(value.shape()?)?), result.shape()?),
        }
    }

    fn ends<'m>(&self, node: Node<'m>) -> Option<(Value<'m>, Value<'m>)> {
        if !RESHAPING.contains(&node.op()) || (node.op() == Op::Transpose) != self.order().is_some() {
            return None;
        }
        node.input(0).zip(node.output(0))
    }
}

impl Group {
    fn new_rank(&self) -> usize {
        match self {
            Group::Kept(_) => 1,
            Group::Regrouped { to, .. } => to.len(),
        }
    }
}
