//! The interface between the shared clustering algorithms and each input type.

use serde::{Deserialize, Serialize};

use super::{ClusterAccumulator, ClusterStatistics, ModeSwap};
use crate::constraints::CenterCosts;
use crate::data::{DenseMatrix, Weights};
use crate::error::Result;
use crate::kernels::InstructionSet;
use crate::kernels::bounds::for_each_mismatch;
use crate::runtime::Runtime;
use crate::sampling::{Coreset, RowCosts};

/// The label of a row that has not been assigned yet.
pub const UNASSIGNED: u32 = u32::MAX;

/// Cluster centers: a mean for each numeric column and a mode for each categorical one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Centers {
    /// The means, in input units.
    pub numbers: DenseMatrix<f64>,
    /// The modes.
    pub codes: DenseMatrix<u32>,
}

/// A mutable view of one center.
pub struct CenterMut<'a> {
    /// The means.
    pub numbers: &'a mut [f64],
    /// The modes.
    pub codes: &'a mut [u32],
}

impl Centers {
    /// Iterates mutably over the centers.
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = CenterMut<'_>> {
        let rows = self.numbers.rows_mut().zip(self.codes.rows_mut());
        rows.map(|(numbers, codes)| CenterMut { numbers, codes })
    }

    /// The number of centers.
    pub fn count(&self) -> usize {
        self.numbers.row_count()
    }

    /// Returns the centers at `indices`.
    pub fn select_rows(&self, indices: &[usize]) -> Self {
        Self { numbers: self.numbers.select_rows(indices), codes: self.codes.select_rows(indices) }
    }

    /// Parallel version of [`Self::select_rows`].
    pub(super) fn gather_rows(&self, runtime: &Runtime, indices: &[usize]) -> Result<Self> {
        let numbers = self.numbers.gather_rows(runtime, indices)?;
        Ok(Self { numbers, codes: self.codes.gather_rows(runtime, indices)? })
    }

    /// Returns a copy with `added_count` additional zero centers. Copies in parallel.
    pub(super) fn with_added_rows(&self, runtime: &Runtime, added_count: usize) -> Result<Self> {
        let numbers = self.numbers.with_zero_rows(runtime, added_count)?;
        Ok(Self { numbers, codes: self.codes.with_zero_rows(runtime, added_count)? })
    }

    /// Copies the centers in parallel.
    pub(super) fn copy_rows(&self, runtime: &Runtime) -> Result<Self> {
        Ok(Self {
            numbers: self.numbers.clone_parallel(runtime)?,
            codes: self.codes.clone_parallel(runtime)?,
        })
    }

    /// Appends the centers of `other`.
    pub fn append_rows(&mut self, other: &Self) {
        self.numbers.append(&other.numbers);
        self.codes.append(&other.codes);
    }

    /// Replaces the centers at `indices` with those of `other`.
    pub fn replace_rows(&mut self, indices: &[usize], other: &Self) {
        for (source_index, &index) in indices.iter().take(other.count()).enumerate() {
            self.numbers[index].copy_from_slice(&other.numbers[source_index]);
            self.codes[index].copy_from_slice(&other.codes[source_index]);
        }
    }
}

impl From<DenseMatrix<f64>> for Centers {
    fn from(numbers: DenseMatrix<f64>) -> Self {
        Self { codes: DenseMatrix::zeros(numbers.row_count(), 0), numbers }
    }
}

/// A row that changes cluster.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// The row index.
    pub row: u32,
    /// The previous label, or [`UNASSIGNED`].
    pub from: u32,
}

/// A row's nearest center other than its own. Costs are approximate, in space-specific units.
#[derive(Clone, Copy, Default)]
pub struct SecondNearest {
    /// The nearest other center.
    pub label: u32,
    /// The cost at center `label`.
    pub cost: f32,
    /// The cost at the row's own center, or a lower bound on it that is at least `cost`.
    pub own_cost: f32,
}

impl SecondNearest {
    /// Selects the alternative to `own_label` from the two nearest centers, as `(label, cost)`.
    pub fn from_two_nearest(own_label: u32, first: (u32, f32), second: (u32, f32)) -> Self {
        let (alternative, assigned) =
            if first.0 == own_label { (second, first) } else { (first, second) };
        Self { label: alternative.0, cost: alternative.1, own_cost: assigned.1 }
    }
}

/// Weighted rows, a row-to-center cost, and the center that minimizes the cost of a set of rows.
pub trait Space: RowCosts + Send + Sized {
    /// State that accelerates the next assignment with the same number of centers.
    type Bounds: Default + Send + Sync;

    /// The rows' weights.
    fn weights(&self) -> &Weights<'_>;

    /// Whether centers have numeric values. If not, row costs are bounded and ties are frequent.
    fn has_numeric_centers(&self) -> bool {
        true
    }

    /// The minimum useful sample size. Below it, processing the centers dominates a pass.
    fn min_sample_size(&self, _cluster_count: usize) -> usize {
        0
    }

    /// Returns this space restricted to the rows of `sample`.
    fn select_sample(&self, runtime: &Runtime, sample: Coreset) -> Result<Self>;

    /// Returns a space in which Lloyd's iteration compares a row only with the given number of
    /// centers nearest to its own, or `None` if that is unsupported.
    fn with_neighbor_count(&self, _neighbor_count: usize) -> Option<Self> {
        None
    }

    /// Hashes the values of `row`. Equal rows have equal hashes.
    fn hash_row(&self, runtime: &Runtime, row: usize) -> u64;

    /// Creates one center from each of `rows`.
    fn create_centers(&self, runtime: &Runtime, rows: &[usize]) -> Centers;

    /// Projects arbitrary values onto a valid center of this space.
    fn project_center(&self, _runtime: &Runtime, _numbers: &mut [f64]) {}

    /// Assigns each row to its nearest center, and returns the moves. Ties go to the lowest index.
    ///
    /// If `bounds` is `None`, no state is cached and no moves are recorded.
    fn assign_labels(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &mut [u32],
        bounds: Option<&mut Self::Bounds>,
    ) -> Result<Vec<Vec<Move>>>;

    /// Returns each row's unweighted cost. `labels` must hold the nearest centers.
    fn compute_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<f64>>;

    /// Returns each row's nearest center and its unweighted cost.
    fn find_nearest_with_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let labels = find_nearest_centers(runtime, self, centers)?;
        self.compute_costs(runtime, centers, &labels).map(|costs| (labels, costs))
    }

    /// Returns each row's nearest center other than its label. Requires at least two centers.
    fn find_second_nearest(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<SecondNearest>>;

    /// Creates an accumulator for `cluster_count` empty clusters.
    fn create_accumulator(&self, cluster_count: usize) -> ClusterAccumulator;

    /// The number of accumulator values per cluster.
    fn center_value_count(&self) -> usize {
        self.create_accumulator(0).sums.column_count()
    }

    /// Subtracts each moved row from its previous cluster, and adds it to its cluster in `labels`.
    fn accumulate_moves(
        &self,
        runtime: &Runtime,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) -> Result<()>;

    /// Sets `center` to the cost minimizer of the non-empty `cluster`.
    ///
    /// Returns the squared shift, which is infinite if a mode changed.
    fn update_center(
        &self,
        runtime: &Runtime,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        center: CenterMut,
    ) -> f64;

    /// Returns each center's best mode swap. The accumulators cover all rows, the tied rows by
    /// their own cluster, and the tied rows by their equidistant alternative.
    fn find_mode_swaps(
        &self,
        _: &Centers,
        _all: &ClusterAccumulator,
        _tied: (&ClusterAccumulator, &ClusterAccumulator),
    ) -> Vec<ModeSwap> {
        Vec::new()
    }

    /// Converts `accumulator` to input units.
    fn compute_statistics(
        &self,
        runtime: &Runtime,
        accumulator: &ClusterAccumulator,
    ) -> ClusterStatistics;

    /// Returns the mean variance of the numeric columns. `accumulator` must cover every row.
    fn compute_variance(&self, runtime: &Runtime, accumulator: &ClusterAccumulator) -> Result<f64>;
}

/// A space that computes a row's cost at every center, as size limits and offsets require.
pub trait ExactCostSpace: Space {
    /// The exact costs of the rows at `centers`.
    fn create_center_costs<'a>(
        &'a self,
        runtime: &Runtime,
        centers: &'a Centers,
    ) -> Result<impl CenterCosts + 'a>;
}

/// Each row's nearest center.
pub fn find_nearest_centers(
    runtime: &Runtime,
    space: &impl Space,
    centers: &Centers,
) -> Result<Vec<u32>> {
    let mut labels = runtime.fill_vec(space.weights().row_count(), 0)?;
    space.assign_labels(runtime, centers, &mut labels, None)?;
    Ok(labels)
}

/// Copies `new_labels` to `labels`, which start at `first_row`. Records changes in `move_list`.
pub(super) fn update_labels(
    simd: InstructionSet,
    first_row: usize,
    new_labels: &[u32],
    labels: &mut [u32],
    move_list: Option<&mut Vec<Move>>,
) {
    if let Some(moves) = move_list {
        for_each_mismatch(simd, new_labels, labels, |rows| {
            moves.extend(rows.iter().map(|&offset| Move {
                row: first_row as u32 + offset,
                from: labels[offset as usize],
            }));
        });
    }
    labels.copy_from_slice(new_labels);
}

/// Hashes `values`, treating 0.0 and −0.0 as equal.
pub fn hash_values(values: impl Iterator<Item = f64>) -> u64 {
    use std::hash::{DefaultHasher, Hasher};
    let values: Vec<f64> = values.map(|value| value + 0.0).collect();
    let mut hasher = DefaultHasher::new();
    hasher.write(bytemuck::cast_slice(&values));
    hasher.finish()
}
