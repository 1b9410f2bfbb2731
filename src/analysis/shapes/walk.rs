//! Infers facts through nodes and their subgraphs, beside the model and without changing it.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::control::Widening;
use super::function::Frame;
use super::strict::Strict;
use super::{declared_type, with_named_axes};
use crate::ir::{Contents, Dim, Facts, Graph, GraphId, Node, NodeId, Op, Symbol, Text, Type, Value, ValueId};
use crate::ops::{self, Call};

/// A node that fails whenever it runs.
#[derive(Clone)]
pub(crate) struct Failure {
    pub node: NodeId,
    pub cause: String,
    /// The innermost subgraph around the node. Without one, every run of the model fails.
    pub guard: Option<GraphId>,
    /// The outermost call through which the node was reached, if it is in a function.
    pub call: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Walk<'s> {
    pub strict: Option<&'s Strict>,
    /// `None` unless failures are looked for.
    pub failures: Option<Vec<Failure>>,
    /// The facts of the values inside subgraphs. They hide those that the model has.
    found: IndexMap<ValueId, Facts, FxBuildHasher>,
    pub widenings: FxHashMap<NodeId, Widening>,
    /// The call whose function's body is being walked.
    pub frame: Frame,
    /// How many more nodes may be visited before calls are given up.
    pub steps_left: usize,
    pub met_opaque: bool,
}

impl<'s> Walk<'s> {
    pub fn new(strict: Option<&'s Strict>) -> Self {
        Walk { strict, ..Walk::default() }
    }

    pub fn finding_failures(self) -> Self {
        Walk { failures: Some(Vec::new()), ..self }
    }

    pub fn take_failures(&mut self) -> Vec<Failure> {
        self.failures.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn assume(&mut self, value: Value, facts: Facts) {
        self.found.insert(value.id(), facts);
    }

    /// Infers a node, so that those after it see its outputs.
    pub fn visit(&mut self, node: Node) {
        let outputs = self.outputs_of(node);
        self.found.extend(outputs);
    }

    pub fn fail(&mut self, node: Node, cause: String) {
        if let Some(failures) = &mut self.failures {
            failures.push(Failure { node: node.id(), cause, guard: None, call: None });
        }
    }

    pub fn into_found(self) -> Vec<(ValueId, Facts)> {
        self.found.into_iter().collect()
    }

    pub fn facts<'a>(&'a self, value: Value<'a>) -> &'a Facts {
        self.found.get(&value.id()).unwrap_or_else(|| value.facts())
    }

    pub fn input_type(&self, node: Node, slot: usize) -> Type {
        node.input(slot).map_or(Type::Unknown, |input| self.facts(input).ty.clone())
    }

    pub fn outputs_of(&mut self, node: Node) -> Vec<(ValueId, Facts)> {
        let resolved = self.frame.resolve(node);
        let (op, attributes) =
            resolved.as_ref().map_or((node.op(), node.attributes()), |(op, given)| (*op, given));
        let mut is_opaque = op == Op::Other;
        let inferred = match (op, node.callee()) {
            (Op::If, _) => self.branches(node),
            (Op::Loop, _) => self.repeat(node),
            (Op::Scan, _) => self.scan(node, attributes),
            (Op::SequenceMap, _) => self.map_sequence(node),
            (_, Some(function)) => {
                let (results, met_opaque) = self.call(node, function, attributes);
                is_opaque = met_opaque;
                self.enter_blindly(node);
                Some(results)
            }
            _ => {
                self.enter_blindly(node);
                let passed = node.inputs().map(|input| input.filter(|&input| !self.frame.omits(input)));
                let inputs = passed.map(|input| input.map(|input| self.facts(input))).collect();
                let foreign = if is_opaque { node.foreign() } else { None };
                let call = Call { op, foreign, attributes, inputs, ..Call::of(node) };
                let mut outputs = ops::infer(&call).unwrap_or_default();
                if let Some(strict) = self.strict {
                    strict.weaken(&call, &mut outputs);
                }
                let failure = if self.failures.is_some() { ops::failure(&call) } else { None };
                drop(call);
                failure.into_iter().for_each(|cause| self.fail(node, cause));
                Some(outputs)
            }
        };
        self.met_opaque |= is_opaque;
        let mut inferred = inferred.unwrap_or_else(|| self.enter_blindly(node)).into_iter();
        let finish = |output: Option<Value>| {
            let facts = inferred.next().unwrap_or_default();
            Some((output?.id(), completed(output?, facts, is_opaque)))
        };
        node.outputs().filter_map(finish).collect()
    }

    /// Walks a graph with these inputs, and gives its outputs in terms of what is outside it.
    pub fn enter(&mut self, graph: Graph, inputs: Vec<Facts>) -> Vec<Facts> {
        let mut inputs = inputs.into_iter();
        for input in graph.inputs() {
            let facts = inputs.next().unwrap_or_default();
            if !input.is_initializer() || facts.ty != Type::Unknown {
                self.found.insert(input.id(), completed(input, facts, false));
            }
        }
        let earlier_failures = self.failures.as_ref().map_or(0, Vec::len);
        for node in graph.nodes() {
            self.steps_left = self.steps_left.saturating_sub(1);
            self.visit(node);
        }
        if graph.holder().is_some() {
            for failure in self.failures.iter_mut().flatten().skip(earlier_failures) {
                failure.guard.get_or_insert(graph.id());
            }
        }
        graph.outputs().map(|output| seen_from_outside(graph, self.facts(output))).collect()
    }

    /// Walks the subgraphs of a node whose meaning is not known.
    fn enter_blindly(&mut self, node: Node) -> Vec<Facts> {
        for graph in node.subgraphs() {
            self.enter(graph, Vec::new());
        }
        Vec::new()
    }
}

/// Adds what the file declares, as far as that can be trusted, and names the unknown dimensions.
fn completed(value: Value, mut facts: Facts, is_opaque: bool) -> Facts {
    if is_opaque && facts.ty.shape().is_none() {
        let declared =
            declared_type(value).keeping(|dim| dim.name().is_none_or(|name| is_steady(name, value)));
        if declared != Type::Unknown && !declared.contradicts(&facts.ty) {
            facts.ty = declared;
        }
    } else if facts.ty == Type::Unknown {
        facts.ty = declared_type(value).shapeless();
    }
    with_named_axes(value.id(), facts)
}

/// Whether a dimension's name means one size for the whole run, and not one for each iteration or call.
fn is_steady(name: &Text, value: Value) -> bool {
    let has_name =
        |input: Value| input.shape().is_some_and(|shape| shape.iter().any(|dim| dim.name() == Some(name)));
    let graph = value.graph();
    graph.is_main() || graph.scopes().last().is_some_and(|root| root.is_main() && root.inputs().any(has_name))
}

/// Forgets the sizes that have a meaning only during one run of the graph.
fn seen_from_outside(graph: Graph, facts: &Facts) -> Facts {
    // A size may be named after a value of a branch that has since been inlined, into this graph perhaps.
    let model = graph.model();
    let is_here = |home: Graph| home == graph || !model.has_graph(home.id());
    let is_inner =
        |symbol: &Symbol| matches!(symbol, Symbol::Axis(value, _) if is_here(model.value(*value).graph()));
    let is_outer = |dim: &Dim| !dim.symbols().into_iter().any(is_inner);
    let contents = match &facts.contents {
        Contents::Symbolic(elements) => Contents::Symbolic(
            elements.iter().map(|dim| if is_outer(dim) { dim.clone() } else { Dim::UNKNOWN }).collect(),
        ),
        other => other.clone(),
    };
    Facts { ty: facts.ty.clone().keeping(is_outer), contents }
}
