use super::*;
use crate::solve::random::Random;

/// Task `i` makes buffer `i + 1`, and buffer 0 is given.
fn random_problem(seed: u64, count: u32, pools: usize, reach: u64) -> Problem {
    let mut random = Random(seed);
    let mut problem = Problem { pools, priorities: vec![0; count as usize], ..Problem::default() };
    problem.buffers.push(Buffer { bytes: 8, pool: 0, is_kept: false });
    for task in 0..count {
        let earlier = |random: &mut Random| task.saturating_sub(random.below(reach) as u32);
        let reads: Vec<u32> = (0..1 + random.below(2)).map(|_| earlier(&mut random)).collect();
        let reused = Some(reads[0]).filter(|_| random.below(3) == 0);
        let fresh =
            Buffer { bytes: 1 << random.below(7), pool: random.below(pools as u64) as usize, is_kept: false };
        let like = reused.map_or(fresh, |reused| problem.buffer(reused));
        problem.buffers.push(Buffer { is_kept: random.below(8) == 0, ..like });
        problem.after.push_set(reads.iter().filter_map(|read| read.checked_sub(1)));
        problem.reads.push_set(reads);
        problem.makes.push([task + 1]);
        problem.reuses.push(reused.map(|reused| reused..reused + 1));
    }
    problem
}

fn ready(problem: &Problem, done: &[u32]) -> Vec<u32> {
    let is_ready =
        |&task: &u32| !done.contains(&task) && problem.after[task].iter().all(|it| done.contains(it));
    (0..problem.len() as u32).filter(is_ready).collect()
}

fn least_peak(problem: &Problem, done: &mut Vec<u32>) -> u64 {
    let peaks = ready(problem, done).into_iter().map(|task| {
        done.push(task);
        let peak = least_peak(problem, done);
        done.pop();
        peak
    });
    peaks.min().unwrap_or_else(|| Timeline::new(problem, done.clone()).peaks()[0])
}

fn assert_allowed(problem: &Problem, order: &[u32]) {
    assert_eq!(order.len(), problem.len());
    for (step, task) in order.iter().enumerate() {
        let ready = ready(problem, &order[..step]);
        assert!(ready.contains(task));
        assert!(
            ready
                .iter()
                .all(|&other| problem.priorities[other as usize] <= problem.priorities[*task as usize])
        );
    }
}

#[test]
fn small_problems_get_the_least_peak_of_all_orders() {
    let mut improved = 0;
    for seed in 0..300 {
        let problem = random_problem(seed, 8, 1, 6);
        let Solution { plain, better } = solve(&problem);
        improved += usize::from(better.is_some());
        let peak = Timeline::new(&problem, better.unwrap_or(plain)).peaks()[0];
        assert_eq!(peak, least_peak(&problem, &mut Vec::new()), "seed {seed}");
    }
    assert!(improved > 100, "only {improved} orders changed");
}

#[test]
fn edges_and_priorities_hold_and_no_pool_gets_worse() {
    for seed in 0..30 {
        let mut problem = random_problem(seed, 60, 1 + seed as usize % 3, 12);
        let mut random = Random(seed);
        problem.priorities.fill_with(|| i64::from(seed % 2 == 0 && random.below(6) == 0));
        let Solution { plain, better } = solve(&problem);
        assert_allowed(&problem, &plain);
        if let Some(better) = better {
            assert_allowed(&problem, &better);
            assert!(is_lower(
                &Timeline::new(&problem, better).peaks(),
                &Timeline::new(&problem, plain).peaks()
            ));
        }
    }
}

#[test]
fn a_rearranged_timeline_equals_a_new_one() {
    let problem = random_problem(1, 40, 2, 8);
    let order = greedy::depth_first(&problem, &problem.after.inverted(40));
    let mut timeline = Timeline::new(&problem, order);
    let mut window = timeline.order()[10..30].to_vec();
    window.sort_unstable();
    assert_ne!(window, timeline.order()[10..30]);
    timeline.rearrange(10, &window);
    let fresh = Timeline::new(&problem, timeline.order().to_vec());
    assert!((0..40).all(|step| timeline.during(step) == fresh.during(step)));
}
