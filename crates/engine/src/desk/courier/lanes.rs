//! Putting records in the lanes where they wait for the store, and finding them there.

use std::collections::HashMap;

use crate::desk::Desk;
use crate::desk::survey::Among;
use crate::limiter::Stuck;
use crate::roster::Subject;
use crate::share::Sharing;
use crate::table::{Host, KeyId, Lane, Ledger, Record, Shard};
use crate::time::Now;

/// What taking a record from a lane costs, in records.
const WORK: usize = 10;

/// For each lane, the shard where its last walk stopped.
pub(super) type Places = HashMap<Lane, usize>;

impl<H: Host> Desk<'_, H> {
    /// Shows the keys that wait in a lane and `belong` there to `take`, until that returns `false`.
    /// The next walk goes on from there.
    pub(super) async fn walk(
        &self,
        lane: Lane,
        places: &mut Places,
        belongs: impl Fn(&Record) -> bool,
        mut take: impl FnMut(&mut Shard, KeyId, Now) -> bool,
    ) -> Result<(), Stuck> {
        let shards = self.shards().len();
        let place = places.entry(lane).or_default();
        for _ in 0..shards {
            let now = self.now();
            *place = (*place + 1) % shards;
            let (spent, goes_on) = self.limiter.with_shard_at(*place, |shard| {
                let (waiting, mut spent) = shard.waiting(lane, &belongs);
                let goes_on = waiting.into_iter().all(|(book, id)| {
                    spent += WORK;
                    take(shard, self.roster.locate(book, id), now)
                });
                (spent, goes_on)
            })?;
            self.spend(1 + spent).await;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Puts these keys in a lane, as far as they have records.
    pub(super) async fn queue(
        &self,
        lane: Lane,
        keys: impl Iterator<Item = KeyId>,
    ) -> Result<(), Stuck> {
        for key in keys {
            let enqueue = |shard: &mut Shard| shard.find(key).map(|id| shard.enqueue(id, lane));
            self.limiter.with_shard(key, enqueue)?;
            self.spend(3).await;
        }
        Ok(())
    }

    pub(super) async fn queue_overrides(&self) -> Result<(), Stuck> {
        let keys = (self.roster.policies()).map(|(index, _)| self.roster.override_key(index));
        self.queue(Lane::OldNews, keys).await
    }

    /// Has every hold, range and strike offered again, and every shared count exchanged.
    pub(super) async fn queue_keys(&self) -> Result<(), Stuck> {
        self.survey(self.shards(), Among::All, |found| {
            let id = found.id;
            if found.subject == Subject::Strikes || found.shard.is_held(id) {
                found.shard.enqueue(id, Lane::OldNews);
            }
            if let Some((_, policy)) = found.policy()
                && policy.share.mode == Sharing::On
                && (found.shard.record(id).count > policy.share.once
                    || found.shard.note::<Ledger>(id).is_some())
            {
                found.shard.owe(id, 0, policy.share.close);
            }
        })
        .await
    }
}
