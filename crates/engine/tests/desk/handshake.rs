//! Which callers are refused at the ClientHello.

use tidegate_engine::time::{HOUR, MINUTE, SECOND};
use tidegate_engine::{Caller, Event};

use crate::common::harness::Gate;
use crate::common::operator::served;
use crate::common::request::get;

const CLIENT: &str = "192.0.2.1";

impl Gate {
    fn refuses(&mut self, address: &str) -> bool {
        let caller = Caller {
            address: address.parse().unwrap(),
            fingerprints: None,
        };
        let log = |event: Event<'_>| self.log.push(event.to_string());
        self.limiter
            .refuses_handshake(&self.roster, &self.attached, caller, self.now, log)
            .unwrap()
    }
}

/// A gate that has had three requests from the client, under a policy with these lines.
fn after_three(lines: &str) -> Gate {
    let mut gate = served(&format!("p {{ scope all; {lines} }}"));
    gate.burst(3, &get("/"));
    gate
}

#[test]
fn a_drop_hold_refuses_its_key_until_it_ends() {
    let mut gate = after_three("over 2 drop for=1h;");
    assert!(gate.refuses(CLIENT) && gate.refuses("::ffff:192.0.2.1"));
    assert!(!gate.refuses("192.0.2.2"));
    gate.wait(HOUR - 1);
    assert!(gate.refuses(CLIENT));
    gate.wait(1);
    assert!(!gate.refuses(CLIENT));
}

#[test]
fn nothing_else_refuses() {
    for lines in [
        "over 3 drop for=1h;",
        "over 2 drop;",
        "over 2 block for=1h;",
        "count attempts; over 2 block for=1h; over 3 drop for=1h;",
        "mode dry_run; over 2 drop for=1h;",
    ] {
        assert!(!after_three(lines).refuses(CLIENT), "{lines}");
    }
}

#[test]
fn a_handshake_is_not_counted() {
    let mut gate = served("p { scope all; count attempts; over 2 drop for=1h; }");
    assert!((0..10).all(|_| !gate.refuses(CLIENT)));
    assert_eq!(gate.usage().keys, 0);
    assert_eq!(gate.burst(3, &get("/")), "2 pass, 1 drop");
}

#[test]
fn a_prefix_and_the_active_hours_apply() {
    let mut gate =
        after_three("key ip ipv4_prefix=24; active 16:00-16:29 tz=UTC; over 2 drop for=1h;");
    assert!(gate.refuses("192.0.2.200") && !gate.refuses("192.0.3.1"));
    gate.wait(30 * MINUTE);
    assert!(!gate.refuses(CLIENT));
}

#[test]
fn an_override_suspends_the_refusal_and_a_rehearsed_hold_never_refuses() {
    for mode in ["off", "dry_run"] {
        let mut gate = after_three("over 2 drop for=1h;");
        gate.ask(&format!(
            r#"PUT v1/policies/p {{"mode":"{mode}","for":"1m"}}"#
        ));
        assert!(!gate.refuses(CLIENT), "{mode}");
        gate.wait(MINUTE);
        assert!(gate.refuses(CLIENT), "{mode}");
    }
    let mut gate = after_three("mode dry_run; over 2 drop for=1h;");
    gate.ask(r#"PUT v1/policies/p {"mode":"enforce"}"#);
    assert!(!gate.refuses(CLIENT));
}

#[test]
fn a_manual_drop_refuses_and_an_allowed_range_wins() {
    for ladder in ["over 9 block;", "over 9 drop for=1m;"] {
        let mut gate = after_three(ladder);
        gate.hold(CLIENT, "block", "1h");
        gate.range("192.0.2.0/25", "block", "1h");
        assert!(!gate.refuses(CLIENT));
        gate.hold(CLIENT, "drop", "1h");
        assert!(gate.refuses(CLIENT));
        gate.range("192.0.2.0/24", "allow", "1m");
        assert!(!gate.refuses(CLIENT));
        gate.wait(MINUTE);
        assert!(gate.refuses(CLIENT));
        gate.ask(&format!("DELETE v1/holds?policy=p&key={CLIENT}"));
        assert!(!gate.refuses(CLIENT));
    }
}

#[test]
fn a_quiet_client_is_forgiven_and_one_that_keeps_knocking_is_not() {
    for (knocks, forgiven) in [(0, true), (5, true), (6, false)] {
        let mut gate = after_three("over 1 observe; over 2 drop for=1h; forgive 5m below=5;");
        gate.wait(SECOND);
        assert!((0..knocks).all(|_| gate.refuses(CLIENT)));
        gate.wait(5 * MINUTE - SECOND);
        gate.log.clear();
        assert_eq!(gate.refuses(CLIENT), !forgiven, "{knocks}");
        assert_eq!(gate.log.len(), usize::from(forgiven), "{knocks}");
    }
}
