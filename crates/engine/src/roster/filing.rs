//! The books of the table that a rule keeps its state in.

use super::PolicyIndex;
use crate::key::Secret;
use crate::table::Book;

/// What a serial number's main book is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Policy(PolicyIndex),
    Strikes,
    Profile,
    Ranges,
}

/// Where a rule's state is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filing {
    pub(super) serial: u32,
    /// Keys the hash of its keys. It outlasts a restart if the seed does.
    pub secret: Secret,
}

/// The books that a serial number has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// A policy's counts and holds, or the strikes.
    Main,
    /// The seats of `adaptive`.
    Panel,
    /// One record, for the policy's override.
    Override,
    /// With the ranges' number: releases on their way to the store.
    Releases,
}

const PART_BITS: u32 = 2;

impl Part {
    pub(super) fn of(book: Book) -> Self {
        const ALL: [Part; 1 << PART_BITS] =
            [Part::Main, Part::Panel, Part::Override, Part::Releases];
        ALL[book.0 as usize % ALL.len()]
    }
}

impl Filing {
    pub fn serial_of(book: Book) -> u32 {
        book.0 >> PART_BITS
    }

    #[inline(always)]
    pub fn book(&self, part: Part) -> Book {
        Book(self.serial << PART_BITS | part as u32)
    }
}
