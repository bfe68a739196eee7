//! `GET v1/holds`.

use percent_encoding::percent_decode_str;

use super::call::limit;
use super::holds::range_text;
use super::{Answer, Call, Result, invalid};
use crate::desk::survey::{Among, Found};
use crate::desk::{Desk, model};
use crate::roster::Subject;
use crate::table::Host;

impl<H: Host> Desk<'_, H> {
    pub(super) async fn holds(&self, call: &Call) -> Result {
        let [policy, search, most, cursor] = call.query(["policy", "search", "limit", "cursor"])?;
        let subject = match policy {
            Some(name) => Some(Subject::Policy(self.policy_named(&name)?)),
            None => None,
        };
        let most = limit(most, 100, 1000)?;
        let search = search.map(|text| text.to_lowercase());
        let first = Place::first_of_page(cursor)?;
        let mut holds = Vec::new();
        for shard in first.shard..self.shards().end {
            self.survey(shard..shard + 1, Among::Held, |found| {
                let place = Place::of(shard, &found);
                if place >= first
                    && subject.is_none_or(|subject| subject == found.subject)
                    && let Some(hold) = describe(&found)
                    && search.as_ref().is_none_or(|text| mentions(&hold.key, text))
                {
                    holds.push((place, hold));
                }
            })
            .await?;
            // One more than a page tells where the next starts.
            if holds.len() > most {
                break;
            }
        }
        holds.sort_unstable_by_key(|&(place, _)| place);
        let next = holds.get(most).map(|(place, _)| place.cursor());
        let holds = holds.into_iter().take(most).map(|(_, hold)| hold).collect();
        Ok(Answer::json(200, &model::Holds { holds, next }))
    }
}

fn describe(found: &Found<'_>) -> Option<model::Hold> {
    let Some((_, policy)) = found.policy() else {
        let (net, ruling) = found.range()?;
        return Some(model::Hold {
            policy: None,
            key: range_text(net),
            action: ruling.order.name().into(),
            until: model::time(ruling.end, found.now),
            manual: true,
        });
    };
    let hold = found.top_hold()?;
    Some(model::Hold {
        policy: Some(policy.name.clone()),
        key: found.text()?.to_string(),
        action: policy.step(hold.step)?.action.name().into(),
        until: model::time(hold.end, found.now),
        manual: hold.manual,
    })
}

/// Whether a key has this lower-case text, as it is shown or as the client sent it.
fn mentions(key: &str, text: &str) -> bool {
    let has_text = |form: &str| form.to_lowercase().contains(text);
    has_text(key) || has_text(&percent_decode_str(key).decode_utf8_lossy())
}

/// A hold's place in the listing. It keeps that place while it lasts, so paging shows it once,
/// however the others come and go.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    shard: usize,
    book: u32,
    id: u64,
}

impl Place {
    fn of(shard: usize, found: &Found<'_>) -> Self {
        let record = found.shard.record(found.id);
        Self {
            shard,
            book: record.book.0,
            id: record.id,
        }
    }

    fn first_of_page(cursor: Option<String>) -> Result<Self> {
        let Some(cursor) = cursor else {
            return Ok(Self::default());
        };
        match Self::from_cursor(&cursor) {
            Some(place) => Ok(place),
            None => invalid(format!(
                "invalid cursor \"{cursor}\", expected an earlier page's \"next\""
            )),
        }
    }

    fn from_cursor(cursor: &str) -> Option<Self> {
        let mut numbers = cursor.splitn(3, '-');
        Some(Self {
            shard: usize::from_str_radix(numbers.next()?, 16).ok()?,
            book: u32::from_str_radix(numbers.next()?, 16).ok()?,
            id: u64::from_str_radix(numbers.next()?, 16).ok()?,
        })
    }

    fn cursor(self) -> String {
        format!("{:x}-{:x}-{:x}", self.shard, self.book, self.id)
    }
}
