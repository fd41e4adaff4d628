//! The search on a weighted sample that represents the rows of a source.

use std::sync::Arc;

use super::in_memory::{self, fit_block};
use crate::error::{Result, require};
use crate::model::{Model, NO_INDEX, Objective};
use crate::params::{Init, Params};
use crate::runtime::{Launch, Random};
use crate::sampling::Sensitivity;
use crate::source::{ExtraOutput, Pass, Request, Sample, SamplingSpec, Source, Summary};
use crate::strategy::SourcePlan;

/// The progress fraction of the search that is reported after the pilot fit.
const PILOT_PROGRESS: f64 = 0.4;
/// The maximum relative error of a representative sample's cost estimate. That error bounds the
/// cost of any group that the sample missed.
const MAX_RELATIVE_ERROR: f64 = 0.0075;

/// The starting point of the passes over all rows.
pub struct CoresetFit {
    pub coreset: Sample,
    /// The fit of the coreset.
    pub model: Model,
    /// The summary of all rows under `model`, if a pass has already computed it.
    pub summary: Option<Summary>,
}

/// Fits a uniform sample, and then one that is drawn by the rows' sensitivity under that fit.
///
/// If the source provides a large sample that is representative, only that sample is fitted.
pub fn search_coreset(
    launch: &Launch,
    source: &mut dyn Source,
    objective: &Arc<Objective>,
    params: &Params,
    plan: SourcePlan,
) -> Result<CoresetFit> {
    launch.report_progress(0.0)?;
    let random = &mut Random::new(params.seed);
    let required_rows =
        if let Init::Indices(row_indices) = &params.init { &row_indices[..] } else { &[] };
    let has_source_sample = source.sample().is_some();
    let sample_size = if has_source_sample { plan.coreset_size } else { plan.pilot_row_count };
    let pilot =
        draw_rows(launch, source, objective, sample_size, random.next_seed(), required_rows)?;
    let pilot = pilot.pad_rows(params.cluster_count);
    let pilot_model =
        fit_sample(&launch.with_stage(0.0, PILOT_PROGRESS), &pilot, objective, params)?;
    let extra = match has_source_sample && !objective.has_medoids() {
        true => ExtraOutput::Statistics { reassignments: Vec::new() },
        false => ExtraOutput::None,
    };
    let summary = source.run_pass(launch, &Pass::from_assignment(&pilot_model, extra))?;
    if has_source_sample
        && is_representative(
            &Pass::from_model(&pilot_model).apply(launch, &pilot.to_block(objective)?)?,
            &summary,
        )
    {
        return Ok(CoresetFit { coreset: pilot, model: pilot_model, summary: Some(summary) });
    }
    drop(pilot);
    let sensitivity = Sensitivity::new(&summary.sizes, summary.cost);
    let sampling = SamplingSpec {
        stride: sensitivity.compute_stride(plan.coreset_size),
        seed: random.next_seed(),
        required_rows: required_rows.to_vec(),
    };
    let summary = source.run_pass(
        launch,
        &Pass::from_assignment(&pilot_model, ExtraOutput::Coreset(sensitivity, sampling)),
    )?;
    let coreset = Sample::concatenate(&summary.samples)?.pad_rows(params.cluster_count);
    let model = fit_sample(&launch.with_stage(PILOT_PROGRESS, 1.0), &coreset, objective, params)?;
    Ok(CoresetFit { coreset, model, summary: None })
}

/// Whether `sample` estimates the cost of `population` within `MAX_RELATIVE_ERROR`, and no cluster
/// weight at more than twice its true value.
fn is_representative(sample: &Summary, population: &Summary) -> bool {
    (sample.cost - population.cost).abs() <= MAX_RELATIVE_ERROR * population.cost
        && sample
            .sizes
            .iter()
            .zip(&population.sizes)
            .all(|(&estimate, &actual)| estimate <= 2.0 * actual)
}

/// Draws about `sample_size` rows of `source` by weight, plus the rows in `required_rows`.
pub fn draw_rows(
    launch: &Launch,
    source: &mut dyn Source,
    objective: &Arc<Objective>,
    sample_size: usize,
    seed: u64,
    required_rows: &[usize],
) -> Result<Sample> {
    let expected_weight = source.extent().weight;
    let pass = |weight: f64| {
        require!(weight > 0.0, "{}", in_memory::NO_USABLE_ROWS_MESSAGE);
        let sampling = SamplingSpec {
            stride: weight / sample_size as f64,
            seed,
            required_rows: required_rows.to_vec(),
        };
        Result::Ok(Pass(Request::Pilot(objective.clone(), sampling)))
    };
    // All-missing rows are never drawn, so the draw is repeated if they have most of the weight.
    let has_enough_weight = |summary: &Summary| summary.sizes[0] >= expected_weight / 2.0;
    if let Some(source_sample) = source.sample().filter(|_| required_rows.is_empty()) {
        let summary = pass(expected_weight)?.apply(launch, &source_sample.to_block(objective)?)?;
        if has_enough_weight(&summary) {
            let mut drawn = Sample::concatenate(&summary.samples)?;
            drawn.row_indices.iter_mut().for_each(|row| *row = source_sample.row_indices[*row]);
            return Ok(drawn);
        }
    }
    let mut summary = source.run_pass(launch, &pass(expected_weight)?)?;
    if !has_enough_weight(&summary) {
        summary = source.run_pass(launch, &pass(summary.sizes[0])?)?;
    }
    Sample::concatenate(&summary.samples)
}

/// Fits a sample. Row indices in `params` and in the returned model refer to the source.
fn fit_sample(
    launch: &Launch,
    sample: &Sample,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Model> {
    let mut params = Params { warm_start: None, ..params.clone() };
    if let Init::Indices(row_indices) = &mut params.init {
        let to_sample_index =
            |row_index: &usize| sample.row_indices.iter().position(|index| index == row_index);
        *row_indices = row_indices.iter().filter_map(to_sample_index).collect();
    }
    let model = fit_block(launch, &sample.to_block(objective)?, objective, &params)?.model;
    if params.constraints.candidates.is_some() {
        return Ok(model);
    }
    let to_source_index = |&row: &usize| sample.row_indices.get(row).copied().unwrap_or(NO_INDEX);
    let medoids = model.medoids().iter().map(to_source_index).collect();
    model.with_medoids(medoids)
}
