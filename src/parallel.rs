//! Spreads numbered pieces of work over the cores, and hands the results back in order.
//!
//! ```text
//! worker 0:  0  2  4 ...  \
//!                          caller takes 0, 1, 2, 3, 4 ...
//! worker 1:  1  3  5 ...  /
//! ```
//!
//! So nothing depends on the number of cores. A worker that is ahead waits, which bounds the memory.

use std::num::NonZero;
use std::sync::{LazyLock, mpsc};
use std::thread;

/// Each worker holds a few blocks of a weight, and so many outrun any disk.
const MOST_WORKERS: usize = 16;
/// The results that a worker may have ready.
const MOST_WAITING: usize = 2;
/// Fewer pieces are not worth starting a thread for.
const LEAST_PIECES_PER_WORKER: usize = 2;

/// As a main thread has, for walks through nested subgraphs.
const STACK_BYTES: usize = 8 << 20;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Calls `work` for each number below `count`, and `take` with each result in order. It stops at the first error.
pub(crate) fn in_order<T: Send, E: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T, E> + Sync,
    take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let workers = match count / LEAST_PIECES_PER_WORKER {
        ..=1 => 1,
        useful => useful.min(*CORES).min(MOST_WORKERS),
    };
    on_workers(workers, count, work, take)
}

/// Does two pieces of work at once, or one after the other if the system has no thread to spare.
pub(crate) fn both<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let started = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &aside);
        let second = here();
        match started.map(thread::ScopedJoinHandle::join) {
            Ok(Ok(first)) => (first, second),
            Ok(Err(panic)) => std::panic::resume_unwind(panic),
            Err(_) => (aside(), second),
        }
    })
}

fn on_workers<T: Send, E: Send>(
    workers: usize,
    count: usize,
    work: impl Fn(usize) -> Result<T, E> + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    if workers == 1 {
        return (0..count).try_for_each(|number| take(work(number)?));
    }
    let work = &work;
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, results) = mpsc::sync_channel(MOST_WAITING);
            let run = move || (first..count).step_by(workers).all(|number| sender.send(work(number)).is_ok());
            // If the system has no thread to spare, the channel closes and the caller does the work.
            let _ = thread::Builder::new().spawn_scoped(scope, run);
            results
        };
        let results: Vec<_> = (0..workers).map(start).collect();
        (0..count)
            .try_for_each(|number| take(results[number % workers].recv().unwrap_or_else(|_| work(number))?))
    })
}

#[cfg(test)]
mod tests {
    use super::on_workers;

    #[test]
    fn results_come_in_order_until_the_first_error() {
        for workers in [1, 2, 7] {
            let mut taken = Vec::new();
            let work = |number| if number < 50 { Ok(number) } else { Err(number) };
            let outcome = on_workers(workers, 1000, work, |number| {
                taken.push(number);
                Ok(())
            });
            assert_eq!((outcome, taken), (Err(50), Vec::from_iter(0..50)));
        }
    }
}
