//! The releases that a node keeps, its own and others', for as long as the journal does.
//!
//! With them it knows a fact that has been released when that turns up again, carries out no release
//! twice, and can give a store back the ones that it has lost.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::{Acquire, Release};

use bytemuck::{Pod, Zeroable};

use super::fact::{LONG_LIFE, Released};
use super::lanes::Places;
use super::packed::Packed;
use crate::desk::Desk;
use crate::key::sip;
use crate::limiter::Stuck;
use crate::roster::Part;
use crate::table::{CellId, Date, Hold, Host, KeyId, Kind, Lane, Note, Record, Shard};
use crate::time::{DAY, Millis, SECOND};

/// All the releases of one thing, as one.
#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub of: Released,
    /// That of the latest.
    pub number: u32,
    /// When an operator last ordered it,
    pub made: Date,
    /// and when a store last took it as new.
    pub told: Date,
    /// When the node forgets it.
    pub end: Millis,
    /// There while this node has yet to deliver it.
    pub owed: Option<Owed>,
}

#[derive(Clone, Copy)]
pub(super) struct Owed {
    /// The store has to keep it until then.
    pub until: Millis,
    /// If it has not been carried out here, when the courier may do that.
    pub unfinished: Option<Millis>,
}

/// A courier's copy of all that are kept.
#[derive(Default)]
pub(super) struct Releases {
    /// Those that may cancel the most come first.
    all: Vec<Kept>,
    /// The outpost's count of changes to them, when the copy was made.
    changes: u64,
}

/// The rest of a [`Kept`], beside its [`Packed`] and its record's end. Zero is none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stored {
    made: Date,
    told: Date,
    owed_until: Millis,
    number: u32,
    /// In seconds.
    unfinished: u32,
}

impl Note for Stored {
    const KIND: Kind = Kind::Kept;
}

impl Kept {
    /// It cancels the holds and strikes with an earlier date than this.
    pub fn reach(&self) -> Date {
        self.owed.map_or(self.told, |_| Date::MAX)
    }

    /// As in [`Owed`].
    pub fn unfinished(&self) -> Option<Millis> {
        self.owed?.unfinished
    }

    /// It cancels nothing with this date or a later one.
    fn horizon(&self) -> Date {
        self.reach().max(self.made)
    }

    /// Makes it one that this node has to deliver, and the store to keep beyond `outlasts`.
    pub fn owe(&mut self, outlasts: Millis, unfinished: Option<Millis>, now: Millis) {
        let until = match outlasts {
            Hold::NEVER => now + LONG_LIFE,
            end => end.max(now + DAY),
        };
        let until = self.owed.map_or(until, |owed| until.max(owed.until));
        self.owed = Some(Owed { until, unfinished });
        self.end = self.end.max(until).max(now + LONG_LIFE);
    }

    pub fn read(shard: &Shard, id: CellId) -> Option<Self> {
        let stored: Stored = shard.note(id)?;
        let owed = Owed {
            until: stored.owed_until,
            unfinished: (stored.unfinished != 0).then(|| Millis::from(stored.unfinished) * SECOND),
        };
        Some(Self {
            of: shard.note(id).and_then(Packed::unpack)?,
            number: stored.number,
            made: stored.made,
            told: stored.told,
            end: shard.record(id).expires,
            owed: (owed.until != 0).then_some(owed),
        })
    }

    fn write(&self, shard: &mut Shard, id: CellId) {
        shard.record_mut(id).expires = self.end;
        *shard.note_mut(id) = Packed::from(self.of);
        *shard.note_mut(id) = Stored {
            made: self.made,
            told: self.told,
            owed_until: self.owed.map_or(0, |owed| owed.until),
            number: self.number,
            unfinished: (self.unfinished()).map_or(0, |moment| ((moment / SECOND) as u32).max(1)),
        };
    }
}

impl Releases {
    /// Those that may cancel something of this date.
    pub fn after(&self, date: Date) -> &[Kept] {
        &self.all[..self.all.partition_point(|kept| kept.horizon() > date)]
    }

    /// Those that this node has yet to deliver.
    pub fn owed(&self) -> &[Kept] {
        self.after(Date::MAX - 1)
    }
}

impl<H: Host> Desk<'_, H> {
    pub(super) fn kept(&self, released: Released) -> Result<Option<Kept>, Stuck> {
        let key = self.release_key(released);
        (self.limiter).with_shard(key, |shard| Kept::read(shard, shard.find(key)?))
    }

    /// Has `change` set a release, which is all zeros at first.
    pub(super) fn keep(&self, of: Released, change: impl FnOnce(&mut Kept)) -> Result<(), Stuck> {
        let key = self.release_key(of);
        let now = self.now().monotonic;
        self.limiter.with_shard(key, |shard| {
            let id = shard.find_or_insert(key, now, self.roster);
            let mut kept = Kept::read(shard, id).unwrap_or(Kept {
                of,
                number: 0,
                made: 0,
                told: 0,
                end: 0,
                owed: None,
            });
            let was_owed = kept.owed.is_some();
            change(&mut kept);
            // First, so that no death leaves a release that cannot be found.
            shard.enqueue(id, Lane::Kept);
            if kept.owed.is_some() {
                shard.enqueue(id, Lane::Releases);
            } else if was_owed {
                shard.dequeue(id, Lane::Releases);
            }
            kept.write(shard, id);
        })?;
        self.outpost(|outpost| outpost.releases.fetch_add(1, Release));
        self.limiter.zone().board().note_change();
        Ok(())
    }

    /// Every release that has not run out.
    pub(super) async fn all_kept(&self) -> Result<Vec<Kept>, Stuck> {
        let book = self.roster.ranges.book(Part::Releases);
        let belongs = |record: &Record| record.book == book;
        let mut all = Vec::new();
        self.walk(
            Lane::Kept,
            &mut Places::new(),
            belongs,
            |shard, key, now| {
                let kept = shard.find(key).and_then(|id| Kept::read(shard, id));
                all.extend(kept.filter(|kept| kept.end > now.monotonic));
                true
            },
        )
        .await?;
        Ok(all)
    }

    /// Brings a copy of them up to date.
    pub(super) async fn recall_releases(&self, copy: &mut Releases) -> Result<(), Stuck> {
        let changes = self.outpost(|outpost| outpost.releases.load(Acquire));
        if changes != copy.changes {
            let mut all = self.all_kept().await?;
            all.sort_unstable_by_key(|kept| Reverse(kept.horizon()));
            *copy = Releases { all, changes };
        }
        Ok(())
    }

    /// Has them all offered to the store again.
    pub(super) async fn queue_releases(&self, copy: &Releases) -> Result<(), Stuck> {
        let keys = copy.all.iter().map(|kept| self.release_key(kept.of));
        self.queue(Lane::Releases, keys).await
    }

    fn release_key(&self, released: Released) -> KeyId {
        let filing = &self.roster.ranges;
        let id = sip(&filing.secret, bytemuck::bytes_of(&Packed::from(released)));
        self.roster.locate(filing.book(Part::Releases), id)
    }
}
