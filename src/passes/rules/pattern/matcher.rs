//! Matches a pattern against the nodes that end in a given one.
//!
//! The search backtracks. Each step takes what is left to match as a continuation, so a choice that fails
//! later is undone and the next one is tried. Patterns are small, which bounds the work.

use std::ops::Index;

use smallvec::{SmallVec, smallvec};

use super::{Capture, Number, Pattern};
use crate::ir::{ElementType, Node, Op, Value};
use crate::ops::{self, numbers::is_rounded};
use crate::passes::rules::neighbours::{number_in, with_number};

/// A product is looked for in at most this many nodes.
const MOST_PRODUCT_NODES: usize = 6;

/// What a pattern matched. Index it by a capture for that value.
#[derive(Clone, Default)]
pub(crate) struct Match<'m> {
    /// The last node comes first. A node that the pattern names twice is there twice.
    pub nodes: SmallVec<[Node<'m>; 8]>,
    values: SmallVec<[(Capture, Value<'m>); 4]>,
    numbers: SmallVec<[(Capture, f64); 2]>,
}

impl<'m> Match<'m> {
    /// The value, unless its capture is in an alternative that did not match.
    pub fn get(&self, name: Capture) -> Option<Value<'m>> {
        self.values.iter().find(|captured| captured.0 == name).map(|captured| captured.1)
    }

    /// The node that a [named](Pattern::named) part ends in.
    pub fn node(&self, name: Capture) -> Option<Node<'m>> {
        self.get(name)?.producer()
    }

    pub fn number(&self, name: Capture) -> Option<f64> {
        self.numbers.iter().find(|captured| captured.0 == name).map(|captured| captured.1)
    }
}

impl<'m> Index<Capture> for Match<'m> {
    type Output = Value<'m>;

    fn index(&self, name: Capture) -> &Value<'m> {
        &self.values.iter().find(|captured| captured.0 == name).expect("every alternative has the capture").1
    }
}

impl Pattern {
    /// Matches with `last` as the last node, and only nodes of its graph.
    pub fn at<'m>(&self, last: Node<'m>) -> Option<Match<'m>> {
        self.search(last, false)
    }

    /// Every way to match there.
    pub fn all_at<'m>(&self, last: Node<'m>) -> Vec<Match<'m>> {
        let (mut matcher, mut all) =
            (Matcher { last, takes_any_number: false, found: Match::default() }, Vec::new());
        let collect: Then<'_, 'm> = &mut |matcher| {
            all.push(matcher.found.clone());
            false
        };
        if let Some(result) = last.output(0) {
            matcher.value(self, result, collect);
        }
        all
    }

    /// Whether it would match with other numbers.
    pub fn is_near(&self, last: Node) -> bool {
        self.search(last, true).is_some()
    }

    fn search<'m>(&self, last: Node<'m>, takes_any_number: bool) -> Option<Match<'m>> {
        let mut matcher = Matcher { last, takes_any_number, found: Match::default() };
        matcher.value(self, last.output(0)?, &mut |_| true).then_some(matcher.found)
    }
}

struct Matcher<'m> {
    last: Node<'m>,
    takes_any_number: bool,
    found: Match<'m>,
}

/// Matches the rest of the pattern.
type Then<'a, 'm> = &'a mut dyn FnMut(&mut Matcher<'m>) -> bool;
type Values<'m> = SmallVec<[Value<'m>; 4]>;

/// A product that is being taken apart.
#[derive(Clone)]
struct Factoring<'m> {
    coefficient: f64,
    factors: Values<'m>,
    /// Values that may be factors, or products themselves.
    pending: Values<'m>,
    nodes_left: usize,
}

impl<'m> Matcher<'m> {
    /// Forgets what `attempt` found, unless it succeeds.
    fn tentatively(&mut self, attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        let Match { nodes, values, numbers } = &self.found;
        let lengths = [nodes.len(), values.len(), numbers.len()];
        let succeeds = attempt(self);
        if !succeeds {
            self.found.nodes.truncate(lengths[0]);
            self.found.values.truncate(lengths[1]);
            self.found.numbers.truncate(lengths[2]);
        }
        succeeds
    }

    fn value(&mut self, pattern: &Pattern, value: Value<'m>, then: Then<'_, 'm>) -> bool {
        self.tentatively(|this| match pattern {
            Pattern::Any(name) => this.bind(*name, value) && then(this),
            Pattern::Named(name, inner) => this.bind(*name, value) && this.value(inner, value, then),
            Pattern::Either(choices) => choices.iter().any(|choice| this.value(choice, value, then)),
            Pattern::Node(op, inputs) => {
                this.producer(value).is_some_and(|node| node.op() == *op && this.node(node, inputs, then))
            }
            Pattern::Product(coefficient, factors) => {
                let (nodes_left, pending) = (MOST_PRODUCT_NODES, smallvec![value]);
                let start = Factoring { coefficient: 1.0, factors: Values::new(), pending, nodes_left };
                this.factor(start, &mut |this, found| {
                    found.factors.len() == factors.len()
                        && this.number(*coefficient, found.coefficient, value.element())
                        && this.in_any_order(factors, &found.factors, then)
                })
            }
            // Only an operand can be a number.
            Pattern::Number(_) => false,
        })
    }

    fn producer(&self, value: Value<'m>) -> Option<Node<'m>> {
        value.producer().filter(|node| node.graph() == self.last.graph() && node.output(0) == Some(value))
    }

    fn bind(&mut self, name: Capture, value: Value<'m>) -> bool {
        let bound = self.found.get(name);
        if bound.is_none() {
            self.found.values.push((name, value));
        }
        bound.is_none_or(|bound| bound == value)
    }

    fn number(&mut self, wanted: Number, found: f64, element: Option<ElementType>) -> bool {
        match wanted {
            Number::Any(name) => {
                self.found.numbers.push((name, found));
                true
            }
            Number::Is(exact) if found == exact => true,
            // A product without any number is not a near miss.
            Number::Is(_) if self.takes_any_number => found != 1.0,
            Number::Is(exact) => element.is_some_and(|element| is_rounded(found, exact, element)),
        }
    }

    fn node(&mut self, node: Node<'m>, inputs: &[Pattern], then: Then<'_, 'm>) -> bool {
        self.found.nodes.push(node);
        if !ops::is_commutative(node.op()) {
            return self.operands(node, inputs, &[0, 1, 2], then);
        }
        node.inputs().len() == 2
            && [[0, 1], [1, 0]].iter().any(|slots| self.operands(node, inputs, slots, then))
    }

    fn operands(
        &mut self,
        node: Node<'m>,
        patterns: &[Pattern],
        slots: &[usize],
        then: Then<'_, 'm>,
    ) -> bool {
        let Some((pattern, others)) = patterns.split_first() else { return then(self) };
        let Some(input) = node.input(slots[0]) else { return false };
        let rest: Then<'_, 'm> = &mut |this| this.operands(node, others, &slots[1..], then);
        match pattern {
            Pattern::Number(wanted) => self.tentatively(|this| {
                number_in(node, slots[0]).is_some_and(|found| this.number(*wanted, found, input.element()))
                    && rest(this)
            }),
            _ => self.value(pattern, input, rest),
        }
    }

    fn in_any_order(&mut self, patterns: &[Pattern], values: &[Value<'m>], then: Then<'_, 'm>) -> bool {
        let Some((pattern, others)) = patterns.split_first() else { return then(self) };
        (0..values.len()).any(|index| {
            let mut left = Values::from(values);
            let value = left.remove(index);
            self.value(pattern, value, &mut |this| this.in_any_order(others, &left, then))
        })
    }

    /// Offers each way to read the pending values as factors, the most detailed first.
    fn factor(
        &mut self,
        mut product: Factoring<'m>,
        then: &mut dyn FnMut(&mut Self, &Factoring<'m>) -> bool,
    ) -> bool {
        let Some(value) = product.pending.pop() else { return self.tentatively(|this| then(this, &product)) };
        // A value that has other readers is a factor, whatever computes it.
        let inner = self.producer(value).filter(|&node| node == self.last || value.uses().len() == 1);
        if let Some((node, opened)) = inner.and_then(|node| Some((node, product.opening(node)?))) {
            let succeeds = self.tentatively(|this| {
                this.found.nodes.push(node);
                this.factor(opened, then)
            });
            if succeeds {
                return true;
            }
        }
        product.factors.push(value);
        value.producer() != Some(self.last) && self.factor(product, then)
    }
}

impl<'m> Factoring<'m> {
    /// The product with this node's operands in place of its result, if the node multiplies.
    fn opening(&self, node: Node<'m>) -> Option<Self> {
        if !matches!(node.op(), Op::Mul | Op::Div | Op::Pow) {
            return None;
        }
        let mut product = Factoring { nodes_left: self.nodes_left.checked_sub(1)?, ..self.clone() };
        let (left, right) = (node.input(0)?, node.input(1)?);
        match (node.op(), with_number(node)) {
            (Op::Mul, Some((slot, number))) => {
                product.coefficient *= number;
                product.pending.push(node.input(slot)?);
            }
            (Op::Mul, None) => product.pending.extend([right, left]),
            (Op::Div, Some((0, number))) if left.element()?.is_float() => {
                product.coefficient /= number;
                product.pending.push(left);
            }
            (Op::Pow, Some((0, power @ (2.0 | 3.0)))) => product.factors.extend(vec![left; power as usize]),
            _ => return None,
        }
        Some(product)
    }
}
