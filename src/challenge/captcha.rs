//! Has the provider check a captcha's answer, through the operator's location.

use tidegate_engine::challenge::{Ruling, Ticket};
use tidegate_engine::{Action, Event};

use super::{Errand, grant, say};
use crate::nginx::{self, Outcome, Post, Reply, Request};
use crate::view::View;

/// Starts the check, unless the client has had its share.
pub fn ask<'r>(request: Request<'r>, ticket: Ticket, answer: &str) -> Option<Outcome<'r>> {
    let Some(captcha) = request.location().challenges.captcha.as_deref() else {
        return say(request, 410, "this site has no captcha\n");
    };
    if !may_ask(request)? {
        return say(request, 429, "too many checks from this address\n");
    }
    let pool = request.pool();
    let check = captcha.check(answer, request.address());
    let errand = &*pool.keep(Errand::Provider(ticket, Reply::default()))?;
    request.visit()?.errand.set(Some(errand));
    let Errand::Provider(_, reply) = errand else {
        return None;
    };
    Some(Outcome::Ask(pool.keep(Post {
        location: &captcha.verify,
        media_type: check.media_type,
        body: pool.copy(check.body.as_bytes())?,
        reply,
    })?))
}

/// Counts the check under the policy for checks.
fn may_ask(request: Request<'_>) -> Option<bool> {
    let main = request.main();
    let view = View::new(request);

    let policies = main.captcha_checks.as_slice();
    let worker = main.worker()?;
    let report = |event: Event<'_>| worker.events.report(request, &event);
    let verdict = worker
        .limiter
        .check(worker.roster(), policies, &view, nginx::now(), report);
    Some(verdict.is_ok_and(|verdict| !verdict.action(worker.roster()).is_some_and(Action::refuses)))
}

/// Answers the client once the provider has replied.
pub fn conclude<'r>(
    request: Request<'r>,
    ticket: Ticket,
    reply: &Reply<'r>,
) -> Option<Outcome<'r>> {
    let Some((status, body)) = reply.get() else {
        return Some(Outcome::Pending);
    };
    let events = &request.main().worker()?.events;
    match Ruling::read(status, body) {
        Ruling::Passed => grant(request, ticket),
        Ruling::Failed(reasons) => {
            events.report(
                request,
                &format_args!("captcha_failed reasons=\"{reasons}\""),
            );
            say(request, 403, "the provider refused the answer\n")
        }
        Ruling::Unreadable => {
            events.report(request, &format_args!("captcha_unchecked status={status}"));
            say(request, 502, "the provider gave no ruling\n")
        }
    }
}
