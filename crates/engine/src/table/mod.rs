//! The table of keys that all workers share.
//!
//! The zone is a board and an array of shards, each behind its own lock. A shard is a hash table
//! over a pool of equal cells. A cell is a key's record, four groups of its timestamps, or a note on
//! it, such as four of its holds. Any freed cell can serve any need, so the pool never fragments.
//! Nothing in it is a pointer, and zeroed memory is an empty table.

mod audit;
mod board;
mod dates;
mod flights;
mod holds;
mod host;
mod ledger;
mod memory;
mod notes;
mod outpost;
mod precision;
mod quota;
mod reclaim;
mod repair;
mod shard;
mod stamps;
#[cfg(test)]
mod tests;
mod usage;

pub use board::Board;
pub(crate) use dates::{Date, Dates, LAST_DATE, MILLISECOND, SavedCalendar};
pub(crate) use holds::{Effect, Hold};
pub use host::{Alone, Host};
pub(crate) use ledger::{Lane, Ledger, Portion};
pub(crate) use memory::prefetch::expect_again;
pub use memory::prefetch::prefetch;
pub use memory::{Locked, Zone};
pub(crate) use notes::{Kind, Note};
pub use outpost::Outpost;
pub(crate) use precision::Precision;
pub(crate) use reclaim::{Books, Worth};
pub(crate) use shard::{Book, CellId, KeyId, Record, Shard};
pub use usage::Usage;
