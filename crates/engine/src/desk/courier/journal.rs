//! Reading the store's journal from where this node left off, and writing to it.
//!
//! The store takes a node's news only if that node has read every release, since a release may
//! have been the end of what it is about to tell.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::news::News;
use super::page::{Bookmark, Head, Line};
use super::{Courier, Trouble};
use crate::desk::Desk;
use crate::limiter::Stuck;
use crate::share::{Call, Fault, Post, Script};
use crate::table::Host;

/// The most records whose news go in one call,
const PAGE: usize = 500;
/// and in a millisecond.
const NEWS_RATE: usize = 5;
/// A round makes this many calls beyond those that its news need.
const SPARE_CALLS: usize = 20;

impl<H: Host> Desk<'_, H> {
    pub(super) async fn exchange_journal(
        &self,
        courier: &mut Courier,
        post: &impl Post,
    ) -> Result<(), Trouble> {
        let mut allowed = NEWS_RATE * courier.terms.interval as usize;
        for _ in 0..allowed / PAGE + SPARE_CALLS {
            let most = allowed.min(PAGE);
            // Before the news, which must not claim to know of a release that is read meanwhile.
            let greeting = self.greeting(courier);
            let latest_change = self.outpost(|outpost| outpost.calendar.latest());
            let news = match courier.is_abreast {
                true => self.gather_news(courier, most).await?,
                false => Vec::new(),
            };
            let head = self.call_journal(courier, post, greeting, &news).await?;
            if head.has_more {
                continue;
            }
            if !courier.is_abreast {
                // These go ahead of any count, which a store that has lost them may have too.
                self.queue_releases(&courier.releases).await?;
                courier.is_abreast = true;
            } else if head.accepted.is_some() {
                allowed -= news.len();
                if news.len() < most {
                    courier.entries_safe_to = latest_change;
                    self.note_all_delivered(&head);
                }
                if news.len() < most || allowed == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The words that a call starts with.
    fn greeting(&self, courier: &Courier) -> Vec<String> {
        self.outpost(|outpost| {
            let cursor = match outpost.loaded.load(Acquire) < self.roster.next_serial() {
                true => courier.replayed,
                false => outpost.cursor.load(Acquire),
            };
            vec![
                outpost.node().to_string(),
                outpost.journal.load(Acquire).to_string(),
                cursor.to_string(),
                outpost.secret_since.load(Relaxed).to_string(),
                hex::encode(outpost.secret().unwrap_or(courier.secret)),
            ]
        })
    }

    /// Offers news, and takes in the page that comes back.
    async fn call_journal(
        &self,
        courier: &mut Courier,
        post: &impl Post,
        mut words: Vec<String>,
        news: &[News],
    ) -> Result<Head, Trouble> {
        let now = self.now().monotonic;
        words.extend(news.iter().flat_map(|news| news.words(now)));
        let call = Call {
            script: Script::Journal,
            part: 0,
            words,
        };
        let reply = self.deliver(courier, post, vec![call]).await.pop();
        let lines = reply.ok_or_else(Fault::garbled)??.lines;
        let head = lines.first().and_then(|line| Head::read(line));
        let head = head.ok_or_else(Fault::garbled)?;
        self.read_head(courier, &head);
        // First, so that a release on this page finds their dates.
        if let Some(accepted) = head.accepted {
            self.confirm_news(news, accepted).await?;
        }
        self.read_page(courier, &head, &lines[1..]).await?;
        Ok(head)
    }

    fn read_head(&self, courier: &mut Courier, head: &Head) {
        let zone = self.limiter.zone();
        let outpost = &zone.board().outpost;
        outpost.calendar.set_clock(head.clock, self.now().wall);
        if outpost.adopt_secret(head.secret, head.secret_since) {
            zone.board().note_change();
        }
        if outpost.journal.load(Acquire) != head.journal {
            // This is another store, or one that has lost something.
            self.suspect_loss(courier);
            outpost.cursor.store(0, Release);
            outpost.journal.store(head.journal, Release);
        }
    }

    async fn read_page(
        &self,
        courier: &mut Courier,
        head: &Head,
        lines: &[String],
    ) -> Result<(), Stuck> {
        let before = self.outpost(|outpost| Bookmark {
            cursor: outpost.cursor.load(Acquire),
            loaded: outpost.loaded.load(Acquire),
        });
        let now = self.now().monotonic;
        let read = |line: &String| Line::read(line, head, before, now);
        let lines = Vec::from_iter(lines.iter().filter_map(read));
        if !lines.is_empty() {
            self.spend(lines.len() * 4).await;
            self.learn(courier, &lines).await?;
        }
        courier.replayed = head.cursor;
        self.outpost(|outpost| {
            if !head.has_more || head.cursor > before.cursor {
                outpost.cursor.store(head.cursor, Release);
            }
            if !head.has_more && before.loaded < self.roster.next_serial() {
                // Workers of the last configuration have passed over what waits under new rules.
                outpost.doubts.store(true, Release);
                outpost.loaded.store(self.roster.next_serial(), Release);
            }
        });
        Ok(())
    }

    /// For a call that has emptied the lanes. While there are doubts, holds may have yet to join those.
    fn note_all_delivered(&self, head: &Head) {
        // A release that the store takes next may get the very date that its clock reads.
        let heard = head.cursor.max(head.clock.saturating_sub(1));
        self.outpost(|outpost| {
            if !outpost.doubts.load(Acquire) {
                outpost.calendar.set_heard(heard);
            }
        });
    }
}
