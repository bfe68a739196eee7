//! The subcommands that talk to a running nginx, through its `tidegate_api` location.

mod client;
mod connection;
mod explain;
mod holds;
mod mode;
mod orders;
mod socket;
mod status;
mod top;
mod words;

use std::fmt;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the zone, and what each policy has done
    Status(status::Args),
    /// Show the busiest keys, live in a terminal
    Top(top::Args),
    /// List the keys that are held, and the ranges that are banned or allowed
    Holds(holds::Args),
    /// Block an address, a range or a key for a while
    Ban(orders::Ban),
    /// Lift a ban, an allowance or a hold, and clear its counts and strikes
    Unban(orders::Unban),
    /// Exempt an address or a range from every policy and ban for a while
    Allow(orders::Allow),
    /// Switch a policy on, off or to a dry run, or scale its thresholds
    Mode(mode::Args),
    /// Say why a client is being stopped
    Explain(explain::Args),
}

pub fn run(command: &Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Status(args) => status::run(args, out),
        Command::Top(args) => top::run(args, out),
        Command::Holds(args) => holds::run(args, out),
        Command::Ban(args) => orders::ban(args, out),
        Command::Unban(args) => orders::unban(args, out),
        Command::Allow(args) => orders::allow(args, out),
        Command::Mode(args) => mode::run(args, out),
        Command::Explain(args) => explain::run(args, out),
    }
}

/// Why a command failed, as its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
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
    fn error(self, message: impl fmt::Display) -> anyhow::Error {
        Failure(self, words::printable(&message.to_string())).into()
    }

    fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref().map(|&Failure(cause, _)| cause)
    }
}

#[derive(Debug)]
struct Failure(Cause, String);

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for Failure {}

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    Cause::of(error).map_or(ExitCode::FAILURE, |cause| (cause as u8).into())
}
