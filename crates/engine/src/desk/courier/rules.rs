//! From the store's names for things to this node's records.

use std::collections::HashMap;

use super::fact::{Entry, Fact, Released};
use crate::key::Key;
use crate::roster::{Filing, Part, PolicyIndex, Roster, Subject};
use crate::share::tag;
use crate::table::KeyId;

/// A roster's policies and its reputation, by their tags.
pub(super) struct Rules(HashMap<u64, Subject>);

impl Rules {
    pub fn new(roster: &Roster) -> Self {
        let policies = (roster.policies())
            .map(|(index, policy)| (tag(&policy.definition), Subject::Policy(index)));
        let strikes =
            (roster.reputation.iter()).map(|(rule, _)| (tag(&rule.definition), Subject::Strikes));
        Self(policies.chain(strikes).collect())
    }

    pub fn subject(&self, rule: u64) -> Option<Subject> {
        self.0.get(&rule).copied()
    }

    pub fn policy(&self, rule: u64) -> Option<PolicyIndex> {
        match self.subject(rule)? {
            Subject::Policy(index) => Some(index),
            _ => None,
        }
    }

    pub fn key(&self, roster: &Roster, rule: u64, id: u64) -> Option<KeyId> {
        locate(roster, self.subject(rule)?, id)
    }

    pub fn entry_key(&self, roster: &Roster, entry: Entry) -> Option<KeyId> {
        match entry {
            Entry::Hold(rule, id) => self.key(roster, rule, id),
            Entry::Range(net) => Some(roster.range_key(net)),
            Entry::Override(rule) => Some(roster.override_key(self.policy(rule)?)),
        }
    }

    /// Whether a release is about a fact, whichever of them came first.
    pub fn covers(&self, roster: &Roster, released: Released, fact: &Fact) -> bool {
        match (released, fact.whose()) {
            (Released::Entry(entry), _) => fact.entry() == Some(entry),
            (Released::Network(net), None) => fact.entry() == Some(Entry::Range(net)),
            (Released::Network(net), Some(whose)) => (self.subject(whose.rule))
                .and_then(|subject| keyed(roster, subject))
                .is_some_and(|(key, _)| key.overlaps(net, whose.id, || whose.text())),
            (Released::Key { source, .. }, Some(whose)) if matches!(fact, Fact::Strikes(_)) => {
                source == Some(whose.id)
            }
            (Released::Key { rule, id, .. }, whose) => {
                whose.is_some_and(|whose| whose.rule == rule && whose.id == id)
            }
        }
    }
}

pub(super) fn locate(roster: &Roster, subject: Subject, id: u64) -> Option<KeyId> {
    let (_, filing) = keyed(roster, subject)?;
    Some(roster.locate(filing.book(Part::Main), id))
}

fn keyed(roster: &Roster, subject: Subject) -> Option<(&Key, &Filing)> {
    match subject {
        Subject::Policy(index) => Some((&roster.policy(index).key, &roster.entry(index).filing)),
        Subject::Strikes => (roster.reputation.as_ref()).map(|(rule, filing)| (&rule.key, filing)),
        Subject::Ranges | Subject::Profile => None,
    }
}
