//! Infers the results of a call by walking the function's body with the call's facts and attributes.

use rustc_hash::FxHashSet;

use super::walk::{Failure, Walk};
use crate::ir::{Attributes, Facts, Function, GraphId, Node, Op, Value, ValueId};

/// Calls nested deeper give unknown results.
const DEEPEST_CALL: usize = 32;
/// So do the calls left once one outermost call has visited this many nodes. Functions that each call the
/// next twice would otherwise take exponential time.
const MOST_STEPS: usize = 100_000;
/// The same for a call in a function's body, where little is known without that function's caller.
const MOST_STEPS_IN_BODY: usize = 2_000;

#[derive(Default)]
pub(super) struct Frame {
    /// The bodies of the functions that are being called, outermost first.
    stack: Vec<GraphId>,
    /// The attributes of the innermost call, defaults included.
    arguments: Attributes,
    /// The formal inputs for which that call passes nothing.
    omitted: FxHashSet<ValueId>,
}

impl Frame {
    pub fn is_call(&self) -> bool {
        !self.stack.is_empty()
    }

    pub fn omits(&self, value: Value) -> bool {
        self.omitted.contains(&value.id())
    }

    /// The operator and attributes of a node that refers to attributes of the call.
    pub fn resolve(&self, node: Node) -> Option<(Op, Attributes)> {
        if !self.is_call() || !node.attributes().refer_to_caller() {
            return None;
        }
        let foreign = node.foreign()?;
        let attributes = node.attributes().resolved(&self.arguments);
        let is_standard =
            foreign.domain.is_empty() && node.callee().is_none() && !attributes.refer_to_caller();
        let op = if is_standard { Op::resolve(foreign.name.as_bytes(), node.opset()) } else { None };
        Some((op.unwrap_or(Op::Other), attributes))
    }
}

impl Walk<'_> {
    /// The results, and whether an opaque operator had a part in them.
    pub fn call(&mut self, node: Node, function: &Function, attributes: &Attributes) -> (Vec<Facts>, bool) {
        let (stack, body) = (&self.frame.stack, node.model().graph(function.body));
        let steps_left = match node.graph().scopes().last() {
            _ if self.frame.is_call() => self.steps_left,
            Some(root) if root.is_main() => MOST_STEPS,
            _ => MOST_STEPS_IN_BODY,
        };
        if stack.len() >= DEEPEST_CALL || stack.contains(&function.body) || steps_left == 0 {
            return (Vec::new(), false);
        }
        // Of two attributes with one name, the first counts.
        let arguments = Attributes(attributes.iter().chain(function.defaults.iter()).cloned().collect());
        let is_omitted = |slot: usize| node.input(slot).is_none_or(|input| self.frame.omits(input));
        let omitted = body.inputs().enumerate().filter(|(slot, _)| is_omitted(*slot));
        let omitted = omitted.map(|(_, input)| input.id()).collect();
        let mut inner = Walk::new(self.strict);
        inner.failures = self.failures.as_ref().map(|_| Vec::new());
        inner.frame = Frame { stack: [stack.as_slice(), &[function.body]].concat(), arguments, omitted };
        inner.steps_left = steps_left;
        let inputs =
            node.inputs().map(|input| input.map(|input| self.facts(input).clone()).unwrap_or_default());
        let results = inner.enter(body, inputs.collect());
        self.steps_left = inner.steps_left;
        if let Some(failures) = &mut self.failures {
            let found = inner.take_failures().into_iter();
            failures.extend(found.map(|failure| Failure { call: Some(node.id()), ..failure }));
        }
        (results, inner.met_opaque)
    }
}
