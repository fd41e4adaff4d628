//! Threads, cancellation, progress and randomness.
//!
//! Float sums are split into tasks by the input's shape alone, and results are returned in task
//! order. Only row-independent work may be split by the thread count, so results are bit-identical
//! for any thread count.

mod buffers;
mod inspector;
mod launch;
mod memo;
mod pool;
mod random;
mod tasks;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use fearless_simd::Level as InstructionSet;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
pub use inspector::Inspector;
pub use launch::Launch;
#[cfg(any(feature = "python", feature = "internals"))]
pub use launch::get_available_threads;
pub use memo::Memo;
pub use random::Random;

/// Number of arithmetic operations that take far longer than a check of the stop signal.
const WORK_PER_CHECK: usize = 1 << 17;
const TASKS_PER_THREAD: usize = 4;
/// Minimum numbers of values read or written that amortize waking other threads, and one task.
const MIN_PARALLEL_WORK: usize = 1 << 15;
const MIN_TASK_WORK: usize = 1 << 12;
/// Maximum number of items that one task sorts: a fraction of a millisecond of work.
const MAX_SERIAL_SORT_LEN: usize = 1 << 15;

/// State shared between a running job and the thread that polls it.
#[derive(Default)]
struct Signals {
    stop: AtomicBool,
    /// The bits of a non-negative `f32`, which have the same order as its value.
    progress: AtomicU32,
}

/// A running job's handle on threads and on its caller.
#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    /// The instruction set for kernels.
    pub simd: InstructionSet,
    thread_count: usize,
    signals: &'a Signals,
    /// The range of the whole job's progress that progress reports refer to.
    progress_range: (f32, f32),
    /// Set when the job runs on the caller's thread, and so must call the progress callback itself.
    poll: Option<&'a (dyn Fn() + Sync)>,
    inspector: Option<&'a Inspector>,
}

impl Runtime<'_> {
    /// Returns `choice`, after an [`Inspector`], if there is one, has recorded or replaced it.
    pub fn resolve_choice<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        choice: T,
    ) -> Result<T> {
        match self.inspector {
            Some(inspector) => inspector.record_choice(name, choice),
            None => Ok(choice),
        }
    }

    /// Returns this runtime for a nested fit, whose choices an [`Inspector`] must not record.
    pub fn without_inspector(&self) -> Self {
        Self { inspector: None, ..*self }
    }

    /// Fails with [`Error::Interrupted`] once the caller has requested cancellation.
    pub fn check_interrupt(&self) -> Result<()> {
        if let Some(poll) = self.poll {
            poll();
        }
        if self.signals.stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Like [`Self::check_interrupt`], but skipped if `work < WORK_PER_CHECK`.
    pub fn check_interrupt_after(&self, work: usize) -> Result<()> {
        if work < WORK_PER_CHECK { Ok(()) } else { self.check_interrupt() }
    }

    /// Reports that at least `fraction` of the current stage is complete.
    pub fn report_progress(&self, fraction: f64) {
        let progress_bits = interpolate_progress(self.progress_range, fraction).to_bits();
        if progress_bits > self.signals.progress.load(Relaxed) {
            self.signals.progress.fetch_max(progress_bits, Relaxed);
        }
    }

    /// Reports a completed `round`, when the number of rounds is small but unknown.
    pub fn report_round(&self, round: usize) {
        self.report_progress(round as f64 / (round + 2) as f64);
    }

    /// Returns this runtime for the fractions `from..to` of the current stage.
    pub fn with_stage(&self, from: f64, to: f64) -> Self {
        Self {
            progress_range: (
                interpolate_progress(self.progress_range, from),
                interpolate_progress(self.progress_range, to),
            ),
            ..*self
        }
    }

    /// Returns this runtime, restricted to the current thread unless `is_enabled`.
    pub fn with_parallelism(&self, is_enabled: bool) -> Self {
        Self { thread_count: if is_enabled { self.thread_count } else { 1 }, ..*self }
    }

    /// The number of tasks that keeps every thread busy, even if task durations vary.
    ///
    /// No result may depend on it.
    pub fn target_task_count(&self) -> usize {
        TASKS_PER_THREAD * self.thread_count
    }

    /// Whether more than one thread is available.
    pub fn is_parallel(&self) -> bool {
        self.thread_count > 1
    }

    /// Runs `task` on every item and returns the results. `work` is the approximate work per item.
    ///
    /// Items are batched into tasks that are long enough to amortize their overhead.
    pub fn map_batched<I: Send, T: Send>(
        &self,
        items: impl ExactSizeIterator<Item = I>,
        work: usize,
        task: impl Fn(I) -> T + Sync,
    ) -> Result<Vec<T>> {
        let count = items.len();
        if !self.is_parallel() || count * work < MIN_PARALLEL_WORK {
            self.check_interrupt_after(count * work)?;
            return Ok(items.map(task).collect());
        }
        let chunk_size = (count / self.target_task_count()).max(MIN_TASK_WORK.div_ceil(work));
        let mut items = items;
        let batches =
            split_range(count, chunk_size).map(|batch| items.by_ref().take(batch.len()).collect());
        let run = |batch: Vec<I>| Ok(batch.into_iter().map(&task).collect::<Vec<_>>());
        Ok(self.map(batches, run)?.into_iter().flatten().collect())
    }

    /// Runs `task` on every item and returns the results in order.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_with_scratch(items, |(), item| task(item))
    }

    /// Like [`Self::map`], with scratch space that consecutive tasks reuse.
    pub fn map_with_scratch<I: Send, T: Send, S: Default>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut items = items.into_iter();
        let size_hint = items.size_hint();
        tasks::map_items(self, &mut items, size_hint, &task)
    }

    /// Sorts in parallel, interruptible tasks.
    pub fn sort_by_key<T: Send>(
        &self,
        items: &mut [T],
        key: impl Fn(&T) -> i64 + Copy + Sync,
    ) -> Result<()> {
        if items.len() <= MAX_SERIAL_SORT_LEN {
            items.sort_unstable_by_key(key);
            return Ok(());
        }
        let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, key);
        self.map([low, high], |half| self.sort_by_key(half, key)).map(drop)
    }
}

/// Returns the point at `fraction` of `progress_range`.
fn interpolate_progress(progress_range: (f32, f32), fraction: f64) -> f32 {
    progress_range.0 + (progress_range.1 - progress_range.0) * fraction as f32
}

/// Splits `0..len` into ranges of `chunk_size`; the last may be shorter.
pub fn split_range(
    len: usize,
    chunk_size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..len.div_ceil(chunk_size))
        .map(move |chunk| chunk * chunk_size..len.min((chunk + 1) * chunk_size))
}
