//! The thread that takes a worker's `shared exact` questions to the store.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tidegate_engine::share::{Call, Script};
use tidegate_store::Link;

use crate::nginx::Bell;

/// The most errands that wait for the thread, and the most that it keeps for another try.
pub const QUEUE: usize = 4096;
/// The most that go in one call.
const BATCH: usize = 200;
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A line for the store.
pub struct Errand {
    pub part: u8,
    pub line: String,
    /// A question's number, and when its request gives up. Other lines are kept until delivered.
    pub question: Option<(u64, Instant)>,
}

/// Each question gets one: its number, and the store's line unless that has failed.
pub type Answer = (u64, Option<String>);

/// Runs until the worker's end of `errands` has gone.
pub fn run(mut link: Link, errands: &Receiver<Errand>, answers: &Sender<Answer>, bell: &Bell) {
    // So that the first request finds a connection.
    link.run(&[call(0, &[])]).for_each(drop);
    let mut kept = Vec::new();
    loop {
        let first = match kept.is_empty() {
            true => errands.recv().map_err(RecvTimeoutError::from),
            false => errands.recv_timeout(RETRY_AFTER),
        };
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
        let waiting = errands.try_iter().take(QUEUE);
        let mut parts = BTreeMap::<u8, Vec<Errand>>::new();
        for errand in kept.into_iter().chain(first).chain(waiting) {
            match errand.question {
                Some((number, end)) if end <= Instant::now() => _ = answers.send((number, None)),
                _ => parts.entry(errand.part).or_default().push(errand),
            }
        }
        kept = deliver(&mut link, parts, answers);
        bell.ring();
    }
}

/// Answers the questions, and returns the other errands that have to be tried again.
fn deliver(
    link: &mut Link,
    parts: BTreeMap<u8, Vec<Errand>>,
    answers: &Sender<Answer>,
) -> Vec<Errand> {
    let mut calls = Vec::new();
    for (&part, errands) in &parts {
        calls.extend(errands.chunks(BATCH).map(|some| call(part, some)));
    }
    let mut sent = parts.into_values().flatten();
    let mut kept = Vec::new();
    for (call, reply) in calls.iter().zip(link.run(&calls)) {
        let mut lines = reply.unwrap_or_default().lines.into_iter();
        for errand in sent.by_ref().take(call.words.len()) {
            match (errand.question, lines.next()) {
                (Some((number, _)), line) => _ = answers.send((number, line)),
                (None, None) if kept.len() < QUEUE => kept.push(errand),
                (None, _) => {}
            }
        }
    }
    kept
}

fn call(part: u8, errands: &[Errand]) -> Call {
    Call {
        script: Script::Exact,
        part,
        words: errands.iter().map(|errand| errand.line.clone()).collect(),
    }
}
