//! Asking early for the memory that a request is likely to write.
//!
//! In a flood on one key, every worker writes the same three cache lines: the shard's lock, the
//! key's record and its newest timestamps. Each has to come over from another core, and each
//! address is known only once the line before has arrived, which takes as long as all else that the
//! module does. So the shortcut for one policy notes the lines that it wrote. As the next request
//! begins, the process asks for all three at once, and they travel while the key is worked out.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::table::{CellId, Shard};

/// Only ever hints, so they may be stale. At first they point at memory that exists, since a
/// processor searches its page tables anew each time for an address that does not.
static LINES: [AtomicPtr<()>; 3] = [const { AtomicPtr::new(&raw const IDLE as *mut ()) }; 3];
static IDLE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Notes where a request was counted.
#[inline(always)]
pub(crate) fn expect_again(shard: &Shard, id: CellId) {
    let record = shard.record(id);
    let stamps: &[u64; 4] = shard.cell(record.ring);
    LINES[0].store(ptr::from_ref(shard).cast_mut().cast(), Relaxed);
    LINES[1].store(ptr::from_ref(record).cast_mut().cast(), Relaxed);
    LINES[2].store(ptr::from_ref(stamps).cast_mut().cast(), Relaxed);
}

/// Starts to fetch the lines that were noted last, on x86-64. The earlier in a request, the more
/// time it saves. It takes them from other cores, so it is for requests that may well be counted.
#[inline(always)]
pub fn prefetch() {
    #[cfg(target_arch = "x86_64")]
    for line in &LINES {
        // SAFETY: the instruction changes no memory or register, and faults on no address.
        unsafe {
            std::arch::asm!(
                "prefetchw [{}]",
                in(reg) line.load(Relaxed),
                options(readonly, nostack, preserves_flags),
            );
        }
    }
}
