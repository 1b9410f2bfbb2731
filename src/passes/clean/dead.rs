//! Removes nodes, weights, results of subgraphs and functions that nothing needs.

use rustc_hash::FxHashSet;

use crate::edit::{Editor, Patch, Wire};
use crate::ir::{Def, ForeignOp, Graph, GraphId, Node, NodeId, Op, Value, ValueId};
use crate::ops::Target;
use crate::passes::context::Log;
use crate::passes::rules::neighbours::is_read;
use crate::passes::rules::{Action, Edited, Rule, Site};

/// A `Loop`'s inputs, and those of its body, have this many before the carried values.
const LOOP_CONTROLS: usize = 2;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "dead-output",
        summary: "A `MaxPool` or `LayerNormalization` loses the optional outputs that nothing reads",
        action: Action::Exact(&[Op::MaxPool, Op::LayerNormalization], optional_outputs),
    },
    Rule {
        name: "dead-result",
        summary: "An `If` loses the outputs that nothing reads",
        action: Action::Edit(&[Op::If], branch_results),
    },
    Rule {
        name: "dead-state",
        summary: "A `Loop` loses the scan outputs and carried values that nothing needs",
        action: Action::Edit(&[Op::Loop], loop_results),
    },
    Rule {
        name: "dead-node",
        summary: "A node that nothing reads goes, unless its operator is unknown",
        action: Action::Graph(nodes),
    },
    Rule { name: "dead-weight", summary: "A weight that nothing reads goes", action: Action::Graph(weights) },
    Rule {
        name: "dead-function",
        summary: "A local function that nothing calls goes",
        action: Action::Graph(functions),
    },
];

fn optional_outputs(site: &Site) -> Option<Patch> {
    let node = site.node;
    if node.outputs().skip(1).all(|output| output.is_none()) || node.outputs().skip(1).any(is_read) {
        return None;
    }
    if node.op() == Op::MaxPool {
        // Without indices ONNX Runtime takes another kernel, which refuses negative padding.
        let window = site.call().window()?;
        let skips_elements = window.axes.iter().any(|axis| axis.stride > axis.kernel);
        site.require(
            !(window.auto_pad.starts_with("SAME") && skips_elements),
            "its padding may be negative",
        )?;
    }
    let mut patch = Patch::new(node.graph());
    let plain = patch.rebuild(node, node.inputs().map(|input| input.map(Wire::from)));
    patch.set_output_count(plain, 1);
    patch.redirect(node.output(0)?, plain.output(0));
    Some(patch)
}

/// `None` if all outputs are read, or none: a node needs one, and without readers it goes as a whole.
fn unread_slots(node: Node) -> Option<FxHashSet<usize>> {
    let slots: FxHashSet<usize> =
        (0..node.outputs().len()).filter(|&slot| !is_read(node.output(slot))).collect();
    (1..node.outputs().len()).contains(&slots.len()).then_some(slots)
}

fn branch_results(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let slots = unread_slots(node)?;
    node.subgraphs().all(|branch| branch.outputs().len() == node.outputs().len()).then_some(())?;
    editor.remove_results(id, &slots, 0);
    Some(Ok(vec![id]))
}

fn loop_results(editor: &mut Editor, id: NodeId) -> Option<Edited> {
    let node = editor.model().node(id);
    let (mut slots, body) = (unread_slots(node)?, node.subgraph("body")?);
    let carried = node.inputs().len().checked_sub(LOOP_CONTROLS)?;
    let is_sound = node.subgraphs().count() == 1
        && body.inputs().len() == node.inputs().len()
        && body.outputs().len() == node.outputs().len() + 1
        && carried <= node.outputs().len();
    is_sound.then_some(())?;
    let must_carry = !Target::of(node.graph()).may_omit(Op::Loop, LOOP_CONTROLS);
    if must_carry && carried > 0 {
        slots.remove(&0);
    }
    let dead = keep_needed_state(editor, body, carried, &mut slots);
    if slots.is_empty() {
        return Some(Err("the next iteration needs what it carries".into()));
    }
    let body = body.id();
    editor.remove_results(id, &slots, 1);
    slots.retain(|&slot| slot < carried);
    editor.remove_arguments(body, &slots, LOOP_CONTROLS, &dead);
    Some(Ok(vec![id]))
}

/// Takes from `unread` the carried values that the rest depends on. Returns the nodes that are not needed.
fn keep_needed_state(
    editor: &Editor,
    body: Graph,
    carried: usize,
    unread: &mut FxHashSet<usize>,
) -> Vec<NodeId> {
    let is_wanted = |slot: usize| slot.checked_sub(1).is_none_or(|slot| !unread.contains(&slot));
    let mut pending: Vec<Value> = (0..body.outputs().len())
        .filter(|&slot| is_wanted(slot))
        .filter_map(|slot| body.output(slot))
        .collect();
    let fixed = || body.nodes().filter(|&node| !editor.may_drop(node));
    pending.extend(fixed().flat_map(Node::reads));
    let mut needed: FxHashSet<NodeId> = fixed().map(Node::id).collect();
    let mut slots: rustc_hash::FxHashMap<ValueId, usize> =
        body.inputs().skip(LOOP_CONTROLS).map(Value::id).zip(0..carried).collect();
    while let Some(value) = pending.pop() {
        if let Some(slot) = slots.remove(&value.id()) {
            unread.remove(&slot);
            pending.extend(body.output(slot + 1));
        }
        if let Some(producer) =
            value.producer().filter(|node| node.graph() == body && needed.insert(node.id()))
        {
            pending.extend(producer.reads());
        }
    }
    body.nodes().map(Node::id).filter(|node| !needed.contains(node)).collect()
}

fn nodes(editor: &mut Editor, graph: GraphId, log: &mut Log) {
    let unread = editor.model().graph(graph).nodes().filter(|node| !node.outputs().any(is_read));
    for id in unread.map(Node::id).collect::<Vec<_>>() {
        let Some(node) = editor.model().get_node(id) else { continue };
        let outputs: Vec<ValueId> = node.outputs().flatten().map(Value::id).collect();
        if editor.may_drop(node) && !outputs.is_empty() {
            log.made("dead-node", node);
            editor.remove_unread(outputs);
        } else {
            log.refused(
                "dead-node",
                node,
                "it is unknown, constrained or excluded, and may be there for its effect",
            );
        }
    }
}

fn weights(editor: &mut Editor, graph: GraphId, log: &mut Log) {
    let is_dead = |weight: &Value| weight.uses().is_empty() && matches!(weight.def(), Def::Weight(_));
    let dead = editor.model().graph(graph).weights().filter(is_dead);
    let dead = dead.inspect(|weight| log.made("dead-weight", weight)).map(Value::id).collect();
    editor.remove_unread(dead);
}

fn functions(editor: &mut Editor, graph: GraphId, log: &mut Log) {
    let model = editor.model();
    // Training graphs are carried unread, and may call any function.
    if !model.graph(graph).is_main() || model.functions().is_empty() || !model.header.training_info.is_empty()
    {
        return;
    }
    let mut uncalled: FxHashSet<ForeignOp> = model.functions().keys().cloned().collect();
    let mut pending = vec![model.main()];
    while let Some(caller) = pending.pop() {
        for node in caller.nodes() {
            pending.extend(node.subgraphs());
            if let Some(callee) = node.callee()
                && node.foreign().is_some_and(|name| uncalled.remove(name))
            {
                pending.extend(callee.defaults.graphs().chain([callee.body]).map(|body| model.graph(body)));
            }
        }
    }
    for name in model.functions().keys().filter(|name| uncalled.contains(name)) {
        log.made("dead-function", format_args!("function {:?}", name.name));
    }
    editor.remove_functions(&uncalled);
}
