//! Checks that every call can be inlined, before anything is copied.

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::ir::{Function, Graph, GraphId, Model, Node, Opset, Text};

/// Functions that each call the next twice describe more nodes than any memory holds.
const MOST_NODES: u64 = 1 << 22;
const DEEPEST_CALL: usize = 100;
/// Protobuf readers give up on files that nest much deeper.
const DEEPEST_SUBGRAPH: usize = 30;

/// What a graph comes to once it is free of calls.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: u64,
    nesting: usize,
}

struct Survey<'m> {
    opsets: Vec<Opset>,
    /// The functions that are being looked at, outermost first.
    stack: Vec<&'m Function>,
    extents: FxHashMap<GraphId, Extent>,
}

/// Gives the opsets that the model will import.
pub(super) fn survey(model: &Model) -> Result<Vec<Opset>> {
    let mut survey =
        Survey { opsets: model.header.opsets.clone(), stack: Vec::new(), extents: FxHashMap::default() };
    survey.graph(model.main(), 0)?;
    Ok(survey.opsets)
}

fn refusal(call: Node, problem: impl std::fmt::Display) -> Error {
    Error::unmet(call.location(), format!("it cannot be inlined: {problem}. Leave --inline-functions out"))
}

impl<'m> Survey<'m> {
    /// `depth` counts the subgraphs around this one, those of the callers included.
    fn graph(&mut self, graph: Graph<'m>, depth: usize) -> Result<Extent> {
        let mut whole = Extent::default();
        for node in graph.nodes() {
            let part = match node.callee() {
                Some(function) => self.call(node, function, depth)?,
                None => self.operator(node, depth)?,
            };
            whole = Extent { nodes: whole.nodes + part.nodes, nesting: whole.nesting.max(part.nesting) };
            if node.callee().is_some() && whole.nodes > MOST_NODES {
                return Err(refusal(node, format_args!("the model would have over {MOST_NODES} nodes")));
            }
        }
        Ok(whole)
    }

    fn operator(&mut self, node: Node<'m>, depth: usize) -> Result<Extent> {
        self.import_domain_of(node)?;
        // A node with many edges takes the memory of several.
        let mut whole =
            Extent { nodes: 1 + (node.inputs().len() + node.outputs().len()) as u64 / 16, nesting: 0 };
        for body in node.subgraphs() {
            let part = self.graph(body, depth + 1)?;
            whole = Extent { nodes: whole.nodes + part.nodes, nesting: whole.nesting.max(part.nesting + 1) };
        }
        Ok(whole)
    }

    fn call(&mut self, node: Node<'m>, function: &'m Function, depth: usize) -> Result<Extent> {
        let body = node.model().graph(function.body);
        let too_deep = || refusal(node, "calls or subgraphs are nested too deeply");
        if node.inputs().len() > body.inputs().len() || node.outputs().len() > body.outputs().len() {
            return Err(refusal(node, "it has more inputs or outputs than its function"));
        }
        if node.has_subgraphs() || function.defaults.graphs().next().is_some() {
            return Err(refusal(node, "its function takes a graph as an attribute"));
        }

        if self.stack.len() >= DEEPEST_CALL || depth > DEEPEST_SUBGRAPH {
            return Err(too_deep());
        }
        if !self.extents.contains_key(&function.body) {
            self.stack.push(function);
            let extent = self.graph(body, depth)?;
            self.stack.pop();
            // The call itself is a step of the work, also where the body is empty.
            self.extents.insert(function.body, Extent { nodes: extent.nodes + 1, ..extent });
        }
        Some(self.extents[&function.body])
            .filter(|extent| depth + extent.nesting <= DEEPEST_SUBGRAPH)
            .ok_or_else(too_deep)
    }

    /// An operator may mean something else in another version of its domain.
    fn import_domain_of(&mut self, node: Node) -> Result<()> {
        let domain = node.foreign().map_or(Text::EMPTY, |foreign| foreign.domain.clone());
        let of_domain = |opsets: &[Opset]| opsets.iter().find(|opset| opset.domain == domain).cloned();
        let Some(own) = self.stack.last().and_then(|function| of_domain(&function.opsets)) else {
            return Ok(());
        };
        match of_domain(&self.opsets) {
            None => self.opsets.push(own),
            Some(outer) if outer != own => {
                let (own, outer) = (own.version, outer.version);
                return Err(refusal(
                    node,
                    format_args!("its function imports opset {own}, and the model {outer}"),
                ));
            }
            Some(_) => {}
        }
        Ok(())
    }
}
