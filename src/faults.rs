//! Failures on demand, for the tests. A released module has none of this.

use crate::nginx::{self, Processes, Request};
use crate::worker::Worker;

/// Does what the header `X-Tidegate-Fault` asks for.
pub fn inject(request: Request<'_>, worker: &Worker) {
    let Some(fault) = request.headers(b"x-tidegate-fault").next() else {
        return;
    };
    let zone = worker.limiter.zone();
    let shards: Vec<_> = zone.shards().collect();
    let _locked = (fault.ends_with(b"-locked")).then(|| zone.lock(&shards, &Processes));
    match fault {
        b"audit" => zone.audit(&Processes),
        b"kill-locked" => nginx::raise(libc::SIGKILL),
        b"stop-locked" => nginx::raise(libc::SIGSTOP),
        _ => panic!("asked for by a test"),
    }
}
