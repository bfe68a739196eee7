//! `tidegate_profile`: counts every request in its source's profile, once.
//!
//! That happens when the profile is first asked for, and otherwise once the policies have passed
//! the request, or at the end for one that never got so far.

use tidegate_engine::config::Result;
use tidegate_engine::profile::Portrait;
use tidegate_engine::{Ending, Measure};

use crate::directives::Reader;
use crate::nginx::{self, Conf, Outcome, Phase, Request};
use crate::settings::{Location, Main};
use crate::view::View;

pub fn directive(
    conf: &mut Conf<'_>,
    main: &mut Main,
    _: &mut Location,
    words: &[&str],
) -> Result<()> {
    let needs = &mut main.needs;
    main.catalogue.profile(words, &mut Reader { conf, needs })
}

pub fn define_variables(conf: &mut Conf<'_>) -> Result<()> {
    conf.add_variable("tidegate_features", |request| {
        request.pool().print(portrait(request)?.features)
    })?;
    conf.add_variable("tidegate_score", |request| {
        request.number(portrait(request)?.measure(Measure::Score)?)
    })
}

/// Adds the handlers, which a configuration without a profile does not pay for.
pub fn watch_if_used(conf: &mut Conf<'_>, main: &Main) -> Result<()> {
    if !main.catalogue.has_profile() {
        return Ok(());
    }
    conf.add_handler(Phase::Access, |request| {
        portrait(request);
        Outcome::Next
    })?;
    conf.add_handler(Phase::Log, |request| {
        end(request);
        Outcome::Next
    })
}

/// The request's source, with the request counted.
#[inline(always)]
pub fn portrait(request: Request<'_>) -> Option<&Portrait> {
    let known = request.visit().and_then(|visit| visit.portrait.get());
    known.or_else(|| observe(request))?.as_ref()
}

/// Counts a request that has not been counted.
#[inline(never)]
fn observe(request: Request<'_>) -> Option<&Option<Portrait>> {
    let gate = request.main().gate.as_ref()?;
    let known = &request.begin_visit()?.portrait;
    // Set first, for a profile that has one of its own variables in its key.
    known.set(Some(&None));
    let limiter = &gate.worker()?.limiter;
    let portrait = limiter.observe(&gate.roster, &View::new(request), nginx::now());
    known.set(Some(request.pool().keep(portrait)?));
    known.get()
}

fn end(request: Request<'_>) -> Option<()> {
    let portrait = (!request.is_subrequest()).then(|| portrait(request))??;
    let status =
        (request.status()).filter(|_| request.visit().is_some_and(|visit| !visit.refused.get()))?;
    let gate = request.main().gate.as_ref()?;
    (gate.worker()?.limiter).observe_end(
        &gate.roster,
        portrait,
        Ending::Answered(status),
        nginx::now(),
    );
    Some(())
}
