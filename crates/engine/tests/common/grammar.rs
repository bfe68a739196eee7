//! Feeds text to the public grammar. Policies are written `NAME { line; line; }`, beside any
//! `reputation WORD…;` and `profile WORD…;`. Words are set apart by white space, and a word in
//! double quotes is taken as it is.

use std::path::PathBuf;

use tidegate_engine::config::{self, Catalogue, Environment, Place, PolicyBuilder, Result};
use tidegate_engine::{Condition, Rules, VariableId, mistake};

use super::request::VARIABLES;

pub struct Reader {
    pub line: usize,
}

impl Environment for Reader {
    fn place(&self) -> Place {
        Place {
            file: "test.conf".into(),
            line: self.line,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn variable(&mut self, name: &str) -> Result<VariableId> {
        match VARIABLES.iter().position(|&known| known == name) {
            Some(index) => Ok(VariableId(index)),
            None => mistake!("unknown variable \"{name}\""),
        }
    }
}

fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, piece) in line.split('"').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            words.push(piece);
            continue;
        }
        for word in piece.split_whitespace() {
            match word.strip_suffix(';') {
                Some(word) if !word.is_empty() => words.extend([word, ";"]),
                _ => words.push(word),
            }
        }
    }
    words
}

pub fn catalogue(text: &str) -> Result<Catalogue> {
    let mut catalogue = Catalogue::default();
    let mut open: Option<PolicyBuilder> = None;
    let mut directive = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let mut reader = Reader { line: index + 1 };
        for word in words(line) {
            match word {
                "{" => open = Some(PolicyBuilder::new(directive[0], reader.place())?),
                ";" => match (&mut open, directive.split_first().unwrap()) {
                    (Some(policy), (name, words)) => policy.line(name, words, &mut reader)?,
                    (None, (&"profile", words)) => catalogue.profile(words, &mut reader)?,
                    (None, (&"reputation", words)) => catalogue.reputation(words, &mut reader)?,
                    (None, (name, _)) => panic!("{name} outside a policy"),
                },
                "}" => _ = catalogue.define(open.take().unwrap())?,
                _ => {
                    directive.push(word);
                    continue;
                }
            }
            directive.clear();
        }
    }
    assert!(open.is_none() && directive.is_empty(), "unfinished: {text}");
    Ok(catalogue)
}

pub fn rules(text: &str) -> Rules {
    let catalogue = catalogue(text).unwrap_or_else(|mistake| panic!("{mistake} in {text}"));
    catalogue.into_rules()
}

/// The words after `tidegate_exempt`.
pub fn exemption(text: &str) -> Result<Condition> {
    config::exemption(&words(text), &mut Reader { line: 1 })
}
