//! A fit of rows that can be read only once, a batch at a time.
//!
//! The first rows are buffered and fitted in memory. After that each row is assigned to its nearest
//! center, which is the running mean and mode of its rows (MacQueen, 1967). That makes only local
//! updates, so a coreset of the stream is also maintained. It is searched whenever the rows drift,
//! for example if they are sorted or a group first appears late.

mod drift;
mod table;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::drift::DriftDetector;
pub use self::table::EncodedBatch;
use crate::centers::ClusterStatistics;
use crate::data::Weights;
use crate::error::{Result, require};
use crate::fit::{Fit, build_fixed_model, fit, fit_block};
use crate::model::{Assignment, Model, Objective};
use crate::params::{Init, Params};
use crate::runtime::{Launch, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution, Sensitivity};
use crate::schema::SchemaBuilder;
use crate::source::{Block, Sample, SamplingSpec};
use crate::strategy::{Effort, StreamPlan, StreamShape};

/// The buffer is fitted again whenever it has grown by this factor.
const BUFFER_GROWTH_FACTOR: usize = 8;
/// The coreset is compacted when it exceeds `MAX_CORESET_SIZE_FACTOR` times its target size, or
/// consists of more than `MAX_SAMPLE_COUNT` samples.
const MAX_CORESET_SIZE_FACTOR: usize = 3;
const MAX_SAMPLE_COUNT: usize = 256;

/// The state of `partial_fit` between batches, in addition to the [`Model`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stream {
    /// The statistics of all rows so far, each in the cluster that it was assigned to.
    pub(crate) statistics: ClusterStatistics,
    /// The buffer, or later the coreset, in arrival order.
    pub(crate) samples: Vec<Arc<Sample>>,
    pub(crate) phase: Phase,
    pub(crate) drift: DriftDetector,
    /// The weight of the stream at the last search without a warm start.
    pub(crate) weight_at_restart: f64,
    /// The number of rows so far, which gives each batch a distinct random seed.
    pub(crate) row_count: usize,
    /// The summary of a table's first rows, while its types may be revised. It holds raw values,
    /// so it is never stored.
    #[serde(skip)]
    pub(crate) schema_builder: Option<Arc<SchemaBuilder>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Every row is retained. The last fit had `fitted_row_count` rows.
    Buffering { fitted_row_count: usize },
    /// A coreset with a target of `size` rows is retained.
    Sampling { size: usize },
    /// Only the cluster statistics are retained.
    Averaging,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Buffering { fitted_row_count: 0 }
    }
}

impl Stream {
    /// Creates a stream that resumes from `model`, whose centers are weighted by the cluster sizes.
    ///
    /// It never searches, so cluster indices are stable.
    pub fn from_model(model: &Model) -> Self {
        Self {
            statistics: model.to_cluster_statistics(),
            phase: Phase::Averaging,
            ..Self::default()
        }
    }

    /// Returns the stream and the fit after `batch`, or `None` if there is still nothing to fit.
    ///
    /// `model` is the result of the previous batch. `objective` may differ from the model's,
    /// because a table's scales and categories are updated with each batch. The labels and the cost
    /// in the fit are those of `batch`.
    pub fn update(
        &self,
        launch: &Launch,
        model: Option<&Model>,
        objective: &Arc<Objective>,
        batch: Block,
        params: &Params,
    ) -> Result<Option<(Self, Fit)>> {
        require!(
            !objective.has_medoids(),
            "objective must not be k-medoids, which cannot fit a stream."
        );
        params.constraints.validate(
            params.cluster_count,
            objective,
            batch.rows.column_count(),
            false,
        )?;
        let batch = &batch.with_first_row_index(self.row_count);
        let effective_weights = launch
            .run(|runtime| {
                objective.compute_effective_weights(runtime, &batch.rows, &batch.weights)
            })?
            .weights;
        let mut next = Self { row_count: self.row_count + batch.rows.row_count(), ..self.clone() };
        let model = match model {
            Some(model) if Arc::ptr_eq(model.objective(), objective) => Some(model.clone()),
            Some(model) if params.learns_weights => Some(model.with_objective(
                objective.with_weights_from(model.objective()).into(),
                model.centers().clone(),
            )?),
            Some(model) => Some(model.with_objective(objective.clone(), model.centers().clone())?),
            None if effective_weights.total() == 0.0 => return Ok(None),
            None => None,
        };
        let refitted = next.buffer_batch(
            launch,
            model.is_none(),
            objective,
            batch,
            &effective_weights,
            params,
        )?;
        let is_absorbed = refitted.is_none();
        let mut displacement = 0.0;
        let (mut model, iteration_count) = match (refitted, model) {
            (Some(fit), _) => (fit.model, fit.iteration_count),
            (None, Some(model)) => launch.run(|runtime| {
                let updated_model =
                    next.absorb_batch(runtime, &model, batch, &effective_weights)?;
                if next.can_search() {
                    // Moving the centers toward the batch increases the cost of the earlier rows.
                    displacement = updated_model.estimate_cost_reduction(
                        runtime.simd,
                        &model,
                        &self.statistics,
                    )?;
                }
                Ok((
                    updated_model
                        .restore_fixed_centers(build_fixed_model(objective, params)?.as_ref())?,
                    1,
                ))
            })?,
            (None, None) => return Ok(None),
        };
        let assign =
            |model: &Model| launch.run(|runtime| model.find_nearest(runtime, &batch.rows, true));
        let mut assignment = assign(&model)?;
        if is_absorbed && next.can_search() {
            launch.run(|runtime| {
                next.drift.observe_batch(
                    effective_weights.total(),
                    assignment.compute_total_cost(runtime, &effective_weights)? + displacement,
                );
                next.sample_batch(
                    runtime,
                    &model,
                    batch,
                    &effective_weights,
                    &assignment,
                    params.seed,
                )
            })?;
            if let Some(improved_model) =
                next.search_if_drifted(launch, &model, objective, params)?
            {
                model = improved_model;
                assignment = assign(&model)?;
            }
        }
        let cost = launch
            .with_single_thread()
            .run(|runtime| assignment.compute_total_cost(runtime, &batch.weights))?;
        let labels = Some(
            launch
                .with_single_thread()
                .run(|runtime| model.finalize_labels(runtime, &batch.rows, assignment))?,
        );
        Ok(Some((next, Fit { model, labels, cost, iteration_count, method: None })))
    }

    /// Whether every row is still retained, so that the next batch may trigger a full refit.
    pub fn is_buffering(&self) -> bool {
        matches!(self.phase, Phase::Buffering { .. })
    }

    fn retained_row_count(&self) -> usize {
        self.samples.iter().map(|sample| sample.weights.len()).sum()
    }

    fn can_search(&self) -> bool {
        !matches!(self.phase, Phase::Averaging)
    }

    fn choose_plan(&self, launch: &Launch, params: &Params) -> Result<StreamPlan> {
        let value_count: usize = self.samples.iter().map(|sample| sample.rows.value_count()).sum();
        let shape = StreamShape {
            cluster_count: params.cluster_count,
            values_per_row: value_count / self.retained_row_count().max(1),
            learns_weights: params.learns_weights,
            has_fixed: params.constraints.fixed_count() > 0,
        };
        launch.with_single_thread().run(|runtime| params.strategy().plan_stream(runtime, &shape))
    }

    /// In the buffering phase, appends `batch` and refits the buffer if a refit is due.
    fn buffer_batch(
        &mut self,
        launch: &Launch,
        is_first_batch: bool,
        objective: &Arc<Objective>,
        batch: &Block,
        effective_weights: &Weights,
        params: &Params,
    ) -> Result<Option<Fit>> {
        let Phase::Buffering { fitted_row_count } = self.phase else { return Ok(None) };
        self.samples
            .push(Sample::from_coreset(batch, Coreset::from_weights(effective_weights)).into());
        let row_count = self.retained_row_count();
        let target_row_count = self.choose_plan(launch, params)?.buffer_row_count;
        // Above half of `target_row_count`, a refit is too close to the next one to be worth its
        // cost.
        let is_full = row_count
            >= if fitted_row_count == 0 { target_row_count / 2 } else { target_row_count };
        let has_grown =
            (BUFFER_GROWTH_FACTOR * fitted_row_count..target_row_count / 2).contains(&row_count);
        let mut free_sizes = self.statistics.sizes.iter().skip(params.constraints.fixed_count());
        if !(is_first_batch || is_full || has_grown || free_sizes.any(|&size| size == 0.0)) {
            return Ok(None);
        }
        let buffer = Sample::concatenate(&self.samples)?.pad_rows(params.cluster_count);
        let block = buffer.to_block(objective)?;
        let fit = fit(launch, &mut &block, objective.clone(), params)?;
        self.reset_statistics(launch, &block, &fit)?;
        self.weight_at_restart = block.weights.total();
        self.phase = match (is_full, params.refine) {
            (false, _) => Phase::Buffering { fitted_row_count: row_count },
            (true, true) => {
                let size = row_count.min(target_row_count);
                launch.run(|runtime| {
                    self.downsample_coreset(runtime, &fit.model, size, params.seed)
                })?;
                Phase::Sampling { size }
            }
            (true, false) => {
                self.samples.clear();
                Phase::Averaging
            }
        };
        Ok(Some(fit))
    }

    /// Replaces the stream's statistics by those of a `fit` of the `retained` rows.
    fn reset_statistics(&mut self, launch: &Launch, retained: &Block, fit: &Fit) -> Result<()> {
        // A retained row has no label only if the weights of its columns have since become 0.
        let labels: Vec<u32> = fit
            .labels
            .iter()
            .flatten()
            .map(|&label| if label == crate::NO_CLUSTER { 0 } else { label })
            .collect();
        let (objective, cluster_count) = (fit.model.objective(), fit.model.cluster_count());
        self.statistics = launch.run(|runtime| {
            objective.compute_cluster_statistics(
                runtime,
                &retained.rows,
                &retained.weights,
                &labels,
                cluster_count,
            )
        })?;
        self.drift = DriftDetector::from_search(&self.statistics.sizes, fit.cost, labels.len());
        Ok(())
    }

    /// Assigns each row to its nearest center, and updates the running means and modes.
    fn absorb_batch(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        batch: &Block,
        effective_weights: &Weights,
    ) -> Result<Model> {
        let shape = (self.statistics.means.row_count(), self.statistics.means.column_count());
        require!(
            shape == (model.cluster_count(), batch.rows.column_count()),
            "The stream's centers have shape {shape:?}, but n_clusters={} and X has {} columns.",
            model.cluster_count(),
            batch.rows.column_count()
        );
        let labels = model.find_nearest(runtime, &batch.rows, false)?.labels;
        self.statistics.merge_statistics(&model.objective().compute_cluster_statistics(
            runtime,
            &batch.rows,
            effective_weights,
            &labels,
            model.cluster_count(),
        )?);
        model.update_centers(&self.statistics)
    }

    /// Samples `batch` into the coreset, at the rate that would draw `size` rows from the stream.
    fn sample_batch(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        batch: &Block,
        effective_weights: &Weights,
        assignment: &Assignment,
        seed: u64,
    ) -> Result<()> {
        let Phase::Sampling { size } = self.phase else { return Ok(()) };
        let sensitivity = Sensitivity::new(model.sizes(), self.drift.cost);
        let importance = ImportanceDistribution::from_sensitivity(
            runtime,
            effective_weights,
            &sensitivity,
            &assignment.labels,
            assignment.costs.clone(),
        )?;
        let sampling = SamplingSpec {
            stride: sensitivity.compute_stride(size),
            seed,
            required_rows: Vec::new(),
        };
        self.samples.extend(
            Some(sampling.sample_block(runtime, batch, effective_weights, &importance)?)
                .filter(|sample| !sample.weights.is_empty()),
        );
        if self.retained_row_count() > MAX_CORESET_SIZE_FACTOR * size
            || self.samples.len() > MAX_SAMPLE_COUNT
        {
            self.downsample_coreset(runtime, model, size, seed)?;
        }
        Ok(())
    }

    /// Concatenates the retained rows, and draws about `size` of them if there are over `2 * size`.
    fn downsample_coreset(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        size: usize,
        seed: u64,
    ) -> Result<()> {
        let mut retained = Arc::new(Sample::concatenate(&self.samples)?);
        if retained.weights.len() > 2 * size {
            let block = retained.to_block(model.objective())?.with_first_row_index(self.row_count);
            let assignment = model.find_nearest(runtime, &block.rows, true)?;
            let sizes =
                block.weights.sum_by_label(runtime, &assignment.labels, model.cluster_count())?;
            let sensitivity =
                Sensitivity::new(&sizes, assignment.compute_total_cost(runtime, &block.weights)?);
            let importance = ImportanceDistribution::from_sensitivity(
                runtime,
                &block.weights,
                &sensitivity,
                &assignment.labels,
                assignment.costs,
            )?;
            let sampling = SamplingSpec {
                stride: sensitivity.compute_stride(size),
                seed: !seed,
                required_rows: Vec::new(),
            };
            let downsampled =
                sampling.sample_block(runtime, &block, &block.weights, &importance)?;
            drop(block);
            retained = downsampled;
        }
        self.samples = vec![retained];
        Ok(())
    }

    /// Searches the retained rows after drift, and returns the new model if it is significantly
    /// better.
    fn search_if_drifted(
        &mut self,
        launch: &Launch,
        model: &Model,
        objective: &Arc<Objective>,
        params: &Params,
    ) -> Result<Option<Model>> {
        let plan = self.choose_plan(launch, params)?;
        if !self.drift.needs_search(model.sizes(), &plan) {
            return Ok(None);
        }
        let retained = Sample::concatenate(&self.samples)?.pad_rows(params.cluster_count);
        let block = retained.to_block(model.objective())?;
        let weight: f64 = model.sizes().iter().sum();
        let seed = params.seed.wrapping_add(self.row_count as u64);
        let fit = if !params.refine || weight >= plan.restart_growth * self.weight_at_restart {
            self.weight_at_restart = weight;
            fit(launch, &mut &block, objective.clone(), &Params { seed, ..params.clone() })?
        } else {
            let max_iterations = params.max_iterations.min(plan.resumed_iterations);
            let effort =
                if params.effort == Effort::Normal { Effort::Quick } else { params.effort };
            let warm_start_params = Params {
                init: Init::Auto,
                start_count: None,
                warm_start: Some(model.clone()),
                seed,
                max_iterations,
                effort,
                ..params.clone()
            };
            fit_block(launch, &block, model.objective(), &warm_start_params)?
        };
        let current_cost = model.score(launch, &block.rows, &block.weights)?;
        // Costs under different column weights cannot be compared.
        let is_reweighted = params.learns_weights && fit.model.objective() != model.objective();
        if is_reweighted || fit.cost < (1.0 - plan.min_improvement) * current_cost {
            self.reset_statistics(launch, &block, &fit)?;
            return Ok(Some(fit.model));
        }
        self.drift =
            DriftDetector::from_search(model.sizes(), current_cost, retained.weights.len());
        Ok(None)
    }
}
