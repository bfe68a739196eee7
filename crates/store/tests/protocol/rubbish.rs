//! Data in the store that no node would have written.

use serde_json::json;

use crate::fleet::Fleet;
use crate::order::{CLIENT, Entry, POLICY, assert_all_have};

const HEAD: &str = "tidegate:v1:{0}:head";
const FACTS: &str = "tidegate:v1:{0}:facts";
const ORDER: &str = "tidegate:v1:{0}:order";
const ENDS: &str = "tidegate:v1:{0}:ends";

/// Around the limits of dates, and of the numbers that the store's scripts can tell apart.
const NUMBERS: [&str; 5] = [
    "0",
    "3000000000000000",
    "4503599627370496",
    "9999999999999999",
    "-1",
];

/// After `spoil`, a ban, its release and an override still reach every node.
fn assert_harmless(case: impl std::fmt::Debug, spoil: impl FnOnce(&Fleet)) {
    let mut fleet = Fleet::new(2, POLICY);
    Entry::Override.set(&mut fleet, 0, "1h");
    fleet.calm_down();
    spoil(&fleet);
    fleet.requests(0, 0, 9);
    assert_all_have(&mut fleet, &json!([CLIENT, 2.0]), &case);
    Entry::Hold.remove(&mut fleet, 2);
    Entry::Override.remove(&mut fleet, 2);
    assert_all_have(&mut fleet, &json!([]), &case);
}

#[test]
fn no_number_in_the_head_stops_the_journal() {
    for field in ["journal", "last", "released", "ends", "since"] {
        for number in NUMBERS {
            assert_harmless((field, number), |fleet| {
                fleet.store.ask::<()>(&["HSET", HEAD, field, number]);
            });
        }
    }
}

#[test]
fn no_date_of_a_fact_stops_later_changes() {
    for date in NUMBERS {
        assert_harmless(date, |fleet| {
            let release = r#"{"release":[{"network":"192.0.2.0/24"},1]}"#;
            let fact = format!("1 9999999999999 {date} {date} {release}");
            fleet.store.ask::<()>(&["HSET", FACTS, "r:other", &fact]);
            fleet.store.ask::<()>(&["ZADD", ORDER, "1", "r:other"]);
        });
    }
}

#[test]
fn no_end_of_a_fact_spoils_a_release() {
    for end in NUMBERS.into_iter().chain(["inf", "0.5"]) {
        assert_harmless(end, |fleet| {
            fleet.store.ask::<()>(&["ZADD", ENDS, end, "other"]);
        });
    }
}

#[test]
fn a_page_of_positions_that_are_not_whole_is_passed() {
    assert_harmless((), |fleet| {
        let names = Vec::from_iter((0..600).map(|number| number.to_string()));
        let mut words = vec!["ZADD", ORDER];
        words.extend(names.iter().flat_map(|name| ["0.25", name]));
        fleet.store.ask::<()>(&words);
    });
}

#[test]
fn a_count_beyond_all_bounds_is_survived_and_can_be_released() {
    for window in ["1h", "1h fixed"] {
        let mut fleet = Fleet::new(2, &format!("window {window}; over 4 block for=1h"));
        fleet.requests(0, 0, 2);
        fleet.calm_down();
        let keys: Vec<String> = fleet.store.ask(&["KEYS", "*:count:*"]);
        // A header without writers, and then groups in which every bit is set.
        let value = [&[0xff_u8; 8][..], &[0; 6], &[0xff; 30]].concat();
        let mut set = redis::cmd("SET");
        (set.arg(&keys[0])
            .arg(value)
            .exec(&mut fleet.store.connect()))
        .unwrap();
        for node in [0, 1, 0, 1] {
            fleet.requests(node, 0, 1);
            fleet.calm_down();
        }
        Entry::Hold.remove(&mut fleet, 0);
        assert_all_have(&mut fleet, &json!([]), window);
        assert_eq!(fleet.request(1, 0).count, 1, "{window}");
    }
}

#[test]
fn a_release_takes_the_place_of_one_whose_dates_make_no_sense() {
    for dates in [
        "9999999999999999 1",
        "3000000000000000 3000000000000000",
        "4000000000000000 4000000000000000",
    ] {
        let mut fleet = Fleet::new(2, POLICY);
        fleet.requests(0, 0, 5);
        fleet.calm_down();
        let rubbish = format!("1 9999999999999 {dates} rubbish");
        (fleet.store).ask::<()>(&["HSET", FACTS, "r:10.0.0.0/32", &rubbish]);
        fleet.api(1, "DELETE", "v1/holds", "ip=10.0.0.0");
        fleet.calm_down();
        assert_eq!(fleet.holds(0), 0, "{dates}");
        fleet.requests(0, 0, 5);
        fleet.calm_down();
        assert_eq!(fleet.holds(1), 1, "{dates}");
    }
}
