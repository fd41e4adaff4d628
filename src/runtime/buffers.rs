//! Large vectors that are initialized in parallel.
//!
//! The first write to each new page causes a page fault. For a vector with one entry per row, the
//! faults take longer than the writes, so they are distributed over the threads.

use super::Runtime;
use crate::error::Result;

/// Number of bytes written per task.
const TASK_BYTES: usize = 1 << 17;

impl Runtime<'_> {
    /// Builds the vector of `get_value(i)` for `i` in `0..length`.
    pub fn build_vec<T: Copy + Send>(
        &self,
        length: usize,
        get_value: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let chunk_size = TASK_BYTES / size_of::<T>().max(1);
        if !self.is_parallel() || length <= 2 * chunk_size {
            return Ok((0..length).map(get_value).collect());
        }
        let mut values = Vec::with_capacity(length);
        let parts = values.spare_capacity_mut()[..length].chunks_mut(chunk_size).enumerate();
        self.map(parts, |(part, out)| {
            out.iter_mut()
                .enumerate()
                .for_each(|(index, out)| _ = out.write(get_value(part * chunk_size + index)));
            Ok(())
        })?;
        // SAFETY: `map` succeeds only if every task did, and together they wrote `length` values.
        unsafe { values.set_len(length) };
        Ok(values)
    }

    /// Builds a vector of `length` copies of `value`.
    pub fn fill_vec<T: Copy + Send + Sync>(&self, length: usize, value: T) -> Result<Vec<T>> {
        self.build_vec(length, move |_| value)
    }

    /// Copies `values` to a new vector.
    pub fn copy_slice<T: Copy + Send + Sync>(&self, values: &[T]) -> Result<Vec<T>> {
        self.build_vec(values.len(), |index| values[index])
    }
}
