//! Rows sorted by their cluster.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::Result;
use crate::runtime::Runtime;

/// Minimum number of rows per task.
const MIN_TASK_ROWS: usize = 8192;

/// The row indices of each cluster in ascending order, followed by the unassigned rows.
pub struct ClusterMembers {
    rows: Vec<u32>,
    starts: Vec<usize>,
}

impl ClusterMembers {
    /// Sorts rows by their `labels`. A label of `cluster_count` or more means unassigned.
    pub fn new(runtime: &Runtime, labels: &[u32], cluster_count: usize) -> Result<Self> {
        let group = |label: u32| (label as usize).min(cluster_count);
        // Each task has a counter per cluster, so it needs enough rows to amortize them.
        let chunk_size =
            (labels.len() / runtime.target_task_count()).max(MIN_TASK_ROWS).max(4 * cluster_count);
        let runtime = &runtime.with_parallelism(labels.len() >= 4 * chunk_size);
        let mut offsets = runtime.map(labels.chunks(chunk_size), |labels| {
            let mut counts = vec![0_u32; cluster_count + 1];
            labels.iter().for_each(|&label| counts[group(label)] += 1);
            Ok(counts)
        })?;
        // Each count becomes the output offset of that part's first row in that cluster.
        let mut starts = vec![0];
        let mut next = 0;
        for cluster in 0..=cluster_count {
            for part in &mut offsets {
                next += std::mem::replace(&mut part[cluster], next);
            }
            starts.push(next as usize);
        }
        // The parts write to disjoint but interleaved indices.
        let rows =
            Vec::from_iter(runtime.fill_vec(labels.len(), 0)?.into_iter().map(AtomicU32::new));
        runtime.map(
            labels.chunks(chunk_size).zip(offsets).enumerate(),
            |(part, (labels, mut offsets))| {
                for (row, &label) in ((part * chunk_size) as u32..).zip(labels) {
                    let offset = &mut offsets[group(label)];
                    rows[*offset as usize].store(row, Relaxed);
                    *offset += 1;
                }
                Ok(())
            },
        )?;
        Ok(Self { rows: rows.into_iter().map(AtomicU32::into_inner).collect(), starts })
    }

    /// The rows of `cluster`.
    pub fn get(&self, cluster: usize) -> &[u32] {
        &self.rows[self.starts[cluster]..self.starts[cluster + 1]]
    }

    /// The number of rows that are assigned to a cluster.
    pub fn assigned_count(&self) -> usize {
        self.starts[self.starts.len() - 2]
    }

    /// Iterates over `range` of the sorted order, as pairs of a cluster and its rows in that range.
    pub fn iter_range(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &[u32])> {
        let first = self.starts.partition_point(|&start| start <= range.start) - 1;
        let clusters = (first..).take_while(move |&cluster| self.starts[cluster] < range.end);
        clusters.map(move |cluster| {
            let start = self.starts[cluster].max(range.start);
            (cluster, &self.rows[start..self.starts[cluster + 1].min(range.end)])
        })
    }
}
