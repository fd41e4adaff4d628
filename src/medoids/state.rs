//! A set of medoids, and each query's two nearest.

use super::plan::SearchResult;
use super::query_set::QuerySet;
use crate::data::ClusterMembers;
use crate::distance::{BLOCK_ROWS, PANEL_WIDTH, PackedRows, Tile};
use crate::error::Result;
use crate::kernels::Real;
use crate::kernels::swaps::Nearest;
use crate::runtime::{Runtime, split_range};

/// Number of queries per task that computes distances.
pub const DISTANCE_TASK_ROWS: usize = 4 * BLOCK_ROWS;
/// Number of queries per task that only scans nearest medoids, and the operations per query.
pub const SCAN_TASK_ROWS: usize = 4096;
pub const SCAN_WORK_PER_ROW: usize = 2;

/// Medoids, and the assignment of a set of queries to them.
pub struct MedoidState<'a, T> {
    pub queries: &'a QuerySet<'a, T>,
    /// Reference indices in the dissimilarity.
    pub medoids: Vec<usize>,
    /// The two nearest medoids of each query.
    pub nearest: Vec<Nearest<T>>,
    /// The weighted cost of all queries.
    pub cost: f64,
    panels: Vec<PackedRows>,
}

impl<'a, T: Real> MedoidState<'a, T> {
    pub fn new(
        runtime: &Runtime,
        queries: &'a QuerySet<'a, T>,
        medoids: Vec<usize>,
    ) -> Result<Self> {
        let pack = |rows| queries.dissimilarity().pack_panel(runtime.simd, rows);
        let panels = medoids.chunks(PANEL_WIDTH).map(pack).collect::<Result<Vec<_>>>()?;
        let mut nearest = runtime.fill_vec(queries.rows.len(), Nearest::empty())?;
        let tasks = split_range(nearest.len(), DISTANCE_TASK_ROWS)
            .zip(nearest.chunks_mut(DISTANCE_TASK_ROWS));
        queries.blocks.select_runtime(runtime, medoids.len()).map_with_scratch(
            tasks,
            |tile, (chunk, nearest)| {
                queries.blocks.scan_panels(
                    runtime,
                    chunk.clone(),
                    &panels,
                    tile,
                    |panel_index, rows, tile| {
                        update_nearest(
                            &mut nearest[rows.start - chunk.start..],
                            tile,
                            panel_index,
                            &panels[panel_index],
                        );
                    },
                )
            },
        )?;
        let mut state = Self { queries, medoids, nearest, cost: 0.0, panels };
        state.recompute_cost(runtime)?;
        Ok(state)
    }

    fn recompute_cost(&mut self, runtime: &Runtime) -> Result<()> {
        let parts = self
            .nearest
            .chunks(SCAN_TASK_ROWS)
            .zip(self.queries.tile_weights.chunks(SCAN_TASK_ROWS));
        let sums = runtime.map_batched(parts, SCAN_TASK_ROWS, |(nearest, weights)| {
            let costs = nearest.iter().zip(weights);
            costs.map(|(nearest, &weight)| nearest.distances[0].into() * weight.into()).sum::<f64>()
        })?;
        self.cost = sums.iter().sum();
        Ok(())
    }

    /// Converts this state into the result of a search that took `iteration_count` iterations.
    pub fn into_result(self, iteration_count: usize) -> SearchResult {
        let mean_cost = self.cost / self.queries.weights.total();
        SearchResult { medoids: self.medoids, mean_cost, iteration_count }
    }

    /// The cluster index of each query.
    pub fn collect_labels(&self) -> Vec<u32> {
        self.nearest.iter().map(|nearest| nearest.medoids[0]).collect()
    }

    /// Each query's distance to its medoid.
    pub fn collect_costs(&self) -> Vec<f64> {
        self.nearest.iter().map(|nearest| nearest.distances[0].into()).collect()
    }

    /// The query indices of each cluster.
    pub fn group_members(&self, runtime: &Runtime) -> Result<ClusterMembers> {
        let labels =
            runtime.build_vec(self.nearest.len(), |index| self.nearest[index].medoids[0])?;
        ClusterMembers::new(runtime, &labels, self.medoids.len())
    }

    /// For each of up to [`PANEL_WIDTH`] `candidates`, its distance from every query.
    pub fn compute_columns(&self, runtime: &Runtime, candidates: &[usize]) -> Result<Vec<Vec<T>>> {
        let blocks = &self.queries.blocks;
        let panel = self.queries.dissimilarity().pack_panel(runtime.simd, candidates)?;
        let mut columns = vec![vec![T::default(); blocks.row_count()]; candidates.len()];
        let mut parts: Vec<_> =
            columns.iter_mut().map(|column| column.chunks_mut(DISTANCE_TASK_ROWS)).collect();
        let tasks = split_range(blocks.row_count(), DISTANCE_TASK_ROWS)
            .map(|chunk| (chunk, parts.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
        blocks.select_runtime(runtime, PANEL_WIDTH).map_with_scratch(
            tasks,
            |tile, (chunk, mut parts)| {
                blocks.scan_panel(runtime, chunk.clone(), &panel, tile, |rows, tile| {
                    for (lane, part) in parts.iter_mut().enumerate() {
                        let pairs = part[rows.start - chunk.start..]
                            .iter_mut()
                            .zip(tile.chunks_exact(PANEL_WIDTH));
                        pairs.for_each(|(value, distances)| *value = distances[lane]);
                    }
                })
            },
        )?;
        Ok(columns)
    }

    /// Replaces the medoid at `cluster_index` by `candidate`, whose distances are `column`.
    pub fn replace_medoid(
        &mut self,
        runtime: &Runtime,
        cluster_index: usize,
        candidate: usize,
        column: &[T],
    ) -> Result<()> {
        let dissimilarity = self.queries.dissimilarity();
        let medoid = cluster_index as u32;
        self.medoids[cluster_index] = candidate;
        let first = cluster_index / PANEL_WIDTH * PANEL_WIDTH;
        self.panels[cluster_index / PANEL_WIDTH] = dissimilarity.pack_panel(
            runtime.simd,
            &self.medoids[first..self.medoids.len().min(first + PANEL_WIDTH)],
        )?;
        let parts =
            self.nearest.chunks_mut(SCAN_TASK_ROWS).zip(column.chunks(SCAN_TASK_ROWS)).enumerate();
        let stale_queries = runtime.map_batched(
            parts,
            SCAN_WORK_PER_ROW * SCAN_TASK_ROWS,
            |(part, (nearest, column))| {
                // Queries that lost one of their two nearest medoids, and need a full rescan.
                let mut stale_queries = Vec::new();
                for (query, (nearest, &distance)) in
                    (part * SCAN_TASK_ROWS..).zip(nearest.iter_mut().zip(column))
                {
                    if nearest.medoids.contains(&medoid) {
                        if distance > nearest.distances[1] {
                            stale_queries.push(query);
                            continue;
                        }
                        let kept = usize::from(nearest.medoids[0] == medoid);
                        *nearest = Nearest {
                            medoids: [nearest.medoids[kept]; 2],
                            distances: [nearest.distances[kept], T::from_f64(f64::INFINITY)],
                        };
                    }
                    nearest.insert_medoid(medoid, distance);
                }
                stale_queries
            },
        )?;
        let stale_queries = stale_queries.concat();
        let updated = self.queries.blocks.select_runtime(runtime, 1).map_with_scratch(
            stale_queries.chunks(BLOCK_ROWS),
            |tile: &mut Tile<T>, stale_queries| {
                let block = dissimilarity.pack_block(
                    runtime.simd,
                    &self.queries.select_rows(stale_queries.iter().copied()),
                )?;
                let mut updated = vec![Nearest::empty(); stale_queries.len()];
                for (panel_index, panel) in self.panels.iter().enumerate() {
                    update_nearest(
                        &mut updated,
                        tile.compute_distances(runtime, dissimilarity, &block, panel)?,
                        panel_index,
                        panel,
                    );
                }
                Ok(updated)
            },
        )?;
        stale_queries
            .iter()
            .zip(updated.into_iter().flatten())
            .for_each(|(&query, updated)| self.nearest[query] = updated);
        self.recompute_cost(runtime)
    }
}

/// Updates the two nearest medoids of each query in `tile` with those of panel `panel_index`.
fn update_nearest<T: Real>(
    nearest: &mut [Nearest<T>],
    tile: &[T],
    panel_index: usize,
    panel: &PackedRows,
) {
    for (nearest, distances) in nearest.iter_mut().zip(tile.chunks_exact(PANEL_WIDTH)) {
        let mut updated = *nearest;
        for (medoid, &distance) in
            ((panel_index * PANEL_WIDTH) as u32..).zip(&distances[..panel.indices.len()])
        {
            updated.insert_medoid(medoid, distance);
        }
        *nearest = updated;
    }
}
