//! Actions without their parameters, and counts of them.

use tidegate::show;
use tidegate_engine::Action;

/// A kind of action. A more severe one is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Severity(usize);

impl Severity {
    pub fn of(action: &Action) -> Self {
        let place = Action::NAMES.iter().position(|&name| name == action.name());
        Self(place.expect("every action is listed"))
    }

    pub fn name(self) -> &'static str {
        Action::NAMES[self.0]
    }
}

/// Requests by action.
#[derive(Clone, Copy, Default)]
pub struct Counts([u64; Action::NAMES.len()]);

impl Counts {
    pub fn add(&mut self, action: Severity) {
        self.0[action.0] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }

    pub fn get(&self, action: Severity) -> u64 {
        self.0[action.0]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Each action that was taken, and how often, from the mildest up.
    pub fn taken(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let all = Action::NAMES.into_iter().zip(self.0);
        all.filter(|&(_, requests)| requests > 0)
    }
}

/// `delay 12, block 1,300`.
pub fn in_words<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let each = |(name, requests)| format!("{name} {}", show::number(requests));
    Vec::from_iter(counts.map(each)).join(", ")
}
