use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn weight(bytes: u64, steps: &[u32]) -> Item {
    Item { kind: Kind::Weight, bytes, toll: 0, steps: steps.to_vec(), is_output: false }
}

/// Each step has a weight, and hands one value of this toll to the next. Values take no room.
fn chain(weights: &[u64], tolls: &[u64]) -> Sequence {
    let mut items: Vec<Item> = weights.iter().zip(0..).map(|(&bytes, step)| weight(bytes, &[step])).collect();
    let value = |(&toll, step)| Item { kind: Kind::Made, toll, ..weight(0, &[step, step + 1]) };
    items.extend(tolls.iter().zip(0u32..).map(value));
    Sequence { steps: vec![Step::default(); weights.len()], items }
}

fn devices(sequence: Sequence, devices: u32) -> Vec<u32> {
    partition(&[sequence], devices, None).unwrap().devices
}

#[test]
fn a_cheaper_cut_wins_within_five_percent_only() {
    assert_eq!(devices(chain(&[96, 4, 100], &[1, 9]), 2), [0, 1, 1]);
    assert_eq!(devices(chain(&[94, 6, 100], &[1, 9]), 2), [0, 0, 1]);
}

#[test]
fn a_capacity_narrows_the_choice_and_never_fails() {
    for capacity in [103, 10] {
        assert_eq!(
            partition(&[chain(&[96, 4, 100], &[1, 9])], 2, Some(capacity)).unwrap().devices,
            [0, 0, 1]
        );
    }
}

#[test]
fn devices_that_would_not_help_stay_empty() {
    assert_eq!(devices(chain(&[100, 30, 30, 30], &[1, 1, 1]), u32::MAX), [0, 1, 1, 1]);
}

#[test]
fn a_shared_weight_counts_on_each_device_that_reads_it() {
    let mut sequence = chain(&[0, 30, 30, 0], &[1, 2, 1]);
    sequence.items.push(weight(100, &[0, 3]));
    assert_eq!(devices(sequence, 3), [0, 1, 1, 2]);
}

#[test]
fn live_bytes_count_except_those_that_only_pass_by() {
    let with_live = |passing: u64| {
        let mut sequence = chain(&[10; 4], &[1; 3]);
        sequence.steps[0].live = 20;
        sequence.steps.iter_mut().for_each(|step| step.live += passing);
        sequence.items.push(Item { kind: Kind::Input, ..weight(passing, &[3]) });
        devices(sequence, 2)
    };
    assert_eq!(with_live(0), [0, 1, 1, 1]);
    assert_eq!(with_live(40), [0, 0, 0, 1]);
}

#[test]
fn pinned_steps_stay_and_draw_their_neighbours() {
    let pinned = |pins: &[(usize, u32)]| {
        let mut sequence = chain(&[10; 6], &[1; 5]);
        pins.iter().for_each(|&(step, device)| sequence.steps[step].pin = Some(device));
        devices(sequence, 2)
    };
    assert_eq!(pinned(&[(0, 1)]), [1, 1, 1, 0, 0, 0]);
    assert_eq!(pinned(&[(0, 0), (5, 0)]), [0, 0, 1, 1, 1, 0]);
}

#[test]
fn glued_steps_stay_together() {
    let mut sequence = chain(&[10, 10, 10, 11], &[1; 3]);
    sequence.steps[2].is_glued = true;
    assert_eq!(devices(sequence, 2), [0, 0, 0, 1]);
}

#[test]
fn a_long_sequence_is_cut_at_its_narrow_places() {
    let tolls: Vec<u64> = (1..40_000).map(|step| if step % 10_100 == 0 { 1 } else { 50 }).collect();
    let found = devices(chain(&[8; 40_000], &tolls), 4);
    assert!(found.iter().enumerate().all(|(step, &device)| device as usize == step / 10_100));
}

/// The fullest device's weights, and the tolls of all copies.
fn figures(sequence: &Sequence, devices: &[u32]) -> (u64, u64) {
    let (mut loads, mut tolls) = ([0; 3], 0);
    for item in &sequence.items {
        let holders: BTreeSet<u32> = item.steps.iter().map(|&step| devices[step as usize]).collect();
        holders.iter().for_each(|&holder| loads[holder as usize] += item.bytes);
        tolls += item.toll * (holders.len() as u64 - 1);
    }
    (loads.into_iter().max().unwrap(), tolls)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn agrees_with_trying_every_cut(
        drawn in prop::collection::vec((any::<bool>(), 1..60u64, prop::collection::btree_set(0..9u32, 1..4)), 1..25)
    ) {
        let item = |(is_weight, amount, steps): (bool, u64, BTreeSet<u32>)| {
            let item = weight(amount, &Vec::from_iter(steps));
            if is_weight { item } else { Item { kind: Kind::Made, bytes: 0, toll: amount, ..item } }
        };
        let sequences = [Sequence { steps: vec![Step::default(); 9], items: drawn.into_iter().map(item).collect() }];
        let cut = |a, b| (0..9).map(|step| u32::from(step >= a) + u32::from(step >= b)).collect::<Vec<_>>();
        let all = (0..=9).flat_map(|a| (a..=9).map(move |b| cut(a, b)));
        let all: Vec<(u64, u64)> = all.map(|devices| figures(&sequences[0], &devices)).collect();
        let best = all.iter().map(|figures| figures.0).min().unwrap();
        let least = all.iter().filter(|figures| figures.0 * 20 <= best * 21).map(|figures| figures.1).min().unwrap();
        let (fullest, tolls) = figures(&sequences[0], &partition(&sequences, 3, None).unwrap().devices);
        prop_assert!(fullest * 20 <= best * 21);
        prop_assert_eq!(tolls, least);
    }
}
