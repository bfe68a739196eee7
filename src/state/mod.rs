//! `state=`: when the zone's lasting contents are saved, and by whom.
//!
//! Every worker looks at the zone's board twice a second, and the first to find a change claims the
//! save. It reads the table in slices between its requests, and leaves the writing to a thread.

mod file;

use std::cell::Cell;
use std::io;
use std::thread::JoinHandle;

use tidegate_engine::desk::{State, Task};
use tidegate_engine::time::{Millis, SECOND};
use tidegate_engine::{Board, Limiter, Stuck};

pub use file::StateFile;

use crate::gate::{Gate, Worker};
use crate::nginx::{self, Level, Log, Processes, Timer};
use crate::settings::Main;

const LOOK_EVERY: Millis = SECOND / 2;
/// A worker that is not heard from for this long has lost its claim.
const CLAIM: Millis = 2 * SECOND;
const RETRY_AFTER: Millis = 4 * SECOND;

/// One worker's part in saving.
pub struct Saver {
    timer: Timer,
    stage: Cell<Stage>,
    began: Cell<Millis>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Reading(Task<'static, Result<State, Stuck>>),
    Writing(JoinHandle<io::Result<bool>>),
}

impl Saver {
    pub fn start(limiter: &Limiter<Processes>) -> Self {
        // The secret may be new, and the policies or the file's name may have changed.
        limiter.zone().board().note_change();
        let timer = Timer::new(|main| _ = tick(main));
        timer.start(1);
        Self {
            timer,
            stage: Cell::default(),
            began: Cell::new(0),
        }
    }
}

fn tick(main: &Main) -> Option<()> {
    let gate = main.gate.as_ref()?;
    let worker = gate.worker()?;
    let saver = worker.saver.as_ref()?;
    let stage = saver.stage.take();
    // Before the work, so that a panic in it does not end all saving.
    saver.timer.start(match stage {
        Stage::Idle => LOOK_EVERY,
        Stage::Reading(_) => 1,
        Stage::Writing(_) => 10,
    });
    saver
        .stage
        .set(advance(stage, gate, worker, saver).unwrap_or_default());
    Some(())
}

/// `None` is idle. A claim that is dropped lapses, and is then made again by whoever is in charge.
fn advance(stage: Stage, gate: &Gate, worker: &Worker, saver: &Saver) -> Option<Stage> {
    let file = gate.state_file.as_ref()?;
    let now = nginx::now();
    let until = now.monotonic + CLAIM;
    if !matches!(stage, Stage::Idle) {
        worker.limiter.zone().board().extend_claim(until);
    }
    let result = match stage {
        Stage::Idle => {
            let zone = worker.limiter.zone();
            if !is_due(file, zone.board()) || !zone.board().claim_save(now.monotonic, until) {
                return None;
            }
            let clerk = worker.clerk.clone();
            let secret = gate.secret();
            saver.began.set(now.monotonic);
            saver.timer.restart(1);
            return Some(Stage::Reading(Task::new(async move {
                clerk.desk().snapshot(secret).await
            })));
        }
        Stage::Reading(mut task) => match task.step() {
            None => return Some(Stage::Reading(task)),
            Some(Err(stuck)) => Err(io::Error::other(stuck)),
            Some(Ok(state)) => {
                worker.limiter.zone().board().set_file_date(state.saved);
                let file = file.clone();
                match nginx::spawn(move || file.write(&state)) {
                    Ok(thread) => return Some(Stage::Writing(thread)),
                    Err(error) => Err(error),
                }
            }
        },
        Stage::Writing(thread) if !thread.is_finished() => return Some(Stage::Writing(thread)),
        Stage::Writing(thread) => match thread.join() {
            Ok(Ok(false)) => return None,
            Ok(written) => written.map(drop),
            Err(_) => Err(io::Error::other("the thread panicked")),
        },
    };
    let took = now.monotonic - saver.began.get();
    let rest = result
        .as_ref()
        .map_or(RETRY_AFTER, |()| State::rest_after(took));
    let saved = result.is_ok().then_some(now.wall);
    let was_failing = worker
        .limiter
        .zone()
        .board()
        .end_save(saved, now.monotonic + rest);
    match result {
        Err(error) if !was_failing => report(file, &error),
        Ok(()) if was_failing => {
            Log::main().write(Level::Notice, format_args!("saved {file} again"))
        }
        _ => {}
    }
    None
}

/// Whether this worker may save. If the file itself calls for that, the board is told.
fn is_due(file: &StateFile, board: &Board) -> bool {
    if file.is_superseded() {
        return false;
    }
    if file.is_later_than(board.file_date()) {
        // Another nginx wrote it, and has gone. That was a rollback, unless this one is going too.
        if nginx::is_exiting() {
            return false;
        }
        board.note_change();
    }
    if file.is_wanted() {
        board.hurry();
    }
    true
}

fn report(file: &StateFile, error: &io::Error) {
    Log::main().write(
        Level::Error,
        format_args!("cannot save {file}, which stays as it was: {error}"),
    );
}

/// For the master, once its workers have gone.
pub fn save_at_exit(gate: &Gate) -> Option<()> {
    let file = gate.state_file.as_ref()?;
    let date = gate.file_date()?;
    if file.is_superseded() || file.is_later_than(date) {
        return None;
    }
    file.remove_leftovers();
    file.write(&gate.snapshot()?)
        .map_err(|error| report(file, &error))
        .ok()
        .map(drop)
}
