//! The cost of any row at every center, computed in blocks of rows.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::duals::{DUAL_LANES, visit_min_cost_clusters};
use crate::runtime::{Runtime, split_range};

/// Number of costs per block, sized for the L2 cache.
const COSTS_PER_BLOCK: usize = 1 << 15;
const MIN_BLOCK_ROWS: usize = 16;
const MAX_BLOCK_ROWS: usize = 256;
/// Arithmetic operations per task, and the total below which a pass is faster on one thread.
const WORK_PER_TASK: usize = 1 << 20;
const MIN_PARALLEL_WORK: usize = 1 << 21;

/// The costs of rows at a constant set of centers. A cost is independent of the other requested
/// rows.
pub trait CenterCosts: Sync {
    /// The number of rows.
    fn row_count(&self) -> usize;

    /// The number of centers.
    fn cluster_count(&self) -> usize;

    /// The approximate number of arithmetic operations per cost.
    fn work_per_cost(&self) -> usize;

    /// Writes the costs of each of `rows` to the start of its [`Self::stride`] elements of `out`.
    ///
    /// The padding may be left unchanged or set to any finite values.
    fn fill_costs(&self, runtime: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()>;

    /// The number of centers, rounded up to a multiple of the SIMD width.
    fn stride(&self) -> usize {
        self.cluster_count().next_multiple_of(DUAL_LANES)
    }
}

/// Buffers that are reused across blocks.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<usize>,
    values: Vec<f64>,
}

impl dyn CenterCosts + '_ {
    fn rows_per_block(&self) -> usize {
        (COSTS_PER_BLOCK / self.stride()).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS)
    }

    /// The number of rows per task.
    pub fn rows_per_task(&self) -> usize {
        (WORK_PER_TASK / (self.stride() * self.work_per_cost()))
            .max(1)
            .next_multiple_of(self.rows_per_block())
    }

    /// Splits all rows into one range per task.
    pub fn split_tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        split_range(self.row_count(), self.rows_per_task())
    }

    /// Restricts `runtime` to one thread if a pass over `row_count` rows is too small.
    pub fn select_runtime<'r>(&self, runtime: &Runtime<'r>, row_count: usize) -> Runtime<'r> {
        runtime.with_parallelism(
            row_count.saturating_mul(self.stride() * self.work_per_cost()) >= MIN_PARALLEL_WORK,
        )
    }

    /// Calls `visit` with each block of `rows` and its costs.
    pub fn scan_blocks(
        &self,
        runtime: &Runtime,
        rows: impl IntoIterator<Item = usize>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&[usize], &[f64]),
    ) -> Result<()> {
        let mut rows = rows.into_iter();
        loop {
            scratch.rows.clear();
            scratch.rows.extend(rows.by_ref().take(self.rows_per_block()));
            let value_count = scratch.rows.len() * self.stride();
            if value_count == 0 {
                return Ok(());
            }
            runtime.check_interrupt_after(value_count * self.work_per_cost())?;
            scratch.values.resize(scratch.values.len().max(value_count), 0.0);
            self.fill_costs(runtime, &scratch.rows, &mut scratch.values[..value_count])?;
            visit(&scratch.rows, &scratch.values[..value_count]);
        }
    }

    /// Calls `visit` with each of `rows` and its cost at every center.
    pub fn scan_rows(
        &self,
        runtime: &Runtime,
        rows: impl IntoIterator<Item = usize>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let cluster_count = self.cluster_count();
        self.scan_blocks(runtime, rows, scratch, |rows, values| {
            let cost_rows = rows.iter().zip(values.chunks_exact(self.stride()));
            cost_rows.for_each(|(&row, row_costs)| visit(row, &row_costs[..cluster_count]));
        })
    }

    /// Applies `map_row` to each row and its cost at every center.
    pub fn map_rows<T: Send>(
        &self,
        runtime: &Runtime,
        map_row: impl Fn(usize, &[f64]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = self.select_runtime(runtime, self.row_count()).map_with_scratch(
            self.split_tasks(),
            |scratch, task| {
                let mut part = Vec::with_capacity(task.len());
                self.scan_rows(runtime, task, scratch, |row, costs| {
                    part.push(map_row(row, costs))
                })?;
                Ok(part)
            },
        )?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// Pads `duals` with infinity to the length [`Self::stride`].
    pub fn pad_duals(&self, duals: &[f64]) -> Vec<f64> {
        let mut padded = duals[..self.cluster_count()].to_vec();
        padded.resize(self.stride(), f64::INFINITY);
        padded
    }
}

/// Each row's cluster of minimum cost + dual (the lowest index on a tie), and its cost there.
pub fn assign_cheapest(
    runtime: &Runtime,
    costs: &dyn CenterCosts,
    duals: &[f64],
) -> Result<(Vec<u32>, Vec<f64>)> {
    let duals = &costs.pad_duals(duals);
    let mut labels = vec![0; costs.row_count()];
    let mut assigned_costs = vec![0.0; costs.row_count()];
    let parts = labels
        .chunks_mut(costs.rows_per_task())
        .zip(assigned_costs.chunks_mut(costs.rows_per_task()));
    let runtime = &costs.select_runtime(runtime, costs.row_count());
    runtime.map_with_scratch(
        costs.split_tasks().zip(parts),
        |scratch, (task, (labels, assigned_costs))| {
            costs.scan_blocks(runtime, task.clone(), scratch, |rows, values| {
                visit_min_cost_clusters(
                    runtime.simd,
                    values,
                    duals,
                    0.0,
                    |index, _, near_clusters| {
                        labels[rows[index] - task.start] = near_clusters[0];
                        assigned_costs[rows[index] - task.start] =
                            values[index * duals.len() + near_clusters[0] as usize];
                    },
                );
            })
        },
    )?;
    Ok((labels, assigned_costs))
}

/// Each row's cost at the center given by `labels`.
pub fn compute_assigned_costs(
    runtime: &Runtime,
    costs: &dyn CenterCosts,
    labels: &[u32],
) -> Result<Vec<f64>> {
    costs.map_rows(runtime, |row, costs| costs[labels[row] as usize])
}
