//! The whole way, for any policies and any state of their keys, and which of them decides.

use std::cell::Cell;
use std::cmp::Reverse;

use super::{Limiter, Spot, Stuck};
use crate::ladder::Climb;
use crate::listener::Listener;
use crate::policy::Mode;
use crate::request::Request;
use crate::roster::{PolicyIndex, Roster};
use crate::scale::{Factor, Scale};
use crate::table::{Host, Locked};
use crate::time::Now;
use crate::verdict::{Rehearsal, Verdict};

impl<H: Host> Limiter<H> {
    /// Locks, decides, counts, unlocks and reports. Returns whether a policy acts.
    #[inline(never)]
    pub(super) fn climb(
        &self,
        roster: &Roster,
        spots: &[Spot],
        request: &impl Request,
        now: Now,
        mut listener: impl Listener,
        verdict: &Cell<Verdict>,
    ) -> Result<bool, Stuck> {
        let (climbs, shards) = &mut *self.climbs.borrow_mut();
        climbs.clear();
        shards.clear();
        for spot in spots {
            shards.push(self.zone.shard_of(spot.key));
            climbs.push(self.begin(roster, spot, request, now));
        }
        shards.sort_unstable();
        shards.dedup();
        let locked = self.zone.lock(shards, &self.host).ok_or(Stuck)?;
        let winners = decide(roster, climbs, locked, now);
        let mut strikes_before = None;
        for climb in climbs.iter_mut() {
            if climb.sequel.is_some() {
                self.follow_up(
                    roster,
                    climb,
                    &mut strikes_before,
                    request,
                    now,
                    &mut listener,
                );
            }
            if climb.matched || climb.level > 0 {
                let step = (climb.level.checked_sub(1))
                    .and_then(|step| roster.policy(climb.policy).step(step));
                listener.seen(climb.policy, step.map(|step| &step.action), climb.dry_run);
            }
            if climb.matched {
                self.attend(roster, climb, now.monotonic);
            }
        }
        verdict.set(winners.verdict(roster, climbs));
        Ok(verdict.get().action(roster).is_some())
    }

    /// Puts a request at the foot of its policy's ladder.
    pub(crate) fn begin(
        &self,
        roster: &Roster,
        spot: &Spot,
        request: &impl Request,
        now: Now,
    ) -> Climb {
        let entry = roster.entry(spot.policy);
        let tuning = entry.tuning.get();
        let mut climb = Climb::of_request(spot.policy, spot.key, spot.matched, spot.passed);
        if !tuning.plain {
            climb.dry_run = tuning.mode == Mode::DryRun;
            climb.scale = self.scale(roster, spot.policy, request, now);
            if entry.policy.is_exact() {
                climb.told = request.told(spot.policy);
            }
        }
        climb
    }

    /// What a policy's `scale` lines, its override and `adaptive` make of its thresholds.
    pub(super) fn scale(
        &self,
        roster: &Roster,
        index: PolicyIndex,
        request: &impl Request,
        now: Now,
    ) -> Scale {
        let entry = roster.entry(index);
        let written = Factor::in_force(&entry.policy.scales, now.wall).read(request);
        let overridden = written.times(entry.tuning.get().scale);
        overridden.times(self.adapted(roster, index, now.monotonic))
    }
}

/// A policy's bid to decide the request. The greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bid {
    banned: bool,
    priority: i32,
    severity: u8,
    position: Reverse<usize>,
    refuses: bool,
}

/// The best bids of the enforced policies, and of the dry runs.
struct Winners {
    real: Option<Bid>,
    dry: Option<Bid>,
}

#[inline(always)]
fn bid(roster: &Roster, climb: &Climb, position: usize) -> Option<Bid> {
    let policy = roster.policy(climb.policy);
    let step = policy.step(climb.level.checked_sub(1)?)?;
    Some(Bid {
        banned: climb.banned,
        priority: policy.priority,
        severity: step.action.severity(),
        position: Reverse(position),
        refuses: step.action.refuses(),
    })
}

/// One decision, then one commit, under the same locks: no other worker ever sees a count that is
/// later taken back.
#[inline(always)]
fn decide(roster: &Roster, climbs: &mut [Climb], mut locked: Locked<'_>, now: Now) -> Winners {
    let (mut real, mut dry) = (None, None);
    for (position, climb) in climbs.iter_mut().enumerate() {
        climb.assess(roster, locked.shard_of(climb.key), now);
        if climb.level > 0 {
            let best = if climb.dry_run { &mut dry } else { &mut real };
            *best = bid(roster, climb, position).max(*best);
        }
    }
    let refuses = |bid: Option<Bid>| bid.is_some_and(|bid| bid.refuses);
    for (position, climb) in climbs.iter_mut().enumerate() {
        // A dry run leaves out what it would have refused, so that its counts are the real ones.
        let rehearsed = || climb.dry_run && refuses(bid(roster, climb, position).max(real));
        let refused = refuses(real) || climb.level > 0 && rehearsed();
        climb.commit(roster, locked.shard_of(climb.key), refused, now);
    }
    Winners { real, dry }
}

impl Winners {
    #[inline(always)]
    fn verdict(&self, roster: &Roster, climbs: &[Climb]) -> Verdict {
        let climb_of = |bid: Bid| climbs.get(bid.position.0);
        let closest = || {
            let counting = climbs.iter().filter(|climb| climb.matched);
            counting.min_by_key(|climb| {
                let lowest = &roster.policy(climb.policy).steps[0];
                let limit = climb.scale.apply(lowest.threshold);
                (climb.dry_run, limit.saturating_sub(climb.count()))
            })
        };
        let standing = (self.real.and_then(climb_of).or_else(closest))
            .map(|climb| climb.standing(roster.policy(climb.policy), self.real.is_some()));
        let dry_run = self.dry.and_then(climb_of).map(|climb| Rehearsal {
            policy: climb.policy,
            step: climb.level - 1,
        });
        Verdict { standing, dry_run }
    }
}
