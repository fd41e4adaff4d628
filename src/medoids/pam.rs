//! Kaufman and Rousseeuw's PAM: greedy BUILD, then always the best SWAP.

use super::query_set::QuerySet;
use super::state::MedoidState;
use crate::distance::PANEL_WIDTH;
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::Runtime;

/// Minimum number of stale gains that are re-evaluated at a time.
const GAIN_REFRESH_BATCH: usize = 4 * PANEL_WIDTH;

/// Greedily adds the row that lowers the cost most, `medoid_count` times. As in R, the last row
/// wins ties.
pub fn build_medoids<T: Real>(
    runtime: &Runtime,
    queries: &QuerySet<T>,
    medoid_count: usize,
) -> Result<Vec<usize>> {
    let group_and_weight = |query| (0, queries.weights.get(query));
    let sums =
        queries
            .blocks
            .sum_by_group(runtime, &queries.rows, 1, group_and_weight, |_, sum| sum(0))?;
    let first = (0..sums.len()).rev().min_by(|&a, &b| sums[a].total_cmp(&sums[b])).unwrap_or(0);
    let mut state = MedoidState::new(runtime, queries, vec![queries.rows[first]])?;
    let mut medoids = state.medoids.clone();
    // A row's gain only shrinks as medoids are added, so a stale gain bounds the current one.
    let others = queries.rows.iter().filter(|&&row| row != medoids[0]);
    let mut gains: Vec<(f64, usize)> = others.map(|&row| (f64::NEG_INFINITY, row)).collect();
    let compare_gains =
        |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1));
    while medoids.len() < medoid_count && !gains.is_empty() {
        let mut refreshed_count = 0;
        let mut best_gain = f64::INFINITY;
        while gains
            .get(refreshed_count)
            .is_some_and(|stale| stale.0 <= best_gain && (stale.0 < 0.0 || refreshed_count == 0))
        {
            let end = gains.len().min(2 * refreshed_count + GAIN_REFRESH_BATCH);
            let rows: Vec<usize> =
                gains[refreshed_count..end].iter().map(|&(_, row)| row).collect();
            for (entry, swap) in
                gains[refreshed_count..].iter_mut().zip(state.evaluate_swaps(runtime, &rows)?)
            {
                entry.0 = swap.gain;
                best_gain = best_gain.min(swap.gain);
            }
            refreshed_count = end;
        }
        gains.sort_by(compare_gains);
        let (_, row) = gains.remove(0);
        let column = state.compute_columns(runtime, &[row])?.remove(0);
        state
            .nearest
            .iter_mut()
            .zip(column)
            .for_each(|(nearest, distance)| nearest.insert_medoid(0, distance));
        medoids.push(row);
    }
    Ok(medoids)
}

impl<T: Real> MedoidState<'_, T> {
    /// Applies the best swap until none lowers the cost. Returns the pass count.
    pub fn run_pam(&mut self, runtime: &Runtime, max_passes: usize) -> Result<usize> {
        for pass in 1..=max_passes {
            let swaps = self.evaluate_swaps(runtime, &self.queries.rows)?;
            let best = swaps
                .iter()
                .min_by(|a, b| a.cost_delta.total_cmp(&b.cost_delta))
                .map(|swap| swap.candidate);
            if !self.commit_swaps(runtime, best.as_slice())? {
                return Ok(pass);
            }
            runtime.report_round(pass);
        }
        Ok(max_passes)
    }
}
