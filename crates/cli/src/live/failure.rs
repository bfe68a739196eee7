//! Failures that have an exit code of their own.

use std::fmt::Display;
use std::process::ExitCode;

use super::ascii;

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    Cause::of(error).map_or(ExitCode::FAILURE, |cause| (cause as u8).into())
}

/// Why a command failed, as its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The API refused the call.
    Refused = 1,
    /// No call was made. clap uses this code too.
    Usage = 2,
    /// No API answered.
    Unreachable = 3,
    /// The token is wrong.
    Token = 4,
    /// The call worked, but something stands in the way of what it was for.
    Attention = 5,
}

impl Cause {
    /// The message may quote a server, so it is made printable here.
    pub fn error(self, message: impl Display) -> anyhow::Error {
        let message = ascii::text(&message.to_string());
        Failure {
            cause: self,
            message,
        }
        .into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref().map(|failure: &Failure| failure.cause)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    cause: Cause,
    message: String,
}
