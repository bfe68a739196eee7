//! What each worker keeps to itself.

use std::rc::Rc;
use std::sync::Arc;

use tidegate_engine::config::StoreLine;
use tidegate_engine::desk::Desk;
use tidegate_engine::{Board, Limiter, Meters, Occasion, Roster, Stuck};

use crate::delay::Queues;
use crate::events::EventLog;
use crate::nginx::{self, Processes};
use crate::state::Saver;
use crate::store::{self, Exact, Rounds};

/// One process's own state.
pub struct Worker {
    pub limiter: Rc<Limiter<Processes>>,
    pub clerk: Clerk,
    pub queues: Queues,
    pub events: EventLog,
    pub saver: Option<Saver>,
    pub rounds: Option<Rounds>,
    /// There if a policy is `shared exact`.
    pub exact: Option<Exact>,
}

impl Worker {
    pub fn start(clerk: Clerk, store: Option<&Arc<StoreLine>>) -> Self {
        let (rounds, exact) = store
            .and_then(|line| store::start(line, &clerk.roster))
            .unzip();
        Self {
            limiter: clerk.limiter.clone(),
            queues: Queues::default(),
            events: EventLog::default(),
            saver: clerk
                .saves_state
                .then(|| Saver::start(clerk.limiter.zone().board())),
            rounds,
            exact: exact.flatten(),
            clerk,
        }
    }

    #[inline(always)]
    pub fn roster(&self) -> &Roster {
        &self.clerk.roster
    }

    pub fn board(&self) -> &Board {
        self.limiter.zone().board()
    }

    /// Counts something for the metrics.
    pub fn note(&self, occasion: Occasion) {
        if let Some(meters) = &self.clerk.meters {
            meters.note(nginx::worker_number(), occasion);
        }
    }

    /// The result of work on the zone. If a lock was stuck, there is none and the log is told.
    #[inline(always)]
    pub fn unless_stuck<T>(&self, result: Result<T, Stuck>) -> Option<T> {
        result.map_err(|stuck| self.events.stuck(stuck)).ok()
    }
}

/// All that a job at the desk needs, for as long as it takes.
#[derive(Clone)]
pub struct Clerk {
    pub limiter: Rc<Limiter<Processes>>,
    pub roster: Rc<Roster>,
    pub meters: Option<Rc<Meters>>,
    pub saves_state: bool,
}

impl Clerk {
    pub fn desk(&self) -> Desk<'_, Processes> {
        let mut desk = Desk::new(&self.limiter, &self.roster, &nginx::now);
        desk.meters = self.meters.as_deref();
        desk.saves_state = self.saves_state;
        desk
    }
}
