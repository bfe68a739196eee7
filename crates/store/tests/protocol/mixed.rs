//! Random runs of changes and faults.

use fastrand::Rng;
use serde_json::json;
use tidegate_engine::time::SECOND;

use crate::fleet::Fleet;
use crate::network::{Mishap, Snapshot};
use crate::order::{CLIENT, ENTRIES, Entry, POLICY, assert_all_have};

const NODES: usize = 3;
const SEEDS: u64 = 24;

/// A round with mishaps, a restart, or a store that loses some or all of what it has.
fn disturb(fleet: &mut Fleet, random: &mut Rng, snapshot: &mut Snapshot) {
    let node = random.usize(..NODES);
    fleet.wait(SECOND);
    match random.u8(..12) {
        0 => fleet.restart(node),
        1 => fleet.store.empty(),
        2 => *snapshot = fleet.store.snapshot(),
        3 => {
            fleet.store.roll_back(snapshot);
            if random.bool() {
                (0..NODES).for_each(|node| fleet.break_link(node));
            }
        }
        _ => {
            let mishaps = (0..4).map(|_| Mishap::ALL.get(random.usize(..15)).copied());
            fleet.round_with(node, mishaps.collect());
        }
    }
}

#[test]
fn the_last_change_stands_after_any_mix_of_faults() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let entry = ENTRIES[seed as usize % ENTRIES.len()];
        let mut fleet = Fleet::new(NODES as u8, POLICY);
        let mut snapshot = fleet.store.snapshot();
        let mut expected = json!([]);
        for _ in 0..60 {
            let node = random.usize(..NODES);
            match random.u8(..8) {
                0 => {
                    entry.set(&mut fleet, node, ["1h", "2h", "3h"][random.usize(..3)]);
                    expected = entry.shown();
                }
                1 => {
                    entry.remove(&mut fleet, node);
                    expected = json!([]);
                }
                _ => disturb(&mut fleet, &mut random, &mut snapshot),
            }
        }
        assert_all_have(&mut fleet, &expected, seed);
    }
}

/// Nodes that have been through bans, releases and faults.
struct Run {
    fleet: Fleet,
    random: Rng,
    snapshot: Snapshot,
}

impl Run {
    fn new(seed: u64) -> Self {
        let fleet = Fleet::new(NODES as u8, POLICY);
        let mut run = Self {
            snapshot: fleet.store.snapshot(),
            random: Rng::with_seed(seed),
            fleet,
        };
        for _ in 0..60 {
            let node = run.random.usize(..NODES);
            match run.random.u8(..12) {
                0 => run.fleet.requests(node, 0, 5),
                1 => Entry::Hold.remove(&mut run.fleet, node),
                _ => run.disturb(1),
            }
        }
        run
    }

    fn disturb(&mut self, times: usize) {
        (0..times).for_each(|_| disturb(&mut self.fleet, &mut self.random, &mut self.snapshot));
    }
}

#[test]
fn nodes_agree_on_earned_bans_after_any_mix_of_faults() {
    for seed in 0..SEEDS {
        let mut fleet = Run::new(seed).fleet;
        fleet.calm_down();
        let first = fleet.entries().remove(0);
        assert_all_have(&mut fleet, &first, seed);
    }
}

#[test]
fn no_ban_from_before_a_release_survives_any_mix_of_faults() {
    for seed in 0..SEEDS {
        let mut run = Run::new(seed);
        (0..NODES).for_each(|node| run.fleet.requests(node, 0, 5));
        Entry::Hold.remove(&mut run.fleet, run.random.usize(..NODES));
        run.disturb(20);
        assert_all_have(&mut run.fleet, &json!([]), seed);
    }
}

#[test]
fn a_ban_from_after_all_had_heard_of_a_release_survives_any_mix_of_faults() {
    for seed in 0..SEEDS {
        let mut run = Run::new(seed);
        run.fleet.calm_down();
        run.fleet.requests(run.random.usize(..NODES), 0, 5);
        run.disturb(20);
        assert_all_have(&mut run.fleet, &json!([CLIENT]), seed);
    }
}

#[test]
fn a_ban_that_all_had_stays_released_after_any_mix_of_faults() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let mut fleet = Fleet::new(NODES as u8, POLICY);
        fleet.requests(0, 0, 5);
        fleet.calm_down();
        let mut snapshot = fleet.store.snapshot();
        for step in 0..30 {
            if step == 10 {
                Entry::Hold.remove(&mut fleet, random.usize(..NODES));
            }
            disturb(&mut fleet, &mut random, &mut snapshot);
        }
        assert_all_have(&mut fleet, &json!([]), seed);
    }
}
