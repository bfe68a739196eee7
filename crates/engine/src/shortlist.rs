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
        let mut by_start = BTreeMap::<&[u8], Vec<usize>>::from([(&[][..], Vec::new())]);
        let mut tied = 0;
        for (position, &index) in attached.iter().enumerate() {
            let conditions = (policy(index).conditions.iter())
                .filter(|_| policy(index).scope == Scope::Matching);
            let starts = conditions.filter_map(|condition| condition.path_starts.as_ref());
            match starts.max_by_key(|starts| starts.iter().map(|start| start.len()).min()) {
                Some(starts) => {
                    tied += 1;
                    starts
                        .iter()
                        .for_each(|start| by_start.entry(start).or_default().push(position));
                }
                None => by_start.entry(&[]).or_default().push(position),
            }
        }
        if tied < WORTHWHILE {
            return None;
        }
        let mut lists = Self(Vec::new());
        let mut positions = Vec::<Vec<usize>>::new();
        let mut entries = 0;
        for (start, mut own) in by_start {
            let parent = lists.longest_start(lists.0.len(), start);
            own.extend(positions.get(parent).into_iter().flatten());
            own.sort_unstable();
            own.dedup();
            entries = Some(entries + own.len()).filter(|&entries| entries <= MAX_ENTRIES)?;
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
