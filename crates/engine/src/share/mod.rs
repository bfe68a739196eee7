//! What nodes say to the store and hear from it. `docs/nodes.md` describes the protocol.
//!
//! Each message is a [`Call`] of one of the store's scripts, and each reply a list of lines. The
//! [`desk`](crate::desk) runs a node's rounds, and a `shared exact` request asks a [`Question`].

pub(crate) mod counts;
mod exact;
mod question;

pub use exact::Told;
pub use question::Question;

use crate::policy::{Definition, Policy};
use crate::tally::Cost;
use crate::time::Millis;

/// A policy's `shared` line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sharing {
    #[default]
    Off,
    On,
    Exact,
}

/// How a policy takes part.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub mode: Sharing,
    /// A key whose count is at most this has been seen once.
    pub once: u32,
    /// From this count on, a key is close to its limit.
    pub close: u32,
}

impl Share {
    pub fn new(mode: Sharing, policy: &Policy) -> Self {
        let lowest = policy.first_limit();
        let once = match policy.tally.cost {
            Cost::Fixed(cost) => cost,
            Cost::Variable(_) | Cost::Bytes(_) => lowest.div_ceil(100),
        };
        let close = (lowest / 2).max(once + 1);
        Self { mode, once, close }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.mode != Sharing::Off
    }
}

/// What the engine needs to know of `tidegate_store`.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How many parts the counts are spread over. Each lies in one slot of a cluster.
    pub parts: u8,
    /// From one round to the next.
    pub interval: Millis,
}

/// One of the scripts that run in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Script {
    /// Reads and writes holds, strikes, manual entries and releases.
    Journal,
    /// Exchanges the counts of `shared on`.
    Counts,
    /// Decides for `shared exact`.
    Exact,
}

/// One run of a script.
#[derive(Clone, Debug)]
pub struct Call {
    /// The script.
    pub script: Script,
    /// Which part of the counts it is about. The journal is in part 0.
    pub part: u8,
    /// Its arguments.
    pub words: Vec<String>,
}

/// Why the store did not carry out a call, or may not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    /// The store has let its time pass.
    pub fn silence() -> Self {
        Self("it does not answer".into())
    }

    pub(crate) fn garbled() -> Self {
        Self("its answer makes no sense".into())
    }
}

/// What a script has returned.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// As the script describes them.
    pub lines: Vec<String>,
    /// Whether the call found its connection gone, and took a new one. The store that it reached
    /// then may have lost something, although no call has failed.
    pub has_reconnected: bool,
}

/// What has come of a call.
pub type Reply = Result<Output, Fault>;

/// Carries calls to the store.
pub trait Post {
    /// Sends calls, which are carried out in order.
    fn send(&self, calls: Vec<Call>);

    /// A reply for each of the calls that were last sent, once all are there.
    fn receive(&self) -> Option<Vec<Reply>>;
}

/// What the store calls a rule.
pub(crate) fn tag(definition: &Definition) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| definition[index]))
}
