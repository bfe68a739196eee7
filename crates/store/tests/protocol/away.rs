//! What a node brings along when it comes back.

use serde_json::json;
use tidegate_engine::time::{DAY, MINUTE, SECOND};

use crate::fleet::Fleet;
use crate::network::Mishap;
use crate::order::{CLIENT, ENTRIES, Entry, POLICY, assert_all_have, catch_up, cut_off};

#[test]
fn an_undelivered_ban_does_not_outrank_a_release_that_the_store_has_lost() {
    for (rolls_back, restarts) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut fleet = Fleet::new(2, POLICY);
        let snapshot = fleet.store.snapshot();
        cut_off(&mut fleet, 1);
        fleet.requests(1, 0, 5);
        Entry::Hold.remove(&mut fleet, 0);
        catch_up(&mut fleet, 0);
        match rolls_back {
            true => fleet.store.roll_back(&snapshot),
            false => fleet.store.empty(),
        }
        if restarts {
            fleet.restart(1);
        }
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &json!([]), (rolls_back, restarts));
    }
}

#[test]
fn a_release_outlasts_a_long_ban_that_only_an_absent_node_knew_of() {
    let mut fleet = Fleet::new(2, "window 1h; over 4 block for=7d");
    cut_off(&mut fleet, 1);
    fleet.requests(1, 0, 5);
    Entry::Hold.remove(&mut fleet, 0);
    catch_up(&mut fleet, 0);
    fleet.wait(6 * DAY);
    // Any write clears the journal of what has run out.
    fleet.api(0, "DELETE", "v1/holds", "ip=192.0.2.1");
    catch_up(&mut fleet, 0);
    assert_all_have(&mut fleet, &json!([]), ());
}

#[test]
fn a_lost_release_cancels_an_undelivered_ban_that_followed_an_earlier_release() {
    for is_delivered in [false, true] {
        let mut fleet = Fleet::new(2, POLICY);
        Entry::Hold.remove(&mut fleet, 1);
        if is_delivered {
            fleet.round(1);
        }
        fleet.requests(1, 0, 5);
        Entry::Hold.remove(&mut fleet, 0);
        catch_up(&mut fleet, 0);
        fleet.store.empty();
        catch_up(&mut fleet, 1);
        assert_all_have(&mut fleet, &json!([]), is_delivered);
    }
}

#[test]
fn a_ban_that_follows_a_release_in_the_same_outage_stands() {
    for loses in [false, true] {
        let mut fleet = Fleet::new(2, POLICY);
        cut_off(&mut fleet, 1);
        Entry::Hold.remove(&mut fleet, 1);
        fleet.requests(1, 0, 5);
        if loses {
            fleet.store.empty();
        }
        assert_all_have(&mut fleet, &json!([CLIENT]), loses);
    }
}

#[test]
fn a_ban_from_the_end_of_a_long_outage_is_not_forgiven_on_arrival() {
    let mut fleet = Fleet::new(2, &format!("{POLICY}; forgive 1m"));
    cut_off(&mut fleet, 1);
    fleet.wait(10 * MINUTE);
    fleet.requests(1, 0, 5);
    assert_all_have(&mut fleet, &json!([CLIENT]), ());
}

#[test]
fn the_count_behind_a_released_ban_does_not_come_back_from_the_store() {
    for shared in ["on", "exact"] {
        let mut fleet = Fleet::new(2, &format!("shared {shared}; {POLICY}"));
        fleet.requests(1, 0, 4);
        fleet.calm_down();
        cut_off(&mut fleet, 1);
        fleet.requests(1, 0, 1);
        Entry::Hold.remove(&mut fleet, 0);
        catch_up(&mut fleet, 0);
        fleet.wait(5 * MINUTE);
        catch_up(&mut fleet, 1);
        fleet.requests(1, 0, 1);
        fleet.calm_down();
        assert_eq!(fleet.count(1, 0), 1, "{shared}");
    }
}

#[test]
fn a_rollback_is_noticed_on_the_same_connection_after_another_node_has_written() {
    let mut fleet = Fleet::new(2, POLICY);
    fleet.requests(0, 0, 5);
    fleet.calm_down();
    let snapshot = fleet.store.snapshot();
    Entry::Hold.remove(&mut fleet, 0);
    catch_up(&mut fleet, 0);
    fleet.store.roll_back(&snapshot);
    Entry::Override.set(&mut fleet, 1, "1h");
    catch_up(&mut fleet, 1);
    assert_all_have(&mut fleet, &json!([2.0]), ());
}

#[test]
fn an_entry_that_runs_out_undelivered_still_replaces_an_earlier_one() {
    for entry in ENTRIES {
        let mut fleet = Fleet::new(2, POLICY);
        entry.set(&mut fleet, 0, "1h");
        catch_up(&mut fleet, 0);
        entry.set(&mut fleet, 1, "1m");
        cut_off(&mut fleet, 1);
        fleet.wait(2 * MINUTE);
        fleet.restart(1);
        assert_all_have(&mut fleet, &json!([]), entry);
    }
}

#[test]
fn a_state_file_without_heard_and_a_journal_without_readers_are_read_whole() {
    let mut fleet = Fleet::new(2, POLICY);
    fleet.requests(0, 0, 5);
    fleet.calm_down();
    Entry::Override.set(&mut fleet, 1, "1h");
    fleet.calm_down();
    Entry::Hold.remove(&mut fleet, 0);
    fleet.restart_with(0, |state| {
        state["store"]
            .as_object_mut()
            .unwrap()
            .remove("heard")
            .unwrap();
    });
    assert!(fleet.store.ask::<bool>(&["DEL", "tidegate:v1:{0}:readers"]));
    assert_all_have(&mut fleet, &json!([2.0]), ());
}

#[test]
fn a_fleet_that_has_lost_nothing_keeps_its_journal() {
    let mut fleet = Fleet::new(3, POLICY);
    let identity = |fleet: &Fleet| -> u64 {
        fleet
            .store
            .ask(&["HGET", "tidegate:v1:{0}:head", "journal"])
    };
    let before = identity(&fleet);
    for (client, mishap) in (0..).zip(Mishap::ALL) {
        for node in 0..3 {
            fleet.wait(SECOND);
            fleet.requests(node, client * 3 + node as u32, 5);
            fleet.round_with(node, vec![Some(mishap)]);
        }
        fleet.calm_down();
    }
    assert_eq!((identity(&fleet), fleet.holds(0)), (before, 15));
}

/// Two nodes with an override that has no end.
fn overridden() -> Fleet {
    let mut fleet = Fleet::new(2, POLICY);
    fleet.send(0, "PUT", "v1/policies/p", &json!({"scale": 2}));
    fleet.calm_down();
    fleet
}

#[test]
fn an_override_without_an_end_outlasts_a_restart_after_a_month() {
    let mut fleet = overridden();
    fleet.wait(31 * DAY);
    fleet.restart(0);
    catch_up(&mut fleet, 0);
    assert_all_have(&mut fleet, &json!([2.0]), ());
}

#[test]
fn an_override_without_an_end_reaches_a_node_that_joins_after_a_month() {
    let mut fleet = overridden();
    for _ in 0..40 {
        fleet.wait(DAY);
        fleet.round(0);
    }
    // Any write clears the journal of what has run out.
    fleet.api(0, "DELETE", "v1/holds", "ip=192.0.2.1");
    fleet.wait(SECOND);
    assert_all_have(&mut fleet, &json!([2.0]), ());
}
