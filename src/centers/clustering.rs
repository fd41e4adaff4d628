//! An in-memory clustering, which keeps labels, bounds and an accumulator between passes.

pub use super::lloyd::LloydOptions;
use super::lloyd::{self, ClusterAssignment, LloydState};
use super::{Centers, ClusterAccumulator, Move, Space, UNASSIGNED};
use crate::error::Result;
use crate::runtime::Runtime;

/// The accumulator is updated incrementally. If its sums shrink by more than this factor, as when
/// an outlier leaves a cluster, rounding error may dominate, so they are recomputed from the rows.
const MAX_CANCELLATION_RATIO: f64 = 1e6;

/// Centers and the assignment of rows to them.
pub struct Clustering<'a, S: Space> {
    pub space: &'a S,
    pub centers: Centers,
    pub labels: Vec<u32>,
    /// Invariant: consistent with `labels`.
    pub accumulator: ClusterAccumulator,
    /// The number of iterations in the last run of Lloyd's iteration.
    pub iteration_count: usize,
    /// The number of fixed centers. They have the lowest indices, and their clusters may be empty.
    pub fixed_count: usize,
    bounds: S::Bounds,
    /// For each cluster, whether its center may be out of date with respect to `accumulator`.
    is_stale: Vec<bool>,
    /// The maximum magnitude that each cluster's sums have reached.
    peak_magnitudes: Vec<f64>,
}

impl<'a, S: Space> Clustering<'a, S> {
    /// Creates a clustering in which every row is unassigned.
    pub fn new(runtime: &Runtime, space: &'a S, centers: Centers) -> Result<Self> {
        let labels = runtime.fill_vec(space.weights().row_count(), UNASSIGNED)?;
        let accumulator =
            space.create_accumulator(0).with_added_clusters(runtime, centers.count())?;
        Ok(Self::from_parts(space, accumulator, centers, labels))
    }

    fn from_parts(
        space: &'a S,
        accumulator: ClusterAccumulator,
        centers: Centers,
        labels: Vec<u32>,
    ) -> Self {
        let is_stale = vec![true; centers.count()];
        let peak_magnitudes = vec![0.0; centers.count()];
        Self {
            space,
            centers,
            labels,
            accumulator,
            iteration_count: 0,
            fixed_count: 0,
            bounds: Default::default(),
            is_stale,
            peak_magnitudes,
        }
    }

    /// Creates a clustering from `centers` and existing `labels`.
    pub fn from_labels(
        runtime: &Runtime,
        space: &'a S,
        centers: Centers,
        labels: Vec<u32>,
    ) -> Result<Self> {
        Ok(Self::from_parts(
            space,
            ClusterAccumulator::from_labels(runtime, space, &labels, centers.count())?,
            centers,
            labels,
        ))
    }

    /// Returns a copy with `added_count` additional empty clusters.
    pub fn with_added_clusters(&self, runtime: &Runtime, added_count: usize) -> Result<Self> {
        let accumulator = self.accumulator.with_added_clusters(runtime, added_count)?;
        let centers = self.centers.with_added_rows(runtime, added_count)?;
        let mut copy =
            Self::from_parts(self.space, accumulator, centers, runtime.copy_slice(&self.labels)?);
        copy.peak_magnitudes[..self.peak_magnitudes.len()].copy_from_slice(&self.peak_magnitudes);
        Ok(Self { fixed_count: self.fixed_count, ..copy })
    }

    /// Frees the distance bounds, which only accelerate the next assignment.
    pub fn clear_bounds(&mut self) {
        self.bounds = Default::default();
    }

    /// Retains only `clusters`. Rows of the removed clusters become unassigned.
    pub fn retain_clusters(&mut self, runtime: &Runtime, clusters: &[usize]) -> Result<()> {
        self.clear_bounds();
        let mut new_labels = vec![UNASSIGNED; self.centers.count()];
        (0..).zip(clusters).for_each(|(new, &old)| new_labels[old] = new);
        self.labels =
            runtime.build_vec(self.labels.len(), |row| new_labels[self.labels[row] as usize])?;
        self.centers = self.centers.gather_rows(runtime, clusters)?;
        self.accumulator = self.accumulator.select_clusters(runtime, clusters)?;
        self.is_stale = clusters.iter().map(|&cluster| self.is_stale[cluster]).collect();
        self.peak_magnitudes =
            clusters.iter().map(|&cluster| self.peak_magnitudes[cluster]).collect();
        Ok(())
    }

    /// Iterates until a criterion in `options` is met. Every row ends at its nearest center.
    pub fn run_lloyd(&mut self, runtime: &Runtime, options: LloydOptions) -> Result<()> {
        self.iteration_count = lloyd::run_lloyd(runtime, self, options)?;
        Ok(())
    }

    /// Assigns every row to its nearest center. Returns false if no label changed.
    pub fn assign_labels(&mut self, runtime: &Runtime) -> Result<bool> {
        self.assign_to_centers(runtime, None)
    }

    fn assign_to_centers(&mut self, runtime: &Runtime, centers: Option<&Centers>) -> Result<bool> {
        runtime.check_interrupt()?;
        let centers = centers.unwrap_or(&self.centers);
        let bounds = Some(&mut self.bounds);
        let moves = self.space.assign_labels(runtime, centers, &mut self.labels, bounds)?;
        self.record_moves(runtime, &moves)?;
        Ok(moves.iter().any(|moves| !moves.is_empty()))
    }

    /// Applies `moves` to the accumulator. `labels` must already reflect them.
    pub fn record_moves(&mut self, runtime: &Runtime, moves: &[Vec<Move>]) -> Result<()> {
        if self.is_stale.contains(&false) {
            for &Move { row, from } in moves.iter().flatten() {
                self.is_stale[self.labels[row as usize] as usize] = true;
                if from != UNASSIGNED {
                    self.is_stale[from as usize] = true;
                }
            }
        }
        self.accumulator.apply_moves(runtime, self.space, moves, &self.labels)
    }

    /// Recomputes each center from its rows, and returns the squared shifts.
    pub fn update_centers(&mut self, runtime: &Runtime) -> Result<Vec<f64>> {
        self.recompute_after_cancellation(runtime)?;
        let relocated = self.relocate_empty_clusters(runtime)?;
        let space = self.space;
        let accumulator = relocated.as_ref().unwrap_or(&self.accumulator);
        if relocated.is_some() {
            self.is_stale.fill(true);
        }
        let centers = self.centers.rows_mut();
        self.is_stale[..self.fixed_count].fill(false);
        let is_stale = &self.is_stale;
        let sparse_entry_count: usize = accumulator
            .sparse_counts
            .iter()
            .map(|sparse_entry_count| sparse_entry_count.len())
            .sum();
        let work = accumulator.sums.column_count() + sparse_entry_count / is_stale.len();
        let shifts = runtime.map_batched(centers.enumerate(), work, |(cluster, center)| {
            match is_stale[cluster] && accumulator.row_counts[cluster] > 0 {
                true => space.update_center(runtime, accumulator, cluster, center),
                false => 0.0,
            }
        })?;
        self.is_stale.fill(relocated.is_some());
        Ok(shifts)
    }

    fn recompute_after_cancellation(&mut self, runtime: &Runtime) -> Result<()> {
        let accumulator = &self.accumulator;
        let is_stale = &self.is_stale;
        let peak_magnitudes = self.peak_magnitudes.iter_mut().enumerate();
        // Computing the maximum of the sums is several times faster than updating them.
        let has_cancellation = runtime.map_batched(
            peak_magnitudes,
            accumulator.sums.column_count() / 4,
            |(cluster, peak)| {
                if !is_stale[cluster] || accumulator.row_counts[cluster] <= 0 {
                    return false;
                }
                let magnitude = accumulator.compute_magnitude(cluster);
                *peak = peak.max(magnitude);
                *peak > MAX_CANCELLATION_RATIO * magnitude
            },
        )?;
        if has_cancellation.contains(&true) {
            self.accumulator = ClusterAccumulator::from_labels(
                runtime,
                self.space,
                &self.labels,
                self.centers.count(),
            )?;
            self.is_stale.fill(true);
            self.peak_magnitudes = (0..self.peak_magnitudes.len())
                .map(|cluster| self.accumulator.compute_magnitude(cluster))
                .collect();
        }
        Ok(())
    }

    /// Returns a copy of the accumulator with one high-cost row moved to each empty cluster, or
    /// `None` if no cluster is empty.
    fn relocate_empty_clusters(&mut self, runtime: &Runtime) -> Result<Option<ClusterAccumulator>> {
        let empty_clusters = self.find_empty_clusters();
        if empty_clusters.is_empty() {
            return Ok(None);
        }
        let mut labels = runtime.copy_slice(&self.labels)?;
        let mut accumulator = self.accumulator.with_added_clusters(runtime, 0)?;
        let rows = self.find_highest_cost_rows(runtime, empty_clusters.len())?;
        let moves = rows.iter().zip(empty_clusters).map(|(&row, cluster)| {
            accumulator.weights[cluster] = 0.0;
            accumulator.sums[cluster].fill(0.0);
            Move { row: row as u32, from: std::mem::replace(&mut labels[row], cluster as u32) }
        });
        let moves = [moves.collect()];
        accumulator.apply_moves(runtime, self.space, &moves, &labels)?;
        Ok(Some(accumulator))
    }

    /// Reseeds empty clusters until none is empty or every row has zero cost.
    pub fn repair_empty_clusters(&mut self, runtime: &Runtime) -> Result<()> {
        lloyd::repair_empty_clusters(runtime, self, self.centers.count())
    }

    fn find_highest_cost_rows(
        &self,
        runtime: &Runtime,
        max_row_count: usize,
    ) -> Result<Vec<usize>> {
        let hash_row = |row| self.space.hash_row(runtime, row);
        lloyd::find_highest_cost_rows(
            runtime,
            self.space.weights(),
            &self.compute_costs(runtime)?,
            max_row_count,
            hash_row,
        )
    }

    /// Each row's unweighted cost.
    pub fn compute_costs(&self, runtime: &Runtime) -> Result<Vec<f64>> {
        self.space.compute_costs(runtime, &self.centers, &self.labels)
    }

    /// The weighted cost of all rows.
    pub fn compute_total_cost(&self, runtime: &Runtime) -> Result<f64> {
        self.space.weights().compute_weighted_sum(runtime, &self.compute_costs(runtime)?)
    }
}

impl<S: Space> ClusterAssignment for Clustering<'_, S> {
    fn assign_labels(&mut self, runtime: &Runtime) -> Result<bool> {
        self.assign_to_centers(runtime, None)
    }

    fn find_empty_clusters(&self) -> Vec<usize> {
        let mut empty_clusters = self.accumulator.find_empty_clusters();
        empty_clusters.retain(|&cluster| cluster >= self.fixed_count);
        empty_clusters
    }

    fn reseed_clusters(&mut self, runtime: &Runtime, empty_clusters: &[usize]) -> Result<()> {
        let rows = self.find_highest_cost_rows(runtime, empty_clusters.len())?;
        self.centers.replace_rows(empty_clusters, &self.space.create_centers(runtime, &rows));
        self.is_stale.fill(true);
        Ok(())
    }
}

impl<S: Space> LloydState for Clustering<'_, S> {
    fn centers(&self) -> &Centers {
        &self.centers
    }

    fn sizes(&self) -> &[f64] {
        &self.accumulator.weights
    }

    fn compute_variance(&self, runtime: &Runtime) -> Result<f64> {
        self.space.compute_variance(runtime, &self.accumulator)
    }

    fn update_centers(&mut self, runtime: &Runtime) -> Result<Vec<f64>> {
        Clustering::update_centers(self, runtime)
    }

    fn assign_to_extrapolated(
        &mut self,
        runtime: &Runtime,
        mut extrapolated: Centers,
    ) -> Result<bool> {
        let work = extrapolated.numbers.column_count() / 2;
        let project_center = |numbers| self.space.project_center(runtime, numbers);
        runtime.map_batched(extrapolated.numbers.rows_mut(), work, project_center)?;
        self.assign_to_centers(runtime, Some(&extrapolated))
    }
}
