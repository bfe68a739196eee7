//! Overrides: a policy's mode or scale, as an operator has set it without a reload.

use std::sync::atomic::Ordering::Acquire;

use bytemuck::{Pod, Zeroable};

use super::{Limiter, Stuck};
use crate::policy::Mode;
use crate::roster::{Part, PolicyIndex, Roster, Tuning};
use crate::scale::Scale;
use crate::table::{CellId, Hold, Host, KeyId, Kind, Note, Shard};
use crate::time::{Millis, SECOND};

const MODES: [Mode; 3] = [Mode::Enforce, Mode::DryRun, Mode::Off];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Override {
    pub mode: Option<Mode>,
    pub scale: Option<Scale>,
    /// Or [`Hold::NEVER`].
    pub end: Millis,
}

/// Zero is none. The end and the mode are in the record's manual hold.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Factor(f64);

impl Note for Factor {
    const KIND: Kind = Kind::Override;
}

impl Override {
    /// What an override's record says, unless it has run out.
    pub fn read(shard: &Shard, id: CellId, now: Millis) -> Option<Self> {
        let hold = shard.manual_hold(id).filter(|hold| hold.end() > now)?;
        let factor = shard.note(id).filter(|&Factor(factor)| factor > 0.0);
        Some(Self {
            mode: MODES.get(usize::from(hold.order())).copied(),
            scale: factor.map(|Factor(factor)| Scale::new(factor)),
            end: hold.end(),
        })
    }
}

impl Roster {
    pub(crate) fn override_key(&self, index: PolicyIndex) -> KeyId {
        self.locate(self.entry(index).filing.book(Part::Override), 0)
    }
}

impl<H: Host> Limiter<H> {
    /// Brings this process's copy of the overrides up to date.
    #[inline(always)]
    pub(crate) fn tune(&self, roster: &Roster, now: Millis) {
        let (seen, until) = roster.tuned.get();
        let changes = self.zone().board().overrides.load(Acquire);
        if changes != seen || now >= until {
            self.retune(roster, changes, now);
        }
    }

    #[cold]
    fn retune(&self, roster: &Roster, changes: u64, now: Millis) {
        let mut until = Millis::MAX;
        for (index, policy) in roster.policies() {
            let tuning = match self.override_of(roster, index, now) {
                Ok(None) => Tuning::new(policy, None, None),
                Ok(Some(Override { mode, scale, end })) => {
                    until = until.min(end);
                    Tuning::new(policy, mode, scale)
                }
                Err(Stuck) => {
                    until = until.min(now + SECOND);
                    continue;
                }
            };
            roster.entry(index).tuning.set(tuning);
        }
        roster.tuned.set((changes, until));
    }

    pub(crate) fn override_of(
        &self,
        roster: &Roster,
        index: PolicyIndex,
        now: Millis,
    ) -> Result<Option<Override>, Stuck> {
        let key = roster.override_key(index);
        self.with_shard(key, |shard| Override::read(shard, shard.find(key)?, now))
    }

    /// Replaces a policy's override. Returns `false` if there is no room for it.
    pub(crate) fn set_override(
        &self,
        roster: &Roster,
        index: PolicyIndex,
        new: Option<Override>,
        now: Millis,
    ) -> Result<bool, Stuck> {
        let key = roster.override_key(index);
        let done = self.with_shard(key, |shard| {
            let Some(Override { mode, scale, end }) = new else {
                shard.find(key).inspect(|&id| shard.remove(id));
                return true;
            };
            let order = MODES.iter().position(|&known| Some(known) == mode);
            let hold = Hold::manual(end, order.unwrap_or(MODES.len()) as u8);
            let Some(id) = shard.hold_by_hand(key, hold, now, roster) else {
                return false;
            };
            *shard.note_mut(id) = Factor(scale.map_or(0.0, Scale::get));
            true
        })?;
        self.zone.board().note_override();
        self.zone.board().note_change();
        Ok(done)
    }
}
