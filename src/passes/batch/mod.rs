//! The `batch` pass: makes a model for one item take several, each with the answer that it would get alone.
//!
//! It visits the nodes in order, and knows of each value where its [`Items`] lie. A node that reads any is
//! replaced by one that works on all of them. If the axis maps show an axis whose positions the node keeps
//! apart, the items lie along that, and the node stays as it is. Otherwise they get an axis of their own, and
//! the node is told of its other axes:
//!
//! ```text
//! one item   x[1,8,4] -> MatMul -> [1,8,4] -> ReduceMean(all axes)    -> []
//! a batch    x[N,8,4] -> MatMul -> [N,8,4] -> Unsqueeze -> [N,1,8,4] -> ReduceMean(1, 2, 3) -> [N]
//!            Along(0)              Along(0)                Stacked                             Stacked
//! ```
//!
//! Sizes that the model computes stay those of one item, and all items share them. The nodes that move the items
//! from one place to another mostly merge with the model's own reshapes when the rules run again.

mod along;
mod builder;
mod indexing;
mod products;
mod shapes;
mod stacked;

use builder::{Builder, Results, State};
use rustc_hash::FxHashSet;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::items::{Items, batched_inputs};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Graph, Node, Op, Toolchain, Value};
use crate::ops;
use crate::options::Batch;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Adapt, run)],
    needed_for: |options| options.interface.batch.as_ref().map(|_| "a batch"),
    ..PassInfo::new("batch", "Makes a model for one item take several, as --batch asks")
};

type Way = fn(&mut Builder) -> Option<Results>;

/// The ways to batch a node, each with its name in the remarks. The first that suits it is taken.
const WAYS: &[(&str, Way)] = &[
    ("sizes", shapes::measuring),
    ("sizes", shapes::reshaping),
    ("along", along::where_they_are),
    ("stacked", stacked::with_shifted_axes),
    ("stacked", products::stacked),
    ("along", along::any_axis),
    ("stacked", indexing::stacked),
    ("stacked", products::gemm_as_matmul),
];

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let Some(batch) = &cx.options.interface.batch else { return Ok(()) };
    // The ids stay, so this copy tells what each value is for one item.
    let alone = editor.model().clone();
    let inputs = batched_inputs(&alone)?;
    for &(input, axis) in &inputs {
        editor.declare_batch(input.id(), Items::Along(axis), batch);
    }
    // What the toolchain lacks is expanded later, with the model's own nodes.
    editor.set_toolchain(Toolchain::default());
    let mut state = State::new(batch, &inputs);
    batch_nodes(editor, alone.main(), &mut state, cx)?;
    let mut moved = FxHashSet::default();
    for (slot, output) in alone.main().outputs().enumerate() {
        let items = items_for_caller(output, &state)?;
        cx.log.output_items.push(items);
        // An output that is listed twice is replaced in both places at once.
        if moved.insert(output.id()) {
            move_result(editor, alone.main(), slot, items, &state)?;
            editor.declare_batch_output(slot, output, items, batch);
        }
    }
    editor.finish_batch();
    editor.set_toolchain(alone.header.toolchain);
    cx.log.notes.push(note(batch, &inputs, alone.main(), &cx.log.output_items));
    Ok(())
}

fn batch_nodes(editor: &mut Editor, graph: Graph, state: &mut State, cx: &mut Context) -> Result<()> {
    for node in graph.nodes() {
        if !node.reads().any(|value| state.is_batched(value)) && !is_random(node) {
            continue;
        }
        if node.op() == Op::If && !node.inputs().flatten().any(|condition| state.is_batched(condition)) {
            batch_branches(editor, node, state, cx)?;
        } else {
            let way = batch_node(editor, node, state)?;
            cx.log.made(way, node);
        }
    }
    Ok(())
}

/// Each item needs random numbers of its own.
fn is_random(node: Node) -> bool {
    ops::draws_numbers(node) || node.subgraphs().flat_map(Graph::nodes).any(is_random)
}

fn batch_node(editor: &mut Editor, node: Node, state: &mut State) -> Result<&'static str> {
    for &(name, way) in WAYS {
        let mut builder = Builder::replacing(node, state);
        let Some(results) = way(&mut builder) else { continue };
        let patch = builder.giving(&results);
        editor.apply_with_new_shapes(patch).map_err(|error| refusal(node.location(), error))?;
        for (output, (_, items)) in node.outputs().zip(results) {
            output.into_iter().for_each(|output| state.set(output, items));
        }
        return Ok(name);
    }
    Err(refusal(node.location(), obstacle(node)))
}

/// All items take the same branch, and both branches leave them in the same place.
fn batch_branches(editor: &mut Editor, node: Node, state: &mut State, cx: &mut Context) -> Result<()> {
    for branch in node.subgraphs() {
        batch_nodes(editor, branch, state, cx)?;
    }
    for (slot, output) in node.outputs().enumerate() {
        let mut results = node.subgraphs().filter_map(|branch| branch.output(slot));
        let Some(output) = output.filter(|_| results.any(|result| state.is_batched(result))) else {
            continue;
        };
        let items = output.shape().map_or(Items::Stacked, Items::in_output);
        for branch in node.subgraphs() {
            move_result(editor, branch, slot, items, state)?;
        }
        state.set(output, items);
    }
    editor.infer_afresh(node.id());
    Ok(())
}

/// An output that no item has a part in stays as it is, unless it starts with the model's batch of one.
fn items_for_caller(output: Value, state: &State) -> Result<Items> {
    match (output.shape(), state.is_batched(output)) {
        (None, true) => Err(refusal(output.location(), "its rank is not known before the run")),
        (Some(shape), true) => Ok(Items::in_output(shape)),
        (Some([first, _, ..]), false) if *first == 1 => Ok(Items::Along(0)),
        _ => Ok(Items::Shared),
    }
}

fn move_result(editor: &mut Editor, graph: Graph, slot: usize, items: Items, state: &State) -> Result<()> {
    let Some(result) = graph.output(slot) else { return Ok(()) };
    let mut builder = Builder::in_graph(graph, state);
    let unknown = || refusal(result.location(), "it is empty, or its rank is not known before the run");
    let moved = builder.read(result, items).ok_or_else(unknown)?;
    builder.patch.name_from(0, result.name());
    let new = editor.replace_output(slot, builder.patch, moved);
    let new = new.map_err(|error| refusal(result.location(), error))?;
    if !graph.is_main() && new != result.id() {
        editor.declare_element(new);
    }
    Ok(())
}

fn refusal(at: Location, reason: impl std::fmt::Display) -> Error {
    let remedy = "Export the model with a dynamic batch, or end it before this with --outputs";
    Error::unmet(at, format!("--batch cannot keep the items apart here: {reason}. {remedy}"))
}

fn obstacle(node: Node) -> &'static str {
    let lacks_rank = |value: Value| value.rank().is_none();
    match node.op() {
        Op::Other if node.callee().is_some() => {
            "it calls a function, and --inline-functions tells why that stays"
        }
        Op::Other => "what its operator does to a batch is not known",
        Op::If => "each item may take another branch",
        Op::Loop | Op::Scan | Op::SequenceMap => "its body is for one item",
        Op::Compress | Op::NonMaxSuppression | Op::NonZero | Op::Unique => {
            "each item gives a result of another size"
        }
        Op::DynamicQuantizeLinear => "it would find one scale for all items",
        Op::RandomNormal | Op::RandomUniform => "all items would get the same random numbers",
        _ if node.inputs().chain(node.outputs()).flatten().any(lacks_rank) => {
            "it works on a sequence, or on a tensor whose rank is not known before the run"
        }
        _ => "it has no axis for them, or takes a size, a weight or a setting that differs from item to item",
    }
}

/// Says where the items are, which is worth a word wherever that is not the first axis.
fn note(batch: &Batch, inputs: &[(Value, usize)], graph: Graph, outputs: &[Items]) -> String {
    let of_input = |input: Value| {
        inputs.iter().find(|it| it.0 == input).map_or(Items::Shared, |&(_, axis)| Items::Along(axis))
    };
    let given = graph.inputs().filter(|input| !input.is_initializer()).map(|input| (input, of_input(input)));
    let mut note = match batch {
        Batch::Named(name) => format!("The model now takes a batch of any size, named {name:?}."),
        Batch::Fixed(count) => format!("The model now takes a batch of {count}."),
    };
    for (value, items) in given.chain(graph.outputs().zip(outputs.iter().copied())) {
        let name = value.name();
        note += &match items {
            Items::Along(0) => continue,
            Items::Along(axis) => format!(" {name:?} has it on axis {axis}."),
            Items::Stacked => format!(" {name:?} has it on a new first axis."),
            Items::Shared => format!(" {name:?} is the same for all items."),
        };
    }
    note
}
