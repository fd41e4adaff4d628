//! The loop behind [`Runtime::map`].
//!
//! The crate has over 200 kinds of task, and rayon's iterators compile to thousands of instructions
//! for each closure type. So tasks and iterators are passed as trait objects, and rayon is
//! instantiated once, in [`run_ranges`]. This costs two virtual calls per task.

use std::mem::replace;
use std::ops::Range;

use rayon::iter::{ParallelIterator, split};

use super::Runtime;
use crate::error::Result;

/// A task with scratch space `S`. The vtable of `dyn Fn` would hold three copies of its body.
pub(super) trait Task<S, I, T>: Sync {
    fn run_item(&self, scratch: &mut S, item: I) -> Result<T>;
}

impl<S, I, T, F: Fn(&mut S, I) -> Result<T> + Sync> Task<S, I, T> for F {
    fn run_item(&self, scratch: &mut S, item: I) -> Result<T> {
        self(scratch, item)
    }
}

/// An iterator with a single method in its vtable.
pub(super) trait Items<I> {
    fn next_item(&mut self) -> Option<I>;
}

impl<I, Source: Iterator<Item = I>> Items<I> for Source {
    fn next_item(&mut self) -> Option<I> {
        self.next()
    }
}

/// The state of one item of a parallel map.
enum Slot<I, T> {
    Pending(I),
    Running,
    Finished(Result<T>),
}

/// Runs `task` on `items`, and returns the results in order, or the first error in that order.
#[inline(never)]
pub(super) fn map_items<S: Default, I: Send, T: Send>(
    runtime: &Runtime,
    items: &mut dyn Items<I>,
    (min_count, max_count): (usize, Option<usize>),
    task: &dyn Task<S, I, T>,
) -> Result<Vec<T>> {
    // An iterator may be unbounded in practice and end by cancellation, so this is only a hint.
    const MAX_RESERVED_COUNT: usize = 1 << 16;
    let mut results = Vec::with_capacity(min_count.min(MAX_RESERVED_COUNT));
    if !runtime.is_parallel() || max_count.is_some_and(|count| count <= 1) {
        let mut scratch = S::default();
        while let Some(item) = items.next_item() {
            runtime.check_interrupt()?;
            results.push(task.run_item(&mut scratch, item)?);
        }
        return Ok(results);
    }
    let mut slots = Vec::with_capacity(min_count.min(MAX_RESERVED_COUNT));
    while let Some(item) = items.next_item() {
        slots.push(Slot::Pending(item));
    }
    run_slices(&mut slots, |slots| {
        let mut scratch = S::default();
        for slot in slots {
            let Slot::Pending(item) = replace(slot, Slot::Running) else { unreachable!() };
            *slot = Slot::Finished(match runtime.check_interrupt() {
                Ok(()) => task.run_item(&mut scratch, item),
                Err(error) => Err(error),
            });
        }
    });
    for slot in &mut slots {
        let Slot::Finished(result) = replace(slot, Slot::Running) else { unreachable!() };
        results.push(result?);
    }
    Ok(results)
}

/// Calls `run` in parallel on disjoint slices that together cover `values`.
fn run_slices<T: Send>(values: &mut [T], run: impl Fn(&mut [T]) + Sync) {
    struct SliceRunner<T, F>(*mut T, F);
    // SAFETY: threads access disjoint values of a `Send` type, and share only `F`, which is `Sync`.
    unsafe impl<T: Send, F: Sync> Sync for SliceRunner<T, F> {}
    impl<T: Send, F: Fn(&mut [T]) + Sync> RangeTask for SliceRunner<T, F> {
        unsafe fn run_range(&self, range: Range<usize>) {
            // SAFETY: the range is within `values`, which is mutably borrowed until `run_ranges`
            // returns, and it overlaps the range of no other call.
            self.1(unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.len()) });
        }
    }
    let length = values.len();
    run_ranges(length, &SliceRunner(values.as_mut_ptr(), run));
}

trait RangeTask: Sync {
    /// # Safety
    /// The ranges of all calls must be disjoint, and within the `length` given to [`run_ranges`].
    unsafe fn run_range(&self, range: Range<usize>);
}

/// Runs `task` on a partition of `0..length`. Rayon splits further while threads are idle.
#[inline(never)]
fn run_ranges(length: usize, task: &dyn RangeTask) {
    let bisect = |range: Range<usize>| match range.start + range.len() / 2 {
        middle if middle > range.start => (range.start..middle, Some(middle..range.end)),
        _ => (range, None),
    };
    // SAFETY: bisection yields disjoint ranges within `0..length`, and each is run once.
    split(0..length, bisect).for_each(|range| unsafe { task.run_range(range) });
}
