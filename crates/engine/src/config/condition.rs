//! `FIELD OP VALUE…`.

use super::field::field;
use super::list::ListReader;
use super::value::{doubt, possible, shown};
use super::words::{choice, only};
use super::{Environment, Mistake, PolicyBuilder, Result};
use crate::condition::{Condition, Test, decimal};
use crate::field::{AddressField, Field, TextField};
use crate::mistake;
use crate::values::{self, AddressSetBuilder, Patterns, TextSetBuilder};

const MAX_VALUES: usize = 1000;

/// The most memory that the regular expressions of one line may compile to.
const REGEX_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Equals { ignore_case: bool },
    Finds { ignore_case: bool },
    In,
    Exists,
    Empty,
    AtLeast,
    Below,
}

const OPERATORS: &[(&str, Operator)] = {
    use Operator::{AtLeast, Below, Empty, Equals, Exists, Finds, In};
    &[
        ("=", Equals { ignore_case: false }),
        ("=*", Equals { ignore_case: true }),
        ("~", Finds { ignore_case: false }),
        ("~*", Finds { ignore_case: true }),
        ("in", In),
        ("exists", Exists),
        ("empty", Empty),
        (">=", AtLeast),
        ("<", Below),
        ("!=", Equals { ignore_case: false }),
        ("!=*", Equals { ignore_case: true }),
        ("!~", Finds { ignore_case: false }),
        ("!~*", Finds { ignore_case: true }),
        ("!in", In),
        ("!exists", Exists),
        ("!empty", Empty),
    ]
};

/// Reads the words after `tidegate_exempt`.
pub fn exemption(words: &[&str], environment: &mut dyn Environment) -> Result<Condition> {
    let condition = condition("tidegate_exempt", words, environment)?;
    if condition.field == Field::Address(AddressField::Xff) {
        mistake!(
            "\"xff\" cannot exempt a request, because any client can forge X-Forwarded-For; \
             use \"ip\", with set_real_ip_from for your proxies"
        );
    }
    Ok(condition)
}

pub(super) fn condition(
    directive: &str,
    words: &[&str],
    environment: &mut dyn Environment,
) -> Result<Condition> {
    let Some((name, rest)) = words.split_first() else {
        mistake!("\"{directive}\" needs a field and an operator, as in: path = /login");
    };
    let field = field(name, environment)?;
    let Some((&symbol, values)) = rest.split_first() else {
        mistake!("\"{name}\" needs an operator, as in: {name} exists");
    };
    let operator = choice("operator", symbol, OPERATORS)?;
    let takes_values = !matches!(operator, Operator::Exists | Operator::Empty);
    match values {
        [] if operator == Operator::In => mistake!("\"{symbol}\" needs at least one list file"),
        [] if takes_values => mistake!("\"{symbol}\" needs at least one value"),
        [extra, ..] if !takes_values => {
            mistake!("unexpected \"{extra}\", \"{symbol}\" takes no value")
        }
        _ if values.len() > MAX_VALUES => mistake!(
            "too many values from \"{}\" on, expected at most {MAX_VALUES}; \"in\" reads more from a file",
            values[MAX_VALUES]
        ),
        _ => {}
    }
    let mut doubts = Vec::new();
    let test = match operator {
        Operator::Equals { ignore_case } => set(&field, ignore_case, |add| {
            doubts.extend(values.iter().filter_map(|value| doubt(&field, value)));
            values.iter().try_for_each(|value| add(value))
        })?,
        Operator::In => set(&field, false, |add| {
            let mut lists = ListReader::default();
            values.iter().try_for_each(|file| {
                let path = environment.path(file);
                doubts.extend(lists.read(&path, &mut *add, |entry| doubt(&field, entry))?);
                Ok(())
            })
        })?,
        Operator::Finds { ignore_case } => Test::Patterns(patterns(values, ignore_case)?),
        Operator::Exists => Test::Exists,
        Operator::Empty => Test::Empty,
        Operator::AtLeast => Test::AtLeast(bound(name, &field, symbol, values)?),
        Operator::Below => Test::Below(bound(name, &field, symbol, values)?),
    };
    only_values(directive, values, environment)?;
    for doubt in &doubts {
        environment.warn(doubt);
    }
    let negated = symbol.starts_with('!');
    let is_path = matches!(field, Field::Text(TextField::Path | TextField::Dir)) && !negated;
    Ok(Condition {
        path_starts: is_path.then(|| starts(operator, values)).flatten(),
        field,
        test,
        negated,
    })
}

/// Texts of which one starts every text that the operator holds for.
fn starts(operator: Operator, values: &[&str]) -> Option<Vec<Box<[u8]>>> {
    if values.is_empty() {
        return None;
    }
    let of_value = |value: &&str| match operator {
        Operator::Equals { ignore_case: false } => {
            Some(vec![value.split(['*', '\\']).next()?.as_bytes().into()])
        }
        Operator::Finds { ignore_case } => values::starts(value, ignore_case),
        _ => None,
    };
    Some(
        values
            .iter()
            .map(of_value)
            .collect::<Option<Vec<_>>>()?
            .concat(),
    )
}

/// Any text can be a value, so a slip of the keyboard would load and mean something else. Above
/// all, a forgotten `;` turns the next line into values.
fn only_values(directive: &str, values: &[&str], environment: &mut dyn Environment) -> Result<()> {
    let mut reads_as_line = |name: &str, words: &[&str]| match directive {
        "match" if name.bytes().all(|byte| byte.is_ascii_lowercase()) => {
            let policy = PolicyBuilder::new("trial", environment.place());
            policy.is_ok_and(|mut policy| policy.line(name, words, environment).is_ok())
        }
        "match" => false,
        _ => name == "tidegate" || name.starts_with("tidegate_"),
    };
    // From the end, so that a trial of "match" never repeats the trials after it more than once.
    for (at, &value) in values.iter().enumerate().rev() {
        let rest = &values[at + 1..];
        if !rest.is_empty() && reads_as_line(value, rest) {
            mistake!(
                "\"{}\" reads as a directive, expected \";\" before it, or \"{value}\" as the last value",
                shown(&values[at..].join(" "))
            );
        }
        if value.starts_with(['“', '„', '‘']) {
            mistake!("typographic quote in {value}, expected \" or ' around a word");
        }
    }
    Ok(())
}

/// Builds the set of the values that `fill` adds.
fn set(
    field: &Field,
    ignore_case: bool,
    fill: impl FnOnce(&mut dyn FnMut(&str) -> Result<()>) -> Result<()>,
) -> Result<Test> {
    let Field::Text(field) = field else {
        let mut set = AddressSetBuilder::default();
        fill(&mut |value| match set.add(value) {
            true => Ok(()),
            false => mistake!(
                "invalid address \"{}\", expected one such as 192.0.2.1 or a range such as 2001:db8::/32",
                shown(value)
            ),
        })?;
        return Ok(Test::Addresses(set.build()));
    };
    let caseless = field.is_fingerprint() || matches!(field, TextField::Method | TextField::Host);
    let mut set = TextSetBuilder::new(ignore_case || caseless, *field == TextField::Dir);
    fill(&mut |value| possible(field, value).map(|()| set.add(value)))?;
    let too_many = |error| Mistake::new(format!("too many values with \"*\": {error}"));
    Ok(Test::Texts(set.build().map_err(too_many)?))
}

fn patterns(values: &[&str], ignore_case: bool) -> Result<Patterns> {
    let compile = |values: &[&str]| Patterns::new(values, ignore_case, REGEX_BYTES);
    compile(values).or_else(|together| {
        let alone = |value| Some((value, compile(&[value]).err()?));
        let Some((value, error)) = values.iter().copied().find_map(alone) else {
            mistake!("these regular expressions are too large together: {together}");
        };
        // The crate's message draws the pattern over several lines and ends with the cause.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        let hint = match cause {
            "Unicode not allowed here" => "; (?u) at the start of the expression allows it",
            _ => "",
        };
        mistake!("invalid regular expression \"{value}\": {cause}{hint}")
    })
}

fn bound(name: &str, field: &Field, symbol: &str, values: &[&str]) -> Result<f64> {
    use TextField::{Arg, Cookie, Header, Measure, Variable};
    if !matches!(
        field,
        Field::Text(Arg(_) | Cookie(_) | Header(_) | Measure(_) | Variable(_))
    ) {
        mistake!(
            "\"{symbol}\" compares numbers, which \"{name}\" never is; \
             expected strikes, score, profile:NAME, arg:NAME, header:NAME, cookie:NAME or a $variable"
        );
    }
    let word = only(symbol, "one number", values)?;
    match decimal(word) {
        Some(number) => Ok(number),
        None => mistake!("invalid number \"{word}\", expected one such as 10 or 0.5"),
    }
}
