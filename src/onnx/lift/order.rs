//! Sorts a graph's nodes, and finds cycles among nodes and among functions.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::error::{Error, Location, Result};
use crate::ir::{GraphId, Model, NodeId};
use crate::onnx::MOST_NESTING;

/// A longer cycle is named by this many members.
const MOST_NAMED: usize = 50;

/// Keeps the file's order, except that what a node needs moves up before it.
pub(super) fn sort(model: &mut Model, graph: GraphId) -> Result<()> {
    let needs = |node: NodeId| model.node(node).predecessors().map(|first| first.id()).collect();
    let order = needs_first(model.graph(graph).node_ids(), needs).map_err(|cycle| {
        let path = named(cycle.iter().rev().map(|&node| model.node(node).label()));
        let cause =
            format!("its nodes form a cycle, so no order can run them: {path}. Remove one of these edges");
        Error::invalid(Location::item(model.graph(graph)), cause)
    })?;
    for node in order {
        let last = model.graph(graph).last_node().map(|last| last.id());
        if last != Some(node) {
            model.move_node(node, graph, last);
        }
    }
    Ok(())
}

/// Refuses functions that call themselves, or one another too deeply.
pub(super) fn check_calls(model: &Model) -> Result<()> {
    let callees = |body: GraphId| -> Vec<GraphId> {
        let nodes = model.graph(body).with_subgraphs().into_iter().flat_map(|graph| graph.nodes());
        nodes.filter_map(|node| Some(node.callee()?.body)).collect()
    };
    let name = |body: &GraphId| model.graph(*body).header().name.to_string();
    let order = needs_first(model.functions().values().map(|function| function.body).collect(), callees)
        .map_err(|cycle| {
            let cause = format!(
                "functions call one another in a cycle, which ONNX forbids: {}",
                named(cycle.iter().map(name))
            );
            Error::invalid(Location::NOWHERE, cause)
        })?;
    let mut depths = FxHashMap::default();
    for body in order {
        let depth = 1 + callees(body).iter().map(|callee| depths[callee]).max().unwrap_or(0);
        if depth > MOST_NESTING {
            let cause =
                format!("calls of functions are nested more than {MOST_NESTING} deep. Inline some of them");
            return Err(Error::invalid(Location::item(format_args!("function \"{}\"", name(&body))), cause));
        }
        depths.insert(body, depth);
    }
    Ok(())
}

fn named(members: impl ExactSizeIterator<Item = String>) -> String {
    let unnamed = members.len().saturating_sub(MOST_NAMED);
    let rest = (unnamed > 0).then(|| format!("{unnamed} more"));
    members.take(MOST_NAMED).chain(rest).collect::<Vec<_>>().join(" -> ")
}

/// Each item after all that it needs, by depth-first search. The error is a cycle in which each item
/// needs the next, and the first comes again last.
fn needs_first<T: Copy + Ord + Hash>(items: Vec<T>, needs: impl Fn(T) -> Vec<T>) -> Result<Vec<T>, Vec<T>> {
    let mut order = Vec::with_capacity(items.len());
    let mut is_done: FxHashMap<T, bool> = FxHashMap::default();
    let mut path: Vec<T> = Vec::new();
    let mut waiting = vec![items.into_iter()];
    while let Some(siblings) = waiting.last_mut() {
        match siblings.next().map(|item| (item, is_done.get(&item))) {
            Some((_, Some(true))) => {}
            Some((item, Some(false))) => {
                return Err(path.into_iter().skip_while(|&member| member != item).chain([item]).collect());
            }
            Some((item, None)) => {
                let mut needed = needs(item);
                needed.sort_unstable();
                is_done.insert(item, false);
                path.push(item);
                waiting.push(needed.into_iter());
            }
            None => {
                waiting.pop();
                if let Some(item) = path.pop() {
                    is_done.insert(item, true);
                    order.push(item);
                }
            }
        }
    }
    Ok(order)
}
