//! The zone's totals.

use super::Desk;
use super::survey::Among;
use crate::limiter::Stuck;
use crate::roster::Subject;
use crate::table::{Host, Usage};

pub(super) struct Census {
    pub usage: Usage,
    /// For each policy, the keys that it holds.
    pub holds: Vec<u64>,
    /// For each [`Order`](crate::Order), the ranges that have it.
    pub ranges: [u64; 2],
}

impl<H: Host> Desk<'_, H> {
    pub(super) async fn census(&self) -> Result<Census, Stuck> {
        let mut holds = vec![0; self.roster.len()];
        let mut ranges = [0; 2];
        self.survey(self.shards(), Among::Held, |found| match found.subject {
            Subject::Policy(index) => holds[index.0] += u64::from(found.top_hold().is_some()),
            _ => {
                if let Some((_, ruling)) = found.range() {
                    ranges[ruling.order as usize] += 1;
                }
            }
        })
        .await?;
        let mut usage = Usage::default();
        for index in self.shards() {
            self.limiter
                .with_shard_at(index, |shard| usage.add(shard))?;
            self.spend(1).await;
        }
        Ok(Census {
            usage,
            holds,
            ranges,
        })
    }
}
