//! The `$tidegate_…` variables, which all read the request's verdict.

use tidegate_engine::config::Result;
use tidegate_engine::{Action, Measure, Order, Request as _, Roster, Standing, Verdict};

use crate::nginx::{Conf, Request};
use crate::view::View;

pub fn define(conf: &mut Conf<'_>) -> Result<()> {
    conf.add_variable("tidegate_action", action)?;
    conf.add_variable("tidegate_policy", policy)?;
    conf.add_variable("tidegate_key", key)?;
    conf.add_variable("tidegate_count", count)?;
    conf.add_variable("tidegate_limit", limit)?;
    conf.add_variable("tidegate_retry_after", retry_after)?;
    conf.add_variable("tidegate_strikes", strikes)?;
    conf.add_variable("tidegate_dry_run", dry_run)
}

fn verdict(request: Request<'_>) -> Option<(Verdict, &Roster)> {
    let visit = request.visit().filter(|visit| visit.is_guarded())?;
    Some((visit.verdict.get(), request.main().worker()?.roster()))
}

fn standing(request: Request<'_>) -> Option<(Standing, &Roster)> {
    let (verdict, roster) = verdict(request)?;
    Some((verdict.standing?, roster))
}

fn action(request: Request<'_>) -> Option<&[u8]> {
    if request.visit()?.ruled.get() == Some(Order::Block) {
        return Some(b"block");
    }
    let (verdict, roster) = verdict(request)?;
    let name = verdict.action(roster).map_or("pass", Action::name);
    Some(name.as_bytes())
}

fn policy(request: Request<'_>) -> Option<&[u8]> {
    let (standing, roster) = standing(request)?;
    Some(roster.policy(standing.policy).name().as_bytes())
}

pub fn key(request: Request<'_>) -> Option<&[u8]> {
    let (standing, roster) = standing(request)?;
    let known = &request.visit()?.key;
    if known.get().is_none() {
        // Set first, for a policy that has this very variable in its key.
        known.set(Some(b""));
        let text = roster.policy(standing.policy).key_text(&View::new(request));
        known.set(request.pool().copy(text.as_bytes()));
    }
    known.get()
}

fn count(request: Request<'_>) -> Option<&[u8]> {
    request.number(standing(request)?.0.count)
}

fn limit(request: Request<'_>) -> Option<&[u8]> {
    request.number(standing(request)?.0.limit)
}

fn strikes(request: Request<'_>) -> Option<&[u8]> {
    request.number(View::new(request).measure(Measure::Strikes)?)
}

pub fn retry_after(request: Request<'_>) -> Option<&[u8]> {
    request.number(request.visit()?.retry_after.get()?)
}

fn dry_run(request: Request<'_>) -> Option<&[u8]> {
    let (verdict, roster) = verdict(request)?;
    let rehearsal = verdict.dry_run?;
    let policy = roster.policy(rehearsal.policy);
    let action = rehearsal.action(roster);
    let parts = [policy.name(), ":", action.name()];
    request.pool().join(parts.map(str::as_bytes))
}
