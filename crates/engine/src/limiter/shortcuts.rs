//! The two things that nearly every request comes to, decided without the ladder's machinery: its
//! keys are below all their steps, or its key is refused and has been before.
//!
//! They are for plain policies that the request matches. Each either does all that the ladder would
//! have done, or changes nothing that matters and leaves the request to the ladder.

use std::cell::Cell;

use super::{Limiter, Spot};
use crate::ladder::{self, History};
use crate::policy::Policy;
use crate::roster::Roster;
use crate::scale::Scale;
use crate::table::{CellId, Effect, Host, Shard, Zone, expect_again};
use crate::time::{Millis, Now};
use crate::verdict::{Standing, Verdict};

/// The most policies that one request passes this way.
const MOST_AT_ONCE: usize = 16;

impl<H: Host> Limiter<H> {
    /// For one policy. Returns whether it acts, or `None` if the request needs the ladder.
    #[inline(always)]
    pub(super) fn shortcut(
        &self,
        roster: &Roster,
        policy: &Policy,
        spot: &Spot,
        now: Now,
        verdict: &Cell<Verdict>,
    ) -> Option<bool> {
        self.zone.with_shard(
            self.zone.shard_of(spot.key),
            &self.host,
            #[inline(always)]
            |shard| {
                let Some(id) = look_up(policy, shard, spot, now) else {
                    return pass_new(roster, policy, shard, *spot, now, verdict);
                };
                if let Some(before) = quiet_count(policy, shard, Some(id)) {
                    verdict.set(standing(spot, before, policy.lowest).into());
                    shard.make_room(Some(id), now.monotonic, roster);
                    count(policy, shard, spot, Some(id), now);
                    expect_again(shard, id);
                    return Some(false);
                }
                let top = policy.steps.len() - 1;
                let refusal = Standing {
                    step: Some(top as u8),
                    until: Some(refused_until(roster, policy, shard, id, now.monotonic)?),
                    ..standing(spot, shard.record(id).count, policy.steps[top].threshold)
                };
                verdict.set(refusal.into());
                expect_again(shard, id);
                Some(true)
            },
        )?
    }

    /// For several policies. It waits for no lock, and so needs no order among them. `false` leaves
    /// the request to the ladder.
    #[inline(always)]
    pub(super) fn pass_all(
        &self,
        roster: &Roster,
        spots: &[Spot],
        now: Now,
        verdict: &Cell<Verdict>,
    ) -> bool {
        let mut passage = Passage {
            zone: &self.zone,
            roster,
            now,
            least_room: u32::MAX,
            verdict,
        };
        spots.len() <= MOST_AT_ONCE && passage.pass(spots)
    }
}

/// A request on its way past several policies.
struct Passage<'a> {
    zone: &'a Zone,
    roster: &'a Roster,
    now: Now,
    /// Under the limit that the verdict describes so far.
    least_room: u32,
    verdict: &'a Cell<Verdict>,
}

impl Passage<'_> {
    /// Looks at the first key, and counts it once all the others have passed under their own locks.
    fn pass(&mut self, spots: &[Spot]) -> bool {
        let Some((spot, others)) = spots.split_first() else {
            return true;
        };
        let policy = self.roster.policy(spot.policy);
        let passed = self.zone.try_with_shard(
            self.zone.shard_of(spot.key),
            #[inline(always)]
            |shard| {
                let found = look_up(policy, shard, spot, self.now);
                let before = quiet_count(policy, shard, found)?;
                if policy.lowest - before < self.least_room {
                    self.least_room = policy.lowest - before;
                    (self.verdict).set(standing(spot, before, policy.lowest).into());
                }
                (others.is_empty() || self.pass(others)).then(|| {
                    shard.make_room(found, self.now.monotonic, self.roster);
                    count(policy, shard, spot, found, self.now);
                })
            },
        );
        passed.flatten().is_some()
    }
}

/// Counts a key's first request, unless a step is at zero.
#[inline(never)]
fn pass_new(
    roster: &Roster,
    policy: &Policy,
    shard: &mut Shard,
    spot: Spot,
    now: Now,
    verdict: &Cell<Verdict>,
) -> Option<bool> {
    let before = quiet_count(policy, shard, None)?;
    verdict.set(standing(&spot, before, policy.lowest).into());
    shard.make_room(None, now.monotonic, roster);
    count(policy, shard, &spot, None, now);
    Some(false)
}

/// The end of the refusal, if the top step refuses the key and nothing about that is new.
#[inline(never)]
fn refused_until(
    roster: &Roster,
    policy: &Policy,
    shard: &mut Shard,
    id: CellId,
    now: Millis,
) -> Option<Millis> {
    let top = policy.steps.last()?;
    let record = *shard.record(id);
    let is_over = record.count >= top.threshold;
    let is_known =
        usize::from(record.reported()) == policy.steps.len() && !lacks_label(policy, shard, id);
    if !is_known || !top.action.refuses() || policy.tally.attempts {
        return None;
    }
    let mut until = now;
    if shard.is_held(id) {
        let hold = shard.holds(id)[policy.steps.len() - 1];
        let lower_fires = !is_over && record.count >= policy.lowest;
        if !hold.has(Effect::Refuses) || lower_fires || shard.manual_hold(id).is_some() {
            return None;
        }
        until = hold.end();
    } else if !is_over || top.hold.is_some() || top.threshold == 0 {
        return None;
    }
    if is_over && top.threshold > 0 && (policy.window.fixed || record.expires > until) {
        until = until.max(ladder::falls_below(policy, shard, id, top.threshold));
    }
    History::note_refusal(roster, policy, shard, id, now);
    Some(until)
}

/// The key's record, brought up to `now`.
#[inline(always)]
fn look_up(policy: &Policy, shard: &mut Shard, spot: &Spot, now: Now) -> Option<CellId> {
    let id = shard.find(spot.key)?;
    ladder::settle(policy, shard, id, now);
    Some(id)
}

/// The key's count, if the request has nothing to do but add to it.
#[inline(always)]
fn quiet_count(policy: &Policy, shard: &Shard, found: Option<CellId>) -> Option<u32> {
    let count = match found {
        None => 0,
        Some(id) if shard.record(id).is_on_ladder() || lacks_label(policy, shard, id) => {
            return None;
        }
        Some(id) => shard.record(id).count,
    };
    (count < policy.lowest).then_some(count)
}

#[inline(always)]
fn lacks_label(policy: &Policy, shard: &Shard, id: CellId) -> bool {
    policy.key.needs_label() && !shard.is_labelled(id)
}

#[inline(always)]
fn count(policy: &Policy, shard: &mut Shard, spot: &Spot, found: Option<CellId>, now: Now) {
    let id = match found {
        Some(id) => id,
        None => ladder::insert(policy, shard, spot.key, now),
    };
    ladder::add(policy, Scale::ONE, shard, id, 1, now.monotonic);
    if policy.share.is_on() {
        shard.owe(id, 1, policy.share.close);
    }
}

#[inline(always)]
fn standing(spot: &Spot, before: u32, limit: u32) -> Standing {
    Standing {
        policy: spot.policy,
        key: spot.key.into(),
        count: u64::from(before) + 1,
        limit: limit.into(),
        step: None,
        until: None,
    }
}
