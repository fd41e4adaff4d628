//! Running per-cluster sums and counts in space-specific units, from which centers are computed.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Move, Space, UNASSIGNED};
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// The maximum number of partial accumulators in one update.
const MAX_PART_COUNT: usize = 256;
/// A partial accumulator receives at least this many updates per sum, to amortize the merge.
const MIN_UPDATES_PER_SUM: usize = 32;
/// The minimum number of values per partial accumulator.
const MIN_PART_WORK: usize = 1 << 15;
/// Moves passed to the space in one call: enough for it to parallelize.
const MOVES_PER_BATCH: usize = 1 << 14;
/// Moves accumulated between two cancellation checks.
pub(super) const MOVES_PER_CHECK: usize = 2048;
/// Below this `row_work`, bucketing a move by cluster costs nearly as much as accumulating it.
const MIN_PARALLEL_ROW_WORK: usize = 24;
/// The minimum number of values per task when moves are bucketed by cluster.
const MIN_TASK_WORK: usize = 1 << 13;

/// A move whose cluster indices are relative to a task's first cluster, and may be out of its
/// range.
#[derive(Clone, Copy)]
pub(super) struct LocalMove {
    pub row: u32,
    pub from: u32,
    pub to: u32,
}

/// The sums and counts of every cluster.
#[derive(Clone)]
pub struct ClusterAccumulator {
    /// The number of rows of positive weight. Unlike `weights`, it has no rounding error.
    pub row_counts: Vec<i64>,
    /// The sum of the weights.
    pub weights: Vec<f64>,
    /// Weighted sums and counts in a space-specific layout, scaled so that a row adds about 1.
    pub sums: DenseMatrix<f64>,
    /// Counts by `(column, category)` for columns with too many categories for a dense layout.
    pub sparse_counts: Vec<FxHashMap<(u32, u32), f64>>,
}

impl ClusterAccumulator {
    /// Creates `cluster_count` empty clusters with `sum_count` sums each.
    pub fn zeros(cluster_count: usize, sum_count: usize) -> Self {
        Self {
            row_counts: vec![0; cluster_count],
            weights: vec![0.0; cluster_count],
            sums: DenseMatrix::zeros(cluster_count, sum_count),
            sparse_counts: vec![FxHashMap::default(); cluster_count],
        }
    }

    /// Accumulates all rows according to `labels`.
    pub fn from_labels(
        runtime: &Runtime,
        space: &impl Space,
        labels: &[u32],
        cluster_count: usize,
    ) -> Result<Self> {
        let append_moves = |rows: Range<usize>, moves: &mut Vec<Move>| {
            moves.extend(rows.map(|row| Move { row: row as u32, from: UNASSIGNED }));
        };
        let mut accumulator = space.create_accumulator(cluster_count);
        accumulator
            .accumulate_batches(runtime, space, labels.len(), &append_moves, labels)
            .map(|()| accumulator)
    }

    /// The clusters that have no row of positive weight.
    pub fn find_empty_clusters(&self) -> Vec<usize> {
        (0..self.row_counts.len()).filter(|&cluster| self.row_counts[cluster] == 0).collect()
    }

    /// Adds the partial accumulators `others`, in order.
    fn merge_partials(&mut self, runtime: &Runtime, others: &[Self]) -> Result<()> {
        fn add_elementwise<T: Copy + std::ops::AddAssign>(sums: &mut [T], terms: &[T]) {
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
        }
        for other in others {
            add_elementwise(&mut self.row_counts, &other.row_counts);
            add_elementwise(&mut self.weights, &other.weights);
        }
        let sparse_entry_count: usize = others
            .iter()
            .flat_map(|other| &other.sparse_counts)
            .map(|sparse_entry_count| sparse_entry_count.len())
            .sum();
        let work =
            others.len() * self.sums.column_count() + sparse_entry_count / self.row_counts.len();
        let clusters = self.sums.rows_mut().zip(&mut self.sparse_counts).enumerate();
        runtime.map_batched(clusters, work, |(cluster, (sums, sparse_counts))| {
            for other in others {
                add_elementwise(sums, &other.sums[cluster]);
                for (&key, count) in &other.sparse_counts[cluster] {
                    *sparse_counts.entry(key).or_default() += count;
                }
            }
        })?;
        Ok(())
    }

    /// Returns the accumulator restricted to `clusters`.
    pub fn select_clusters(&self, runtime: &Runtime, clusters: &[usize]) -> Result<Self> {
        fn gather_values<T: Clone>(values: &[T], indices: &[usize]) -> Vec<T> {
            indices.iter().map(|&index| values[index].clone()).collect()
        }
        Ok(Self {
            row_counts: gather_values(&self.row_counts, clusters),
            weights: gather_values(&self.weights, clusters),
            sums: self.sums.gather_rows(runtime, clusters)?,
            sparse_counts: gather_values(&self.sparse_counts, clusters),
        })
    }

    /// Returns a copy with `added_count` additional empty clusters.
    pub fn with_added_clusters(&self, runtime: &Runtime, added_count: usize) -> Result<Self> {
        let empty = Self::zeros(added_count, 0);
        Ok(Self {
            row_counts: [&self.row_counts[..], &empty.row_counts].concat(),
            weights: [&self.weights[..], &empty.weights].concat(),
            sums: self.sums.with_zero_rows(runtime, added_count)?,
            sparse_counts: [&self.sparse_counts[..], &empty.sparse_counts].concat(),
        })
    }

    /// Returns the magnitude of the sums of `cluster`, which bounds their rounding error.
    pub fn compute_magnitude(&self, cluster: usize) -> f64 {
        // Non-negative floats order like their bits, and an integer maximum vectorizes.
        let largest =
            self.sums[cluster].iter().map(|value| (value.abs().to_bits() >> 32) as i32).max();
        self.weights[cluster] + f64::from_bits((largest.unwrap_or(0) as u64) << 32)
    }

    /// Applies `moves`. Their destination clusters are read from `labels`.
    pub fn apply_moves(
        &mut self,
        runtime: &Runtime,
        space: &impl Space,
        moves: &[Vec<Move>],
        labels: &[u32],
    ) -> Result<()> {
        let mut ends = vec![0];
        for list in moves {
            ends.push(ends[ends.len() - 1] + list.len());
        }
        let append_moves = |requested: Range<usize>, out: &mut Vec<Move>| {
            let first_list = ends.partition_point(|&end| end <= requested.start) - 1;
            let lists = moves[first_list..].iter().zip(&ends[first_list..]);
            for (list, &start) in lists.take_while(|&(_, &start)| start < requested.end) {
                let end = list.len().min(requested.end - start);
                out.extend_from_slice(&list[requested.start.saturating_sub(start)..end]);
            }
        };
        self.accumulate_batches(runtime, space, ends[moves.len()], &append_moves, labels)
    }

    /// Applies `move_count` moves. `append_moves` appends any range of them to a batch.
    ///
    /// The move lists may depend on the thread count, so for deterministic sums the partition
    /// depends only on `move_count`.
    fn accumulate_batches(
        &mut self,
        runtime: &Runtime,
        space: &impl Space,
        move_count: usize,
        append_moves: &(dyn Fn(Range<usize>, &mut Vec<Move>) + Sync),
        labels: &[u32],
    ) -> Result<()> {
        let part_work = MIN_PART_WORK.max(MIN_UPDATES_PER_SUM * self.sums.values().len());
        let part_count = (move_count * (space.row_work() + 4) / part_work).clamp(1, MAX_PART_COUNT);
        let part_runtime = &runtime.with_parallelism(2 * part_count < runtime.target_task_count());
        let accumulate_range = |accumulator: &mut Self, moves: Range<usize>| {
            let mut batch = Vec::with_capacity(moves.len().min(MOVES_PER_BATCH));
            for batch_start in moves.clone().step_by(MOVES_PER_BATCH) {
                batch.clear();
                append_moves(batch_start..moves.end.min(batch_start + MOVES_PER_BATCH), &mut batch);
                accumulator.update_counts(space, &batch, labels);
                space.accumulate_moves(part_runtime, &batch, labels, accumulator)?;
            }
            Ok(())
        };
        if part_count == 1 {
            return accumulate_range(self, 0..move_count);
        }
        let parts =
            runtime.map(split_range(move_count, move_count.div_ceil(part_count)), |moves| {
                let mut part = space.create_accumulator(self.row_counts.len());
                accumulate_range(&mut part, moves).map(|()| part)
            })?;
        self.merge_partials(runtime, &parts)
    }

    /// Calls `accumulate` to apply `moves` to the sums, for rows of `row_work` values.
    ///
    /// Wide rows are processed in parallel by cluster. Each sum still receives its terms in the
    /// order of `moves`, so the result is independent of the partition.
    pub(super) fn accumulate_by_cluster(
        &mut self,
        runtime: &Runtime,
        moves: &[Move],
        labels: &[u32],
        row_work: usize,
        accumulate: impl Fn(&[LocalMove], &mut [f64]) + Sync,
    ) -> Result<()> {
        let cluster_count = self.row_counts.len();
        let task_count = match runtime.is_parallel() && row_work >= MIN_PARALLEL_ROW_WORK {
            true => (moves.len() * row_work / MIN_TASK_WORK).clamp(1, runtime.target_task_count()),
            false => 1,
        };
        let clusters_per_task = cluster_count.div_ceil(task_count).next_power_of_two();
        let mut local_moves = vec![Vec::new(); cluster_count.div_ceil(clusters_per_task)];
        let task_index = |cluster: u32| (cluster >> clusters_per_task.ilog2()) as usize;
        for &Move { row, from } in moves {
            let to = labels[row as usize];
            let to_local_move = |task: usize| {
                let to_local_index =
                    |cluster: u32| cluster.wrapping_sub((task * clusters_per_task) as u32);
                LocalMove { row, from: to_local_index(from), to: to_local_index(to) }
            };
            local_moves[task_index(to)].push(to_local_move(task_index(to)));
            if from != UNASSIGNED && task_index(from) != task_index(to) {
                local_moves[task_index(from)].push(to_local_move(task_index(from)));
            }
        }
        let sums_per_task = clusters_per_task * self.sums.column_count();
        let tasks = local_moves.iter().zip(self.sums.values_mut().chunks_mut(sums_per_task));
        runtime.map(tasks, |(local_moves, sums)| {
            local_moves.chunks(MOVES_PER_CHECK).try_for_each(|local_moves| {
                accumulate(local_moves, sums);
                runtime.check_interrupt_after(32 * local_moves.len() * row_work)
            })
        })?;
        Ok(())
    }

    fn update_counts(&mut self, space: &impl Space, moves: &[Move], labels: &[u32]) {
        let weights = space.weights();
        if let Some(weight) = weights
            .uniform_weight()
            .filter(|&weight| weight > 0.0 && moves.len() > self.row_counts.len())
        {
            for &Move { row, from } in moves {
                self.row_counts[labels[row as usize] as usize] += 1;
                if let Some(size) = self.row_counts.get_mut(from as usize) {
                    *size -= 1;
                }
            }
            let totals = self.weights.iter_mut().zip(&self.row_counts);
            return totals.for_each(|(total, &size)| *total = weight * size as f64);
        }
        for &Move { row, from } in moves {
            let weight = weights.get(row as usize);
            let to = labels[row as usize] as usize;
            self.row_counts[to] += i64::from(weight > 0.0);
            self.weights[to] += weight;
            if from != UNASSIGNED {
                self.row_counts[from as usize] -= i64::from(weight > 0.0);
                self.weights[from as usize] -= weight;
            }
        }
    }
}
