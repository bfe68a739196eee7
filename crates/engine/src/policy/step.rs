//! The steps of a ladder, and what each does to a request.

use crate::time::Millis;

/// One `over` line.
#[derive(Debug)]
pub struct Step {
    /// How many requests in the window stay below this step. Bytes are in the policy's unit.
    pub threshold: u32,
    /// What happens to the others.
    pub action: Action,
    /// The `for=` of a step that starts a hold.
    pub hold: Option<Millis>,
    pub(crate) escalation: Option<Escalation>,
}

impl Step {
    const fn spare(action: Action) -> Self {
        Self {
            threshold: 0,
            action,
            hold: None,
            escalation: None,
        }
    }
}

/// What any policy can do to a key that is held by hand. They come after the steps of its ladder.
pub(crate) static SPARE_STEPS: [Step; 2] = [
    Step::spare(Action::Block {
        status: 429,
        page: None,
    }),
    Step::spare(Action::Drop),
];

/// The `escalate=` and `max=` of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Escalation {
    pub factor: f64,
    pub most: Millis,
}

/// What a step does to a request.
#[derive(Debug)]
pub enum Action {
    /// Nothing but the event.
    Observe,
    /// It waits, then goes on.
    Delay {
        /// How long.
        duration: Millis,
        /// How many requests of one key may wait in one worker.
        queue: u32,
    },
    /// It needs a pass, and is otherwise answered with a proof of work that earns one.
    Challenge,
    /// The same, with a pass that only a captcha earns.
    Captcha,
    /// It is answered with an error.
    Block {
        /// The HTTP status.
        status: u16,
        /// What to send in place of the server's error page.
        page: Option<Page>,
    },
    /// It gets no answer.
    Drop,
}

/// The body of an answer.
#[derive(Debug)]
pub struct Page {
    /// Its `Content-Type`.
    pub media_type: String,
    /// Its bytes.
    pub body: Vec<u8>,
}

impl Action {
    /// The names of all, from the mildest to the most severe.
    pub const NAMES: [&str; 6] = ["observe", "delay", "challenge", "captcha", "block", "drop"];

    /// The word for it in the configuration, logs and variables.
    pub fn name(&self) -> &'static str {
        Self::NAMES[usize::from(self.severity())]
    }

    /// Whether it ends the request and keeps it out of the counts.
    #[inline]
    pub fn refuses(&self) -> bool {
        matches!(self, Self::Block { .. } | Self::Drop)
    }

    /// Whether a hold of it is held against its source.
    pub(crate) fn earns_strike(&self) -> bool {
        !matches!(self, Self::Observe | Self::Delay { .. })
    }

    /// Among policies of one priority, the highest of these decides.
    pub(crate) fn severity(&self) -> u8 {
        match self {
            Self::Observe => 0,
            Self::Delay { .. } => 1,
            Self::Challenge => 2,
            Self::Captcha => 3,
            Self::Block { .. } => 4,
            Self::Drop => 5,
        }
    }
}
