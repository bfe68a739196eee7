//! `tidegate_handshake`: refuses the new TLS connections of a client that is being dropped.

use std::net::IpAddr;

use tidegate_engine::config::Result;
use tidegate_engine::fingerprint::Fingerprints;
use tidegate_engine::{Caller, Event, Occasion};

use crate::directives::Line;
use crate::nginx::{self, Conf, Log};
use crate::settings::{Location, Main};

/// A connection whose ClientHello has just been read, with the settings of its default server.
pub struct Greeting<'a> {
    pub main: &'a Main,
    pub server: &'a Location,
    pub log: Log,
    pub address: IpAddr,
    pub fingerprints: Option<&'a Fingerprints>,
}

pub fn directive(line: Line<'_, '_>) -> Result<()> {
    line.main.handshake.add(line.words, &line.conf.place())
}

/// Once every policy is defined.
pub fn resolve(conf: &Conf<'_>, main: &mut Main) -> Result<()> {
    main.at_handshake =
        (main.handshake).resolve(&main.catalogue, |warning, place| conf.warn(warning, place))?;
    Ok(())
}

/// Whatever the module lacks, memory or a lock, the handshake goes on.
pub fn refuses(greeting: &Greeting<'_>) -> bool {
    let policies = &greeting.main.at_handshake;
    let Some(worker) = greeting.main.worker().filter(|_| !policies.is_empty()) else {
        return false;
    };
    let caller = Caller {
        address: greeting.address,
        fingerprints: greeting.fingerprints,
    };
    let report = |event: Event<'_>| {
        let Greeting {
            log,
            server,
            address,
            ..
        } = *greeting;
        worker.events.write(log, server, Some(address), &event);
    };
    let refused =
        worker
            .limiter
            .refuses_handshake(worker.roster(), policies, caller, nginx::now(), report);
    let refused = worker.unless_stuck(refused) == Some(true);
    if refused {
        worker.note(Occasion::Refused);
    }
    refused
}
