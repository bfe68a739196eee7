//! When a node exchanges counts and holds with the store, and which of its workers does.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use tidegate_engine::config::StoreLine;
use tidegate_engine::desk::{Courier, Task, Trouble};
use tidegate_engine::share::{Call, Fault, Post, Reply};
use tidegate_engine::time::Millis;
use tidegate_store::Link;

use crate::gate::Gate;
use crate::nginx::{self, Bell, Level, Log, Timer};
use crate::settings::Main;
use crate::worker::Worker;

/// How often each worker looks whether it is its turn, or says that it still is.
const LOOK_EVERY: Millis = 100;
/// A worker that has not said so for this long has lost its turn.
const TURN: Millis = 500;
/// The least time from a round that failed to the next.
const RETRY_AFTER: Millis = 250;

/// One worker's part in the rounds.
pub struct Rounds {
    timer: Timer,
    stage: Cell<Stage>,
    /// When the next round is due.
    due: Cell<Millis>,
    carrier: Rc<Carrier>,
}

#[derive(Default)]
enum Stage {
    /// It is another worker's turn.
    #[default]
    Aside,
    Resting(Box<Courier>),
    Running(Task<'static, (Box<Courier>, Result<(), Trouble>)>),
}

impl Rounds {
    pub fn start(line: Arc<StoreLine>, bell: Bell) -> Self {
        let timer = Timer::new(|main| _ = tick(main));
        timer.start(1);
        Self {
            timer,
            stage: Cell::default(),
            due: Cell::new(0),
            carrier: Rc::new(Carrier {
                line,
                bell,
                thread: RefCell::default(),
                awaited: RefCell::default(),
                has_reconnected: Arc::default(),
            }),
        }
    }

    /// Does whatever is due, for one slice at most.
    pub fn go_on(&self, gate: &Gate, worker: &Worker) {
        // Before the work, so that a panic in it does not end all rounds.
        self.timer.restart(LOOK_EVERY);
        let (stage, now) = (self.stage.take(), nginx::now().monotonic);
        if nginx::is_exiting() {
            return self.resign(worker);
        }
        if take_turn(worker, now + TURN) {
            self.stage
                .set(self.advance(stage, gate, worker, now).unwrap_or_default());
        }
    }

    /// Lets another worker take over at once.
    pub fn resign(&self, worker: &Worker) {
        take_turn(worker, 0);
    }

    fn advance(&self, stage: Stage, gate: &Gate, worker: &Worker, now: Millis) -> Option<Stage> {
        let mut task = match stage {
            Stage::Aside => self.round(
                Courier::new(&gate.roster, gate.secret())?.into(),
                worker,
                now,
            ),
            Stage::Resting(courier) if now >= self.due.get() => self.round(courier, worker, now),
            Stage::Resting(courier) => return Some(self.rest(courier, now)),
            Stage::Running(task) => task,
        };
        let Some((courier, result)) = task.step() else {
            if self.carrier.awaited.borrow().is_none() {
                self.timer.restart(1);
            }
            return Some(Stage::Running(task));
        };
        match result {
            Ok(()) => self.report(worker, None),
            Err(Trouble::Zone(stuck)) => worker.events.stuck(stuck),
            Err(Trouble::Store(fault)) => {
                self.due.set(self.due.get().max(now + RETRY_AFTER));
                self.report(worker, Some(fault));
            }
        }
        Some(self.rest(courier, now))
    }

    fn round(
        &self,
        mut courier: Box<Courier>,
        worker: &Worker,
        now: Millis,
    ) -> Task<'static, (Box<Courier>, Result<(), Trouble>)> {
        self.due.set(now + self.carrier.line.terms.interval);
        self.carrier.awaited.take();
        let (clerk, carrier) = (worker.clerk.clone(), self.carrier.clone());
        Task::new(async move {
            let result = clerk.desk().round(&mut courier, &*carrier).await;
            (courier, result)
        })
    }

    fn rest(&self, courier: Box<Courier>, now: Millis) -> Stage {
        (self.timer).restart(self.due.get().saturating_sub(now).clamp(1, LOOK_EVERY));
        Stage::Resting(courier)
    }

    /// Logs how a round has ended, if the node's last one ended otherwise.
    fn report(&self, worker: &Worker, fault: Option<Fault>) {
        let (synced, store) = (
            fault.is_none().then(|| nginx::now().wall),
            &self.carrier.line,
        );
        match fault {
            _ if !worker.limiter.zone().board().outpost.end_round(synced) => {}
            None => Log::main().write(Level::Notice, format_args!("store {store} is up")),
            Some(fault) => Log::main().write(
                Level::Error,
                format_args!("store {store} is down, and this node decides alone: {fault}"),
            ),
        }
    }
}

fn take_turn(worker: &Worker, until: Millis) -> bool {
    let zone = worker.limiter.zone();
    (zone.board().outpost).take_turn(std::process::id(), nginx::now().monotonic, until)
}

fn tick(main: &Main) -> Option<()> {
    let gate = main.gate.as_ref()?;
    let worker = gate.worker()?;
    worker.rounds.as_ref()?.go_on(gate, worker);
    Some(())
}

type Parcel = (Vec<Call>, Sender<Vec<Reply>>);

/// The way to the thread, which starts with the worker's first turn. Nobody ever waits for its end.
struct Carrier {
    line: Arc<StoreLine>,
    bell: Bell,
    thread: RefCell<Option<mpsc::SyncSender<Parcel>>>,
    /// Where the replies to so many calls will arrive.
    awaited: RefCell<Option<(Receiver<Vec<Reply>>, usize)>>,
    has_reconnected: Arc<AtomicBool>,
}

impl Carrier {
    fn spawn(&self) -> Option<mpsc::SyncSender<Parcel>> {
        // It may still be busy with the calls of a turn that was lost.
        let (sender, parcels) = mpsc::sync_channel::<Parcel>(1);
        let (line, bell) = (self.line.clone(), self.bell.clone());
        let has_reconnected = self.has_reconnected.clone();
        let work = move || {
            let mut link = Link::new(line);
            for (calls, replies) in parcels {
                let answers = link.run(&calls);
                has_reconnected.fetch_or(link.has_reconnected(), Relaxed);
                let _ = replies.send(answers);
                bell.ring();
            }
        };
        nginx::spawn(work).ok().map(|_| sender)
    }
}

impl Post for Carrier {
    fn send(&self, calls: Vec<Call>) {
        let (sender, replies) = mpsc::channel();
        self.awaited.replace(Some((replies, calls.len())));
        let thread = self.thread.take().or_else(|| self.spawn());
        self.thread
            .replace(thread.filter(|thread| thread.try_send((calls, sender)).is_ok()));
    }

    fn receive(&self) -> Option<Vec<Reply>> {
        let (replies, count) = self.awaited.take()?;
        match replies.try_recv() {
            Ok(replies) => Some(replies),
            Err(TryRecvError::Empty) => {
                self.awaited.replace(Some((replies, count)));
                None
            }
            Err(TryRecvError::Disconnected) => Some(vec![
                Err(Fault(
                    "this worker has no thread to reach it with".into()
                ));
                count
            ]),
        }
    }

    fn has_reconnected(&self) -> bool {
        self.has_reconnected.swap(false, Relaxed)
    }
}
