//! Orders that take one sweep.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Lists, Problem};

/// Of the ready tasks, runs the one of the highest priority, and of those the first in `ranked`. With
/// `frees_early`, a task that frees as much as it makes comes before its rank.
pub(super) fn list_schedule(
    problem: &Problem,
    followers: &Lists,
    ranked: &[u32],
    frees_early: bool,
) -> Vec<u32> {
    let mut ranks = vec![0; ranked.len()];
    (0u32..).zip(ranked).for_each(|(rank, &task)| ranks[task as usize] = rank);
    let mut balance = Balance::new(problem);
    let key = |task: u32, balance: &Balance| {
        let is_gain = frees_early && balance.is_gain(task);
        (problem.priorities[task as usize], is_gain, Reverse(ranks[task as usize]))
    };
    let mut waiting: Vec<usize> = (0..problem.len() as u32).map(|task| problem.after[task].len()).collect();
    let sources = ranked.iter().filter(|&&task| waiting[task as usize] == 0);
    let mut ready: BinaryHeap<_> = sources.map(|&task| key(task, &balance)).collect();
    let mut order = Vec::with_capacity(ranked.len());
    while let Some((_, _, Reverse(rank))) = ready.pop() {
        let task = ranked[rank as usize];
        if balance.is_done[task as usize] {
            continue;
        }
        order.push(task);
        let mut changed = balance.run(task);
        followers[task].iter().for_each(|&next| waiting[next as usize] -= 1);
        changed.extend_from_slice(&followers[task]);
        let now_ready = changed.into_iter().filter(|&next| waiting[next as usize] == 0);
        ready.extend(now_ready.map(|next| key(next, &balance)));
    }
    order
}

/// What each task would free if it ran now.
struct Balance<'p> {
    problem: &'p Problem,
    readers: Lists,
    unread: Vec<usize>,
    frees: Vec<u64>,
    is_done: Vec<bool>,
}

impl<'p> Balance<'p> {
    fn new(problem: &'p Problem) -> Self {
        let readers = problem.reads.inverted(problem.buffers.len());
        let buffers = 0..problem.buffers.len() as u32;
        let unread = buffers.clone().map(|buffer| readers[buffer].len()).collect();
        let (frees, is_done) = (vec![0; problem.len()], vec![false; problem.len()]);
        let mut balance = Balance { problem, readers, unread, frees, is_done };
        for buffer in buffers {
            balance.credit_last_reader(buffer);
        }
        balance
    }

    fn is_gain(&self, task: u32) -> bool {
        let made: u64 = self.problem.makes[task].iter().map(|&made| self.problem.buffer(made).bytes).sum();
        self.frees[task as usize] >= made.max(1)
    }

    /// Gives the tasks that now free more.
    fn run(&mut self, task: u32) -> smallvec::SmallVec<[u32; 8]> {
        self.is_done[task as usize] = true;
        let reads = self.problem.reads[task].iter();
        reads
            .filter_map(|&read| {
                self.unread[read as usize] -= 1;
                self.credit_last_reader(read)
            })
            .collect()
    }

    fn credit_last_reader(&mut self, buffer: u32) -> Option<u32> {
        if self.unread[buffer as usize] != 1 || self.problem.buffer(buffer).is_kept {
            return None;
        }
        let last = *self.readers[buffer].iter().find(|&&reader| !self.is_done[reader as usize])?;
        self.frees[last as usize] += self.problem.buffer(buffer).bytes;
        Some(last)
    }
}

/// Each task as late as its first user allows. Of a task's operands, the one at the end of the
/// longest path is computed first, so that the others do not wait for it.
pub(super) fn depth_first(problem: &Problem, followers: &Lists) -> Vec<u32> {
    let tasks = 0..problem.len() as u32;
    let mut depths = Vec::with_capacity(problem.len());
    for task in tasks.clone() {
        depths
            .push(problem.after[task].iter().map(|&first| depths[first as usize] + 1).max().unwrap_or(0u32));
    }
    let sinks = tasks.rev().filter(|&task| followers[task].is_empty());
    let mut stack: Vec<(u32, bool)> = sinks.map(|task| (task, false)).collect();
    let mut is_seen = vec![false; problem.len()];
    let mut order = Vec::with_capacity(problem.len());
    while let Some((task, is_ready)) = stack.pop() {
        if is_ready {
            order.push(task);
        } else if !std::mem::replace(&mut is_seen[task as usize], true) {
            stack.push((task, true));
            let top = stack.len();
            stack.extend(problem.after[task].iter().map(|&first| (first, false)));
            stack[top..].sort_unstable_by_key(|&(first, _)| (depths[first as usize], Reverse(first)));
        }
    }
    order
}
