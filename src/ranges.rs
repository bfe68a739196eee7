//! Carries out what an operator has ordered for a range of addresses.

use tidegate_engine::time::SECOND;
use tidegate_engine::{Occasion, Order};

use crate::act::{TOO_MANY_REQUESTS, refuse};
use crate::nginx::{self, Outcome, Request};
use crate::worker::Worker;

/// `None` leaves the request to the policies.
#[inline(never)]
pub fn rule<'r>(request: Request<'r>, worker: &Worker) -> Option<Outcome<'r>> {
    let visit = request.visit()?;
    let now = nginx::now().monotonic;
    let ruling = worker
        .limiter
        .ruling(worker.roster(), request.address()?, now)?;
    if visit.ruled.replace(Some(ruling.order)).is_none() {
        worker.note(Occasion::Ruled(ruling.order));
    }
    Some(match ruling.order {
        Order::Allow => Outcome::Next,
        Order::Block => {
            visit.refused.set(true);
            let seconds = (ruling.end - now).div_ceil(SECOND);
            visit.retry_after.set(Some(seconds));
            refuse(request, TOO_MANY_REQUESTS, None)
        }
    })
}
