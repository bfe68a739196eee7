//! The lines of `shared exact`, to the store and back, as `exact.lua` describes them.

use super::counts::{self, Statement};
use crate::ladder;
use crate::policy::Policy;
use crate::roster::Roster;
use crate::table::{CellId, Lane, Ledger, Shard};
use crate::time::Now;

/// A key's count in the store, without the request that asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Told {
    pub(crate) count: u32,
    pub(crate) in_flight: u32,
    /// The level that holds gave the key when it was asked about. One that has started since then
    /// is the doing of a request that the store took later.
    pub(crate) held: u8,
}

/// The request, as a member of a sorted set.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Member {
    pub number: u32,
    /// The store takes it in while it has fewer requests than this.
    pub room: u32,
}

impl Statement {
    /// What every line starts with.
    pub(super) fn exact_head(&self, policy: &Policy, node: u64) -> String {
        let top = policy.steps.last().map_or(0, |step| step.threshold);
        // Requests far beyond the top step decide nothing.
        let most = match policy.scales.is_empty() && policy.adaptive.is_none() {
            true => top.saturating_mul(10).max(1000),
            false => u32::MAX,
        };
        format!(
            "{} {} {} {most} {node:012x}",
            counts::name(policy, self.key),
            policy.window.length,
            u8::from(policy.window.fixed),
        )
    }

    /// It also hands in what was counted here while the store was away.
    pub(super) fn exact_line(
        &self,
        policy: &Policy,
        shard: &Shard,
        id: CellId,
        node: u64,
        member: Option<Member>,
        now: Now,
    ) -> String {
        let verb = match member {
            Some(_) if !policy.tally.is_late() => "count",
            Some(_) if policy.tally.reserve => "reserve",
            _ => "read",
        };
        let Member { number, room } = member.unwrap_or_default();
        let cost = policy.tally.estimate();
        let mut line = format!(
            "{} {verb} {number} {room} {} {} {}",
            self.exact_head(policy, node),
            self.release(),
            self.ledger.life,
            self.ledger.own / cost,
        );
        self.add_debts(&mut line, policy, shard, id, cost, now.monotonic);
        line
    }

    /// Replaces the record's count with the store's, which is what the end of a refusal is worked
    /// out from, and what the node goes on with if the store fails.
    pub(super) fn hear_exact(
        &self,
        roster: &Roster,
        shard: &mut Shard,
        line: &str,
        now: Now,
    ) -> Option<Told> {
        let policy = roster.policy(self.policy);
        let numbers = counts::numbers(line)?;
        let (&[count, in_flight], pairs) = numbers.split_first_chunk()?;
        let cost = policy.tally.estimate();
        let found = (shard.find(self.key)).and_then(|id| Some((id, shard.note::<Ledger>(id)?)));
        if let Some((id, mut ledger)) = found.filter(|found| found.1.life == self.ledger.life) {
            if ledger.own.wrapping_sub(self.ledger.own) <= ledger.own.wrapping_sub(ledger.acked) {
                ledger.acked = self.ledger.own;
            }
            ledger.must_clear = 0;
            *shard.note_mut(id) = ledger;
            ladder::settle(policy, shard, id, now);
            shard.cut_count(id, ledger.own.wrapping_sub(ledger.acked));
            let mut portions = counts::portions(policy, pairs, now.monotonic);
            for (_, amount) in &mut portions {
                *amount = amount.saturating_mul(cost);
            }
            counts::add(roster, policy, shard, id, portions, now);
            if ledger.own == ledger.acked {
                shard.dequeue(id, Lane::Counts);
            }
        }
        Some(Told {
            count: count.saturating_mul(cost),
            in_flight: in_flight.saturating_mul(cost),
            held: 0,
        })
    }
}
