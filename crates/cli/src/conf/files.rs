//! The directives of a file and of those that it includes, in the order that nginx meets them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use tidegate_engine::config::Place;

use super::reader::Reader;
use super::{Token, Tokens, borrowed};

/// An include of a device would otherwise be read for ever.
const MAX_FILE_MIB: u64 = 64;

/// Each include takes some of the stack.
const MAX_INCLUDE_DEPTH: usize = 64;

/// Whether the reader is to hear of a block's directives and its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inside {
    Wanted,
    Skipped,
}

pub struct Files<'a> {
    reader: &'a mut Reader,
    /// What relative names resolve against.
    directory: &'a Path,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
}

impl<'a> Files<'a> {
    pub fn new(reader: &'a mut Reader, directory: &'a Path) -> Self {
        Self {
            reader,
            directory,
            open: Vec::new(),
        }
    }

    pub fn read(&mut self, path: &Path) -> Result<()> {
        let name = path.display().to_string();
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        ensure!(
            !self.open.contains(&identity),
            "{name}: this file includes itself"
        );
        ensure!(
            self.open.len() < MAX_INCLUDE_DEPTH,
            "{name}: includes nest more than {MAX_INCLUDE_DEPTH} deep"
        );
        let text = self.load(path).with_context(|| name.clone())?;
        self.open.push(identity);
        self.walk(&text, name)?;
        self.open.pop();
        Ok(())
    }

    fn load(&mut self, path: &Path) -> Result<String> {
        let most = MAX_FILE_MIB << 20;
        let mut bytes = Vec::new();
        File::open(path)?.take(most + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= most,
            "over the limit of {MAX_FILE_MIB} MiB for a configuration file"
        );
        if let Some(fault) = fault_for_nginx(&bytes) {
            let note = format!("nginx will refuse {}, which {fault}", path.display());
            self.reader.note(note);
        }
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    fn walk(&mut self, text: &str, file: String) -> Result<()> {
        let mut tokens = Tokens::new(text);
        let mut place = Place { file, line: 0 };
        // A block has to close in the file that opened it.
        let mut blocks = Vec::new();
        loop {
            let token = tokens.token();
            place.line = tokens.line();
            let is_skipping = blocks.last() == Some(&Inside::Skipped);
            match token.with_context(|| place.clone())? {
                Token::Open(words) if words[0].ends_with("_by_lua_block") => {
                    tokens.skip_lua().with_context(|| place.clone())?;
                }
                Token::Open(_) if is_skipping => blocks.push(Inside::Skipped),
                Token::Open(words) => blocks.push(self.reader.open(&borrowed(&words), &place)?),
                Token::Close => match blocks.pop() {
                    Some(Inside::Wanted) => self.reader.close()?,
                    Some(Inside::Skipped) => {}
                    None => bail!("{place}: unexpected \"}}\""),
                },
                Token::Directive(_) if is_skipping => {}
                Token::Directive(words) => self.directive(&borrowed(&words), &place)?,
                Token::End if blocks.is_empty() => return Ok(()),
                Token::End => bail!("{place}: unexpected end of file, expected \"}}\""),
            }
        }
    }

    fn directive(&mut self, line: &[&str], place: &Place) -> Result<()> {
        match line {
            ["include", name] => self
                .include(name)
                .with_context(|| format!("{place}: include")),
            ["include", ..] => bail!("{place}: \"include\" takes one file name"),
            _ => self.reader.directive(line, place),
        }
    }

    fn include(&mut self, name: &str) -> Result<()> {
        if !name.contains(['*', '?', '[']) {
            return self.read(&self.directory.join(name));
        }
        let directory = glob::Pattern::escape(&self.directory.to_string_lossy());
        let pattern = Path::new(&directory).join(name);
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        glob::glob_with(&pattern.to_string_lossy(), options)?.try_for_each(|path| self.read(&path?))
    }
}

/// nginx takes a byte order mark for a part of the first directive's name.
fn fault_for_nginx(bytes: &[u8]) -> Option<&'static str> {
    let (encoding, _) = Encoding::for_bom(bytes)?;
    if encoding == UTF_8 {
        Some("starts with a byte order mark; save the file as UTF-8 without one")
    } else {
        Some("is UTF-16; save the file as UTF-8 without a byte order mark")
    }
}
