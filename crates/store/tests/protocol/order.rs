//! What was done later stands, in whatever order nodes deliver it and whatever the store loses.

use serde_json::{Value, json};
use tidegate_engine::time::{HOUR, MINUTE, SECOND};

use crate::fleet::Fleet;
use crate::network::Mishap;

pub const POLICY: &str = "window 1h; over 4 block for=1h";
pub const CLIENT: &str = "10.0.0.0";

/// What an operator can set.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Hold,
    Range,
    Override,
}

pub const ENTRIES: [Entry; 3] = [Entry::Hold, Entry::Range, Entry::Override];

impl Entry {
    pub fn set(self, fleet: &mut Fleet, node: usize, length: &str) {
        fleet.wait(SECOND);
        let (method, path, mut body) = match self {
            Self::Hold => ("POST", "v1/holds", json!({"policy": "p", "key": CLIENT})),
            Self::Range => ("POST", "v1/holds", json!({"ip": CLIENT})),
            Self::Override => ("PUT", "v1/policies/p", json!({"scale": 2})),
        };
        body["for"] = length.into();
        fleet.send(node, method, path, &body);
        fleet.wait(SECOND);
    }

    pub fn remove(self, fleet: &mut Fleet, node: usize) {
        fleet.wait(SECOND);
        match self {
            Self::Override => fleet.api(node, "DELETE", "v1/policies/p", ""),
            _ => fleet.api(node, "DELETE", "v1/holds", "ip=10.0.0.0"),
        };
        fleet.wait(SECOND);
    }

    pub fn shown(self) -> Value {
        match self {
            Self::Override => json!([2.0]),
            _ => json!([CLIENT]),
        }
    }

    /// Two nodes that have it for an hour.
    pub fn on_two_nodes(self) -> Fleet {
        let mut fleet = Fleet::new(2, POLICY);
        self.set(&mut fleet, 0, "1h");
        fleet.calm_down();
        assert_eq!(fleet.entries(), [self.shown(), self.shown()]);
        fleet
    }
}

pub fn cut_off(fleet: &mut Fleet, node: usize) {
    fleet.round_with(node, vec![Some(Mishap::LostCall)]);
}

pub fn catch_up(fleet: &mut Fleet, node: usize) {
    fleet.wait(SECOND);
    (0..3).for_each(|_| fleet.round(node));
}

/// Once all has been said, every node has these entries, and so does one that starts then.
#[track_caller]
pub fn assert_all_have(fleet: &mut Fleet, expected: &Value, case: impl std::fmt::Debug) {
    fleet.calm_down();
    fleet.add();
    fleet.calm_down();
    let all = fleet.entries();
    assert!(all.iter().all(|it| it == expected), "{case:?}: {all:?}");
}

#[test]
fn a_removal_during_an_outage_beats_what_another_node_offers_again() {
    for entry in ENTRIES {
        let mut fleet = entry.on_two_nodes();
        (0..2).for_each(|node| cut_off(&mut fleet, node));
        entry.remove(&mut fleet, 0);
        fleet.store.empty();
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &json!([]), entry);
    }
}

#[test]
fn a_replacement_during_an_outage_beats_what_another_node_offers_again() {
    for entry in ENTRIES {
        let mut fleet = entry.on_two_nodes();
        (0..2).for_each(|node| cut_off(&mut fleet, node));
        entry.set(&mut fleet, 0, "3h");
        fleet.store.empty();
        catch_up(&mut fleet, 1);
        fleet.calm_down();
        fleet.wait(2 * HOUR);
        assert_all_have(&mut fleet, &entry.shown(), entry);
    }
}

#[test]
fn a_removal_that_the_store_has_lost_reaches_a_node_that_was_away() {
    for entry in ENTRIES {
        let mut fleet = entry.on_two_nodes();
        cut_off(&mut fleet, 1);
        entry.remove(&mut fleet, 0);
        catch_up(&mut fleet, 0);
        fleet.store.empty();
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &json!([]), entry);
    }
}

#[test]
fn an_undelivered_change_outlasts_a_restart() {
    for entry in ENTRIES {
        let mut fleet = entry.on_two_nodes();
        entry.remove(&mut fleet, 0);
        fleet.restart(0);
        assert_all_have(&mut fleet, &json!([]), entry);

        let mut fleet = entry.on_two_nodes();
        entry.set(&mut fleet, 0, "3h");
        fleet.restart(0);
        fleet.calm_down();
        fleet.wait(2 * HOUR);
        assert_all_have(&mut fleet, &entry.shown(), entry);
    }
}

#[test]
fn an_entry_does_not_return_when_its_shorter_replacement_has_run_out() {
    for (entry, loses) in ENTRIES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut fleet = entry.on_two_nodes();
        cut_off(&mut fleet, 1);
        entry.set(&mut fleet, 0, "1m");
        catch_up(&mut fleet, 0);
        fleet.wait(2 * MINUTE);
        if loses {
            fleet.store.empty();
        }
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &json!([]), (entry, loses));
    }
}

#[test]
fn an_undelivered_entry_gives_way_to_a_later_one_that_has_run_out() {
    for entry in ENTRIES {
        let mut fleet = Fleet::new(2, POLICY);
        cut_off(&mut fleet, 1);
        entry.set(&mut fleet, 1, "1h");
        entry.set(&mut fleet, 0, "1m");
        catch_up(&mut fleet, 0);
        fleet.wait(2 * MINUTE);
        assert_all_have(&mut fleet, &json!([]), entry);
    }
}

#[test]
fn a_late_removal_spares_what_was_set_after_it() {
    for entry in ENTRIES {
        let mut fleet = entry.on_two_nodes();
        cut_off(&mut fleet, 0);
        entry.remove(&mut fleet, 0);
        entry.set(&mut fleet, 1, "2h");
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &entry.shown(), entry);
    }
}

/// Two nodes. The first has a hundred bans to tell, in a zone that takes several slices to read.
fn crowded() -> Fleet {
    let mut fleet = Fleet::new(2, POLICY);
    (1000..30_000).for_each(|client| fleet.requests(0, client, 1));
    fleet.calm_down();
    (0..100).for_each(|client| fleet.requests(0, client, 5));
    fleet
}

#[test]
fn a_round_in_the_middle_of_a_release_leaves_no_ban() {
    let mut fleet = crowded();
    let answer = fleet.release_around_a_round(0, "ip=10.0.0.0/24");
    assert_eq!(answer["released"], 100);
    assert_all_have(&mut fleet, &json!([]), ());
}

#[test]
fn a_release_whose_caller_leaves_is_finished() {
    for restarts in [false, true] {
        let mut fleet = crowded();
        fleet.abandon_release(0, "ip=10.0.0.0/24");
        if restarts {
            fleet.restart(0);
        }
        assert_all_have(&mut fleet, &json!([]), restarts);
    }
}

#[test]
fn a_store_that_rolls_back_brings_back_neither_a_ban_nor_its_count() {
    for shared in ["on", "exact"] {
        let mut fleet = Fleet::new(2, &format!("shared {shared}; {POLICY}"));
        fleet.requests(0, 0, 5);
        fleet.calm_down();
        let snapshot = fleet.store.snapshot();
        Entry::Hold.remove(&mut fleet, 1);
        fleet.calm_down();
        fleet.store.roll_back(&snapshot);
        fleet.wait(2 * MINUTE);
        assert_all_have(&mut fleet, &json!([]), shared);
        fleet.requests(0, 0, 1);
        fleet.calm_down();
        assert_eq!(fleet.count(0, 0), 1, "{shared}");
    }
}

#[test]
fn a_store_that_rolls_back_gets_the_holds_that_it_has_lost() {
    let mut fleet = Fleet::new(2, POLICY);
    let snapshot = fleet.store.snapshot();
    fleet.requests(0, 0, 5);
    fleet.calm_down();
    fleet.store.roll_back(&snapshot);
    assert_all_have(&mut fleet, &json!([CLIENT]), ());
}

#[test]
fn a_new_connection_makes_up_for_a_rollback_that_later_writes_have_hidden() {
    let mut fleet = Fleet::new(2, POLICY);
    let snapshot = fleet.store.snapshot();
    fleet.requests(0, 0, 5);
    catch_up(&mut fleet, 0);
    fleet.store.roll_back(&snapshot);
    fleet.break_link(0);
    Entry::Override.set(&mut fleet, 1, "1h");
    catch_up(&mut fleet, 1);
    assert_all_have(&mut fleet, &json!([CLIENT, 2.0]), ());
}

#[test]
fn a_journal_that_has_lost_a_key_is_filled_again() {
    for names in [&["facts"][..], &["order"], &["facts", "order", "ends"]] {
        let mut fleet = Fleet::new(1, POLICY);
        fleet.requests(0, 0, 5);
        fleet.calm_down();
        for name in names {
            (fleet.store).ask::<()>(&["DEL", &format!("tidegate:v1:{{0}}:{name}")]);
        }
        assert_all_have(&mut fleet, &json!([CLIENT]), names);
    }
}

#[test]
fn a_release_is_not_carried_out_again_after_a_restart_or_a_loss() {
    for (shared, loses) in [("on", false), ("off", false), ("on", true), ("off", true)] {
        let mut fleet = Fleet::new(2, &format!("shared {shared}; {POLICY}"));
        fleet.wait(SECOND);
        fleet.api(1, "DELETE", "v1/holds", "ip=10.0.0.0/8");
        fleet.calm_down();
        fleet.wait(SECOND);
        fleet.requests(0, 0, 5);
        fleet.restart(0);
        if loses {
            fleet.store.empty();
            catch_up(&mut fleet, 1);
        }
        fleet.calm_down();
        assert_eq!(fleet.holds(0), 1, "{shared} {loses}");
    }
}

#[test]
fn a_release_from_before_a_node_started_spares_its_bans() {
    let mut fleet = Fleet::new(1, POLICY);
    fleet.api(0, "DELETE", "v1/holds", "ip=10.0.0.0/8");
    fleet.calm_down();
    fleet.wait(SECOND);
    let late = fleet.add();
    cut_off(&mut fleet, late);
    fleet.requests(late, 0, 5);
    assert_all_have(&mut fleet, &json!([CLIENT]), ());
}

#[test]
fn a_ban_on_a_count_that_was_released_elsewhere_is_lifted() {
    let mut fleet = Fleet::new(2, POLICY);
    fleet.requests(1, 0, 4);
    fleet.calm_down();
    cut_off(&mut fleet, 1);
    Entry::Hold.remove(&mut fleet, 0);
    catch_up(&mut fleet, 0);
    fleet.requests(1, 0, 1);
    assert_eq!(fleet.holds(1), 1);
    assert_all_have(&mut fleet, &json!([]), ());
}
