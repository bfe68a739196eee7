//! A set of texts, where `*` stands for any run of bytes.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::Patterns;
use crate::field::Scratch;

/// Up to this many plain values are compared one by one, which is cheaper than hashing.
const FEW: usize = 8;

/// The most memory that the values with `*` of one condition may compile to.
const WILDCARD_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct TextSet {
    plain: Plain,
    wildcards: Vec<Patterns>,
    /// The values are directories, and a text is in the set when it lies under one.
    directories: bool,
}

impl TextSet {
    #[inline(never)]
    pub fn contains(&self, text: &[u8]) -> bool {
        let plain = if self.directories {
            let reach = &text[..text.len().min(self.plain.longest)];
            memchr::memchr_iter(b'/', reach).any(|slash| self.plain.contains(&text[..=slash]))
        } else {
            self.plain.contains(text)
        };
        plain || self.wildcards.iter().any(|regex| regex.is_match(text))
    }
}

/// Values without `*`, end to end in one buffer: a long list costs little more than its file.
#[derive(Debug, Default)]
struct Plain {
    bytes: Vec<u8>,
    spans: HashTable<Range<u32>>,
    hasher: DefaultHashBuilder,
    longest: usize,
    /// The values are in lower case.
    ignore_case: bool,
}

fn slice<'a>(bytes: &'a [u8], span: &Range<u32>) -> &'a [u8] {
    &bytes[span.start as usize..span.end as usize]
}

impl Plain {
    #[inline]
    fn contains(&self, text: &[u8]) -> bool {
        if text.len() > self.longest {
            return false;
        }
        if self.spans.len() <= FEW {
            let mut values = self.spans.iter().map(|span| slice(&self.bytes, span));
            return match self.ignore_case {
                true => values.any(|value| value.eq_ignore_ascii_case(text)),
                false => values.any(|value| value == text),
            };
        }
        if self.ignore_case && text.iter().any(u8::is_ascii_uppercase) {
            return self.has_lowered(text);
        }
        self.has(text)
    }

    #[inline(never)]
    fn has_lowered(&self, text: &[u8]) -> bool {
        let mut lower = Scratch::from_slice(text);
        lower.make_ascii_lowercase();
        self.has(&lower)
    }

    fn has(&self, text: &[u8]) -> bool {
        let same = |span: &Range<u32>| slice(&self.bytes, span) == text;
        self.spans.find(self.hasher.hash_one(text), same).is_some()
    }

    /// The limits on lists keep the buffer under 4 GiB.
    fn insert(&mut self, value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(value);
        if self.ignore_case {
            self.bytes[start..].make_ascii_lowercase();
        }
        if self.has(&self.bytes[start..]) {
            return self.bytes.truncate(start);
        }
        self.longest = self.longest.max(value.len());
        let hash = |span: &Range<u32>| self.hasher.hash_one(slice(&self.bytes, span));
        let span = start as u32..self.bytes.len() as u32;
        self.spans.insert_unique(hash(&span), span, hash);
    }
}

pub(crate) struct TextSetBuilder {
    plain: Plain,
    /// Alternatives by whether they are tied to the start and to the end. Each of the four becomes
    /// a regex of its own, so that a list of `*word*` compiles to a search for literals.
    wildcards: [[Vec<String>; 2]; 2],
    directories: bool,
}

impl TextSetBuilder {
    pub fn new(ignore_case: bool, directories: bool) -> Self {
        Self {
            plain: Plain {
                ignore_case,
                ..Plain::default()
            },
            wildcards: Default::default(),
            directories,
        }
    }

    pub fn add(&mut self, value: &str) {
        if !value.contains('*') {
            return self.plain.insert(value.as_bytes());
        }
        let pieces = between_stars(value);
        if let [plain] = pieces.as_slice() {
            return self.plain.insert(plain.as_bytes());
        }
        let tied = |piece: Option<&String>| piece.is_some_and(|piece| !piece.is_empty());
        let start = tied(pieces.first());
        let end = tied(pieces.last()) && !self.directories;
        let literals = pieces.iter().filter(|piece| !piece.is_empty());
        let escaped: Vec<_> = literals.map(|piece| regex::escape(piece)).collect();
        self.wildcards[usize::from(start)][usize::from(end)].push(escaped.join(".*"));
    }

    pub fn build(self) -> Result<TextSet, regex::Error> {
        let mut wildcards = Vec::new();
        for (start, by_end) in ["", "^"].iter().zip(&self.wildcards) {
            for (end, alternatives) in ["", "$"].iter().zip(by_end) {
                if !alternatives.is_empty() {
                    let pattern = format!("{start}(?:{}){end}", alternatives.join("|"));
                    wildcards.push(Patterns::new(
                        &[pattern],
                        self.plain.ignore_case,
                        WILDCARD_BYTES,
                    )?);
                }
            }
        }
        Ok(TextSet {
            plain: self.plain,
            wildcards,
            directories: self.directories,
        })
    }
}

/// Splits a value at each `*`, and turns each `\*` into a star.
fn between_stars(value: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut piece = String::new();
    for part in value.split_inclusive('*') {
        if let Some(text) = part.strip_suffix("\\*") {
            let _ = write!(piece, "{text}*");
        } else if let Some(text) = part.strip_suffix('*') {
            pieces.push(std::mem::take(&mut piece) + text);
        } else {
            piece += part;
        }
    }
    pieces.push(piece);
    pieces
}
