//! `v1/top` and `v1/explain`: where keys stand.

use std::cmp::Reverse;

use super::best::Best;
use super::call::limit;
use super::{Answer, Call, Result, invalid};
use crate::desk::survey::{Among, Found, mode_in_force};
use crate::desk::{Desk, model};
use crate::ladder::History;
use crate::policy::Policy;
use crate::profile::Trace;
use crate::roster::{PolicyIndex, Subject};
use crate::scale::Scale;
use crate::table::Host;

/// The most keys that one explanation has.
const MAX_EXPLAINED: usize = 100;

impl<H: Host> Desk<'_, H> {
    pub(super) async fn top(&self, call: &Call) -> Result {
        let [policy, most] = call.query(["policy", "limit"])?;
        let Some(policy) = policy else {
            return invalid("\"policy\" is missing, expected a policy's name");
        };
        let index = self.policy_named(&policy)?;
        let mut busiest = Best::new(limit(most, 20, 200)?);
        let scale = self.scale(index);
        self.survey(self.shards(), Among::All, |mut found| {
            if found.subject == Subject::Policy(index) {
                busiest.offer(found.busyness(index), || found.summary(index, scale));
            }
        })
        .await?;
        let keys = busiest.into_items();
        Ok(Answer::json(200, &model::Top { policy, keys }))
    }

    pub(super) async fn explain(&self, call: &Call) -> Result {
        let target = self.queried_target(call).await?;
        // A scale may take a lock, so none can be worked out during a visit.
        let mut scales = Vec::new();
        for (index, _) in self.roster.policies() {
            scales.push(self.scale(index));
            self.spend(1).await;
        }
        let mut keys = Best::new(MAX_EXPLAINED);
        let mut oddest = Best::new(1);
        let mut strikes = self.roster.reputation.is_some().then_some(0);
        self.visit(&target, |mut found| match found.subject {
            Subject::Policy(index) => {
                let scale = scales[index.0];
                let is_on_a_step = found.climb(index, scale).level > 0;
                let rank = (is_on_a_step, found.busyness(index), Reverse(index));
                keys.offer(rank, || found.standing(index, scale));
            }
            Subject::Profile => {
                if let Some(own) = found.behaviour() {
                    oddest.offer((own.score, own.features.requests), || Some(own));
                }
            }
            Subject::Strikes => strikes = strikes.max(found.strike_count()),
            Subject::Ranges => {}
        })
        .await?;
        let explanation = model::Explanation {
            ranges: self.ranges(&target),
            strikes,
            profile: oddest.into_items().pop(),
            truncated: keys.is_truncated(),
            keys: keys.into_items(),
        };
        Ok(Answer::json(200, &explanation))
    }
}

impl Found<'_> {
    fn standing(&mut self, index: PolicyIndex, scale: Scale) -> Option<model::Standing> {
        let key = self.summary(index, scale)?;
        let policy = self.roster.policy(index);
        let holds = self.shard.holds(self.id);
        let steps = policy.steps.iter().zip(holds).map(|(step, hold)| {
            let over = u64::from(scale.apply(step.threshold)) * policy.tally.unit();
            model::Rung {
                over,
                action: step.action.name().into(),
                reached: key.count >= over,
                held_until: hold.is_running().then(|| model::time(hold.end(), self.now)),
            }
        });
        Some(model::Standing {
            policy: policy.name.clone(),
            mode: mode_in_force(self.roster, index),
            manual: self.shard.manual_hold(self.id).is_some(),
            steps: steps.collect(),
            events: self.events(policy),
            key,
        })
    }

    fn summary(&mut self, index: PolicyIndex, scale: Scale) -> Option<model::Key> {
        let key = self.text()?.to_string();
        let policy = self.roster.policy(index);
        let climb = self.climb(index, scale);
        let standing = climb.standing(policy, true);
        let step = standing.step(self.roster);
        let end = climb.step_end(policy, self.shard);
        Some(model::Key {
            key,
            count: standing.count,
            refused: self.refused(index),
            action: step.map(|step| step.action.name().into()),
            until: end.map(|end| model::time(end, self.now)),
        })
    }

    /// All that it has sent, counted or not.
    fn busyness(&self, index: PolicyIndex) -> u64 {
        let counted = u64::from(self.shard.record(self.id).count);
        if self.roster.policy(index).tally.attempts {
            counted
        } else {
            counted + self.refused(index)
        }
    }

    fn refused(&self, index: PolicyIndex) -> u64 {
        let window = self.roster.policy(index).window.length;
        self.history().map_or(0, |history| {
            history.refused(self.now.monotonic, window).round() as u64
        })
    }

    fn events(&self, policy: &Policy) -> Vec<model::Event> {
        let events = self.history().into_iter().flat_map(History::events);
        let events = events.map(|(step, count, at)| {
            let step = step.and_then(|step| policy.step(step));
            model::Event {
                time: model::time(at, self.now),
                action: step.map_or("forgive", |step| step.action.name()).into(),
                count: u64::from(count) * policy.tally.unit(),
            }
        });
        events.collect()
    }

    fn history(&self) -> Option<History> {
        self.shard.note(self.id)
    }

    fn strike_count(&self) -> Option<u32> {
        let (reputation, _) = self.roster.reputation.as_ref()?;
        let faded = self.shard.record(self.id).expires;
        Some(reputation.strikes_until(faded, self.now.monotonic).round() as u32)
    }

    fn behaviour(&self) -> Option<model::Behaviour> {
        let (profile, _) = self.roster.profile.as_ref()?;
        let window = profile.settings.window;
        let features = Trace::read(self.shard, self.id, window, self.now.monotonic).features();
        let model = profile.model.as_ref();
        Some(model::Behaviour {
            key: self.text().map(|text| text.to_string()),
            features,
            score: model.map(|model| model.score(&features)),
            reasons: model.map_or(Vec::new(), |model| model.reasons(&features)),
        })
    }
}
