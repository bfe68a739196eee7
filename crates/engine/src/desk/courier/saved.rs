//! What the state file has of a node's standing with the store.

use serde::{Deserialize, Serialize};

use super::fact::Released;
use super::kept::{Kept, Owed};
use crate::desk::Desk;
use crate::limiter::Stuck;
use crate::table::{Date, Host, LAST_DATE, SavedCalendar};
use crate::time::Millis;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::desk) struct SavedStore {
    #[serde(flatten)]
    calendar: SavedCalendar,
    releases: Vec<SavedRelease>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedRelease {
    of: Released,
    number: u32,
    made: Date,
    told: Date,
    until: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    owed_until: Option<Millis>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

impl<H: Host> Desk<'_, H> {
    /// `None` without a store. It is read before the holds, so that a release which it has as carried
    /// out has left none of them.
    pub(in crate::desk) async fn save_store(&self) -> Result<Option<SavedStore>, Stuck> {
        if self.roster.store.is_none() {
            return Ok(None);
        }
        let all = self.all_kept().await?;
        let now = self.now();
        let save = |kept: Kept| SavedRelease {
            of: kept.of,
            number: kept.number,
            made: kept.made,
            told: kept.told,
            until: now.wall_at(kept.end),
            owed_until: kept.owed.map(|owed| now.wall_at(owed.until)),
            unfinished: kept.unfinished().is_some(),
        };
        Ok(Some(SavedStore {
            calendar: self.outpost(|outpost| outpost.calendar.save()),
            releases: all.into_iter().map(save).collect(),
        }))
    }

    /// From a file of `date`. `end` gives the monotonic moment of a time that has not passed.
    pub(in crate::desk) fn restore_store(
        &self,
        saved: Option<&SavedStore>,
        date: Millis,
        end: impl Fn(Millis) -> Option<Millis>,
    ) -> Result<(), Stuck> {
        if self.roster.store.is_none() {
            return Ok(());
        }
        let calendar = saved.map(|saved| saved.calendar).unwrap_or_default();
        self.outpost(|outpost| outpost.calendar.restore(calendar, date));
        let now = self.now().monotonic;
        for release in saved.iter().flat_map(|saved| &saved.releases) {
            let Some(until) = end(release.until) else {
                continue;
            };
            let restored = Kept {
                of: release.of,
                number: release.number,
                made: release.made.min(LAST_DATE),
                told: release.told.min(LAST_DATE),
                end: until,
                owed: release.owed_until.map(|until| Owed {
                    until: end(until).unwrap_or(now + 1),
                    unfinished: release.unfinished.then_some(0),
                }),
            };
            self.keep(release.of, |kept| *kept = restored)?;
        }
        Ok(())
    }
}
