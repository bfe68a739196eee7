//! Entries that an earlier one may still overtake.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use tidegate_engine::time::Millis;

use super::Entry;

/// The memory that each line of `--reorder` allows for. Of longer lines, fewer wait.
pub const BYTES_PER_LINE: usize = 1024;

pub struct Waiting {
    queue: BinaryHeap<Waiter>,
    max_lines: usize,
    bytes: usize,
    pushed: u64,
}

impl Waiting {
    pub fn new(max_lines: usize) -> Self {
        Self {
            queue: BinaryHeap::new(),
            max_lines,
            bytes: 0,
            pushed: 0,
        }
    }

    pub fn push(&mut self, entry: Box<Entry>) {
        self.pushed += 1;
        self.bytes += entry.size();
        let rank = (entry.time, self.pushed);
        self.queue.push(Waiter { rank, entry });
    }

    /// The earliest entry, if too many wait.
    pub fn pop_overflow(&mut self) -> Option<Box<Entry>> {
        if self.queue.len() > self.max_lines || self.bytes > self.max_lines * BYTES_PER_LINE {
            self.pop()
        } else {
            None
        }
    }

    /// The earliest entry.
    pub fn pop(&mut self) -> Option<Box<Entry>> {
        let entry = self.queue.pop()?.entry;
        self.bytes -= entry.size();
        Some(entry)
    }
}

/// The earliest is the greatest, which is the one that a heap gives first.
struct Waiter {
    /// The entry's time, then its place among all that were read.
    rank: (Millis, u64),
    entry: Box<Entry>,
}

impl Ord for Waiter {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl PartialOrd for Waiter {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiter {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Waiter {}
