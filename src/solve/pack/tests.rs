//! Checks packings of generated problems by brute force.

use super::*;
use crate::solve::random::Random;

fn plain(first: u32, last: u32, bytes: u64) -> Buffer {
    Buffer { ranges: vec![LiveRange { first, last, offset: 0, bytes }] }
}

/// Packs, and compares every pair of ranges.
fn checked(buffers: &[Buffer], alignment: u64, effort: Effort) -> Packing {
    let packing = pack(buffers, alignment, effort);
    assert_eq!(packing.offsets.len(), buffers.len());
    assert!(packing.offsets.iter().all(|offset| offset % alignment == 0));
    let mut placed = Vec::new();
    for (index, (buffer, at)) in buffers.iter().zip(&packing.offsets).enumerate() {
        placed.extend(buffer.ranges.iter().map(|p| (index, p, at + p.offset, at + p.offset + p.bytes)));
    }
    assert_eq!(packing.bytes, placed.iter().map(|&(.., end)| end).max().unwrap_or(0));
    for &(one, a, a_low, a_high) in &placed {
        for &(other, b, b_low, b_high) in placed.iter().take_while(|(other, ..)| *other < one) {
            let together = a.first.max(b.first) <= a.last.min(b.last);
            assert!(!together || a_low.max(b_low) >= a_high.min(b_high), "buffer {one} meets {other}");
        }
    }
    packing
}

fn random_buffers(seed: u64, count: u64, most_ranges: u64) -> Vec<Buffer> {
    let mut random = Random(seed);
    let buffer = |_| {
        let birth = random.below(count);
        let ranges = (0..random.below(most_ranges + 1)).map(|_| {
            let first = (birth + random.below(4)) as u32;
            let offset = random.below(2) * random.below(24);
            LiveRange { first, last: first + random.below(9) as u32, offset, bytes: random.below(40) }
        });
        Buffer { ranges: ranges.collect() }
    };
    (0..count).map(buffer).collect()
}

/// Buffers that fill `height` bytes at every step, made by replacing neighbours with a new cut of their room.
fn perfect_packing(seed: u64, steps: u32, height: u64) -> Vec<Buffer> {
    let mut random = Random(seed);
    let (mut stack, mut buffers) = (vec![(0, height / 8); 8], Vec::new());
    for step in 1..steps {
        let at = random.below(7) as usize;
        let room = stack[at].1 + stack[at + 1].1;
        let cut = 1 + random.below(room - 1);
        let dead = stack.splice(at..at + 2, [(step, cut), (step, room - cut)]);
        buffers.extend(dead.map(|(first, bytes)| plain(first, step - 1, bytes)));
    }
    buffers.extend(stack.into_iter().map(|(first, bytes)| plain(first, steps, bytes)));
    buffers
}

#[test]
fn generated_problems_never_overlap() {
    for seed in 0..60 {
        let buffers = random_buffers(seed, 1 + seed * 3, 1 + seed % 4);
        checked(&buffers, [1, 4, 24][seed as usize % 3], Effort::Quick);
    }
}

#[test]
fn searching_never_overlaps_and_never_loses() {
    for seed in 0..24 {
        let (mut buffers, alignment) = (random_buffers(seed, 4 + seed / 3, 1 + seed % 3), 1 << (seed % 4));
        // Buffers that last throughout are moved to the bottom before the search.
        buffers.extend((0..seed % 3).map(|extra| plain(0, 99, 3 + 9 * extra)));
        let thorough = checked(&buffers, alignment, Effort::Thorough);
        assert!(thorough.live_bytes <= thorough.bytes);
        assert!(thorough.bytes <= pack(&buffers, alignment, Effort::Quick).bytes);
    }
}

#[test]
fn live_bytes_count_each_byte_once() {
    for seed in 0..30 {
        let buffers = random_buffers(seed, 12, 6);
        let by_step = live_bytes_by_step(&buffers);
        for (step, &live) in (0..).zip(&by_step) {
            let holds = |p: &LiveRange, byte| {
                (p.first..=p.last).contains(&step) && (p.offset..p.offset + p.bytes).contains(&byte)
            };
            let count =
                |b: &Buffer| (0..64).filter(|&byte| b.ranges.iter().any(|p| holds(p, byte))).count() as u64;
            assert_eq!(live, buffers.iter().map(count).sum::<u64>());
        }
        assert_eq!(pack(&buffers, 16, Effort::Quick).live_bytes, by_step.into_iter().max().unwrap_or(0));
    }
}

#[test]
fn search_finds_perfect_packings_that_greedy_misses() {
    for seed in 0..6 {
        let buffers = perfect_packing(seed, 30, 496);
        assert!(checked(&buffers, 1, Effort::Quick).bytes > 496, "seed {seed} is too easy");
        assert_eq!(checked(&buffers, 1, Effort::Thorough).bytes, 496, "seed {seed}");
    }
}

#[test]
fn the_same_problem_gives_the_same_packing() {
    let buffers = perfect_packing(1, 30, 496);
    assert_eq!(pack(&buffers, 1, Effort::Thorough), pack(&buffers, 1, Effort::Thorough));
}

#[test]
fn others_use_the_room_that_a_buffer_leaves_free() {
    let range = |first, offset| LiveRange { first, last: 3, offset, bytes: 64 };
    let concat = Buffer { ranges: vec![range(0, 0), range(2, 64), range(0, 128)] };
    let packing = checked(&[concat, plain(0, 1, 64)], 64, Effort::Quick);
    assert_eq!(packing, Packing { offsets: vec![0, 64], bytes: 192, live_bytes: 192 });
}

#[test]
fn a_chain_meets_the_bound_without_search() {
    let mut random = Random(0);
    let buffers: Vec<Buffer> = (0..500).map(|step| plain(step, step + 1, 1 + random.below(200))).collect();
    let packing = checked(&buffers, 1, Effort::Quick);
    assert_eq!(packing.bytes, packing.live_bytes);
}

#[test]
fn empty_and_extreme_inputs_are_fine() {
    assert_eq!(checked(&[], 64, Effort::Thorough).bytes, 0);
    assert_eq!(checked(&[Buffer::default(), plain(0, 3, 0)], 64, Effort::Thorough).bytes, 0);
    assert_eq!(
        checked(&[plain(0, u32::MAX, 5), plain(u32::MAX, u32::MAX, 5)], 8, Effort::Thorough).bytes,
        13
    );
    let beyond_u64 = pack(&vec![plain(0, 0, (1 << 48) - 1); 70_000], 64, Effort::Thorough);
    assert_eq!((beyond_u64.bytes, beyond_u64.live_bytes), (u64::MAX, u64::MAX));
}
