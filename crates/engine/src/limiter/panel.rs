//! The panels of `adaptive` policies, whose seats are records in the table.

use super::Limiter;
use crate::adaptive::{SEATS, Seat};
use crate::ladder::Climb;
use crate::roster::{Part, PolicyIndex, Roster};
use crate::scale::Scale;
use crate::table::{Host, KeyId};
use crate::time::Millis;

fn seat(roster: &Roster, index: PolicyIndex, number: u64) -> KeyId {
    let book = roster.entry(index).filing.book(Part::Panel);
    roster.locate(book, number % SEATS as u64)
}

impl<H: Host> Limiter<H> {
    /// The factor of a policy's `adaptive` line. Each process counts the votes once a round.
    pub(crate) fn adapted(&self, roster: &Roster, index: PolicyIndex, now: Millis) -> Scale {
        let policy = roster.policy(index);
        let Some(adaptive) = &policy.adaptive else {
            return Scale::ONE;
        };
        let rounds = adaptive.rounds(policy.window.length, now);
        if let Some((round, factor)) = adaptive.known.get()
            && round == rounds.current
        {
            return factor;
        }
        let vote = |number| {
            let key = seat(roster, index, number);
            let seat = self.with_shard(key, |shard| shard.note::<Seat>(shard.find(key)?));
            seat.ok()??.vote(rounds)
        };
        let factor = adaptive.factor((0..SEATS as u64).filter_map(vote).collect());
        adaptive.known.set(Some((rounds.current, factor)));
        factor
    }

    /// Shows a matching request to its policy's panel, if that has one.
    #[inline]
    pub(super) fn attend(&self, roster: &Roster, climb: &Climb, now: Millis) {
        let policy = roster.policy(climb.policy);
        let Some(adaptive) = &policy.adaptive else {
            return;
        };
        let rounds = adaptive.rounds(policy.window.length, now);
        let key = seat(roster, climb.policy, climb.key.place);
        let _ = self.with_shard(key, |shard| {
            let id = shard.find_or_insert(key, now, roster);
            let holder = (climb.key.place >> 32) as u32;
            let seat: &mut Seat = shard.note_mut(id);
            if seat.attend(holder, climb.held, rounds) {
                shard.record_mut(id).expires = now + adaptive.baseline + 2 * rounds.length;
            }
        });
    }
}
