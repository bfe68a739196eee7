//! When a node exchanges counts and holds with the store, and which of its workers does.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tidegate_engine::config::StoreLine;
use tidegate_engine::desk::{Courier, Task, Trouble};
use tidegate_engine::share::Fault;
use tidegate_engine::time::Millis;

use super::carrier::Carrier;
use crate::gate::Gate;
use crate::nginx::{self, Bell, Level, Log};
use crate::worker::Worker;

/// How often each worker looks whether it is its turn, or says that it still is.
const LOOK_EVERY: Millis = 100;
/// A worker that has not said so for this long has lost its turn.
const TURN: Millis = 500;
/// The least time from a round that failed to the next.
const RETRY_AFTER: Millis = 250;

/// One worker's part in the rounds.
pub struct Rounds {
    line: Arc<StoreLine>,
    bell: Bell,
    stage: Cell<Stage>,
    /// When the next round is due.
    due: Cell<Millis>,
    carrier: Rc<Carrier>,
}

/// A round under way. It gives its courier back.
type Round = Task<'static, (Box<Courier>, Result<(), Trouble>)>;

#[derive(Default)]
enum Stage {
    /// It is another worker's turn.
    #[default]
    Aside,
    Resting(Box<Courier>),
    Running(Round),
}

impl Rounds {
    pub fn start(line: Arc<StoreLine>, bell: Bell) -> Self {
        bell.ring();
        Self {
            carrier: Rc::new(Carrier::new(line.clone(), bell.clone())),
            line,
            bell,
            stage: Cell::default(),
            due: Cell::new(0),
        }
    }

    /// Does whatever is due, for one slice at most.
    pub fn go_on(&self, gate: &Gate, worker: &Worker) {
        // Before the work, so that a panic in it does not end all rounds.
        self.bell.ring_within(LOOK_EVERY);
        let stage = self.stage.take();
        let now = nginx::now().monotonic;
        if nginx::is_exiting() {
            self.resign(worker);
        } else if take_turn(worker, now + TURN) {
            self.stage.set(self.advance(stage, gate, worker, now));
        }
    }

    /// Lets another worker take over at once.
    pub fn resign(&self, worker: &Worker) {
        take_turn(worker, 0);
    }

    fn advance(&self, stage: Stage, gate: &Gate, worker: &Worker, now: Millis) -> Stage {
        let mut round = match stage {
            Stage::Aside => match Courier::new(&gate.roster, gate.secret()) {
                Some(courier) => self.begin(courier.into(), worker, now),
                None => return Stage::Aside,
            },
            Stage::Resting(courier) if now >= self.due.get() => self.begin(courier, worker, now),
            Stage::Resting(courier) => return self.rest(courier, now),
            Stage::Running(round) => round,
        };
        match round.step() {
            Some((courier, result)) => {
                self.end(result, worker, now);
                self.rest(courier, now)
            }
            None => {
                self.pause(worker, now);
                Stage::Running(round)
            }
        }
    }

    fn begin(&self, mut courier: Box<Courier>, worker: &Worker, now: Millis) -> Round {
        self.due.set(now + self.line.terms.interval);
        self.carrier.forget();
        let clerk = worker.clerk.clone();
        let carrier = self.carrier.clone();
        Task::new(async move {
            let result = clerk.desk().round(&mut courier, &*carrier).await;
            (courier, result)
        })
    }

    /// A store that lets its time pass is down, although the thread may go on through other URLs or
    /// wait for a resolver. The round waits for that, so that no calls pile up behind it.
    fn pause(&self, worker: &Worker, now: Millis) {
        let Some(since) = self.carrier.waiting_since() else {
            return self.bell.ring_within(1);
        };

        if now >= since + self.line.patience() && worker.board().outpost.set_up(false) {
            self.log_down(&Fault::silence());
        }
    }

    fn end(&self, result: Result<(), Trouble>, worker: &Worker, now: Millis) {
        let is_change = |synced| worker.board().outpost.end_round(synced);
        match result {
            Ok(()) => {
                if is_change(Some(nginx::now().wall)) {
                    Log::main().write(Level::Notice, format_args!("store {} is up", self.line));
                }
            }
            Err(Trouble::Store(fault)) => {
                self.due.set(self.due.get().max(now + RETRY_AFTER));
                if is_change(None) {
                    self.log_down(&fault);
                }
            }
            Err(Trouble::Zone(stuck)) => worker.events.stuck(stuck),
        }
    }

    fn rest(&self, courier: Box<Courier>, now: Millis) -> Stage {
        let left = self.due.get().saturating_sub(now);
        self.bell.ring_within(left.min(LOOK_EVERY));
        Stage::Resting(courier)
    }

    fn log_down(&self, fault: &Fault) {
        let store = &self.line;
        Log::main().write(
            Level::Error,
            format_args!("store {store} is down, and this node decides alone: {fault}"),
        );
    }
}

fn take_turn(worker: &Worker, until: Millis) -> bool {
    let outpost = &worker.board().outpost;
    outpost.take_turn(std::process::id(), nginx::now().monotonic, until)
}
