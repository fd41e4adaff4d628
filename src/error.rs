//! Every way a call can fail.

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument or input that cannot be used. The text names it.
    #[error("{0}")]
    Invalid(String),
    /// A cell is NaN, infinite or too large to square.
    #[error("Input X contains NaN, infinity or a value too large to square (beyond 1e150).")]
    NotFinite,
    /// `f32` cannot hold or resolve these distances. The caller repeats the work in `f64`.
    #[error("the distances need double precision")]
    NeedsFloat64,
    /// The system refused this many bytes.
    #[error("This call needs about {:.2} GiB of memory, more than the process can get.", *.0 as f64 / f64::from(1 << 30))]
    OutOfMemory(usize),
    /// A source or a function of the caller's failed.
    #[error("{0}")]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A fault in this library or in the system beneath it.
    #[error("internal error in kentroid: {0}")]
    Internal(String),
}

/// The result of any fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// Fails if the system would refuse `bytes`, so that the process is not aborted or killed later.
pub fn require_memory(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory(bytes))?;
    // An allocation that nothing sees may be optimised away.
    std::hint::black_box(&probe);
    require_container_memory(bytes)
}

/// Fails if writing to `bytes` of new memory would exceed the limit of the process's control group.
///
/// In a container such an allocation succeeds, and the process is killed when it uses the pages.
/// This check alone serves for a buffer that is allocated but has not been written yet.
pub fn require_container_memory(bytes: usize) -> Result<()> {
    // Reading the limit takes a fraction of a millisecond, which a small call cannot spare.
    const MIN_CHECKED_BYTES: usize = 32 << 20;
    if bytes >= MIN_CHECKED_BYTES
        && get_available_container_memory().is_some_and(|available| bytes as u64 > available)
    {
        return Err(Error::OutOfMemory(bytes));
    }
    Ok(())
}

/// The bytes that the process's control group can still use, if it has a limit.
#[cfg(target_os = "linux")]
fn get_available_container_memory() -> Option<u64> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let pid = Pid::from_u32(std::process::id());
    let mut system = System::new().ok()?;
    let refresh_kind = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, refresh_kind);
    let limits = system.process(pid)?.cgroup_limits()?;
    // Cached files count as used too, but the kernel drops them before it kills anything.
    Some(limits.total_memory.saturating_sub(limits.rss))
}

#[cfg(not(target_os = "linux"))]
fn get_available_container_memory() -> Option<u64> {
    None
}

/// Returns [`Error::Invalid`] with a formatted message unless `condition` holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::error::Error::Invalid(format!($($message)+)).into());
        }
    }};
}
pub(crate) use require;
