//! The queues of delayed requests, which keep one key from taking all of a worker's connections.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use tidegate_engine::KeyHash;

use crate::nginx::Request;

/// How many requests each key has waiting in this worker. A key with none has no entry.
#[derive(Default)]
pub struct Queues(RefCell<HashMap<KeyHash, u32>>);

impl Queues {
    /// Gives the request a place, unless `most` are taken.
    pub fn join(&self, request: Request<'_>, key: KeyHash, most: u32) -> bool {
        let mut queues = self.0.borrow_mut();
        let has_room = queues.get(&key).is_none_or(|&waiting| waiting < most);
        let Some(visit) = request.visit().filter(|_| has_room) else {
            return false;
        };
        if request.on_end(leave).is_some() {
            *queues.entry(key).or_default() += 1;
            visit.queued.set(Some(key));
        }
        true
    }
}

/// Gives up the request's place, if it has one.
pub fn leave(request: Request<'_>) {
    if let Some(key) = request.visit().and_then(|visit| visit.queued.take())
        && let Some(worker) = request.main().worker()
        && let Entry::Occupied(mut waiting) = worker.queues.0.borrow_mut().entry(key)
    {
        *waiting.get_mut() -= 1;
        if *waiting.get() == 0 {
            waiting.remove();
        }
    }
}
