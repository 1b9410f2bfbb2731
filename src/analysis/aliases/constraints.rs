//! Finds which readers need a constraint to run before their writer: those that no path leads from.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::allowance::Allowance;
use super::flow::Flow;
use super::sequence::Sequence;

/// Pairs of a reader and a writer. Once the allowance is used up, some may be implied by others.
pub(super) fn needed(flow: &Flow, sequence: &Sequence) -> Vec<(u32, u32)> {
    let mut allowance = Allowance::for_nodes(flow.nodes.len());
    let mut constraints = Vec::new();
    let mut added: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    // The last writer whose search reached each node.
    let mut reached_by = vec![u32::MAX; flow.nodes.len()];
    let mut frontier = BinaryHeap::new();
    for writer in sequence.nodes(0..flow.nodes.len()) {
        let mut readers = sequence.readers_before(writer).to_vec();
        readers.sort_unstable_by_key(|&reader| std::cmp::Reverse(sequence.step_of(reader)));
        let (mut own, mut steps) = (Vec::new(), 0);
        frontier.clear();
        frontier.push((sequence.step_of(writer), writer));
        for reader in readers {
            // Only a later node can lead back to this reader.
            while reached_by[reader as usize] != writer
                && let Some(&(step, node)) = frontier.peek()
                && step > sequence.step_of(reader)
            {
                let derived = added.get(&node).map_or(&[][..], Vec::as_slice);
                steps += if node == writer { 0 } else { flow.after[node].len() + derived.len() };
                if steps > allowance.most() {
                    break;
                }
                frontier.pop();
                for &first in flow.after[node].iter().chain(derived) {
                    if std::mem::replace(&mut reached_by[first as usize], writer) != writer {
                        frontier.push((sequence.step_of(first), first));
                    }
                }
            }
            if std::mem::replace(&mut reached_by[reader as usize], writer) != writer {
                own.push(reader);
                frontier.push((sequence.step_of(reader), reader));
            }
        }
        allowance.spend(steps).ok();
        constraints.extend(own.iter().rev().map(|&reader| (reader, writer)));
        added.extend((!own.is_empty()).then_some((writer, own)));
    }
    constraints
}
