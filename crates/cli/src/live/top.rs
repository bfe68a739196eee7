//! `tidegate top`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tidegate::show::{counted, number};
use tidegate_engine::Mode;
use tidegate_engine::desk::model::{Key, Policy, Status, Top};

use super::client::{Client, Reply, query};
use super::connection::Options;
use super::{Cause, status, words};
use crate::table::Column::{Left, Right};
use crate::table::table;

/// Asking about a policy has nginx read its whole zone, so only the busiest are asked about.
const MAX_POLICIES: usize = 8;

const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// Only this policy, instead of the eight busiest
    #[arg(short, long, value_name = "NAME")]
    policy: Option<String>,
    /// How many keys to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
    /// Print one table and end, as when the output is no terminal
    #[arg(long)]
    once: bool,
    /// The pause between updates
    #[arg(long, value_name = "SECONDS", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    #[command(flatten)]
    options: Options,
}

/// The totals at one moment.
struct Sample {
    taken: Instant,
    outcomes: HashMap<String, [u64; 4]>,
    banned: u64,
}

impl Sample {
    fn new(status: &Status) -> Self {
        let outcomes = |policy: &Policy| (policy.name.clone(), words::outcomes(&policy.requests));
        Self {
            taken: Instant::now(),
            outcomes: status.policies.iter().map(outcomes).collect(),
            banned: words::total(&status.range_requests, "block"),
        }
    }
}

/// A policy's requests since a sample, or else since nginx started.
fn since(earlier: Option<&Sample>, policy: &Policy) -> [u64; 4] {
    let before = earlier.and_then(|sample| sample.outcomes.get(&policy.name));
    let now = words::outcomes(&policy.requests);
    std::array::from_fn(|at| now[at].saturating_sub(before.map_or(0, |before| before[at])))
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let client = Client::new(&args.options)?;
    let is_terminal =
        io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|it| it != "dumb");
    if is_terminal && !args.once && !args.options.json {
        return watch(args, &client, out);
    }
    let status = client.get::<Status>("status")?.value;
    let (policies, note) = choose(args, &status, None);
    let tops = ask(args, &client, &policies)?;
    let json = json!({ "policies": Vec::from_iter(tops.iter().map(|top| &top.json)) });
    client.print(out, &json, || keys(args, &status, &tops))?;
    if let Some(note) = note {
        writeln!(io::stderr(), "{note}")?;
    }
    Ok(())
}

/// The terminal's modes are left alone, so Ctrl-C needs no handler and leaves the keys to copy.
fn watch(args: &Args, client: &Client, out: &mut impl Write) -> Result<()> {
    let (mut earlier, mut shown) = (None, Vec::new());
    loop {
        // Rates take two samples, so the second comes soon.
        let pause = match shown.is_empty() {
            true => Duration::from_millis(500),
            false => Duration::from_secs(args.interval),
        };
        match frame(args, client, &mut earlier) {
            Ok(lines) => shown = lines,
            Err(error) if shown.is_empty() || Cause::of(&error) == Some(Cause::Token) => {
                return Err(error);
            }
            Err(error) => shown[0] = format!("STALE: {error}"),
        }
        let size = terminal_size::terminal_size();
        let (width, height) = size.map_or((80, 24), |(width, height)| (width.0, height.0));
        let mut screen = HOME.to_owned();
        for line in shown.iter().take(usize::from(height) - 1) {
            screen += &format!("{CLEAR_LINE}{line:.0$}\n", width.into());
        }
        write!(out, "{screen}{CLEAR_BELOW}")?;
        out.flush()?;
        thread::sleep(pause);
    }
}

fn frame(args: &Args, client: &Client, earlier: &mut Option<Sample>) -> Result<Vec<String>> {
    let status = client.get::<Status>("status")?.value;
    let sample = Sample::new(&status);
    let rate = |requests: u64| match earlier.as_ref() {
        Some(earlier) => {
            let rate = requests as f64 / (sample.taken - earlier.taken).as_secs_f64();
            format!("{}/s", number(rate.ceil() as u64))
        }
        None => words::NONE.into(),
    };
    let banned = (sample.banned).saturating_sub(earlier.as_ref().map_or(0, |it| it.banned));
    let mut lines = vec![
        format!(
            "{}  {}, {} refusing {}  Ctrl-C ends",
            status.time,
            counted(status.holds, "hold"),
            counted(words::total(&status.ranges, "block"), "ban"),
            rate(banned)
        ),
        String::new(),
    ];
    let (policies, note) = choose(args, &status, earlier.as_ref());
    let chosen = (status.policies.iter()).filter(|policy| policies.contains(&&*policy.name));
    lines.extend(status::policies(chosen, |policy| {
        since(earlier.as_ref(), policy).map(rate)
    }));
    lines.extend(note);
    lines.push(String::new());
    lines.extend(keys(args, &status, &ask(args, client, &policies)?));
    *earlier = Some(sample);
    Ok(lines)
}

/// The policies to ask about, and a note if that leaves any out.
fn choose<'a>(
    args: &'a Args,
    status: &'a Status,
    earlier: Option<&Sample>,
) -> (Vec<&'a str>, Option<String>) {
    if let Some(name) = &args.policy {
        return (vec![name], None);
    }
    let mut policies = Vec::from_iter(status.policies.iter().filter(|it| it.mode != Mode::Off));
    policies.sort_by_cached_key(|policy| Reverse(since(earlier, policy).iter().sum::<u64>()));
    let note = (policies.len() > MAX_POLICIES).then(|| {
        let all = policies.len();
        format!("These are the {MAX_POLICIES} busiest of {all} policies; --policy shows another.")
    });
    let names = policies.iter().take(MAX_POLICIES).map(|it| &*it.name);
    (names.collect(), note)
}

fn ask(args: &Args, client: &Client, policies: &[&str]) -> Result<Vec<Reply<Top>>> {
    let limit = args.limit.to_string();
    let path = |name| query("top", &[("policy", Some(name)), ("limit", Some(&limit))]);
    (policies.iter().map(|&name| client.get(&path(name)))).collect()
}

fn keys(args: &Args, status: &Status, tops: &[Reply<Top>]) -> Vec<String> {
    let mut all = Vec::new();
    for Reply { value: top, .. } in tops {
        let policy = status.policies.iter().find(|it| it.name == top.policy);
        let mode = policy.map_or(Mode::Enforce, |policy| policy.mode);
        all.extend(top.keys.iter().map(|key| (&*top.policy, mode, key)));
    }
    all.sort_by_key(|(_, _, key)| Reverse(key.count.saturating_add(key.refused)));
    all.truncate(args.limit.into());
    key_table(all, status.time)
}

/// Keys, each with its policy's name and mode. The key comes last, so that a long one is all that
/// a narrow terminal cuts.
pub fn key_table<'a>(
    keys: impl IntoIterator<Item = (&'a str, Mode, &'a Key)>,
    now: Timestamp,
) -> Vec<String> {
    let row = |(policy, mode, key): (&str, Mode, &Key)| {
        let action = match (&key.action, mode) {
            (Some(action), Mode::Enforce) => action.clone(),
            (Some(action), Mode::DryRun) => format!("would-{action}"),
            _ => "pass".into(),
        };
        [
            policy.into(),
            number(key.count),
            number(key.refused),
            action,
            (key.until).map_or(words::NONE.into(), |end| words::between(now, end)),
            words::key(&key.key),
        ]
    };
    let columns = [
        Left("POLICY"),
        Right("COUNT"),
        Right("REFUSED"),
        Left("ACTION"),
        Right("LEFT"),
        Left("KEY"),
    ];
    table(columns, keys.into_iter().map(row))
}
