//! Finds the most outlying value of each row.
//!
//! The distance to a center detects neither outliers that form their own cluster nor values whose
//! cost is bounded. Values are therefore scored without the centers, from sample quantiles.

mod column_distribution;
mod conditional_model;
mod robust_z_score;

use crate::data::{Column, Sparse, SparseRow};
use crate::error::Result;
use crate::model::{Direction, Objective, Rows};
use crate::runtime::{Launch, Random, Runtime, split_range};
use column_distribution::ColumnDistribution;
use conditional_model::{BinnedColumn, ConditionalModel};

/// The sample size is `TARGET_SAMPLED_VALUES / column_count`, clamped to these row counts.
const MAX_SAMPLED_ROWS: usize = 1 << 14;
const MIN_SAMPLED_ROWS: usize = 1 << 11;
const TARGET_SAMPLED_VALUES: usize = 1 << 19;
/// Predictor selection is quadratic in the column count, so it is skipped above this count.
const MAX_PREDICTED_COLUMNS: usize = 128;
/// A column of a wide sparse matrix is scored if at least this fraction of its values is stored.
const MIN_STORED_FRACTION: f64 = 0.01;
/// Values per task.
const TASK_VALUES: usize = 1 << 15;
/// A value with at least this marginal score is reported as the cause of any conditional outlier in
/// its row.
const MIN_DOMINANT_SCORE: f64 = 6.0;
/// A value with at least this marginal score is reported as the cause of an outlier that it
/// predicts.
const MIN_PREDICTOR_OUTLIER_SCORE: f64 = 2.5;

/// The value of a row with the highest marginal or conditional outlier score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutlierValue {
    /// The index of the column in the input.
    pub column: usize,
    /// The deviation, in standard deviations adjusted for skew and heavy tails.
    pub score: f64,
    /// The direction of the deviation.
    pub direction: Direction,
}

impl Objective {
    /// Returns each row's most outlying value in the used columns, or `None` if all scores are 0.
    pub fn find_outlier_values(
        &self,
        launch: &Launch,
        rows: &Rows,
    ) -> Result<Vec<Option<OutlierValue>>> {
        let is_used = |column: usize| match self {
            Self::Metric { column_weights: Some(weights), .. } => weights.get(column) != Some(&0.0),
            _ => true,
        };
        launch.run(|runtime| match rows {
            Rows::Sparse(matrix) if rows.column_count() > MAX_PREDICTED_COLUMNS => {
                find_sparse_outliers(runtime, matrix, &is_used)
            }
            _ => find_dense_outliers(runtime, rows, &is_used),
        })
    }
}

type IsUsed<'a> = &'a (dyn Fn(usize) -> bool + Sync);

fn find_dense_outliers(
    runtime: &Runtime,
    rows: &Rows,
    is_used: IsUsed,
) -> Result<Vec<Option<OutlierValue>>> {
    let column_count = rows.column_count().max(1);
    let sample_size =
        (TARGET_SAMPLED_VALUES / column_count).clamp(MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS);
    let sample = rows.select_rows(&sample_row_indices(rows.row_count(), sample_size));
    let column_values =
        |column: usize| sample.values().iter().skip(column).step_by(column_count).copied();
    let distributions = runtime.map(0..rows.column_count(), |column| {
        Ok(match rows {
            _ if !is_used(column) => ColumnDistribution::Unknown,
            Rows::Table(table) if matches!(table.columns()[column], Column::Codes(_)) => {
                ColumnDistribution::from_codes(column_values(column))
            }
            _ => ColumnDistribution::from_numbers(column_values(column)),
        })
    })?;
    let predicted =
        if (2..=MAX_PREDICTED_COLUMNS).contains(&column_count) { 0..column_count } else { 0..0 };
    let values: Vec<Vec<f64>> =
        predicted.clone().map(|column| column_values(column).collect()).collect();
    let binned = runtime.map(predicted.clone(), |index| {
        Ok(BinnedColumn::from_sample(index, &distributions[index], &values[index]))
    })?;
    let binned: Vec<BinnedColumn> = binned.into_iter().flatten().collect();
    let conditional_models = runtime.map(predicted, |index| match &distributions[index] {
        ColumnDistribution::Numeric(numbers) => {
            Ok(ConditionalModel::from_sample(index, numbers, &values[index], &binned))
        }
        _ => Ok(None),
    })?;
    let conditional_models: Vec<ConditionalModel> =
        conditional_models.into_iter().flatten().collect();

    let parts =
        runtime.map(split_range(rows.row_count(), TASK_VALUES.div_ceil(column_count)), |part| {
            let block = rows.select_rows(&part.collect::<Vec<_>>());
            let score_row =
                |row| find_row_outlier(&distributions, &conditional_models, &block[row]);
            Ok((0..block.row_count()).map(score_row).collect::<Vec<_>>())
        })?;
    Ok(parts.concat())
}

fn find_sparse_outliers(
    runtime: &Runtime,
    matrix: &Sparse,
    is_used: IsUsed,
) -> Result<Vec<Option<OutlierValue>>> {
    let sample = sample_row_indices(matrix.row_count(), MAX_SAMPLED_ROWS);
    let mut stored = vec![Vec::new(); matrix.column_count()];
    let mut entries = SparseRow::new();
    for &row in &sample {
        matrix.read_row(row, &mut entries);
        entries.iter().for_each(|&(column, value)| stored[column].push(value));
    }
    let distributions = runtime.map(stored.into_iter().enumerate(), |(column, values)| {
        if !is_used(column) || (values.len() as f64) < MIN_STORED_FRACTION * sample.len() as f64 {
            return Ok(ColumnDistribution::Unknown);
        }
        let zeros = std::iter::repeat_n(0.0, sample.len().saturating_sub(values.len()));
        Ok(ColumnDistribution::from_numbers(zeros.chain(values)))
    })?;
    let task_rows = TASK_VALUES / MAX_PREDICTED_COLUMNS;
    let parts = runtime.map_with_scratch(
        split_range(matrix.row_count(), task_rows),
        |entries: &mut SparseRow, part| {
            let score_row = |row| {
                matrix.read_row(row, entries);
                find_marginal_outlier(&distributions, entries.iter().copied())
            };
            Ok(part.map(score_row).collect::<Vec<_>>())
        },
    )?;
    Ok(parts.concat())
}

/// Draws one row from each of `sample_size` equal strata, so that sorted or periodic input does not
/// bias the sample.
fn sample_row_indices(row_count: usize, sample_size: usize) -> Vec<usize> {
    let sample_size = sample_size.min(row_count);
    let mut random = Random::new(0);
    let start = |stratum: usize| stratum * row_count / sample_size;
    (0..sample_size)
        .map(|index| start(index) + random.next_index(start(index + 1) - start(index)))
        .collect()
}

fn find_row_outlier(
    distributions: &[ColumnDistribution],
    conditional_models: &[ConditionalModel],
    row: &[f64],
) -> Option<OutlierValue> {
    let marginal_outlier = find_marginal_outlier(distributions, row.iter().copied().enumerate());
    let conditional_scores =
        conditional_models.iter().map(|model| (model.column, model.compute_score(row)));
    let strongest = conditional_scores.fold(marginal_outlier, |strongest, (index, score)| {
        select_stronger_outlier(strongest, distributions, index, score)
    })?;
    // Of two inconsistent values, report the one that is also a marginal outlier.
    let is_root_cause = |outlier: &OutlierValue| {
        let is_affected = |model: &ConditionalModel| {
            model.column == strongest.column && model.depends_on(outlier.column)
        };
        outlier.score >= MIN_DOMINANT_SCORE
            || (outlier.score >= MIN_PREDICTOR_OUTLIER_SCORE
                && conditional_models.iter().any(is_affected))
    };
    Some(
        marginal_outlier
            .filter(is_root_cause)
            .map_or(strongest, |outlier| OutlierValue { score: strongest.score, ..outlier }),
    )
}

fn find_marginal_outlier(
    distributions: &[ColumnDistribution],
    values: impl Iterator<Item = (usize, f64)>,
) -> Option<OutlierValue> {
    values.fold(None, |strongest, (column, value)| {
        select_stronger_outlier(
            strongest,
            distributions,
            column,
            distributions[column].compute_score(value),
        )
    })
}

/// Returns the outlier with this signed `score` if its magnitude exceeds that of `strongest`, and
/// otherwise `strongest`.
#[inline]
fn select_stronger_outlier(
    strongest: Option<OutlierValue>,
    distributions: &[ColumnDistribution],
    column: usize,
    score: f64,
) -> Option<OutlierValue> {
    if score.abs() <= strongest.map_or(0.0, |outlier| outlier.score) {
        return strongest;
    }
    let direction = match distributions[column] {
        ColumnDistribution::Categorical(_) => Direction::Differs,
        _ if score > 0.0 => Direction::High,
        _ => Direction::Low,
    };
    Some(OutlierValue { column, score: score.abs(), direction })
}
