//! `tidegate explain`.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use tidegate::show::number;
use tidegate_engine::desk::model::{Behaviour, Explanation, Rung, Standing};
use tidegate_engine::profile::Trait;
use tidegate_engine::{Action, Mode, Order};

use super::client::Client;
use super::connection::Options;
use super::keys::{KeyRow, key_table};
use super::paths::about;
use super::words;

#[derive(clap::Args)]
pub struct Args {
    /// An address or a range, or with --policy a key
    target: String,
    /// Explain a key of this policy, instead of an address everywhere
    #[arg(short, long, value_name = "NAME")]
    policy: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let client = Client::new(&args.options)?;
    let path = about("explain", args.policy.as_deref(), &args.target);
    let reply = client.get::<Explanation>(&path)?;
    Ok(client.print(out, &reply.json, || lines(args, &reply.value, reply.now))?)
}

fn lines(args: &Args, explanation: &Explanation, now: Timestamp) -> Vec<String> {
    let Explanation { keys, ranges, .. } = explanation;
    let target = words::target(&args.target);
    let mut lines = vec![verdict(&target, explanation, now)];
    for range in ranges {
        lines.push(format!("  {}, by hand", words::range(range, now)));
    }
    if let Some(strikes @ 1..) = explanation.strikes {
        lines.push(format!("  strikes: {strikes}"));
    }
    lines.extend(explanation.profile.iter().flat_map(behaviour));
    if is_crowd(&target, keys) {
        lines.push(String::new());
        let rows = keys.iter().map(|it| KeyRow {
            policy: &it.policy,
            mode: it.mode,
            key: &it.key,
        });
        lines.extend(key_table(rows, now));
    } else {
        for standing in keys {
            lines.push(String::new());
            lines.extend(details(standing, now));
        }
    }
    if explanation.truncated {
        lines.push("\nThere are more keys; ask about a narrower range.".into());
    }
    if keys.is_empty() && ranges.is_empty() && args.policy.is_none() {
        lines.push(
            "No policy has counted it lately. A key without an address needs --policy.".into(),
        );
    }
    lines
}

/// A range with several clients in it gets a row for each, instead of a paragraph.
fn is_crowd(target: &str, keys: &[Standing]) -> bool {
    target.contains('/') && keys.iter().any(|it| it.key.key != keys[0].key.key)
}

/// A range that was set by hand comes before any policy.
fn verdict(target: &str, explanation: &Explanation, now: Timestamp) -> String {
    let Explanation { keys, ranges, .. } = explanation;
    if let Some(range) = words::ruling_range(ranges) {
        let until = words::until(range.until, now);
        return match range.action {
            Order::Allow => format!("{target} is allowed {until}, so nothing stops it."),
            Order::Block => format!("{target} is blocked by the ban on {} {until}.", range.ip),
        };
    }
    let stopped = keys
        .iter()
        .filter_map(|it| Some((it, stopping_action(it)?)));
    if is_crowd(target, keys) {
        let (some, all) = (stopped.count(), keys.len());
        return format!("Policies stop {some} of these {all} keys in {target}.");
    }
    let severity = |action| Action::NAMES.iter().position(|&name| name == action);
    let worst = stopped.max_by_key(|&(standing, action)| (severity(action), standing.key.until));
    let Some((Standing { key, policy, .. }, action)) = worst else {
        return format!("Nothing stops {target}.");
    };
    let (name, action) = (words::key(&key.key), words::participle(action));
    match key.until {
        Some(end) => format!("{name} is {action} by {policy} {}.", words::until(end, now)),
        None => format!("{name} is {action} by {policy}."),
    }
}

/// What the policy does to the key's next request, if the client notices that.
fn stopping_action(standing: &Standing) -> Option<&str> {
    let action = standing.key.action.as_deref()?;
    (standing.mode == Mode::Enforce && action != "observe").then_some(action)
}

fn behaviour(profile: &Behaviour) -> Vec<String> {
    let whose = match &profile.key {
        Some(key) => format!(" of {}", words::key(key)),
        None => String::new(),
    };
    let features = Trait::ALL.map(|it| format!("{} {}", it.name(), profile.features.get(it)));
    let mut lines = vec![format!("  profile{whose}: {}", features.join(", "))];
    lines.extend(profile.score.map(|score| format!("  score: {score}")));
    for reason in &profile.reasons {
        lines.push(format!(
            "  {:>4} from {}, which is {} where {} is usual",
            reason.points,
            reason.feature.name(),
            reason.value,
            reason.usual
        ));
    }
    lines
}

fn details(standing: &Standing, now: Timestamp) -> Vec<String> {
    let Standing {
        policy,
        key,
        manual,
        ..
    } = standing;
    let manual = if *manual { ", held by hand" } else { "" };
    let mode = match standing.mode {
        Mode::Enforce => String::new(),
        mode => format!(" ({})", words::mode(mode)),
    };
    let mut lines = vec![format!(
        "{policy}{mode}, key {}: {} counted, {} refused{manual}",
        words::key(&key.key),
        number(key.count),
        number(key.refused),
    )];
    lines.extend(standing.steps.iter().map(|step| rung(step, now)));
    lines.extend(standing.events.iter().map(|event| {
        let (time, action) = (event.time, &event.action);
        format!("  {time}  {action} at a count of {}", number(event.count))
    }));
    lines
}

fn rung(step: &Rung, now: Timestamp) -> String {
    let state = match (step.held_until, step.reached) {
        (Some(end), _) => format!("held {}", words::until(end, now)),
        (None, true) => "reached".into(),
        (None, false) => "not reached".into(),
    };
    format!("  over {} {}: {state}", number(step.over), step.action)
}
