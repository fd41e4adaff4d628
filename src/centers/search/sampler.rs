//! Weighted samples that approximate all rows of a space.

use crate::centers::{FitPlan, Init, Space};
use crate::error::Result;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution, kmeans_pp};
use crate::strategy::CenterSampling;

/// Draws samples of a space, by sensitivity or uniformly.
pub(super) struct Sampler<'a, S> {
    space: &'a S,
    importance: Option<ImportanceDistribution>,
}

impl<'a, S: Space> Sampler<'a, S> {
    /// Estimates the rows' sensitivities from the seeds of a small uniform sample.
    pub fn new(
        runtime: &Runtime,
        space: &'a S,
        sampling: &CenterSampling,
        random: &mut Random,
    ) -> Result<Self> {
        let CenterSampling { pilot_seed_count: pilot_seeds, pilot_row_count: pilot_rows, .. } =
            *sampling;
        let uniform = Self { space, importance: None };
        if pilot_seeds == 0 {
            return Ok(uniform);
        }
        let pilot = uniform.draw_sample(runtime, pilot_rows, random)?;
        let seeds = kmeans_pp(runtime, &pilot, pilot.weights(), pilot_seeds, random)?;
        let (labels, costs) =
            space.find_nearest_with_costs(runtime, &pilot.create_centers(runtime, &seeds))?;
        let importance =
            ImportanceDistribution::new(runtime, space.weights(), pilot_seeds, &labels, costs)?;
        Ok(Self { space, importance: Some(importance) })
    }

    pub fn draw_sample(
        &self,
        runtime: &Runtime,
        sample_size: usize,
        random: &mut Random,
    ) -> Result<S> {
        let coreset = match &self.importance {
            Some(importance) => Coreset::sample_by_importance(
                runtime,
                self.space.weights(),
                importance,
                sample_size,
                random,
            )?,
            None => Coreset::sample_uniform(self.space.weights(), sample_size, random),
        };
        self.space.select_sample(runtime, coreset)
    }
}

/// Returns the sample that k-means++ seeds from, or `None` to use all rows.
pub fn draw_seeding_sample<S: Space>(
    runtime: &Runtime,
    space: &S,
    plan: &FitPlan<S>,
    sampling: &CenterSampling,
    random: &mut Random,
) -> Result<Option<S>> {
    let sample_size = sampling.seeding_row_count;
    if !matches!(plan.init, Init::PlusPlus)
        || plan.cluster_count == 1
        || sample_size >= space.weights().row_count()
    {
        return Ok(None);
    }
    Sampler::new(runtime, space, sampling, random)?
        .draw_sample(runtime, sample_size, random)
        .map(Some)
}
