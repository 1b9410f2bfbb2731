//! The `schedule` pass: orders each graph by its constraints, then its priorities, then its memory peak.

use super::context::{Context, Log};
use super::pass::{PassInfo, Phase};
use crate::analysis::aliases::{self, Setting};
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::analysis::storage::Storage;
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{Graph, GraphId, Node, NodeId, Op};
use crate::parallel;
use crate::solve::order::{self, Lists, Solution};

const NAME: &str = "schedule";
const LEAST_NODES_FOR_A_THREAD: usize = 100;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Arrange, run)],
    ..PassInfo::new(NAME, "Orders the nodes for the lowest memory peak")
};

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let graphs = editor.model().main().with_subgraphs().into_iter().rev();
    let graphs: Vec<GraphId> = graphs.filter(|&graph| has_choice(graph)).map(Graph::id).collect();
    if graphs.is_empty() {
        return Ok(());
    }
    let sizes = Sizes::nominal(editor.model());
    for id in graphs {
        if let Some(order) = best_order(editor.model().graph(id), &sizes, cx.will_alias, &mut cx.log) {
            editor.reorder(id, &order);
        }
    }
    Ok(())
}

/// Whether there is more than one order, but for the place of constants.
fn has_choice(graph: Graph) -> bool {
    let working = || graph.nodes().filter(|node| node.op() != Op::Constant);
    let has_priorities = || graph.nodes().any(|node| node.annotations().priority.is_some());
    working().zip(working().skip(1)).any(|(one, next)| next.predecessors().all(|first| first != one))
        || has_priorities()
}

/// `None` if the present order stays.
fn best_order(graph: Graph, sizes: &Sizes, will_alias: bool, log: &mut Log) -> Option<Vec<NodeId>> {
    let nodes: Vec<Node> = graph.nodes().collect();
    let inner =
        aliases::expected(nodes.iter().filter(|_| will_alias).flat_map(|node| node.subgraphs()), sizes);
    let setting = Setting { sizes, inner: &|node| inner.get(&node.id()).copied() };
    let mut problem = aliases::demand(graph, will_alias, setting);
    if nodes.iter().any(|node| node.annotations().excludes(NAME)) {
        problem.after = pinning_excluded(&nodes, &problem.after);
    }
    let Solution { plain, better } = order::solve(&problem);
    drop(problem);

    let in_order = |order: &[u32]| -> Vec<Node> { order.iter().map(|&task| nodes[task as usize]).collect() };
    // The search expects every overwrite that an order allows. The true measure has the last word.
    let peaks = |order: &[u32]| -> Vec<u64> {
        let liveness = match will_alias {
            true => aliases::choose(graph, in_order(order), setting).liveness(graph, setting),
            false => Liveness::in_order(graph, in_order(order), &Storage::of(graph, &|_| None, sizes)),
        };
        liveness.peaks().map(|peak| peak.bytes).collect()
    };
    if !plain.is_sorted() {
        log.made("priorities", graph);
    }
    let is_lower = |better: &Vec<u32>| {
        let (new, old) = match nodes.len() {
            ..LEAST_NODES_FOR_A_THREAD => (peaks(better), peaks(&plain)),
            _ => parallel::both(|| peaks(better), || peaks(&plain)),
        };
        order::is_lower(&new, &old)
    };
    let order = match better.filter(is_lower) {
        Some(better) => {
            log.made("lower-peak", graph);
            better
        }
        None => Some(plain).filter(|plain| !plain.is_sorted())?,
    };
    Some(in_order(&order).into_iter().map(Node::id).collect())
}

/// Adds the edges by which no node passes an excluded one.
fn pinning_excluded(nodes: &[Node], after: &Lists) -> Lists {
    let (mut pinned, mut last_excluded) = (Lists::default(), None);
    for (number, node) in (0..).zip(nodes) {
        let is_excluded = node.annotations().excludes(NAME);
        let passed = (last_excluded.unwrap_or(0)..number).take_while(|_| is_excluded);
        pinned.push_set(after[number].iter().copied().chain(last_excluded).chain(passed));
        last_excluded = is_excluded.then_some(number).or(last_excluded);
    }
    pinned
}
