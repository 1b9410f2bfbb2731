//! The node that a rule is tried on, and the ways to start and end a patch there.

use std::cell::RefCell;
use std::fmt::Display;

use super::neighbours::is_read_only_by;
use super::pattern::{Match, Pattern};
use crate::edit::{Patch, Wire};
use crate::ir::{Node, Op, Value};
use crate::ops::Call;
use crate::options::RewriteOptions;

/// A rule that does not match returns `None`. One that matches, but is not safe or not worth it, says why first.
pub(crate) struct Site<'m> {
    pub node: Node<'m>,
    pub options: &'m RewriteOptions,
    explains: bool,
    refusal: RefCell<Option<String>>,
}

impl<'m> Site<'m> {
    pub(super) fn new(node: Node<'m>, options: &'m RewriteOptions, explains: bool) -> Self {
        Site { node, options, explains, refusal: RefCell::new(None) }
    }

    pub(super) fn into_refusal(self) -> Option<String> {
        self.refusal.into_inner()
    }

    pub fn call(&self) -> Call<'m> {
        Call::of(self.node)
    }

    /// Matches a pattern that ends in this node.
    pub fn matches(&self, pattern: &Pattern) -> Option<Match<'m>> {
        let found = pattern.at(self.node);
        if found.is_none() && self.explains && pattern.is_near(self.node) {
            return self.refuse("a constant differs from the formula's by more than rounding");
        }
        found
    }

    pub fn refuse<T>(&self, reason: impl Display) -> Option<T> {
        if self.explains {
            self.refusal.replace(Some(reason.to_string()));
        }
        None
    }

    /// For use with `?`.
    pub fn require(&self, holds: bool, reason: impl Display) -> Option<()> {
        if holds { Some(()) } else { self.refuse(reason) }
    }

    /// For use with `?`.
    pub fn need<T>(&self, found: Option<T>, reason: impl Display) -> Option<T> {
        found.or_else(|| self.refuse(reason))
    }

    /// Runtimes find integer kernels by the `DequantizeLinear` nodes before an operator.
    pub fn require_unquantized(&self, node: Node) -> Option<()> {
        let is_quantized =
            node.inputs().flatten().any(|input| input.produced_by(Op::DequantizeLinear).is_some());
        self.require(!is_quantized, format_args!("{node} reads quantized values"))
    }

    /// A patch that does the work of these nodes, and is named after the first. Those that are still read
    /// afterwards stay.
    pub fn replacing(&self, nodes: &[Node]) -> Patch {
        let mut patch = Patch::new(self.node.graph());
        nodes.iter().for_each(|&node| patch.replace(node));
        patch
    }

    /// The same, unless a result of any of them but this one is needed elsewhere.
    pub fn fusing(&self, nodes: &[Node]) -> Option<Patch> {
        self.fusing_up_to(self.node, nodes)
    }

    pub fn fusing_up_to(&self, last: Node, nodes: &[Node]) -> Option<Patch> {
        let inner = nodes.iter().filter(|&&node| node != last);
        for value in inner.flat_map(|node| node.outputs().flatten()) {
            let is_private = is_read_only_by(value, |reader| nodes.contains(&reader));
            self.require(is_private, format_args!("{value} is needed elsewhere"))?;
        }
        Some(self.replacing(nodes))
    }

    /// Completes a patch whose `result` stands for the node's first output.
    pub fn giving(&self, mut patch: Patch, result: impl Into<Wire>) -> Option<Patch> {
        patch.redirect(self.node.output(0)?, result);
        Some(patch)
    }

    /// Removes the node, whose first output is always `same`.
    pub fn forwarding(&self, same: Value) -> Option<Patch> {
        self.giving(Patch::replacing(self.node), same)
    }
}
