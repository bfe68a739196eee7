//! A limiter with every policy attached, a virtual clock and a log.

use std::ops::Range;

use jiff::Timestamp;
pub use tidegate_engine::Alone;
use tidegate_engine::time::{DAY, Millis, Now};
use tidegate_engine::{
    Action, Ending, Event, Host, Limiter, Listener, Measure, PolicyIndex, Quota, Roster, Stuck,
    Tab, Usage, Verdict, Zone,
};

use super::grammar::rules;
use super::request::{Fake, get};

pub const MIB: usize = 1 << 20;
pub const SEED: [u8; 16] = *b"0123456789abcdef";

/// A wall-clock time in ISO 8601.
pub fn wall(text: &str) -> Millis {
    text.parse::<Timestamp>().unwrap().as_millisecond() as Millis
}

/// A verdict, as the variables and the answer would show it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub action: &'static str,
    pub policy: Option<usize>,
    pub count: u32,
    pub limit: u32,
    /// Milliseconds until a refusal ends.
    pub wait: Option<Millis>,
    pub dry_run: Option<(usize, &'static str)>,
}

pub struct Gate<H = Alone> {
    pub roster: Roster,
    pub attached: Vec<PolicyIndex>,
    pub limiter: Limiter<H>,
    pub now: Now,
    pub log: Vec<String>,
    /// What the last request has left to be counted late,
    pub tabs: Vec<Tab>,
    /// and what it was told of its quotas.
    pub quotas: Vec<Told>,
}

/// A pair of `RateLimit` headers.
pub struct Told {
    pub headers: String,
    pub remaining: u64,
    pub reset: u64,
}

struct Recorder<'a> {
    log: &'a mut Vec<String>,
    tabs: &'a mut Vec<Tab>,
    quotas: &'a mut Vec<Told>,
}

impl Listener for Recorder<'_> {
    fn event(&mut self, event: Event<'_>) {
        self.log.push(event.to_string());
    }

    fn tab(&mut self, tab: Tab) {
        self.tabs.push(tab);
    }

    fn quota(&mut self, quota: Quota<'_>) {
        self.quotas.push(Told {
            headers: format!("{} {}", quota.policy_header(), quota.header()),
            remaining: quota.remaining,
            reset: quota.reset,
        });
    }
}

impl Gate {
    /// With a 1m zone, at 16:00 UTC on a Monday.
    pub fn new(text: &str) -> Self {
        Self::sized(MIB, text)
    }

    /// With a zone of one shard, where every key competes with every other.
    pub fn tiny(text: &str) -> Self {
        Self::sized(0, text)
    }

    pub fn sized(size: usize, text: &str) -> Self {
        Self::over(Zone::private(size), Alone, Roster::new(rules(text), SEED))
    }
}

impl<H: Host> Gate<H> {
    pub fn over(zone: Zone, host: H, roster: Roster) -> Self {
        Self {
            limiter: Limiter::new(zone, host, &roster),
            attached: all_policies(&roster),
            roster,
            now: Now {
                monotonic: DAY + 123,
                wall: wall("2027-01-04T16:00:00Z"),
            },
            log: Vec::new(),
            tabs: Vec::new(),
            quotas: Vec::new(),
        }
    }

    /// Takes new policies, and returns the roster that the old workers keep.
    pub fn reload(&mut self, text: &str) -> Roster {
        let roster = self.roster.reloaded(rules(text));
        self.attached = all_policies(&roster);
        std::mem::replace(&mut self.roster, roster)
    }

    pub fn wait(&mut self, time: Millis) {
        self.now.monotonic += time;
        self.now.wall += time;
    }

    /// Waits until the wall clock next shows `HH:MM:SS`, with or without a fraction, in UTC.
    pub fn wait_until(&mut self, time: &str) {
        let of_day = wall(&format!("1970-01-01T{time}Z"));
        self.wait((of_day + DAY - self.now.wall % DAY) % DAY);
    }

    pub fn check(&mut self, request: &Fake) -> Result<Verdict, Stuck> {
        request.strikes.set(self.strikes(request));
        let portrait = self.limiter.observe(&self.roster, request, self.now);
        request.portrait.set(portrait);
        self.tabs.clear();
        self.quotas.clear();
        let recorder = Recorder {
            log: &mut self.log,
            tabs: &mut self.tabs,
            quotas: &mut self.quotas,
        };
        self.limiter
            .check(&self.roster, &self.attached, request, self.now, recorder)
    }

    pub fn strikes(&self, request: &Fake) -> Option<u32> {
        self.limiter
            .measure(&self.roster, Measure::Strikes, request, self.now)
    }

    /// Sends part of a response.
    pub fn transfer(&self, tabs: &[Tab], bytes: u64) {
        for tab in tabs {
            self.limiter
                .send(&self.roster, tab, bytes, self.now)
                .unwrap();
        }
    }

    /// Ends a request.
    pub fn close(&self, tabs: &[Tab], ending: Ending, request: &Fake) {
        for tab in tabs {
            self.limiter
                .close(&self.roster, tab, ending, request, self.now)
                .unwrap();
        }
    }

    pub fn send(&mut self, request: &Fake) -> Outcome {
        let verdict = self.check(request).unwrap();
        let roster = &self.roster;
        let standing = verdict.standing;
        let until = standing.and_then(|standing| standing.until());
        Outcome {
            action: verdict.action(roster).map_or("pass", Action::name),
            policy: standing.map(|standing| standing.policy.0),
            count: standing.map_or(0, |standing| standing.count as u32),
            limit: standing.map_or(0, |standing| standing.limit as u32),
            wait: until.map(|until| until - self.now.monotonic),
            dry_run: verdict
                .dry_run
                .map(|dry| (dry.policy.0, dry.action(roster).name())),
        }
    }

    pub fn action(&mut self, request: &Fake) -> &'static str {
        self.send(request).action
    }

    /// Sends a request several times at once, and tells the runs of actions: `3 pass, 1 block`.
    pub fn burst(&mut self, times: usize, request: &Fake) -> String {
        let actions: Vec<_> = (0..times).map(|_| self.action(request)).collect();
        let runs = actions.chunk_by(|a, b| a == b);
        let runs: Vec<_> = runs
            .map(|run| format!("{} {}", run.len(), run[0]))
            .collect();
        runs.join(", ")
    }

    /// Sends one request from each of these clients.
    pub fn crowd(&mut self, path: &str, clients: Range<u32>) {
        let mut request = get(path);
        for client in clients {
            request = request.client(client);
            self.check(&request).unwrap();
        }
    }

    pub fn usage(&self) -> Usage {
        self.limiter.zone().usage(&Alone)
    }
}

fn all_policies(roster: &Roster) -> Vec<PolicyIndex> {
    roster.policies().map(|(index, _)| index).collect()
}
