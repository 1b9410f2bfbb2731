//! Decides which nodes each stage runs, and which values it takes and gives.

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexSet;

use crate::analysis::placement::Placement;
use crate::edit::Part;
use crate::error::{Error, Result};
use crate::ir::{
    Declaration, DeclaredSize, DeclaredType, Def, Graph, Model, Node, NodeId, Op, Type, Value, ValueId,
};
use crate::ops;
use crate::solve::stages::{PlacedGraph, stages};

/// A stage runs an `If` or a `Loop` with all that it holds.
pub(super) fn require_whole_subgraphs(model: &Model, placement: &Placement) -> Result<()> {
    for holder in model.main().nodes() {
        let inner = holder.subgraphs().flat_map(Graph::with_subgraphs).flat_map(Graph::nodes);
        let mut placed = inner.filter(|node| !matches!(node.op(), Op::Constant | Op::DeviceCopy));
        if let Some(stray) = placed.find(|&node| placement.node(node) != placement.node(holder)) {
            let cause = format!(
                "the placement divides it: it is on device {}, and {stray} inside it is on device {}. A stage \
                 holds the whole {}, so put both on one device",
                placement.node(holder),
                placement.node(stray),
                holder.op_type()
            );
            return Err(Error::unmet(holder.location(), cause));
        }
    }
    Ok(())
}

/// The stages in order, each with its device. The model has no copies.
pub(super) fn divide<'m>(model: &'m Model, placement: &Placement) -> Result<Vec<(u32, Part<'m>)>> {
    let device = |node: Node| node.annotations().device.unwrap_or_else(|| placement.node(node));
    let mut groups = group(model.main(), device);
    groups.extend(groups.is_empty().then(Vec::new));
    let mut ends: Vec<Ends> = groups.iter().map(|_| Ends::default()).collect();
    // For each value, a stage that has it: the one that makes it, or the last that reads it.
    let mut holders: SecondaryMap<ValueId, Option<usize>> = SecondaryMap::new();
    for (stage, &node) in
        groups.iter().enumerate().flat_map(|(stage, nodes)| nodes.iter().map(move |n| (stage, n)))
    {
        for value in node.reads() {
            match holders[value.id()].filter(|_| value.producer().is_some() && !value.is_weight()) {
                Some(maker) if maker == stage => continue,
                Some(maker) => _ = ends[maker].outputs.insert(value.id()),
                None => holders[value.id()] = Some(stage),
            }
            ends[stage].inputs.extend((!value.is_weight()).then_some(value.id()));
        }
        node.outputs().flatten().for_each(|output| holders[output.id()] = Some(stage));
    }
    for output in model.main().outputs() {
        let own = &mut ends[holders[output.id()].unwrap_or(groups.len() - 1)];
        own.inputs.extend(matches!(output.def(), Def::Input).then_some(output.id()));
        own.outputs.insert(output.id());
    }
    let part = |(index, (nodes, ends)): (usize, (Vec<Node<'m>>, Ends))| {
        Ok((nodes.first().map_or(0, |&node| device(node)), ends.part(model, index, nodes)?))
    };
    groups.into_iter().zip(ends).enumerate().map(part).collect()
}

/// The nodes of each stage. Those that no output needs are left out, unless they are opaque.
fn group<'m>(graph: Graph<'m>, device: impl Fn(Node) -> u32) -> Vec<Vec<Node<'m>>> {
    let mut needed = EntitySet::new();
    needed.extend(graph.outputs().filter_map(Value::producer).map(Node::id));
    let mut nodes = Vec::new();
    for node in std::iter::successors(graph.last_node(), |node| node.previous()) {
        if node.op() != Op::Constant
            && (needed.contains(node.id()) || node.is_constrained() || !ops::is_removable(node))
        {
            needed.extend(node.predecessors().map(Node::id));
            nodes.push(node);
        }
    }
    nodes.reverse();
    let mut numbers: SecondaryMap<NodeId, Option<u32>> = SecondaryMap::new();
    let mut successors = vec![Vec::new(); nodes.len()];
    for (&node, number) in nodes.iter().zip(0..) {
        node.predecessors()
            .filter_map(|first| numbers[first.id()])
            .for_each(|first| successors[first as usize].push(number));
        numbers[node.id()] = Some(number);
    }
    let placed = PlacedGraph { devices: nodes.iter().map(|&node| device(node)).collect(), successors };
    stages(&placed)
        .into_iter()
        .map(|stage| stage.into_iter().map(|number| nodes[number as usize]).collect())
        .collect()
}

#[derive(Default)]
struct Ends {
    inputs: IndexSet<ValueId>,
    outputs: IndexSet<ValueId>,
}

impl Ends {
    fn part<'m>(mut self, model: &'m Model, index: usize, nodes: Vec<Node<'m>>) -> Result<Part<'m>> {
        // No runtime runs a graph without outputs.
        let spare =
            nodes.last().and_then(|last| last.outputs().flatten().next()).filter(|_| self.outputs.is_empty());
        self.outputs.extend(spare.map(Value::id));
        let declare = |ids: IndexSet<ValueId>, is_stated: fn(Value<'m>) -> bool| {
            let mut values: Vec<Value> = ids.into_iter().map(|id| model.value(id)).collect();
            values.sort_by_key(|value| (value.producer().map(Node::position), value.id()));
            values
                .into_iter()
                .map(|value| Ok((value, declaration(value, is_stated(value))?)))
                .collect::<Result<_>>()
        };
        Ok(Part {
            name: model.main().header().name.with_suffix(&format!("_stage{index}")),
            nodes,
            inputs: declare(self.inputs, |input| input.producer().is_none())?,
            outputs: declare(self.outputs, Value::is_output)?,
        })
    }
}

/// The model's own inputs and outputs stay as it states them. Other values get their inferred type.
fn declaration(value: Value, is_stated: bool) -> Result<Declaration> {
    let mut declaration = value.declared().cloned().unwrap_or_default();
    if !is_stated || declaration.ty.is_none() {
        let stated = declaration.ty.filter(|stated| !Type::from_declared(stated).contradicts(value.ty()));
        let inferred = value.ty().to_declared();
        let is_complete = !matches!(value.ty(), Type::Unknown | Type::Tensor { shape: None, .. });
        declaration.ty = if is_complete { inferred } else { stated.map(with_open_dims).or(inferred) };
    }
    if declaration.ty.is_none() && !is_stated {
        let cause = "it passes between stages, and its type is unknown. Declare it in the graph's value_info, or put \
                     its readers on its own device";
        return Err(Error::unmet(value.location(), cause));
    }
    Ok(declaration)
}

/// A runtime holds inputs to their stated sizes, which may be stale.
fn with_open_dims(mut ty: DeclaredType) -> DeclaredType {
    ty.dims_mut().into_iter().flatten().for_each(|dim| dim.size = DeclaredSize::Open);
    ty
}
