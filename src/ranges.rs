//! Carries out what an operator has ordered for a range of addresses.

use tidegate_engine::time::SECOND;
use tidegate_engine::{Occasion, Order};

use crate::access::{TOO_MANY_REQUESTS, refuse};
use crate::nginx::{self, Outcome, Request};

/// `None` leaves the request to the policies.
#[inline(never)]
pub fn rule(request: Request<'_>) -> Option<Outcome<'_>> {
    let gate = request.main().gate.as_ref()?;
    let visit = request.visit()?;
    let now = nginx::now().monotonic;
    let ruling = (gate.worker()?.limiter).ruling(&gate.roster, request.address()?, now)?;
    if visit.ruled.replace(Some(ruling.order)).is_none() {
        gate.note(Occasion::Ruled(ruling.order));
    }
    Some(match ruling.order {
        Order::Allow => Outcome::Next,
        Order::Block => {
            visit.refused.set(true);
            visit
                .retry_after
                .set(Some((ruling.end - now).div_ceil(SECOND)));
            refuse(request, TOO_MANY_REQUESTS, None)
        }
    })
}
