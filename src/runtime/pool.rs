//! Thread pools that run one job at a time, and survive `fork`.
//!
//! A rayon worker that waits for a task steals any other task of its pool. If jobs shared a pool, a
//! short job could be blocked until a long one had ended. So each job leases its own pool.
//!
//! A forked child inherits its parent's pools without the threads, and possibly a lock that one of
//! them held. So each process has its own slot, found without locking, and never accesses the pools
//! of its ancestors.

use std::sync::{Mutex, MutexGuard, PoisonError};

use once_cell::race::OnceBox;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// With this many jobs running in parallel the cores are busy, and more threads would gain nothing.
const MAX_POOLS: usize = 4;

struct Slot {
    process_id: u32,
    pools: Mutex<Pools>,
    descendant: OnceBox<Slot>,
}

#[derive(Default)]
struct Pools {
    available: Vec<ThreadPool>,
    leased_count: usize,
}

static ROOT_SLOT: OnceBox<Slot> = OnceBox::new();

/// Locks this process's pools.
fn lock_pools() -> MutexGuard<'static, Pools> {
    let process_id = std::process::id();
    let new_slot =
        || Box::new(Slot { process_id, pools: Mutex::default(), descendant: OnceBox::new() });
    let mut slot = ROOT_SLOT.get_or_init(new_slot);
    while slot.process_id != process_id {
        slot = slot.descendant.get_or_init(new_slot);
    }
    slot.pools.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Exclusive use of a pool. Dropping the lease keeps the pool for a later job.
pub struct Lease(Option<ThreadPool>);

impl Lease {
    /// Leases a pool of `thread_count` threads. `None` if all pools are busy or spawning fails.
    pub fn new(thread_count: usize) -> Option<Self> {
        let available = {
            let mut pools = lock_pools();
            if pools.leased_count == MAX_POOLS {
                return None;
            }
            pools.leased_count += 1;
            match pools
                .available
                .iter()
                .rposition(|pool| pool.current_num_threads() == thread_count)
            {
                Some(index) => Some(pools.available.remove(index)),
                None => {
                    // The new pool replaces one of another size, so idle threads do not accumulate.
                    pools.available.pop();
                    None
                }
            }
        };
        let builder = ThreadPoolBuilder::new().num_threads(thread_count);
        let build =
            || builder.thread_name(|thread_index| format!("kentroid-{thread_index}")).build().ok();
        Some(Self(available.or_else(build))).filter(|lease| lease.0.is_some())
    }

    pub fn pool(&self) -> &ThreadPool {
        self.0.as_ref().expect("the pool is only taken when the lease is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pools = lock_pools();
        pools.leased_count -= 1;
        pools.available.extend(self.0.take());
    }
}
