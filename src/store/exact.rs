//! `shared exact`: a request waits for the store's counts, and is then decided like any other.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use tidegate_engine::PolicyIndex;
use tidegate_engine::config::StoreLine;
use tidegate_engine::share::{Question, Told};
use tidegate_engine::time::Millis;
use tidegate_store::Link;

use super::asker::{self, Answer, Errand, QUEUE};
use crate::gate::Gate;
use crate::nginx::{self, Alarm, Bell, Outcome, Request};
use crate::outcomes;
use crate::view::View;
use crate::worker::Worker;

/// One worker's questions to the store.
pub struct Exact {
    errands: SyncSender<Errand>,
    answers: Receiver<Answer>,
    timeout: Millis,
    /// Whose each question is that the thread has, and which of theirs.
    open: RefCell<HashMap<u64, (Weak<Inquiry>, usize)>>,
    last_number: Cell<u64>,
}

/// What a request has asked for the policies that it met together.
struct Inquiry {
    questions: Vec<(Question, Cell<Option<Told>>)>,
    unanswered: Cell<usize>,
    stage: Cell<Stage>,
    alarm: Alarm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// The wait is over, and the request is on its way back to the policies.
    Resumed,
    Decided,
    Refused,
}

/// A request's inquiries, the latest first.
#[derive(Default)]
pub struct Inquiries<'r>(Cell<Option<&'r Asked<'r>>>);

struct Asked<'r> {
    policies: &'r [PolicyIndex],
    inquiry: &'r Inquiry,
    earlier: Option<&'r Asked<'r>>,
}

impl<'r> Inquiries<'r> {
    /// If the request was waiting for the store, the policies that it has yet to be decided by.
    #[inline(always)]
    pub fn resume(&self) -> Option<&'r [PolicyIndex]> {
        let asked = self
            .0
            .get()
            .filter(|asked| asked.inquiry.stage.get() == Stage::Waiting)?;
        asked.inquiry.stage.set(Stage::Resumed);
        Some(asked.policies)
    }

    pub fn told(&self, policy: PolicyIndex) -> Option<Told> {
        let mut questions = self.0.get()?.inquiry.questions.iter();
        questions
            .find(|(question, _)| question.policy() == policy)?
            .1
            .get()
    }

    /// Notes that this policy has refused the request.
    pub fn note_refusal(&self, policy: PolicyIndex) {
        if let Some(asked) = self
            .0
            .get()
            .filter(|asked| asked.policies.contains(&policy))
        {
            asked.inquiry.stage.set(Stage::Refused);
        }
    }
}

impl Exact {
    pub fn start(line: &Arc<StoreLine>, bell: Bell) -> io::Result<Self> {
        let ((errands, inbox), (outbox, answers)) = (mpsc::sync_channel(QUEUE), mpsc::channel());
        let store = line.clone();
        nginx::spawn(move || asker::run(Link::new(store), &inbox, &outbox, &bell))?;
        Ok(Self {
            errands,
            answers,
            timeout: line.timeout,
            open: RefCell::default(),
            last_number: Cell::new(0),
        })
    }

    /// Hands an inquiry's questions to the thread, as far as it has room for them.
    fn send(&self, inquiry: &Rc<Inquiry>) {
        let end = Instant::now() + Duration::from_millis(self.timeout);
        for (index, (question, _)) in inquiry.questions.iter().enumerate() {
            self.last_number.update(|number| number + 1);
            let (part, line, number) =
                (question.part, question.line.clone(), self.last_number.get());
            let question = Some((number, end));
            if self
                .errands
                .try_send(Errand {
                    part,
                    line,
                    question,
                })
                .is_ok()
            {
                self.open
                    .borrow_mut()
                    .insert(number, (Rc::downgrade(inquiry), index));
                inquiry.unanswered.update(|count| count + 1);
            }
        }
    }

    fn tell(&self, question: &Question, line: Option<String>) {
        if let Some(line) = line {
            let _ = self.errands.try_send(Errand {
                part: question.part,
                line,
                question: None,
            });
        }
    }

    /// Wakes the requests whose questions have all come back.
    pub fn take_replies(&self, gate: &Gate, worker: &Worker) {
        for (number, line) in self.answers.try_iter() {
            let whose = self.open.borrow_mut().remove(&number);
            let whose = whose.and_then(|(inquiry, index)| Some((inquiry.upgrade()?, index)));
            let Some((inquiry, index)) = whose.filter(|(it, _)| it.stage.get() == Stage::Waiting)
            else {
                continue;
            };
            let (question, told) = &inquiry.questions[index];
            let hear =
                |line: String| (worker.limiter).hear(&gate.roster, question, &line, nginx::now());
            told.set(line.and_then(hear));
            inquiry.unanswered.update(|count| count - 1);
            if inquiry.unanswered.get() == 0 {
                inquiry.alarm.go_off();
            }
        }
    }
}

/// Has the request wait for the store, if one of these policies needs that and it has not yet.
#[inline(never)]
pub fn ask<'r>(request: Request<'r>, policies: &'r [PolicyIndex]) -> Option<Outcome<'r>> {
    let (gate, latest) = (request.main().gate.as_ref()?, &request.visit()?.inquiries.0);
    let worker = gate.worker()?;
    let exact = worker.exact.as_ref()?;
    let note_fallback = || worker.limiter.zone().board().outpost.note_fallback();
    if let Some(Asked { inquiry, .. }) = latest
        .get()
        .filter(|it| it.inquiry.stage.get() == Stage::Resumed)
    {
        inquiry.stage.set(Stage::Decided);
        let mut unanswered = inquiry
            .questions
            .iter()
            .filter(|(_, told)| told.get().is_none())
            .peekable();
        unanswered.peek().inspect(|_| note_fallback());
        for (question, _) in unanswered {
            exact.tell(question, Some(question.withdrawal(&gate.roster)));
        }
        return None;
    }
    let questions =
        (worker.limiter).questions(&gate.roster, policies, &View::new(request), nginx::now());
    let questions = questions.ok().filter(|questions| !questions.is_empty())?;
    if worker.limiter.zone().board().outpost.is_up() == Some(false) {
        note_fallback();
        return None;
    }
    let inquiry = request.pool().hold(Rc::new(Inquiry {
        questions: questions
            .into_iter()
            .map(|it| (it, Cell::new(None)))
            .collect(),
        unanswered: Cell::new(0),
        stage: Cell::new(Stage::Waiting),
        alarm: request.alarm()?,
    }))?;
    let earlier = latest.get();
    let asked = request.pool().keep(Asked {
        policies,
        inquiry,
        earlier,
    })?;
    request.on_end(|request| _ = conclude(request))?;
    exact.send(inquiry);
    if inquiry.unanswered.get() == 0 {
        note_fallback();
        return None;
    }
    latest.set(Some(asked));
    Some(Outcome::Wait(exact.timeout))
}

/// Puts the store right about a request that has ended.
fn conclude(request: Request<'_>) -> Option<()> {
    let (gate, visit) = (request.main().gate.as_ref()?, request.visit()?);
    let (exact, roster) = (gate.worker()?.exact.as_ref()?, &gate.roster);
    for Asked { inquiry, .. } in std::iter::successors(visit.inquiries.0.take(), |it| it.earlier) {
        let stage = inquiry.stage.replace(Stage::Decided);
        for (question, told) in &inquiry.questions {
            let line = match stage {
                Stage::Waiting | Stage::Resumed => Some(question.withdrawal(roster)),
                Stage::Decided | Stage::Refused => told.get().and_then(|told| {
                    let ending = outcomes::ending(request, visit);
                    question.conclusion(roster, told, stage == Stage::Refused, ending)
                }),
            };
            exact.tell(question, line);
        }
    }
    Some(())
}
