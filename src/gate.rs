//! A configuration at work: its policies, its zone, and what each worker keeps to itself.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tidegate_engine::config::{Feature, Mistake, Result, StoreLine};
use tidegate_engine::desk::{Desk, State, Task};
use tidegate_engine::time::Millis;
use tidegate_engine::{Block, Limiter, Meters, Occasion, Roster, Rules};

use crate::delay::Queues;
use crate::events::EventLog;
use crate::nginx::{self, Level, Log, Opening, Processes, SharedMemory, SharedWords};
use crate::settings::Main;
use crate::state::{Saver, StateFile};
use crate::store::{self, Exact, Rounds};

/// Made in the master, and inherited by its workers.
pub struct Gate {
    pub roster: Rc<Roster>,
    /// Signs passes where the configuration names no secret.
    secret: [u8; 32],
    memory: SharedMemory,
    /// There if a location shows them.
    meters: Option<Rc<Meters>>,
    pub state_file: Option<Arc<StateFile>>,
    store: Option<Arc<StoreLine>>,
    worker: OnceCell<Option<Worker>>,
}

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

/// All that a job at the desk needs, for as long as it takes.
#[derive(Clone)]
pub struct Clerk {
    limiter: Rc<Limiter<Processes>>,
    pub roster: Rc<Roster>,
    pub meters: Option<Rc<Meters>>,
    saves_state: bool,
}

impl Clerk {
    pub fn desk(&self) -> Desk<'_, Processes> {
        let mut desk = Desk::new(&self.limiter, &self.roster, &nginx::now);
        (desk.meters, desk.saves_state) = (self.meters.as_deref(), self.saves_state);
        desk
    }
}

impl Gate {
    /// It changes nothing in an inherited zone, since the reload may still fail.
    pub fn new(rules: Rules, main: &Main, opening: Opening<'_>) -> Result<Self> {
        let running = opening.running.and_then(|main| main.gate.as_ref());
        let log = opening.log;
        let inherited = running.filter(|_| opening.is_inherited);
        let path = main.state_file.as_ref().filter(|_| !opening.is_test);
        let open = |path: &PathBuf| StateFile::open(path, opening.worker_user, running.is_none());
        let mut file = path.map(open);
        let state = match (&mut file, running) {
            (Some(_), _) if inherited.is_some() => None,
            // A resized zone takes from the running one what the file would have soon.
            (Some(file), Some(running)) => running.snapshot().or_else(|| file.read(log)),
            (Some(file), None) => file.read(log),
            (None, _) => None,
        };
        let (roster, secret) = match (inherited, &state) {
            (Some(old), _) => (old.roster.reloaded(rules), old.secret()),
            (None, Some(state)) => (Roster::new(rules, state.seed), state.secret),
            (None, None) => (
                Roster::new(rules, random()?),
                running.map_or_else(random, |old| Ok(old.secret()))?,
            ),
        };
        let meters = (main.needs.features.contains_key(&Feature::Meters)).then(|| {
            let allocate = |words| Some(Rc::new(SharedWords::new(words, log)?) as Block);
            let meters = Meters::new(
                &roster,
                running.and_then(|old| old.meters.as_deref()),
                allocate,
            );
            meters
                .map(Rc::new)
                .ok_or(Mistake::new("cannot allocate the counters"))
        });
        let gate = Self {
            meters: meters.transpose()?,
            roster: roster.into(),
            secret,
            memory: opening.memory,
            state_file: file.map(Arc::new),
            store: main.store.clone(),
            worker: OnceCell::new(),
        };
        if let Some(zone) = gate.memory.open().filter(|_| inherited.is_none()) {
            zone.board().set_file_date(nginx::now().wall);
            zone.board().outpost.name(u64::from_ne_bytes(random()?));
        }
        state.inspect(|state| gate.restore(state, log));
        Ok(gate)
    }

    /// The generated secret: the store's, once one has supplied it.
    #[inline]
    pub fn secret(&self) -> [u8; 32] {
        let supplied = match self.worker.get() {
            Some(Some(worker)) => worker.limiter.zone().board().outpost.secret(),
            _ => (self.memory.open()).and_then(|zone| zone.board().outpost.secret()),
        };
        supplied.unwrap_or(self.secret)
    }

    /// Counts something for the metrics.
    pub fn note(&self, occasion: Occasion) {
        self.meters
            .as_ref()
            .inspect(|meters| meters.note(nginx::worker_number(), occasion));
    }

    /// With a handle on the zone for this process, which the master must not keep across a fork.
    fn clerk(&self) -> Option<Clerk> {
        Some(Clerk {
            limiter: Limiter::new(self.memory.open()?, Processes, &self.roster).into(),
            roster: self.roster.clone(),
            meters: self.meters.clone(),
            saves_state: self.state_file.is_some(),
        })
    }

    /// What there is to save, all at once. For the master, which serves nobody.
    pub fn snapshot(&self) -> Option<State> {
        Task::new(self.clerk()?.desk().snapshot(self.secret()))
            .finish()
            .ok()
    }

    /// The date of the state file that this zone last wrote.
    pub fn file_date(&self) -> Option<Millis> {
        Some(self.memory.open()?.board().file_date())
    }

    fn restore(&self, state: &State, log: Log) {
        let restored = self
            .clerk()
            .and_then(|clerk| clerk.desk().restore(state).ok());
        if let Some(lost @ 1..) = restored {
            let advice = "enlarge tidegate_zone and set them again";
            log.write(
                Level::Error,
                format_args!("{lost} manual entries did not fit in the zone; {advice}"),
            );
        }
    }

    /// Made on first use, because a reload under `master_process off` starts no worker.
    #[inline(always)]
    pub fn worker(&self) -> Option<&Worker> {
        let start = || {
            let clerk = self.clerk()?;
            let shared = (self.store.as_ref()).and_then(|line| store::start(line, &self.roster));
            let (rounds, exact) = shared.unzip();
            Some(Worker {
                rounds,
                exact: exact.flatten(),
                limiter: clerk.limiter.clone(),
                saver: self
                    .state_file
                    .as_ref()
                    .map(|_| Saver::start(&clerk.limiter)),
                clerk,
                queues: Queues::default(),
                events: EventLog::default(),
            })
        };
        self.worker.get_or_init(start).as_ref()
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let failed = |error| Mistake::new(format!("cannot get random bytes: {error}"));
    getrandom::fill(&mut bytes).map_err(failed)?;
    Ok(bytes)
}
