//! Learns column weights by alternating between clustering and reweighting the columns.

use std::sync::Arc;

use super::coreset::draw_rows;
use super::in_memory::fit_block;
use super::result::make_gather_error;
use crate::error::Result;
use crate::model::Objective;
use crate::params::Params;
use crate::runtime::Launch;
use crate::source::{Block, Source};
use crate::strategy::WeightingPlan;

/// Returns `objective` with weights learned from `source`, or from a sample if it is large.
pub fn learn_from_source(
    launch: &Launch,
    source: &mut dyn Source,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Arc<Objective>> {
    let sample_size = choose_plan(launch, params)?.row_count;
    if source.extent().row_count > 2 * sample_size {
        let sample = draw_rows(launch, source, objective, sample_size, params.seed, &[])?;
        return learn_from_block(
            launch,
            &sample.pad_rows(params.cluster_count).to_block(objective)?,
            objective,
            params,
        );
    }
    let mut learned = None;
    source.gather_rows(&mut |block| {
        learn_from_block(launch, block, objective, params)
            .map(|objective| learned = Some(objective))
    })?;
    learned.ok_or_else(make_gather_error)
}

fn learn_from_block(
    launch: &Launch,
    block: &Block,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Arc<Objective>> {
    let plan = choose_plan(launch, params)?;
    let mut params = Params { warm_start: None, ..params.clone() };
    // The weights measure which columns separate clusters, regardless of cluster sizes.
    params.constraints.size_limits = None;
    let mut objective = objective.clone();
    for round in 0..plan.max_rounds {
        let progress = |rounds: usize| rounds as f64 / plan.max_rounds as f64;
        let launch = &launch.with_stage(progress(round), progress(round + 1));
        let model = fit_block(launch, block, &objective, &params)?.model;
        let table_metric = launch
            .run(|runtime| model.learn_column_weights(runtime, &block.rows, &block.weights))?;
        let before =
            objective.table_metric().map(|table_metric| table_metric.weights()).unwrap_or_default();
        let has_converged = (before.iter().zip(table_metric.weights()))
            .all(|(before, after)| (after - before).abs() <= plan.tolerance * before);
        objective = Objective::Prototypes(table_metric).into();
        if has_converged {
            break;
        }
    }
    Ok(objective)
}

fn choose_plan(launch: &Launch, params: &Params) -> Result<WeightingPlan> {
    launch
        .with_single_thread()
        .run(|runtime| params.strategy().plan_weighting(runtime, params.cluster_count))
}
