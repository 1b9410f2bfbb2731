//! Keeps work near-linear: small searches are free, and large ones draw on one count of steps.

use super::Refusal;

const FREE_STEPS: usize = 32;
const BASE_STEPS: usize = 1 << 21;
const STEPS_PER_NODE: usize = 16;

pub(super) struct Allowance(usize);

impl Allowance {
    pub fn for_nodes(count: usize) -> Self {
        Allowance(BASE_STEPS + STEPS_PER_NODE * count)
    }

    /// The most that one search may take.
    pub fn most(&self) -> usize {
        self.0 + FREE_STEPS
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Refusal<'static>> {
        let is_covered = steps <= self.most();
        self.0 = self.0.saturating_sub(steps.saturating_sub(FREE_STEPS));
        if is_covered { Ok(()) } else { Err(Refusal::TooMuchWork) }
    }
}
