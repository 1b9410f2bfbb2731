//! One order of the tasks with the bytes alive at each step, kept current as windows are rearranged.

use std::ops::Range;

use super::Problem;

#[derive(Clone)]
pub(crate) struct Timeline<'p> {
    problem: &'p Problem,
    order: Vec<u32>,
    steps: Vec<u32>,
    last_readers: Vec<Option<u32>>,
    /// The bytes of each pool before each step, and after the last.
    before: Vec<u64>,
    during: Vec<u64>,
}

impl<'p> Timeline<'p> {
    pub fn new(problem: &'p Problem, order: Vec<u32>) -> Self {
        let (count, pools) = (order.len(), problem.pools);
        let mut last_readers = vec![None; problem.buffers.len()];
        let mut is_given = vec![true; problem.buffers.len()];
        let mut steps = vec![0; count];
        for (step, &task) in order.iter().enumerate() {
            steps[task as usize] = step as u32;
            problem.reads[task].iter().for_each(|&read| last_readers[read as usize] = Some(task));
            problem.makes[task].iter().for_each(|&made| is_given[made as usize] = false);
        }
        let mut before = vec![0; (count + 1) * pools];
        for (index, buffer) in problem.buffers.iter().enumerate() {
            if is_given[index] && (buffer.is_kept || last_readers[index].is_some()) {
                before[buffer.pool] += buffer.bytes;
            }
        }
        let during = vec![0; count * pools];
        let mut timeline = Timeline { problem, order, steps, last_readers, before, during };
        timeline.measure(0..count);
        timeline
    }

    pub fn order(&self) -> &[u32] {
        &self.order
    }

    pub fn step_of(&self, task: u32) -> usize {
        self.steps[task as usize] as usize
    }

    /// The bytes of each pool that are alive while a step runs.
    pub fn during(&self, step: usize) -> &[u64] {
        &self.during[step * self.problem.pools..][..self.problem.pools]
    }

    pub fn peaks(&self) -> Vec<u64> {
        let loads = |pool: usize| self.during.iter().skip(pool).step_by(self.problem.pools);
        (0..self.problem.pools).map(|pool| loads(pool).copied().max().unwrap_or(0)).collect()
    }

    /// Puts the tasks of the window that begins at `start` in this order.
    pub fn rearrange(&mut self, start: usize, tasks: &[u32]) {
        let window = start..start + tasks.len();
        self.order[window.clone()].copy_from_slice(tasks);
        for (step, &task) in window.clone().zip(tasks) {
            self.steps[task as usize] = step as u32;
            for &read in &self.problem.reads[task] {
                if self.last_read(read).is_some_and(|last| last < window.end) {
                    self.last_readers[read as usize] = Some(task);
                }
            }
        }
        self.measure(window);
    }

    pub(super) fn problem(&self) -> &'p Problem {
        self.problem
    }

    pub(super) fn before(&self, step: usize) -> &[u64] {
        &self.before[step * self.problem.pools..][..self.problem.pools]
    }

    pub(super) fn peak_step(&self, pool: usize) -> usize {
        (0..self.order.len()).max_by_key(|&step| self.during(step)[pool]).unwrap_or(0)
    }

    /// The last step that reads the buffer.
    pub(super) fn last_read(&self, buffer: u32) -> Option<usize> {
        self.last_readers[buffer as usize].map(|task| self.step_of(task))
    }

    fn measure(&mut self, window: Range<usize>) {
        let pools = self.problem.pools;
        for step in window {
            let task = self.order[step];
            let last = |buffer: u32| self.last_readers[buffer as usize];
            let is_last = |buffer| last(buffer) == Some(task);
            let effect = self.problem.effect(task, self.before(step), is_last, |made| last(made).is_some());
            self.during[step * pools..][..pools].copy_from_slice(&effect.during);
            self.before[(step + 1) * pools..][..pools].copy_from_slice(&effect.after);
        }
    }
}
