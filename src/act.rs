//! Carries out a verdict.

use std::cell::Cell;

use tidegate_engine::challenge::Kind;
use tidegate_engine::time::SECOND;
use tidegate_engine::{Action, Page, Verdict};

use crate::nginx::{self, Outcome, Request};
use crate::visit::Visit;
use crate::worker::Worker;
use crate::{challenge, variables};

pub const TOO_MANY_REQUESTS: u16 = 429;

/// For a verdict with an action.
#[inline(never)]
pub fn act<'r>(
    request: Request<'r>,
    visit: &Visit<'r>,
    worker: &'r Worker,
    verdict: &Cell<Verdict>,
) -> Option<Outcome<'r>> {
    let standing = verdict.get().standing?;
    let action = &standing.step(worker.roster())?.action;
    visit.retry_after.set(standing.retry_after(nginx::now()));
    visit
        .refused
        .set(!matches!(action, Action::Observe | Action::Delay { .. }));
    if action.refuses() {
        visit.inquiries.note_refusal(standing.policy);
    }
    Some(match action {
        Action::Observe => Outcome::Next,
        &Action::Delay { duration, queue } => {
            if worker.queues.join(request, standing.key, queue) {
                return Some(Outcome::Wait(duration));
            }
            visit.retry_after.set(Some(duration.div_ceil(SECOND)));
            visit.refused.set(true);
            refuse(request, TOO_MANY_REQUESTS, None)
        }
        Action::Challenge => challenge::issue(request, Kind::Work)?,
        Action::Captcha => challenge::issue(request, Kind::Captcha)?,
        Action::Block { status, page } => refuse(request, *status, page.as_ref()),
        Action::Drop => Outcome::Close,
    })
}

/// Answers with the page, or else with the server's error page for the status.
pub fn refuse<'r>(request: Request<'r>, status: u16, page: Option<&'r Page>) -> Outcome<'r> {
    if let Some(seconds) = variables::retry_after(request) {
        request.add_header("Retry-After", seconds);
    }
    request.add_header("Cache-Control", b"no-store");
    page.map_or(Outcome::Refuse(status), |page| Outcome::Send {
        status,
        media_type: &page.media_type,
        body: &page.body,
    })
}
