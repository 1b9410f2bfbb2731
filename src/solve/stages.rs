//! Groups the nodes of a placed graph into as few stages as it can find, each on one device.
//!
//! A stage loses nothing by taking every node of its device that can run, so only the order of the devices
//! is open. That is hard in general. A beam search settles it: exactly for a few stages, and greedily where
//! the graph is very large.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The nodes that the beam search may visit, about.
const BUDGET: usize = 20_000_000;
const WIDEST_BEAM: usize = 256;

/// Nodes are numbered in an order that respects the edges.
pub(crate) struct PlacedGraph {
    pub devices: Vec<u32>,
    pub successors: Vec<Vec<u32>>,
}

/// The stages in order, each with its nodes in order.
pub(crate) fn stages(graph: &PlacedGraph) -> Vec<Vec<u32>> {
    let search = Search::new(graph);
    let mut greedy = search.start();
    while let Some(device) = greedy.most_urgent() {
        search.advance(&mut greedy, device);
    }
    let mut best = search.shorter_than(greedy.stages.len()).unwrap_or(greedy).stages;
    best.iter_mut().for_each(|stage| stage.sort_unstable());
    best
}

struct Search<'a> {
    graph: &'a PlacedGraph,
    /// The most changes of device on a path from each node.
    heights: Vec<u32>,
}

#[derive(Clone)]
struct State {
    waiting: Vec<u32>,
    ready: BTreeMap<u32, Ready>,
    stages: Vec<Vec<u32>>,
    done: usize,
}

#[derive(Clone, Default, PartialEq)]
struct Ready {
    height: u32,
    nodes: Vec<u32>,
}

impl State {
    fn most_urgent(&self) -> Option<u32> {
        self.ready.iter().min_by_key(|(_, ready)| Reverse(ready.height)).map(|(&device, _)| device)
    }

    /// No order of the devices finishes in fewer stages.
    fn least_total(&self) -> usize {
        let by_height = self.ready.values().map(|ready| ready.height as usize + 1).max().unwrap_or(0);
        self.stages.len() + by_height.max(self.ready.len())
    }

    fn is_as_far_as(&self, other: &State) -> bool {
        self.done == other.done && self.ready.keys().eq(other.ready.keys()) && self.waiting == other.waiting
    }
}

impl<'a> Search<'a> {
    fn new(graph: &'a PlacedGraph) -> Self {
        let mut heights = vec![0; graph.devices.len()];
        for (node, successors) in graph.successors.iter().enumerate().rev() {
            let through = |&next: &u32| {
                heights[next as usize] + u32::from(graph.devices[next as usize] != graph.devices[node])
            };
            heights[node] = successors.iter().map(through).max().unwrap_or(0);
        }
        Search { graph, heights }
    }

    fn start(&self) -> State {
        let count = self.graph.devices.len();
        let mut state =
            State { waiting: vec![0; count], ready: BTreeMap::new(), stages: Vec::new(), done: 0 };
        self.graph.successors.iter().flatten().for_each(|&next| state.waiting[next as usize] += 1);
        for node in 0..count {
            if state.waiting[node] == 0 {
                self.release(&mut state, node as u32);
            }
        }
        state
    }

    fn release(&self, state: &mut State, node: u32) {
        let ready = state.ready.entry(self.graph.devices[node as usize]).or_default();
        ready.height = ready.height.max(self.heights[node as usize]);
        ready.nodes.push(node);
    }

    /// Adds a stage with all that the device can run.
    fn advance(&self, state: &mut State, device: u32) {
        let mut stage = Vec::new();
        while let Some(ready) = state.ready.remove(&device) {
            for &next in ready.nodes.iter().flat_map(|&node| &self.graph.successors[node as usize]) {
                state.waiting[next as usize] -= 1;
                if state.waiting[next as usize] == 0 {
                    self.release(state, next);
                }
            }
            stage.extend(ready.nodes);
        }
        state.done += stage.len();
        state.stages.push(stage);
    }

    fn shorter_than(&self, known: usize) -> Option<State> {
        let (mut beam, mut budget) = (vec![self.start()], BUDGET);
        let cost = self.graph.devices.len() + known;
        let width = (BUDGET / (cost * known * 4).max(1)).clamp(1, WIDEST_BEAM);
        while !beam.is_empty() {
            let mut next = Vec::new();
            for state in beam.iter().filter(|state| state.least_total() < known) {
                for &device in state.ready.keys() {
                    budget = budget.checked_sub(cost)?;
                    let mut state = state.clone();
                    self.advance(&mut state, device);
                    if state.ready.is_empty() {
                        return Some(state);
                    }
                    next.push(state);
                }
            }
            next.sort_by_key(|state| (state.least_total(), Reverse(state.done)));
            next.dedup_by(|a, b| a.is_as_far_as(b));
            next.truncate(width);
            beam = next;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn chains(chains: &[Vec<u32>]) -> PlacedGraph {
        let mut successors = Vec::new();
        for chain in chains {
            let end = (successors.len() + chain.len()) as u32;
            successors.extend(
                (successors.len() as u32 + 1..=end).map(|next| Vec::from_iter((next < end).then_some(next))),
            );
        }
        PlacedGraph { devices: chains.concat(), successors }
    }

    /// Tries every order of three devices, shortest first.
    fn fewest_stages(chains: &[Vec<u32>]) -> usize {
        let serves = |length: u32, code: u32| {
            chains.iter().all(|chain| {
                let order = (0..length).map(|place| code / 3u32.pow(place) % 3);
                let past = |done: usize, device| {
                    done + chain[done..].iter().take_while(|&&own| own == device).count()
                };
                order.fold(0, past) == chain.len()
            })
        };
        (0..).find(|&length| (0..3u32.pow(length)).any(|code| serves(length, code))).unwrap() as usize
    }

    #[test]
    fn interleaved_branches_become_one_stage_each() {
        let graph = PlacedGraph {
            devices: vec![0, 1, 0, 1, 0],
            successors: vec![vec![2], vec![3], vec![4], vec![4], vec![]],
        };
        assert_eq!(stages(&graph), [vec![1, 3], vec![0, 2, 4]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn no_order_of_the_devices_has_fewer_stages(
            drawn in prop::collection::vec(prop::collection::vec(0..3u32, 1..5), 0..5)
        ) {
            let graph = chains(&drawn);
            let found = stages(&graph);
            prop_assert_eq!(found.len(), fewest_stages(&drawn));
            let order = found.concat();
            let place = |node: u32| order.iter().position(|&own| own == node).unwrap();
            for (successors, node) in graph.successors.iter().zip(0..) {
                prop_assert!(successors.iter().all(|&next| place(node) < place(next)));
            }
        }
    }
}
