//! Prediction: the nearest centers, costs and distances of rows under a model.

use super::objective::Layout;
use super::{DistanceOutput, Model, NO_CLUSTER, Objective, Rows, TableMetric, make_row_kind_error};
use crate::centers::dense::DenseSpace;
use crate::centers::sparse::SparseSpace;
use crate::centers::{Centers, ExactCostSpace, Space, find_nearest_centers};
use crate::constraints::{CenterCosts, assign_cheapest, compute_assigned_costs};
use crate::data::Weights;
use crate::distance::{
    self, CachedPanels, DistanceMatrix, DynDissimilarity, PanelCache, ReferenceCosts,
};
use crate::error::{Result, require};
use crate::runtime::{Launch, Runtime};

/// Each row's nearest center (the lowest index on a tie) and its unweighted cost at that center.
#[derive(Default)]
pub struct Assignment {
    /// The center index of each row.
    pub labels: Vec<u32>,
    /// The cost of each row.
    pub costs: Vec<f64>,
}

/// Evaluates `$body` with the space of `$rows` and the centers in its representation. Medoids have
/// no space, so `$medoids` is evaluated instead.
macro_rules! with_space {
    ($model:expr, $runtime:expr, $rows:expr, |$space:ident, $centers:ident| $body:expr, $medoids:expr) => {
        match (&*$model.objective, $rows) {
            (&Objective::Means { geometry, .. }, Rows::Dense(matrix)) => {
                let $space = DenseSpace::with_fixed_centers(
                    $runtime,
                    matrix.view(),
                    geometry,
                    $model.centers(),
                    &$model.prepared.dense,
                )?;
                let $centers = &*$model.centers;
                $body
            }
            (&Objective::Means { geometry, .. }, Rows::Sparse(matrix)) => {
                let $space = SparseSpace::with_fixed_centers(
                    matrix.view(),
                    geometry,
                    $model.centers(),
                    &$model.prepared.sparse,
                )?;
                let $centers = &*$model.centers;
                $body
            }
            (Objective::Prototypes(table_metric), Rows::Table(columns)) => {
                let $space = table_metric.build_space(
                    $runtime,
                    columns,
                    Weights::uniform(columns.row_count()),
                )?;
                let $centers = $model.get_prototypes(table_metric)?;
                $body
            }
            _ => $medoids,
        }
    };
}

impl Model {
    /// Returns each row's nearest center, or [`NO_CLUSTER`].
    pub fn predict(&self, launch: &Launch, rows: &Rows) -> Result<Vec<u32>> {
        launch.run(|runtime| {
            self.finalize_labels(runtime, rows, self.find_nearest(runtime, rows, false)?)
        })
    }

    /// Like [`Self::predict`], and also returns each row's cost.
    pub fn assign(&self, launch: &Launch, rows: &Rows) -> Result<Assignment> {
        launch.run(|runtime| {
            let mut assignment = self.find_nearest(runtime, rows, true)?;
            self.mark_unassigned(runtime, rows, &mut assignment).map(|()| assignment)
        })
    }

    /// Returns each row's cost at its center in `labels`.
    pub fn compute_costs(&self, launch: &Launch, rows: &Rows, labels: &[u32]) -> Result<Vec<f64>> {
        self.require_labels(rows, labels)?;
        launch.run(|runtime| {
            self.with_center_costs(runtime, rows, |center_costs| {
                compute_assigned_costs(runtime, center_costs, labels)
            })
        })
    }

    /// Returns the weighted total cost of `rows` at their nearest centers.
    pub fn score(&self, launch: &Launch, rows: &Rows, weights: &Weights) -> Result<f64> {
        require!(
            weights.row_count() == rows.row_count(),
            "sample_weight has {} values, but X has {} rows.",
            weights.row_count(),
            rows.row_count()
        );
        launch.run(|runtime| {
            self.find_nearest(runtime, rows, true)?.compute_total_cost(runtime, weights)
        })
    }

    /// Writes the distance from each row to each center. For k-means it is not squared.
    pub fn transform(&self, launch: &Launch, rows: &Rows, out: DistanceOutput) -> Result<()> {
        self.require_columns(rows)?;
        out.require_length(rows.row_count() * self.cluster_count())?;
        launch.run(|runtime| match (&*self.objective, rows) {
            (&Objective::Means { geometry, .. }, Rows::Sparse(matrix)) => {
                let space = SparseSpace::with_fixed_centers(
                    matrix.view(),
                    geometry,
                    self.centers(),
                    &self.prepared.sparse,
                )?;
                out.write_via_f64(|out| space.compute_distances(runtime, self.centers(), out))
            }
            (Objective::Prototypes(table_metric), Rows::Table(columns)) => {
                let space = table_metric.build_space(
                    runtime,
                    columns,
                    Weights::uniform(columns.row_count()),
                )?;
                out.write_via_f64(|out| {
                    space.compute_distances(runtime, self.get_prototypes(table_metric)?, out)
                })
            }
            _ => self.with_dissimilarity(runtime, rows, |dissimilarity| {
                out.write_distances(runtime, dissimilarity, false)
            }),
        })
    }

    /// Assigns every row, including all-missing rows. Costs may be omitted unless `include_costs`.
    pub(crate) fn find_nearest(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        include_costs: bool,
    ) -> Result<Assignment> {
        self.require_columns(rows)?;
        if !self.offsets.is_empty() {
            let find_min_cost =
                |costs: &dyn CenterCosts| assign_cheapest(runtime, costs, &self.offsets);
            let (labels, costs) = self.with_center_costs(runtime, rows, find_min_cost)?;
            return Ok(Assignment { labels, costs });
        }
        let (labels, costs) = with_space!(
            self,
            runtime,
            rows,
            |space, centers| match include_costs {
                true => space.find_nearest_with_costs(runtime, centers)?,
                false => (find_nearest_centers(runtime, &space, centers)?, Vec::new()),
            },
            self.with_dissimilarity(runtime, rows, |dissimilarity| {
                distance::find_nearest::<f64>(
                    runtime,
                    dissimilarity,
                    &Vec::from_iter(0..self.cluster_count()),
                )
            })?
        );
        Ok(Assignment { labels, costs })
    }

    /// Calls `callback` with the costs of `rows` at every center.
    pub(crate) fn with_center_costs<T>(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        callback: impl FnOnce(&dyn CenterCosts) -> Result<T>,
    ) -> Result<T> {
        with_space!(
            self,
            runtime,
            rows,
            |space, centers| callback(&space.create_center_costs(runtime, centers)?),
            self.with_dissimilarity(runtime, rows, |dissimilarity| {
                callback(&ReferenceCosts::new(
                    runtime,
                    dissimilarity,
                    &Vec::from_iter(0..self.cluster_count()),
                )?)
            })
        )
    }

    /// Converts the result of [`Self::find_nearest`] to public labels, which may be [`NO_CLUSTER`].
    pub(crate) fn finalize_labels(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        mut assignment: Assignment,
    ) -> Result<Vec<u32>> {
        self.mark_unassigned(runtime, rows, &mut assignment).map(|()| assignment.labels)
    }

    fn mark_unassigned(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        assignment: &mut Assignment,
    ) -> Result<()> {
        self.objective
            .find_all_missing_rows(runtime, rows)?
            .into_iter()
            .for_each(|row| assignment.labels[row] = NO_CLUSTER);
        self.mark_redacted_rows(rows, &mut assignment.labels)?;
        if matches!(rows, Rows::DistanceMatrix(_)) {
            let unreachable_rows = assignment
                .labels
                .iter_mut()
                .zip(&assignment.costs)
                .filter(|(_, cost)| cost.is_infinite());
            unreachable_rows.for_each(|(label, _)| *label = NO_CLUSTER);
        }
        Ok(())
    }

    fn require_columns(&self, rows: &Rows) -> Result<()> {
        require!(
            rows.column_count() == self.centers().column_count(),
            "X has {} columns, but the model has {}.",
            rows.column_count(),
            self.centers().column_count()
        );
        Ok(())
    }

    pub(super) fn require_labels(&self, rows: &Rows, labels: &[u32]) -> Result<()> {
        self.require_columns(rows)?;
        let are_in_range = labels.iter().all(|&label| (label as usize) < self.cluster_count());
        require!(
            are_in_range && labels.len() == rows.row_count(),
            "labels must have one cluster index below {} for each of the {} rows of X; \
             got {} labels with maximum {}.",
            self.cluster_count(),
            rows.row_count(),
            labels.len(),
            labels.iter().max().unwrap_or(&0)
        );
        Ok(())
    }

    /// For k-means, returns each row's cost at its center in `labels`.
    pub(super) fn compute_assigned_costs(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        with_space!(
            self,
            runtime,
            rows,
            |space, centers| space.compute_costs(runtime, centers, labels),
            Err(make_row_kind_error())
        )
    }

    pub(super) fn get_prototypes(&self, table_metric: &TableMetric) -> Result<&Centers> {
        self.prepared.prototypes.get_or_try_init((), || {
            Ok(table_metric.to_space_centers(self.centers(), &self.frequencies))
        })
    }

    /// Returns the centers in the layout of `rows`, and the cache of their packed panels.
    pub(super) fn get_references(&self, rows: &Rows) -> Result<&(Rows<'static>, PanelCache)> {
        let copy = || {
            Ok((self.objective.copy_matching_layout(self.centers(), rows)?, PanelCache::default()))
        };
        self.prepared.references.get_or_try_init(Layout::from_rows(rows), copy)
    }

    /// Calls `callback` with the dissimilarity from `rows` to the centers.
    fn with_dissimilarity<T>(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        callback: impl FnOnce(&dyn DynDissimilarity) -> Result<T>,
    ) -> Result<T> {
        match rows {
            Rows::DistanceMatrix(raw) => callback(&DistanceMatrix::new(
                runtime,
                &raw.select_columns(runtime, &self.medoids)?,
            )?),
            Rows::DistanceFunction(function) => function.with_references(&self.medoids, callback),
            Rows::Sequences(sequences) => {
                let sequences = match &self.sequences {
                    Some(medoids) => medoids.attach(sequences)?,
                    None => sequences.select_references(&self.medoids)?,
                };
                callback(&*sequences.create_dissimilarity(runtime)?)
            }
            _ => {
                let (references, cache) = self.get_references(rows)?;
                callback(&CachedPanels {
                    dissimilarity: &*self
                        .objective
                        .build_dissimilarity(runtime, rows, references)?,
                    cache,
                })
            }
        }
    }
}

impl Assignment {
    /// Returns the weighted total cost. A row of weight 0 adds 0, even if its cost is infinite.
    pub(crate) fn compute_total_cost(&self, runtime: &Runtime, weights: &Weights) -> Result<f64> {
        let cost = weights.compute_weighted_sum(runtime, &self.costs)?;
        Ok(if cost.is_nan() {
            weights.positive_rows().map(|row| weights.get(row) * self.costs[row]).sum()
        } else {
            cost
        })
    }
}
