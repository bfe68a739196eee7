//! A round's exchange of counts: which keys go, and what comes of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use super::{Courier, Trouble};
use crate::desk::Desk;
use crate::ladder;
use crate::limiter::Stuck;
use crate::roster::{Part, PolicyIndex, Subject};
use crate::share::counts::{self, Statement};
use crate::share::{Call, Fault, Post, Script, Sharing};
use crate::table::{Book, Host, KeyId, Lane, Ledger, Record, Shard};
use crate::time::{Millis, Now, SECOND};

/// The most keys that a node exchanges in a millisecond,
const KEY_RATE: usize = 10;
/// and in one call, which keeps the store from others for about 10 ms.
const KEYS_PER_CALL: usize = 500;
/// Of the keys that a policy has seen once, this many a second go to the store.
const ONCE_PER_SECOND: Millis = 200;

/// What a key's answer costs, in records.
const WORK: usize = 10;

/// For each policy, the moment up to which its allowance of keys seen once has been spent.
#[derive(Default)]
pub(super) struct Allowances(HashMap<PolicyIndex, Millis>);

impl Allowances {
    fn take(&mut self, policy: PolicyIndex, now: Millis) -> bool {
        let spent = self.0.entry(policy).or_default();
        let next = (*spent).max(now.saturating_sub(SECOND)) + SECOND / ONCE_PER_SECOND;
        if next <= now {
            *spent = next;
        }
        next <= now
    }
}

/// Statements and their lines, by their script and part.
type Batches = BTreeMap<(Script, u8), Vec<(Statement, String)>>;

impl<H: Host> Desk<'_, H> {
    pub(super) async fn exchange_counts(
        &self,
        courier: &mut Courier,
        post: &impl Post,
    ) -> Result<(), Trouble> {
        let mut sent = HashSet::new();
        let mut batches = self.gather_counts(courier, &mut sent).await?;
        for part in 0..courier.terms.parts {
            // Its inbox is read even if there is nothing to say.
            batches.entry((Script::Counts, part)).or_default();
        }
        if self.post_counts(courier, post, batches).await? {
            let batches = self.gather_counts(courier, &mut sent).await?;
            if !batches.is_empty() {
                self.post_counts(courier, post, batches).await?;
            }
        }
        Ok(())
    }

    /// Adds keys that wait to those `sent` in this round, first the ones close to their limit.
    async fn gather_counts(
        &self,
        courier: &mut Courier,
        sent: &mut HashSet<KeyId>,
    ) -> Result<Batches, Stuck> {
        let most = KEY_RATE * courier.terms.interval as usize;
        let node = self.outpost(|outpost| outpost.node());
        let life = self.outpost(|outpost| outpost.number());
        let roster = self.roster;
        let mut batches = Batches::new();
        for lane in [Lane::CloseCounts, Lane::Counts] {
            let belongs = |record: &Record| {
                self.policy_of(record.book).is_some_and(|index| {
                    // One that was released waits with a count of zero.
                    let is_far = (1..roster.policy(index).share.close).contains(&record.count);
                    lane == Lane::Counts || !is_far
                })
            };
            let take = |shard: &mut Shard, key: KeyId, now: Now| {
                let Some((index, id)) = self.policy_of(key.book).zip(shard.find(key)) else {
                    return true;
                };
                if sent.len() == most || sent.contains(&key) {
                    return sent.len() < most;
                }
                let policy = roster.policy(index);
                let has_lapsed = shard.record(id).expires <= now.monotonic;
                ladder::settle(policy, shard, id, now);
                let is_new = shard.record(id).count <= policy.share.once
                    && shard.note::<Ledger>(id).is_none();
                if has_lapsed
                    || !policy.share.is_on()
                    || is_new && !courier.allowances.take(index, now.monotonic)
                {
                    shard.dequeue(id, lane);
                    return true;
                }
                let ledger = shard.open_ledger(id, life, now.monotonic, roster);
                let statement = Statement::new(roster, index, key, ledger, now);
                let line = statement.line(roster, shard, id, node, now);
                let script = match policy.share.mode {
                    Sharing::Exact => Script::Exact,
                    _ => Script::Counts,
                };
                let batch = batches.entry((script, statement.part(roster))).or_default();
                batch.push((statement, line));
                sent.insert(key);
                true
            };
            self.walk(lane, &mut courier.places, belongs, take).await?;
        }
        Ok(batches)
    }

    fn policy_of(&self, book: Book) -> Option<PolicyIndex> {
        match self.roster.subject(book)? {
            Subject::Policy(index) => Some(index),
            _ => None,
        }
    }

    /// Returns whether the inbox has named keys that other nodes have added to.
    async fn post_counts(
        &self,
        courier: &mut Courier,
        post: &impl Post,
        batches: Batches,
    ) -> Result<bool, Trouble> {
        let node = format!("{:012x}", self.outpost(|outpost| outpost.node()));
        let mut calls = Vec::new();
        let mut said = Vec::new();
        for ((script, part), mut batch) in batches {
            loop {
                let mut words = match script {
                    Script::Counts => {
                        vec![node.clone(), courier.inboxes[usize::from(part)].clone()]
                    }
                    _ => Vec::new(),
                };
                let some = batch.drain(batch.len().saturating_sub(KEYS_PER_CALL)..);
                let (statements, lines): (Vec<_>, Vec<_>) = some.unzip();
                words.extend(lines);
                calls.push(Call {
                    script,
                    part,
                    words,
                });
                said.push((script, part, statements));
                if batch.is_empty() {
                    break;
                }
            }
        }
        let replies = self.deliver(courier, post, calls).await;
        let mut has_notices = false;
        // The other parts of a cluster go on while one is away.
        for ((script, part, statements), reply) in said.into_iter().zip(&replies) {
            let Ok(output) = reply else { continue };
            let mut answers = &output.lines[..];
            if script == Script::Counts {
                let ([read, names], rest) =
                    answers.split_first_chunk().ok_or_else(Fault::garbled)?;
                // Ahead of the answers, which already have what these notices are about.
                has_notices |= self.heed_notices(courier, names).await?;
                courier.inboxes[usize::from(part)].clone_from(read);
                answers = rest;
            }
            self.hear_answers(&statements, answers).await?;
        }
        match replies.into_iter().find_map(Result::err) {
            Some(fault) => Err(fault.into()),
            None => Ok(has_notices),
        }
    }

    /// Has the named keys exchanged, if this node still counts them.
    async fn heed_notices(&self, courier: &Courier, names: &str) -> Result<bool, Stuck> {
        let mut any = false;
        for (rule, id) in names.split(' ').filter_map(counts::read_name) {
            if let Some(index) = courier.rules.policy(rule) {
                let entry = self.roster.entry(index);
                let key = self.roster.locate(entry.filing.book(Part::Main), id);
                let owe = |shard: &mut Shard| {
                    (shard.find(key)).map(|id| shard.owe(id, 0, entry.policy.share.close))
                };
                any |= self.limiter.with_shard(key, owe)?.is_some();
            }
            self.spend(2).await;
        }
        Ok(any)
    }

    async fn hear_answers(&self, statements: &[Statement], lines: &[String]) -> Result<(), Stuck> {
        let exchanged = statements.len() as u64;
        self.outpost(|outpost| outpost.exchanges.fetch_add(exchanged, Relaxed));
        for (statement, line) in statements.iter().zip(lines) {
            let now = self.now();
            let hear = |shard: &mut Shard| statement.hear(self.roster, shard, line, now);
            self.limiter.with_shard(statement.key, hear)?;
            self.spend(WORK + line.len() / 8).await;
        }
        Ok(())
    }
}
