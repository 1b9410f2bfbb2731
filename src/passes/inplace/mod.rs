//! The `inplace` pass: writes the aliases that `analysis::aliases` chooses into the model.

use super::context::{Context, Log};
use super::pass::{PassInfo, Phase};
use crate::analysis::aliases::{self, Choice, Setting};
use crate::analysis::sizes::Sizes;
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{Alias, Graph, GraphId, Node, NodeId, Op};
use crate::ops::{self, AliasRule};

const NAME: &str = "inplace";
const OVERWRITE: &str = "overwrite";
const VIEW: &str = "view";

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Arrange, forget_history), (Phase::Annotate, run)],
    switches: &[OVERWRITE, VIEW],
    ..PassInfo::new(NAME, "Lets operators overwrite their inputs, or be views of them")
};

fn forget_history(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    if cx.will_alias {
        editor.infer_as_from_file();
    }
    Ok(())
}

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    if !cx.will_alias {
        return Ok(());
    }
    // Leaving aliases out only parts memory, so the others stay safe.
    let options = cx.options;
    let is_wanted = |node: Node| options.runs_rule(NAME, rule(node));
    let sizes = Sizes::nominal(editor.model());
    // A function's body does not know whose memory its inputs are, so it gets no aliases.
    let graphs = editor.model().main().with_subgraphs().into_iter().filter(|&graph| runs_as_written(graph));
    let graphs: Vec<GraphId> = graphs.map(Graph::id).collect();
    for id in graphs.into_iter().rev() {
        let graph = editor.model().graph(id);
        let setting = Setting { sizes: &sizes, inner: &|node| node.alias() };
        let choice = aliases::choose(graph, graph.nodes().collect(), setting);
        record(&choice, &is_wanted, &mut cx.log);

        let is_moved = !graph.nodes().eq(choice.order.iter().copied());
        let order: Option<Vec<NodeId>> =
            is_moved.then(|| choice.order.iter().map(|node| node.id()).collect());
        let aliases: Vec<(NodeId, Alias)> =
            choice.aliases().filter(|(id, _)| is_wanted(editor.model().node(*id))).collect();
        let constraints: Vec<_> = choice
            .constraints
            .iter()
            .filter(|(_, writer)| is_wanted(*writer))
            .map(|(reader, writer)| (reader.id(), writer.id()))
            .collect();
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

fn record(choice: &Choice, is_wanted: &dyn Fn(Node) -> bool, log: &mut Log) {
    for (&node, outcome) in choice.order.iter().zip(&choice.outcomes).filter(|(node, _)| is_wanted(**node)) {
        match outcome {
            Some(Ok(_)) => log.made(rule(node), node),
            Some(Err(refusal)) => log.refused(rule(node), node, refusal),
            None => {}
        }
    }
}

fn rule(node: Node) -> &'static str {
    match ops::alias_rule(node.op()) {
        AliasRule::OverwritesAny | AliasRule::OverwritesFirst => OVERWRITE,
        _ => VIEW,
    }
}
