//! `tidegate_handshake`: refuses the new TLS connections of a client that is being dropped.

use std::net::IpAddr;

use tidegate_engine::config::Result;
use tidegate_engine::fingerprint::Fingerprints;
use tidegate_engine::{Caller, Event, Listener, Occasion};

use crate::events::EventLog;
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

pub fn directive(
    conf: &mut Conf<'_>,
    main: &mut Main,
    _: &mut Location,
    words: &[&str],
) -> Result<()> {
    main.handshake.add(words, &conf.place())
}

/// Once every policy is defined.
pub fn resolve(conf: &Conf<'_>, main: &mut Main) -> Result<()> {
    main.at_handshake =
        (main.handshake).resolve(&main.catalogue, |warning, place| conf.warn(warning, place))?;
    Ok(())
}

/// Whatever the module lacks, memory or a lock, the handshake goes on.
pub fn refuses(greeting: &Greeting<'_>) -> bool {
    let Greeting { main, .. } = greeting;
    let gate = (main.gate.as_ref()).filter(|_| !main.at_handshake.is_empty());
    let Some((gate, worker)) = gate.and_then(|gate| Some((gate, gate.worker()?))) else {
        return false;
    };
    let caller = Caller {
        address: greeting.address,
        fingerprints: greeting.fingerprints,
    };
    let policies = &main.at_handshake;
    let reporter = Reporter(greeting, &worker.events);
    let refused = (worker.limiter)
        .refuses_handshake(&gate.roster, policies, caller, nginx::now(), reporter)
        .inspect_err(|&stuck| worker.events.stuck(stuck))
        .unwrap_or(false);
    if refused {
        gate.note(Occasion::Refused);
    }
    refused
}

/// Logs that a key was forgiven.
struct Reporter<'a>(&'a Greeting<'a>, &'a EventLog);

impl Listener for Reporter<'_> {
    fn event(&mut self, event: Event<'_>) {
        let Self(greeting, events) = self;
        events.write(
            greeting.log,
            greeting.server,
            Some(greeting.address),
            &event,
        );
    }
}
