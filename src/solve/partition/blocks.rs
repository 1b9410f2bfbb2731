//! Groups steps into a bounded number of blocks, and sums up what any run of blocks needs.

use super::{Item, Kind, Sequence};

/// The search is quadratic in the blocks, of which there are at most one and a half times these.
const FEWEST_CELLS: u64 = 512;
const MOST_CELLS: u64 = 1280;
const CELLS_PER_DEVICE: u64 = 64;

pub(super) struct Blocks<'a> {
    pub sequence: &'a Sequence,
    /// The block of each step.
    pub of_step: Vec<usize>,
    /// The most that is live in each block.
    pub peaks: Vec<u64>,
}

impl<'a> Blocks<'a> {
    pub fn new(sequence: &'a Sequence, devices: u32) -> Self {
        let cells = (u64::from(devices) * CELLS_PER_DEVICE).clamp(FEWEST_CELLS, MOST_CELLS);
        let mut starts = block_starts(sequence, cells).into_iter().peekable();
        let (mut of_step, mut peaks) = (Vec::with_capacity(sequence.steps.len()), vec![0]);
        for (index, step) in sequence.steps.iter().enumerate() {
            peaks.extend(starts.next_if_eq(&index).map(|_| 0));
            let block = peaks.len() - 1;
            peaks[block] = step.live.max(peaks[block]);
            of_step.push(block);
        }
        Blocks { sequence, of_step, peaks }
    }

    pub fn count(&self) -> usize {
        self.peaks.len()
    }

    /// Sums `amount` over the items that a run touches with a step that is not pinned.
    pub fn touched(&self, amount: impl Fn(&Item) -> u64) -> RunSums {
        let mut sums = RunSums::new(self.count());
        for item in &self.sequence.items {
            let free = item.steps.iter().filter(|&&step| self.sequence.steps[step as usize].pin.is_none());
            sums.add(None, free.map(|&step| self.of_step[step as usize]), amount(item));
        }
        sums.finish()
    }

    /// The bytes that are live through a whole run, and that it does not touch. Its device does not hold them.
    pub fn bystanders(&self) -> Bystanders {
        let (mut read, mut spans) = (RunSums::new(self.count()), Spans::new(self.count()));
        for item in self.sequence.items.iter().filter(|item| item.kind != Kind::Weight) {
            let mut blocks = item.steps.iter().map(|&step| self.of_step[step as usize]);
            let last = if item.is_output { Some(self.count() - 1) } else { blocks.clone().next_back() };
            let birth = if item.kind == Kind::Made { blocks.next() } else { None };
            spans.add(birth.map_or(0, |birth| birth + 1), last.map_or(0, |last| last + 1), item.bytes);
            read.add(birth, blocks, item.bytes);
        }
        Bystanders { waiting: spans.totals(), read: read.finish() }
    }
}

pub(super) struct Bystanders {
    /// The bytes that are live where each block starts.
    waiting: Vec<u64>,
    read: RunSums,
}

impl Bystanders {
    pub fn of(&self, start: usize, end: usize) -> u64 {
        self.waiting[start].saturating_sub(self.read.of(start, end))
    }
}

/// Gives in constant time the sum over the distinct items that a run of blocks touches. An item counts at
/// the touch whose predecessor lies before the run.
pub(super) struct RunSums {
    side: usize,
    /// Row `b + 1`, column `p + 1` has the touches in block `b` that follow one in `p`; then prefix sums.
    table: Vec<u64>,
}

impl RunSums {
    fn new(blocks: usize) -> Self {
        RunSums { side: blocks + 1, table: vec![0; (blocks + 1) * (blocks + 1)] }
    }

    fn add(&mut self, mut previous: Option<usize>, blocks: impl Iterator<Item = usize>, amount: u64) {
        for block in blocks {
            if previous != Some(block) {
                let cell =
                    &mut self.table[(block + 1) * self.side + previous.map_or(0, |previous| previous + 1)];
                *cell = cell.saturating_add(amount);
            }
            previous = Some(block);
        }
    }

    fn finish(mut self) -> Self {
        for row in 1..self.side {
            let mut sum = 0u64;
            for cell in row * self.side..(row + 1) * self.side {
                sum = sum.saturating_add(self.table[cell]);
                self.table[cell] = sum.saturating_add(self.table[cell - self.side]);
            }
        }
        self
    }

    pub fn of(&self, start: usize, end: usize) -> u64 {
        self.table[end * self.side + start] - self.table[start * self.side + start]
    }
}

/// Adds amounts to ranges of positions.
struct Spans(Vec<i128>);

impl Spans {
    fn new(positions: usize) -> Self {
        Spans(vec![0; positions + 1])
    }

    fn add(&mut self, start: usize, end: usize, amount: u64) {
        if start < end {
            self.0[start] += i128::from(amount);
            self.0[end] -= i128::from(amount);
        }
    }

    fn totals(self) -> Vec<u64> {
        let running = self.0.into_iter().scan(0, |sum, change| {
            *sum += change;
            Some(u64::try_from(*sum).unwrap_or(u64::MAX))
        });
        running.collect()
    }
}

/// The steps, after the first, that start a block. A long sequence is divided into cells of like length
/// and like load, and each cell offers its cheapest cut.
fn block_starts(sequence: &Sequence, cells: u64) -> Vec<usize> {
    let count = sequence.steps.len();
    let allowed = (1..count).filter(|&step| !sequence.steps[step].is_glued);
    if count as u64 <= cells * 3 / 2 {
        return allowed.collect();
    }
    let (mut tolls, mut loads) = (Spans::new(count), Spans::new(count));
    for item in &sequence.items {
        let Some((&first, &last)) = item.steps.first().zip(item.steps.last()) else { continue };
        tolls.add(first as usize + 1, last as usize + 1, item.toll);
        if item.kind != Kind::Made || item.is_output {
            loads.add(first as usize + 1, count, item.bytes);
        }
    }
    let (tolls, loads) = (tolls.totals(), loads.totals());
    let quantum = loads[count - 1] / cells + 1;
    let cell = |step: usize| (loads[step] / quantum, step as u64 * (cells / 2) / count as u64);
    let allowed: Vec<usize> = allowed.collect();
    let by_cell = allowed.chunk_by(|&a, &b| cell(a) == cell(b));
    by_cell.filter_map(|cell| cell.iter().copied().min_by_key(|&step| tolls[step])).collect()
}
