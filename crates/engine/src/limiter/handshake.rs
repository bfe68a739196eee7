//! Refusing a TLS connection at its ClientHello, before there is a request.

use std::net::IpAddr;

use super::{Limiter, Order, Stuck};
use crate::fingerprint::Fingerprints;
use crate::ladder::Climb;
use crate::policy::{Action, Mode, Policy};
use crate::request::Request;
use crate::roster::{PolicyIndex, Roster};

use crate::listener::Listener;
use crate::table::{CellId, Hold, Host, Shard};
use crate::time::Now;

/// All that is known of a client when its hello arrives.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// The socket's peer.
    pub address: IpAddr,
    /// Those of its hello, if that was well-formed.
    pub fingerprints: Option<&'a Fingerprints>,
}

impl<H: Host> Limiter<H> {
    /// Whether one of `policies` has the caller in a `drop` hold. Nothing is counted, but for
    /// `forgive` a refusal is an attempt.
    pub fn refuses_handshake(
        &self,
        roster: &Roster,
        policies: &[PolicyIndex],
        caller: Caller<'_>,
        now: Now,
        mut listener: impl Listener,
    ) -> Result<bool, Stuck> {
        let ruling =
            (self.has_ranges()).then(|| self.ruling(roster, caller.address, now.monotonic));
        if ruling.flatten().is_some_and(|it| it.order == Order::Allow) {
            return Ok(false);
        }
        self.tune(roster, now.monotonic);
        let mut refused = false;
        for &index in policies {
            let Some(mut climb) = self.approach(roster, index, caller, now) else {
                continue;
            };
            refused |= self.with_shard(climb.key, |shard| knock(roster, &mut climb, shard, now))?;
            if climb.sequel.is_some() {
                self.follow_up(roster, &mut climb, &mut None, &caller, now, &mut listener);
            }
        }
        Ok(refused)
    }

    /// `None` if the policy does not act now.
    fn approach(
        &self,
        roster: &Roster,
        index: PolicyIndex,
        caller: Caller<'_>,
        now: Now,
    ) -> Option<Climb> {
        let entry = roster.entry(index);
        let policy = &entry.policy;
        if entry.tuning.get().mode != Mode::Enforce || !policy.is_active(now.wall) {
            return None;
        }
        let key = roster.key_of(&policy.key, &entry.filing, &caller)?;
        let mut climb = Climb::onlooker(roster, index, key);
        climb.scale = self.scale(roster, index, &caller, now);
        Some(climb)
    }
}

/// Brings the key's holds up to date, and tells whether one of them drops.
fn knock(roster: &Roster, climb: &mut Climb, shard: &mut Shard, now: Now) -> bool {
    let Some(id) = shard.find(climb.key).filter(|&id| shard.is_held(id)) else {
        return false;
    };
    climb.assess(roster, shard, now);
    let refused = is_dropped(roster.policy(climb.policy), shard, id);
    if refused {
        // Or a client that hammers would look quiet, since none of its requests arrive.
        let mut attempt = *climb;
        attempt.matched = true;
        attempt.forgive(roster, shard, id, now.monotonic);
    }
    refused
}

fn is_dropped(policy: &Policy, shard: &Shard, id: CellId) -> bool {
    let own = (0..).zip(shard.holds(id));
    let running = own.filter_map(|(step, hold)| hold.is_running().then_some(step));
    (running.chain(shard.manual_hold(id).map(Hold::order)))
        .filter_map(|step| policy.step(step))
        .any(|step| matches!(step.action, Action::Drop))
}

impl Request for Caller<'_> {
    fn ip(&self) -> Option<IpAddr> {
        Some(self.address)
    }

    fn fingerprints(&self) -> Option<&Fingerprints> {
        self.fingerprints
    }

    fn path(&self) -> &[u8] {
        &[]
    }

    fn method(&self) -> &[u8] {
        &[]
    }
}
