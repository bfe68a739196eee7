//! Files that the configuration names, and the entries of lists.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Mistake, Result};
use crate::mistake;

/// The most entries that the lists of one condition hold together.
const MAX_ENTRIES: usize = 5_000_000;
/// The most bytes that they hold together.
const MAX_BYTES: usize = 1 << 30;

/// Reads a whole file of at most `limit` bytes. `what` says what it is for.
pub(super) fn read(what: &str, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let name = path.display();
    let failed = |error| Mistake::new(format!("cannot read {what} \"{name}\": {error}"));
    let file = File::open(path).map_err(failed)?;
    // The stated size spares reading a huge file. A pipe or a device states none.
    if file.metadata().map_err(failed)?.len() <= limit as u64 {
        let mut bytes = Vec::new();
        let mut bounded = file.take(limit as u64 + 1);
        if bounded.read_to_end(&mut bytes).map_err(failed)? <= limit {
            return Ok(bytes);
        }
    }
    mistake!("{what} \"{name}\" is too large, expected at most {limit} bytes")
}

/// Reads the lists of one condition.
#[derive(Default)]
pub(super) struct ListReader {
    entries: usize,
    bytes: usize,
}

impl ListReader {
    /// Gives each entry of a file to `add`. Returns one warning for all those that `doubt` has one for.
    pub fn read(
        &mut self,
        path: &Path,
        mut add: impl FnMut(&str) -> Result<()>,
        doubt: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<String>> {
        let bytes = read("list", path, MAX_BYTES - self.bytes)?;
        self.bytes += bytes.len();
        let located = |line, problem: &str| format!("list {}:{line}: {problem}", path.display());
        let text = text(&bytes).map_err(|line| {
            Mistake::new(located(
                line,
                "this is not UTF-8 text, save the file as UTF-8",
            ))
        })?;
        let mut first_doubt = None;
        let mut doubted = 0;
        for (number, entry) in (1..).zip(lines(text).map(entry)) {
            if entry.is_empty() {
                continue;
            }
            let added = self.count_entry().and_then(|()| add(entry));
            added.map_err(|mistake| Mistake::new(located(number, &mistake.message)))?;
            if let Some(warning) = doubt(entry) {
                first_doubt.get_or_insert_with(|| located(number, &warning));
                doubted += 1;
            }
        }
        Ok(first_doubt.map(|first| match doubted {
            1 => first,
            _ => format!("{first} (the first of {doubted} such entries)"),
        }))
    }

    fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            mistake!("too many entries, expected at most {MAX_ENTRIES}");
        }
        Ok(())
    }
}

/// The bytes as text, or the number of the first line that is none. UTF-16 shows by its NULs.
fn text(bytes: &[u8]) -> std::result::Result<&str, usize> {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let good = valid.split('\0').next().unwrap_or_default();
    if good.len() == bytes.len() {
        return Ok(good);
    }
    // After a line feed, the bad byte starts a line that `lines` does not count.
    Err(lines(good).count() + usize::from(good.is_empty() || good.ends_with('\n')))
}

/// Lines end in LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// A line without its comment and the space around it. A BOM may start any line, since lists get
/// joined with `cat`.
pub(super) fn entry(line: &str) -> &str {
    let line = line.trim_start_matches('\u{feff}');
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let comment = line
        .match_indices('#')
        .map(|(at, _)| at)
        .find(starts_comment);
    line[..comment.unwrap_or(line.len())].trim()
}
