//! `shared exact`: asking the store for a request's count before the request is decided.
//!
//! The store takes the request in if the policy has room for it. If it then turns out not to count,
//! because another policy refuses it, its client leaves or its status is not listed, it is taken
//! out again.

use super::counts::Statement;
use super::exact::{Member, Told};
use crate::ladder::{self, Climb};
use crate::limiter::{Limiter, Stuck};
use crate::policy::{Action, Policy};
use crate::request::Request;
use crate::roster::{PolicyIndex, Roster};
use crate::table::{Effect, Hold, Host, Shard};
use crate::tally::Ending;
use crate::time::Now;

/// What one request asks the store about one policy.
#[derive(Debug)]
pub struct Question {
    statement: Statement,
    member: Member,
    node: u64,
    dry_run: bool,
    held: u8,
    /// Which part of the counts it goes to.
    pub part: u8,
    /// Its line for [`Script::Exact`](super::Script::Exact).
    pub line: String,
}

impl Question {
    /// The policy that it is for.
    pub fn policy(&self) -> PolicyIndex {
        self.statement.policy
    }

    fn order(&self, roster: &Roster, verb: &str) -> String {
        let head = (self.statement).exact_head(roster.policy(self.policy()), self.node);
        format!("{head} {verb} {}", self.member.number)
    }

    /// The line for a request that did not get its answer: it left, or was decided without it.
    pub fn withdrawal(&self, roster: &Roster) -> String {
        self.order(roster, "drop")
    }

    /// The line that puts the store right, if need be, about a request that has ended. `refused`
    /// says whether this policy, or one that was evaluated with it, refused it.
    pub fn conclusion(
        &self,
        roster: &Roster,
        told: Told,
        refused: bool,
        ending: Ending,
    ) -> Option<String> {
        let tally = &roster.policy(self.policy()).tally;
        let had_room =
            told.count.saturating_add(told.in_flight) / tally.estimate() < self.member.room;
        let got_through = !refused && (had_room || !self.dry_run);
        let counts = (tally.attempts || got_through) && tally.counts(ending);
        match (counts, had_room && (!tally.is_late() || tally.reserve)) {
            (true, is_in) if !is_in || tally.is_late() => Some(self.order(roster, "add")),
            (false, true) => Some(self.withdrawal(roster)),
            _ => None,
        }
    }
}

impl<H: Host> Limiter<H> {
    /// What the store has to be asked before [`check`](Self::check) decides this request. Nothing,
    /// if this node can tell by itself that the request is refused.
    pub fn questions(
        &self,
        roster: &Roster,
        policies: &[PolicyIndex],
        request: &impl Request,
        now: Now,
    ) -> Result<Vec<Question>, Stuck> {
        if !policies
            .iter()
            .any(|&index| roster.policy(index).is_exact())
        {
            return Ok(Vec::new());
        }
        self.tune(roster, now.monotonic);
        let begin = |&index| {
            let spot = self.spot(roster, index, roster.entry(index), request, now)?;
            Some(self.begin(roster, &spot, request, now))
        };
        let climbs: Vec<_> = policies.iter().filter_map(begin).collect();
        let priority = |climb: &Climb| roster.policy(climb.policy).priority;
        let highest = climbs.iter().map(priority).max();
        let mut asking = Vec::new();
        for climb in &climbs {
            let policy = roster.policy(climb.policy);
            let (held, over) =
                self.with_shard(climb.key, |shard| foresee(policy, climb, shard, now))?;
            match over.or_else(|| Some(&policy.step(held?)?.action)) {
                Some(action)
                    if action.refuses() && !climb.dry_run && Some(policy.priority) == highest =>
                {
                    return Ok(Vec::new());
                }
                Some(action) if action.earns_strike() => {}
                _ if policy.is_exact() && climb.matched => asking.push((climb, held)),
                _ => {}
            }
        }
        let ask = |(climb, held)| self.question(roster, climb, held, now);
        asking.into_iter().map(ask).collect()
    }

    fn question(
        &self,
        roster: &Roster,
        climb: &Climb,
        held: Option<u8>,
        now: Now,
    ) -> Result<Question, Stuck> {
        let policy = roster.policy(climb.policy);
        let node = self.zone().board().outpost.node();
        let number = self.zone().board().outpost.number();
        let bar = refusal_bar(policy, climb).filter(|_| !policy.tally.attempts);
        let room = bar.map_or(u32::MAX, |(bar, _)| bar.div_ceil(policy.tally.estimate()));
        let member = Member { number, room };
        self.with_shard(climb.key, |shard| {
            let id = shard.find_or_insert(climb.key, now.monotonic, roster);
            ladder::settle(policy, shard, id, now);
            // A record that was reclaimed while a request waited has come back without its ledger.
            shard.disown_count(id);
            let ledger = shard.open_ledger(id, number, now.monotonic, roster);
            let statement = Statement::new(roster, climb.policy, climb.key, ledger, now);
            Question {
                line: statement.exact_line(policy, shard, id, node, Some(member), now),
                part: statement.part(roster),
                dry_run: climb.dry_run,
                held: held.map_or(0, |step| step + 1),
                statement,
                member,
                node,
            }
        })
    }

    /// Reads the store's answer, for [`Request::told`].
    pub fn hear(&self, roster: &Roster, question: &Question, line: &str, now: Now) -> Option<Told> {
        let statement = &question.statement;
        let hear = |shard: &mut Shard| statement.hear_exact(roster, shard, line, now);
        let told = self.with_shard(statement.key, hear).ok()??;
        Some(Told {
            held: question.held,
            ..told
        })
    }
}

/// The count from which the policy refuses this request, and how.
fn refusal_bar<'p>(policy: &'p Policy, climb: &Climb) -> Option<(u32, &'p Action)> {
    let step = policy.steps.iter().find(|step| step.action.refuses())?;
    let own = policy.tally.on_arrival().saturating_sub(1);
    let bar = climb.scale.apply(step.threshold).saturating_sub(own);
    Some((bar, &step.action))
}

/// What this node knows of a key without asking: the highest step that its holds apply to the
/// request, and the refusal that a count which is not the store's to judge has earned.
fn foresee<'p>(
    policy: &'p Policy,
    climb: &Climb,
    shard: &mut Shard,
    now: Now,
) -> (Option<u8>, Option<&'p Action>) {
    // A key that is about to be forgiven is not refused.
    let Some(id) = shard.find(climb.key).filter(|_| policy.forgive.is_none()) else {
        return (None, None);
    };
    ladder::settle(policy, shard, id, now);
    let applies =
        |hold: &Hold| hold.is_running() && (climb.dry_run || !hold.has(Effect::Rehearses));
    let own = (0..).zip(shard.holds(id)).filter(|(_, hold)| applies(hold));
    let manual = shard.manual_hold(id).map(|hold| hold.order());
    let steps = own.map(|(step, _)| step).chain(manual);
    let over = refusal_bar(policy, climb)
        .filter(|&(bar, _)| !policy.is_exact() && shard.record(id).count >= bar.max(1));
    (
        steps.filter(|&step| !climb.has_passed(step)).max(),
        over.map(|(_, action)| action),
    )
}
