//! Reads a tree of `Add`s and `Sum`s as one sum, and finds its padded addends.

use crate::ir::{Dim, Node, Op, Value};
use crate::ops::forms::{Fill, Form, Pad, variadics_broadcast};

/// Keeps offsets and gaps far from overflow.
const LARGEST_AMOUNT: u64 = 1 << 48;

pub(super) struct Sum<'m> {
    /// The root first.
    pub nodes: Vec<Node<'m>>,
    /// The addends, left to right.
    pub terms: Vec<Value<'m>>,
}

/// An addend that is `data` padded with zeros to the shape of the whole sum.
pub(super) struct Padded<'m> {
    /// The addend's index among the terms.
    pub term: usize,
    pub pad: Node<'m>,
    pub data: Value<'m>,
    pub amounts: Vec<(i64, i64)>,
}

impl<'m> Sum<'m> {
    /// `None` if `root` is only a part of a larger sum.
    pub fn ending_in(root: Node<'m>) -> Option<Self> {
        if root.output(0).is_some_and(is_inner) {
            return None;
        }
        let mut sum = Sum { nodes: vec![root], terms: Vec::new() };
        let mut pending: Vec<Value> = root.inputs().flatten().rev().collect();
        while let Some(value) = pending.pop() {
            match value.producer() {
                Some(node) if is_inner(value) => {
                    sum.nodes.push(node);
                    pending.extend(node.inputs().flatten().rev());
                }
                _ => sum.terms.push(value),
            }
        }
        Some(sum)
    }

    /// Whether one `Sum` can add up the rest: it takes only floats, and did not always broadcast.
    pub fn is_variadic(&self) -> bool {
        let is_sum = |node: &Node| node.op() == Op::Sum;
        self.nodes.iter().all(is_sum) || variadics_broadcast(self.nodes[0]) && self.nodes.iter().any(is_sum)
    }
}

/// Whether the value is a partial sum that only the next addition reads, unbroadcast.
fn is_inner(value: Value) -> bool {
    let adds = |node: &Node| matches!(node.op(), Op::Add | Op::Sum);
    let Some((producer, reader)) = value.producer().filter(adds).zip(value.sole_reader().filter(adds)) else {
        return false;
    };
    let is_whole = value.shape().is_some() && named_shape(value) == reader.output(0).and_then(named_shape);
    is_whole && may_join(producer, reader)
}

/// For joining, equal names prove equal sizes.
pub(super) fn named_shape(value: Value) -> Option<Vec<Dim>> {
    Some(value.shape()?.iter().map(Dim::by_names).collect())
}

fn may_join(a: Node, b: Node) -> bool {
    a.annotations().joined(b.annotations()).is_ok_and(|joined| !joined.excludes("pad-sum"))
}

impl<'m> Padded<'m> {
    /// The error says why this `Pad`'s result cannot be joined.
    pub fn of(sum: &Sum<'m>, term: usize) -> Result<Self, &'static str> {
        let (root, padded) = (sum.nodes[0], sum.terms[term]);
        let pad = padded
            .producer()
            .filter(|pad| pad.graph() == root.graph())
            .ok_or("a Pad is in an outer graph")?;
        let form = Pad::of(pad);
        let amounts = form.as_ref().and_then(Pad::fixed_amounts);
        let (data, amounts) =
            pad.input(0).zip(amounts).ok_or("a Pad's amounts are not known before the run")?;
        let leaves_data = |(size, &(before, after)): (&Dim, &(i64, i64))| {
            let is_modest = before.unsigned_abs().max(after.unsigned_abs()) < LARGEST_AMOUNT;
            is_modest && (before.min(after) >= 0 || Dim::from(-before.min(0) - after.min(0)).is_at_most(size))
        };
        if form.is_none_or(|form| form.fill != Fill::Zero) {
            Err("a Pad does not fill with zeros")
        } else if padded.shape().is_none() || named_shape(padded) != root.output(0).and_then(named_shape) {
            Err("the sum may broadcast a padded addend")
        } else if !data.shape().unwrap_or_default().iter().zip(&amounts).all(leaves_data) {
            Err("a Pad may crop more than there is")
        } else if !may_join(pad, root) {
            Err("a node is excluded, or the nodes differ in device, stage or context")
        } else {
            Ok(Padded { term, pad, data, amounts })
        }
    }
}
