//! Checks the invariants of the IR:
//!
//! 1. Each value has one definition, and its producer lists it in that slot.
//! 2. Use lists mirror node inputs and graph outputs.
//! 3. A value is read only in its own graph or below, and after it is produced.
//! 4. Constraints are mirrored, join nodes of one graph, and agree with the layout.
//! 5. Within a graph, value names are present and distinct, and so are node names where present.
//! 6. A subgraph knows the node that holds it.

use rustc_hash::FxHashSet;

use super::model::Operand;
use super::{Def, Graph, Model, Node, Op, Owner, Use, Value};

/// Says which invariant is broken, and where.
pub(crate) fn verify(model: &Model) -> Result<(), String> {
    for graph in model.graphs() {
        verify_names(graph)?;
        graph.values().try_for_each(|value| verify_value(graph, value))?;
        graph.nodes().try_for_each(verify_node)?;
        for (slot, &operand) in model.graphs[graph.id()].outputs.iter().enumerate() {
            verify_read(graph, operand, Use::Output(graph.id(), slot as u32))?;
        }
    }
    Ok(())
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn verify_names(graph: Graph) -> Result<(), String> {
    let mut seen = FxHashSet::default();
    for value in graph.values() {
        require(!value.name().is_empty() && seen.insert(value.name()), || {
            format!("{value} has no name of its own")
        })?;
    }
    seen.clear();
    graph.nodes().try_for_each(|node| {
        require(node.name().is_empty() || seen.insert(node.name()), || {
            format!("{node} has no name of its own")
        })
    })
}

fn verify_value(graph: Graph, value: Value) -> Result<(), String> {
    let model = graph.model();
    require(value.graph() == graph && model.has_value(value.id()), || {
        format!("{value} is not defined in {graph}")
    })?;
    value.uses().iter().try_for_each(|&site| {
        let read = model.read_at(site);
        require(read == Some(value), || format!("{value} lists a use that does not read it"))
    })
}

fn verify_read(graph: Graph, operand: Operand, site: Use) -> Result<(), String> {
    let value = graph.model().value(operand.value);
    require(graph.model().has_value(value.id()), || format!("{value} is read, and has no definition"))?;
    require(value.uses().get(operand.link as usize) == Some(&site), || {
        format!("{value} does not list a use")
    })?;
    require(graph.scopes().any(|scope| scope == value.graph()), || {
        format!("{value} is out of scope in {graph}")
    })?;
    match value.producer().zip(value.graph().reader_of(site)) {
        Some((producer, reader)) if producer.position() >= reader.position() => {
            Err(format!("{reader} reads {value} before it is produced"))
        }
        _ => Ok(()),
    }
}

fn verify_node(node: Node) -> Result<(), String> {
    let model = node.model();
    require((node.op() == Op::Other) == node.foreign().is_some(), || {
        format!("{node} has two operators or none")
    })?;
    for (slot, operand) in model.nodes[node.id()].inputs.iter().enumerate() {
        operand.iter().try_for_each(|&operand| {
            verify_read(node.graph(), operand, Use::Input(node.id(), slot as u32))
        })?;
    }
    for (slot, output) in node.outputs().enumerate() {
        let is_defined_here =
            |value: Value| matches!(*value.def(), Def::Node(by, at) if (by, at) == (node.id(), slot as u32));
        require(output.is_none_or(is_defined_here), || {
            format!("output {slot} of {node} has another definition")
        })?;
    }
    for edge in node.after() {
        let is_sound = model.get_node(edge.node).is_some_and(|first| {
            let is_mirrored =
                first.before().iter().any(|mirror| mirror.node == node.id() && mirror.why == edge.why);
            is_mirrored && first.graph() == node.graph() && first.position() < node.position()
        });
        require(is_sound, || format!("a constraint of {node} is broken"))?;
    }
    require(node.before().iter().all(|edge| model.has_node(edge.node)), || {
        format!("{node} precedes a removed node")
    })?;
    require(node.subgraphs().all(|body| body.owner() == Owner::Node(node.id())), || {
        format!("{node} lost a subgraph")
    })
}
