//! What no order can change: the cuts of a graph, and a peak that is forced.

use std::ops::Range;

use super::Timeline;

/// The steps whose task has that step in every order: all before it lead to it, and it to all after.
pub(super) fn find(timeline: &Timeline) -> Vec<usize> {
    let count = timeline.order().len();
    let mut first_follower = vec![count; count];
    let mut is_cut = vec![false; count];
    let mut all_follow = Some(count);
    for (step, &task) in timeline.order().iter().enumerate().rev() {
        is_cut[step] = all_follow >= Some(step);
        let earlier = timeline.problem().after[task].iter().map(|&first| timeline.step_of(first));
        earlier.clone().for_each(|first| first_follower[first] = step);
        all_follow = all_follow.min(earlier.max());
    }
    let mut all_lead_to = 0;
    for step in 0..count {
        is_cut[step] &= all_lead_to <= step;
        all_lead_to = all_lead_to.max(first_follower[step]);
    }
    (0..count).filter(|&step| is_cut[step]).collect()
}

/// The steps between the cuts on either side of `step`, unless that is a cut itself.
pub(super) fn segment_around(cuts: &[usize], step: usize, count: usize) -> Option<Range<usize>> {
    let next = cuts.binary_search(&step).err()?;
    let start = cuts[..next].last().map_or(0, |cut| cut + 1);
    Some(start..cuts.get(next).copied().unwrap_or(count))
}

/// About `length` steps of `segment` around `step`. The bytes alive at a window's ends cannot change,
/// so it ends where they are few.
pub(super) fn window_around(
    timeline: &Timeline,
    step: usize,
    pool: usize,
    length: usize,
    segment: &Range<usize>,
) -> Range<usize> {
    if segment.len() <= length {
        return segment.clone();
    }
    let within = |step: usize| step.clamp(segment.start, segment.end);
    let reach = length / 4..length * 3 / 4;
    let load = |&step: &usize| timeline.before(step)[pool];
    let start = reach.clone().rev().map(|back| within(step.saturating_sub(back))).min_by_key(load);
    let end = reach.rev().map(|ahead| within(step + ahead)).min_by_key(load);
    start.unwrap_or(segment.start)..end.unwrap_or(segment.end)
}

/// Whether all that is alive while this step runs is alive then in every order.
pub(super) fn is_peak_forced(timeline: &Timeline, step: usize, pool: usize) -> bool {
    let (problem, order) = (timeline.problem(), timeline.order());
    let Some(&task) = order.get(step) else { return true };
    let mut is_related = vec![false; order.len()];
    let mut is_born = vec![true; problem.buffers.len()];
    let mut is_needed: Vec<bool> = problem.buffers.iter().map(|buffer| buffer.is_kept).collect();
    is_related[task as usize] = true;
    for &later in &order[step + 1..] {
        is_related[later as usize] = problem.after[later].iter().any(|&first| is_related[first as usize]);
        problem.makes[later].iter().for_each(|&made| is_born[made as usize] = false);
        if is_related[later as usize] {
            problem.reads[later].iter().for_each(|&read| is_needed[read as usize] = true);
        }
    }
    for &earlier in order[..=step].iter().rev() {
        if is_related[earlier as usize] {
            problem.after[earlier].iter().for_each(|&first| is_related[first as usize] = true);
        } else {
            problem.makes[earlier].iter().for_each(|&made| is_born[made as usize] = false);
        }
    }
    let is_forced = |buffer: usize| is_born[buffer] && is_needed[buffer];
    let bytes =
        |buffer: usize| Some(problem.buffers[buffer]).filter(|it| it.pool == pool).map_or(0, |it| it.bytes);
    let kept: u64 = (0..problem.buffers.len()).filter(|&buffer| is_forced(buffer)).map(bytes).sum();
    let own = problem.reads[task].iter().chain(&problem.makes[task]).map(|&buffer| buffer as usize);
    let passing: u64 = own.filter(|&buffer| !is_forced(buffer)).map(bytes).sum();
    let runs =
        problem.reuses[task].iter().filter(|&run| run.clone().all(|buffer| !is_forced(buffer as usize)));
    let reused = runs.map(|run| run.clone().map(|buffer| bytes(buffer as usize)).sum()).max().unwrap_or(0);
    timeline.during(step)[pool] + reused <= kept + passing
}
