//! Runs a job while the calling thread polls its progress.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use fearless_simd::Level as InstructionSet;

use super::pool::Lease;
use super::{Inspector, Runtime, Signals, interpolate_progress};
use crate::error::{Error, Result};

/// Interval between calls of the progress callback, short enough that cancellation feels immediate.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The number of cores that this process may use.
pub fn get_available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How to run a job.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// With one thread, or if other jobs hold every pool, the job runs on the caller's thread.
    pub thread_count: usize,
    /// The instruction set for kernels.
    #[doc(hidden)]
    pub simd: InstructionSet,
    /// Called on the caller's thread with the completed fraction. Returning false cancels the job.
    pub on_progress: &'a (dyn Fn(f32) -> bool + Sync),
    /// Records the job's strategy choices, and may force them.
    #[doc(hidden)]
    pub inspector: Option<&'a Inspector>,
    /// The range of the caller's total progress that this launch's jobs cover.
    pub progress_range: (f32, f32),
}

impl Default for Launch<'_> {
    /// Uses every core, with no progress callback.
    fn default() -> Self {
        Self::with_threads(get_available_threads())
    }
}

impl Launch<'_> {
    /// Uses `thread_count` threads and the fastest instruction set, with no progress callback.
    pub fn with_threads(thread_count: usize) -> Self {
        Self {
            thread_count,
            simd: InstructionSet::new(),
            on_progress: &|_| true,
            inspector: None,
            progress_range: (0.0, 1.0),
        }
    }

    /// Returns this launch for the fractions `from..to` of its progress range.
    pub(crate) fn with_stage(&self, from: f64, to: f64) -> Self {
        Self {
            progress_range: (
                interpolate_progress(self.progress_range, from),
                interpolate_progress(self.progress_range, to),
            ),
            ..*self
        }
    }

    /// Returns this launch, restricted to the caller's thread.
    pub(crate) fn with_single_thread(&self) -> Self {
        Self { thread_count: 1, ..*self }
    }

    /// Immediately reports to the callback that `fraction` of this launch's work is complete.
    pub(crate) fn report_progress(&self, fraction: f64) -> Result<()> {
        (self.on_progress)(interpolate_progress(self.progress_range, fraction))
            .then_some(())
            .ok_or(Error::Interrupted)
    }

    /// Runs `job` to completion. A panic inside it is returned as an error.
    #[doc(hidden)]
    pub fn run<T: Send>(self, job: impl FnOnce(&Runtime) -> Result<T> + Send) -> Result<T> {
        let (mut job, mut output) = (Some(job), None);
        self.run_erased(&mut |runtime| {
            output = job.take().map(|job| job(runtime)).transpose()?;
            Ok(())
        })?;
        Ok(output.expect("run_erased calls the job once"))
    }

    /// The body of [`Self::run`], which is compiled once for all jobs.
    fn run_erased(self, job: &mut (dyn FnMut(&Runtime) -> Result<()> + Send)) -> Result<()> {
        let signals =
            Signals { progress: self.progress_range.0.to_bits().into(), ..Signals::default() };
        let notify_progress = || {
            let progress = f32::from_bits(signals.progress.load(Relaxed));
            if !signals.stop.load(Relaxed) && !(self.on_progress)(progress) {
                signals.stop.store(true, Relaxed);
            }
        };
        let runtime = Runtime {
            simd: self.simd,
            thread_count: self.thread_count,
            signals: &signals,
            progress_range: self.progress_range,
            poll: None,
            inspector: self.inspector,
        };
        let Some(lease) = (self.thread_count > 1).then(|| Lease::new(self.thread_count)).flatten()
        else {
            let start = Instant::now();
            let last_tick = AtomicU64::new(0);
            let poll = || {
                let ticks = (start.elapsed().as_millis() / POLL_INTERVAL.as_millis()) as u64;
                if last_tick.swap(ticks, Relaxed) != ticks {
                    notify_progress();
                }
            };
            return catch_panic(|| job(&Runtime { thread_count: 1, poll: Some(&poll), ..runtime }));
        };
        let (sender, receiver) = channel();
        lease.pool().in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(catch_panic(|| job(&runtime)))));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => notify_progress(),
                    Err(error) => return Err(Error::Internal(error.to_string())),
                }
            }
        })
    }
}

fn catch_panic<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic");
        Err(Error::Internal(text.into()))
    })
}
