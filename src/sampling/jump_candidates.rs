//! Candidates for a jump: the rows of highest cost, and the center of lowest removal loss.

use rustc_hash::FxHashMap;

use crate::data::{ROWS_PER_TASK, Weights};
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// A row is distant if its cost exceeds this multiple of the mean cost.
const DISTANT_COST_RATIO: f64 = 2.0;

/// Returns up to `max_row_count` distant rows of positive weight and highest cost, sorted by index.
///
/// `costs` are unweighted, and `total_cost` is their weighted sum.
pub fn find_distant_rows(
    runtime: &Runtime,
    weights: &Weights,
    costs: &[f64],
    total_cost: f64,
    max_row_count: usize,
) -> Result<Vec<usize>> {
    let mut rows = select_highest_cost_rows(
        runtime,
        weights,
        costs,
        DISTANT_COST_RATIO * total_cost / weights.total(),
        max_row_count,
    )?;
    rows.sort_unstable();
    Ok(rows)
}

/// Returns up to `max_row_count` rows of positive weight with the highest costs above `threshold`.
///
/// The order is unspecified. Ties go to the lower row index.
pub fn select_highest_cost_rows(
    runtime: &Runtime,
    weights: &Weights,
    costs: &[f64],
    threshold: f64,
    max_row_count: usize,
) -> Result<Vec<usize>> {
    if max_row_count == 0 {
        return Ok(Vec::new());
    }
    // Retains the `max_row_count` highest costs, and returns the new threshold.
    let prune = |rows: &mut Vec<(f64, usize)>| {
        rows.select_nth_unstable_by(max_row_count - 1, |a, b| {
            b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
        });
        rows.truncate(max_row_count);
        rows[max_row_count - 1].0
    };
    let parts = runtime.map(split_range(costs.len(), ROWS_PER_TASK), |part| {
        let mut rows = Vec::new();
        let mut threshold = threshold;
        for (row, &cost) in part.clone().zip(&costs[part]) {
            if cost > threshold && weights.get(row) > 0.0 {
                rows.push((cost, row));
                if rows.len() == 2 * max_row_count {
                    threshold = prune(&mut rows);
                }
            }
        }
        Ok(rows)
    })?;
    let mut rows = parts.concat();
    if rows.len() > max_row_count {
        prune(&mut rows);
    }
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// The reassignment of a row if its center were removed.
pub struct Reassignment {
    /// The current cluster.
    pub from: usize,
    /// The cluster of the second-nearest center.
    pub to: usize,
    /// The row weight.
    pub weight: f64,
    /// The increase in unweighted cost, with the centers held fixed.
    pub cost_delta: f64,
}

/// Returns the cluster of lowest removal loss among those in `rows`, and that loss.
///
/// If `centers_are_means`, a center shifts toward the rows that it receives. As in Ward's
/// criterion, that reduces the loss by a factor that depends on the cluster `sizes`.
pub fn find_min_loss_removal(
    rows: impl Iterator<Item = Reassignment> + Clone,
    sizes: &[f64],
    centers_are_means: bool,
) -> Option<(usize, f64)> {
    let mut flows: FxHashMap<(usize, usize), f64> = FxHashMap::default();
    rows.clone().for_each(|row| *flows.entry((row.from, row.to)).or_default() += row.weight);
    let mut losses: Vec<Option<f64>> = vec![None; sizes.len()];
    for Reassignment { from, to, weight, cost_delta } in rows {
        let fraction =
            if centers_are_means { sizes[to] / (sizes[to] + flows[&(from, to)]) } else { 1.0 };
        *losses[from].get_or_insert(0.0) += weight * cost_delta * fraction;
    }
    let valid_losses = (0..).zip(losses).filter_map(|(cluster, loss)| Some((cluster, loss?)));
    valid_losses.min_by(|a, b| a.1.total_cmp(&b.1))
}
