//! Chooses which outputs share memory with inputs. It changes nothing, so earlier passes can count on it.
//!
//! Views come first, the largest first (`views`). They group the values into *regions*, which hold the same bytes
//! in the same place, and regions into *families*, which lie within one another.
//!
//! ```text
//! h = MatMul(x, w)        |------- h, r -------|     one family, of three regions
//! r = Reshape(h)          |--- a ---|--- b ----|
//! a, b = Split(r)
//! s = Sum(r, r)           reads h's region, which overlaps a, so it must run before y
//! t = Sin(b)              reads bytes apart from a, so it may run at any time
//! y = Relu(a)             overwrites a
//! ```
//!
//! Overwrites come next, the largest first (`overwrites`). One is safe if every reader of every region that
//! overlaps its target runs before it. It may move nodes for that (`sequence`), or turn a smaller view back into
//! a copy. Where no path of edges leads from such a reader to the writer, a constraint is added (`constraints`).

mod allowance;
mod candidates;
mod constraints;
mod demand;
mod flow;
mod overwrites;
mod places;
mod refusal;
mod regions;
mod sequence;
mod views;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

pub(crate) use refusal::Refusal;

use super::liveness::Liveness;
use super::sizes::Sizes;
use super::storage::Storage;
use crate::ir::{Alias, Graph, Node, NodeId};
use crate::solve::order::Problem;
use candidates::Candidates;
use flow::Flow;
use regions::Regions;
use sequence::Sequence;

/// The name by which a node keeps aliases away.
const PASS: &str = "inplace";
/// After nodes have moved the choice is made again, so that a second rewrite finds what the first did.
const MOST_ROUNDS: usize = 3;

/// What is known beyond the graph in question.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub sizes: &'a Sizes,
    /// The aliases within the graph's subgraphs.
    pub inner: &'a (dyn Fn(Node) -> Option<Alias> + Sync),
}

/// The aliases of one graph, without those of its subgraphs.
pub(crate) struct Choice<'m> {
    /// The order that they need.
    pub order: Vec<Node<'m>>,
    /// For each node of `order`. `None` if its operator has no alias.
    pub outcomes: Vec<Option<Outcome<'m>>>,
    /// Each reader that nothing else puts before a writer, and that writer.
    pub constraints: Vec<(Node<'m>, Node<'m>)>,
}

pub(crate) type Outcome<'m> = Result<Alias, Refusal<'m>>;

/// `order` is an allowed order of all the graph's nodes.
pub(crate) fn choose<'m>(graph: Graph<'m>, mut order: Vec<Node<'m>>, setting: Setting) -> Choice<'m> {
    let mut rounds = 1;
    loop {
        let flow = Flow::new(graph, order, setting.sizes);
        let choice = choose_once(&flow, setting);
        if choice.order == flow.nodes || rounds == MOST_ROUNDS {
            return choice;
        }
        (order, rounds) = (choice.order, rounds + 1);
    }
}

fn choose_once<'m>(flow: &Flow<'m>, setting: Setting) -> Choice<'m> {
    let (candidates, mut outcomes) = Candidates::find(flow, &setting.sizes.placement);
    let regions = views::choose(flow, &candidates.views, &mut outcomes);
    let demand = OnceCell::new();
    let demand = || demand.get_or_init(|| demand::problem(flow, &regions, &candidates.overwrites, setting));
    let mut sequence = Sequence::new(flow, &setting.sizes.placement, &demand);
    overwrites::choose(flow, &regions, &candidates.overwrites, &mut sequence, &mut outcomes);
    let node = |number: u32| flow.node(number);
    let order = sequence.nodes(0..flow.nodes.len());
    let constraints = constraints::needed(flow, &sequence).into_iter();
    Choice {
        outcomes: order.iter().map(|&number| outcomes[number as usize]).collect(),
        order: order.into_iter().map(node).collect(),
        constraints: constraints.map(|(reader, writer)| (node(reader), node(writer))).collect(),
    }
}

impl<'m> Choice<'m> {
    pub fn aliases(&self) -> impl Iterator<Item = (NodeId, Alias)> {
        let outcomes = self.order.iter().zip(&self.outcomes);
        outcomes.filter_map(|(node, &outcome)| Some((node.id(), outcome?.ok()?)))
    }

    /// The memory that the graph needs with these aliases.
    pub fn liveness(self, graph: Graph<'m>, setting: Setting) -> Liveness<'m> {
        let own: FxHashMap<NodeId, Alias> = self.aliases().collect();
        let alias_of = |node: Node| own.get(&node.id()).copied().or_else(|| (setting.inner)(node));
        Liveness::in_order(graph, self.order, &Storage::of(graph, &alias_of, setting.sizes))
    }
}

/// The aliases that these graphs and all inside them would get, were `inplace` to run now.
pub(crate) fn expected<'m>(
    graphs: impl IntoIterator<Item = Graph<'m>>,
    sizes: &Sizes,
) -> FxHashMap<NodeId, Alias> {
    let mut aliases = FxHashMap::default();
    for graph in graphs.into_iter().flat_map(|graph| graph.with_subgraphs().into_iter().rev()) {
        let setting = Setting { sizes, inner: &|node| aliases.get(&node.id()).copied() };
        let choice = choose(graph, graph.nodes().collect(), setting);
        aliases.extend(choice.aliases());
    }
    aliases
}

/// What each node of the graph, in its present order, does to memory. With `will_alias` it counts views,
/// and an overwrite wherever an order makes its node the last reader.
pub(crate) fn demand(graph: Graph, will_alias: bool, setting: Setting) -> Problem {
    let flow = Flow::new(graph, graph.nodes().collect(), setting.sizes);
    let (candidates, mut outcomes) =
        if will_alias { Candidates::find(&flow, &setting.sizes.placement) } else { Default::default() };
    let regions: Regions = views::choose(&flow, &candidates.views, &mut outcomes);
    demand::problem(&flow, &regions, &candidates.overwrites, setting)
}
