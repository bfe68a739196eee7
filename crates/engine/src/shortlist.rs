//! Narrows a long list of policies to those that a path can match, in one search.

use std::collections::BTreeMap;

use crate::policy::{Policy, Scope};
use crate::roster::PolicyIndex;

/// With fewer policies tied to paths, trying each is as quick.
const WORTHWHILE: usize = 4;
/// The shortlists have no more entries than this together.
const MAX_ENTRIES: usize = 1 << 20;

/// For each start of a path that some policy is tied to, the policies that such a path can match.
#[derive(Debug)]
pub struct Shortlists(Vec<Shortlist>);

#[derive(Debug)]
struct Shortlist {
    start: Box<[u8]>,
    /// The list with the longest start that is a start of this one. The first list's is empty.
    parent: usize,
    policies: Box<[PolicyIndex]>,
}

impl Shortlists {
    /// `None` where they would not pay.
    pub fn new<'a>(
        attached: &[PolicyIndex],
        policy: impl Fn(PolicyIndex) -> &'a Policy,
    ) -> Option<Self> {
        let by_start = positions_by_start(attached.iter().map(|&index| policy(index)))?;
        let mut lists = Self(Vec::new());
        let mut positions = Vec::<Vec<usize>>::new();
        let mut entries = 0;
        for (start, mut own) in by_start {
            let parent = lists.longest_start(lists.0.len(), start);
            own.extend(positions.get(parent).into_iter().flatten());
            own.sort_unstable();
            own.dedup();
            entries += own.len();
            if entries > MAX_ENTRIES {
                return None;
            }
            let policies = own.iter().map(|&position| attached[position]).collect();
            lists.0.push(Shortlist {
                start: start.into(),
                parent,
                policies,
            });
            positions.push(own);
        }
        Some(lists)
    }

    /// Among the first `count` lists, of which none sorts after `path`.
    #[inline(always)]
    fn longest_start(&self, count: usize, path: &[u8]) -> usize {
        let mut at = count.saturating_sub(1);
        while at > 0 && !path.starts_with(&self.0[at].start) {
            at = self.0[at].parent;
        }
        at
    }

    /// In the order they were attached.
    #[inline(never)]
    pub fn for_path(&self, path: &[u8]) -> &[PolicyIndex] {
        let count = self.0.partition_point(|list| *list.start <= *path);
        &self.0[self.longest_start(count, path)].policies
    }
}

/// Which policies each start of a path is tied to. The empty start has those that are tied to none.
/// `None` if too few are tied.
fn positions_by_start<'a>(
    policies: impl Iterator<Item = &'a Policy>,
) -> Option<BTreeMap<&'a [u8], Vec<usize>>> {
    let mut by_start = BTreeMap::from([(&[][..], Vec::new())]);
    let mut tied = 0;
    for (position, policy) in policies.enumerate() {
        let Some(starts) = narrowest_starts(policy) else {
            by_start.entry(&[]).or_default().push(position);
            continue;
        };
        tied += 1;
        for start in starts {
            by_start.entry(start).or_default().push(position);
        }
    }
    (tied >= WORTHWHILE).then_some(by_start)
}

/// Of the conditions that tie a policy to paths, the starts of the one whose shortest is longest.
fn narrowest_starts(policy: &Policy) -> Option<&[Box<[u8]>]> {
    if policy.scope == Scope::All {
        return None;
    }
    let starts = policy
        .conditions
        .iter()
        .filter_map(|condition| condition.path_starts.as_deref());
    starts.max_by_key(|starts| starts.iter().map(|start| start.len()).min())
}
