//! The `inplace` pass: writes the aliases that `analysis::aliases` chooses into the model.

use super::context::{Context, Log};
use crate::analysis::aliases::{self, Choice, Setting};
use crate::analysis::sizes::Sizes;
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{Alias, Graph, GraphId, Node, NodeId, Op};
use crate::ops::{self, AliasRule};

pub(super) fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    if !cx.will_alias {
        return Ok(());
    }
    editor.infer_as_from_file();
    let sizes = Sizes::nominal(editor.model());
    // A function's body does not know whose memory its inputs are, so it gets no aliases.
    let graphs = editor.model().main().with_subgraphs().into_iter().filter(|&graph| runs_as_written(graph));
    let graphs: Vec<GraphId> = graphs.map(Graph::id).collect();
    for id in graphs.into_iter().rev() {
        let graph = editor.model().graph(id);
        let setting = Setting { sizes: &sizes, inner: &|node| node.alias() };
        let choice = aliases::choose(graph, graph.nodes().collect(), setting);
        record(&choice, &mut cx.log);

        let is_moved = !graph.nodes().eq(choice.order.iter().copied());
        let order: Option<Vec<NodeId>> =
            is_moved.then(|| choice.order.iter().map(|node| node.id()).collect());
        let aliases: Vec<(NodeId, Alias)> = choice.aliases().collect();
        let constraints: Vec<_> =
            choice.constraints.iter().map(|(reader, writer)| (reader.id(), writer.id())).collect();
        order.inspect(|order| editor.reorder(id, order));
        aliases.into_iter().for_each(|(node, alias)| editor.set_alias(node, alias));
        constraints.into_iter().for_each(|(reader, writer)| editor.add_derived_constraint(reader, writer));
    }
    Ok(())
}

/// Runtimes expand other holders of subgraphs, and ONNX Runtime then mis-sorts the calls inside.
fn runs_as_written(graph: Graph) -> bool {
    graph.scopes().filter_map(Graph::holder).all(|holder| matches!(holder.op(), Op::If | Op::Loop | Op::Scan))
}

fn record(choice: &Choice, log: &mut Log) {
    for (&node, outcome) in choice.order.iter().zip(&choice.outcomes) {
        match outcome {
            Some(Ok(_)) => log.made(rule(node), node),
            Some(Err(refusal)) => log.refused(rule(node), node, refusal),
            None => {}
        }
    }
}

fn rule(node: Node) -> &'static str {
    match ops::alias_rule(node.op()) {
        AliasRule::OverwritesAny | AliasRule::OverwritesFirst => "overwrite",
        _ => "view",
    }
}
