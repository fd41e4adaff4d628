//! Cluster size limits, and their conversion to integer units, in which flows are exact.

use crate::data::Weights;
use crate::error::{Error, Result, require};

/// Relative tolerance by which a sum of weights may violate a limit, since 0.1 + 0.2 > 0.3.
const LIMIT_TOLERANCE: f64 = 1e-12;
/// Weights without a common divisor are quantized to about this many units in total.
const QUANTIZATION_UNITS: f64 = (1_u64 << 60) as f64;
/// Integers up to this total are exact in `f64`.
const MAX_EXACT_TOTAL: f64 = (1_u64 << 53) as f64;
/// A cluster is tiny below this fraction of the mean size.
const TINY_CLUSTER_FRACTION: f64 = 0.25;

/// The minimum and maximum weight of each cluster. Without weights, these are row counts.
#[derive(Clone, Debug)]
pub struct SizeLimits {
    /// The minimum weight of each cluster.
    pub min: Vec<f64>,
    /// The maximum weight of each cluster, which may be infinite.
    pub max: Vec<f64>,
    /// Whether the rows are a sample, in which each represents many rows and may be split.
    ///
    /// The limits are then approximate, and are relaxed if they are infeasible for the sample.
    pub is_approximate: bool,
}

/// A row that must be assigned to a given cluster.
#[derive(Clone, Copy)]
pub struct PinnedRow {
    /// The row index.
    pub row: usize,
    /// The cluster index.
    pub cluster: usize,
}

/// Weights and limits in integer units. The problem is feasible if rows may be split.
#[derive(Clone)]
pub struct FlowProblem {
    pub(super) amounts: Vec<i64>,
    pub(super) min_loads: Vec<i64>,
    pub(super) max_loads: Vec<i64>,
    pub(super) total: i64,
    /// The weight of one unit.
    pub(super) unit_weight: f64,
    /// Whether every row of positive weight is one unit, so that no row is ever split.
    pub(super) has_unit_amounts: bool,
}

impl SizeLimits {
    /// The same limits for all `cluster_count` clusters.
    pub fn uniform(cluster_count: usize, min: f64, max: f64) -> Self {
        Self { min: vec![min; cluster_count], max: vec![max; cluster_count], is_approximate: false }
    }

    /// Whether any two clusters have different limits.
    pub(crate) fn is_heterogeneous(&self) -> bool {
        [&self.min, &self.max].iter().any(|limits| limits.iter().any(|&limit| limit != limits[0]))
    }

    /// Whether some cluster may be much smaller than the mean cluster size for `weights`.
    pub(crate) fn allows_tiny_clusters(&self, weights: &Weights) -> bool {
        let tiny_size = TINY_CLUSTER_FRACTION * weights.total() / self.min.len() as f64;
        let total_capacity: f64 = self.max.iter().sum();
        let can_be_tiny = |index: usize| {
            self.min[index] < tiny_size
                && (total_capacity == f64::INFINITY
                    || total_capacity - self.max[index] + tiny_size >= weights.total())
        };
        (0..self.min.len()).any(can_be_tiny)
    }

    /// Fails if the limits are invalid, or if a simple bound proves them infeasible for `weights`.
    pub(crate) fn check_feasibility(&self, cluster_count: usize, weights: &Weights) -> Result<()> {
        require!(
            self.min.len() == cluster_count && self.max.len() == cluster_count,
            "size_min and size_max must have one limit for each of {cluster_count} clusters; got {} \
             and {}.",
            self.min.len(),
            self.max.len()
        );
        require!(
            self.min.iter().all(|min| (0.0..f64::INFINITY).contains(min))
                && self.max.iter().all(|&max| max > 0.0),
            "size_min must be finite and non-negative, and size_max must be positive; got \
             size_min={:?} and size_max={:?}.",
            self.min,
            self.max
        );
        let violation = self.find_inverted_limits().or_else(|| match self.is_approximate {
            true => None,
            false => self
                .find_total_violation(weights)
                .or_else(|| self.find_indivisibility_violation(weights)),
        });
        violation.map_or(Ok(()), |cause| {
            Err(Error::Invalid(format!("The size limits are infeasible: {cause}.")))
        })
    }

    fn find_inverted_limits(&self) -> Option<String> {
        let cluster = (0..self.min.len()).find(|&index| self.min[index] > self.max[index])?;
        let [min, max] = [self.min[cluster], self.max[cluster]].map(format_number);
        Some(format!("size_min is {min} for cluster {cluster}, but size_max is only {max}"))
    }

    fn find_total_violation(&self, weights: &Weights) -> Option<String> {
        let cluster_count = self.min.len();
        let total = weights.total();
        let [total_min, total_max] =
            [&self.min, &self.max].map(|limits| limits.iter().sum::<f64>());
        let description = describe_weights(weights);
        let slack = 1.0 + LIMIT_TOLERANCE * weights.row_count() as f64;
        if total > total_max * slack {
            let total_max = format_number(total_max);
            Some(format!(
                "X has {description}, but size_max allows only {total_max} in the {cluster_count} clusters"
            ))
        } else if total * slack < total_min {
            let total_min = format_number(total_min);
            Some(format!(
                "size_min requires {total_min} in the {cluster_count} clusters, but X has {description}"
            ))
        } else {
            None
        }
    }

    /// Describes an infeasibility that arises because rows cannot be split.
    fn find_indivisibility_violation(&self, weights: &Weights) -> Option<String> {
        let cluster_count = self.min.len();
        let flow_problem = FlowProblem::new_exact(self, weights);
        let required_count = self.min.iter().filter(|&&min| min > 0.0).count();
        let weighted_row_count = weights.positive_rows().count();
        if required_count > weighted_row_count {
            return Some(format!(
                "size_min requires a row in each of {required_count} clusters, but the number of rows with \
                 positive weight is {weighted_row_count}"
            ));
        }
        if !flow_problem.is_feasible() {
            let [total_min, total_max] =
                [&flow_problem.min_loads, &flow_problem.max_loads].map(|units| {
                    format_number(
                        units.iter().map(|&load| load as f64 * flow_problem.unit_weight).sum(),
                    )
                });
            return Some(format!(
                "rows are not split, so a cluster's size is a multiple of {}. The {cluster_count} \
                 clusters then require {total_min} and allow {total_max}, and X has {}",
                format_number(flow_problem.unit_weight),
                describe_weights(weights),
            ));
        }
        if flow_problem.has_unit_amounts {
            return None;
        }
        let max_size = self.max.iter().fold(0.0, |max_so_far, max| max.max(max_so_far));
        let mut heaviest_rows: Vec<usize> = weights.positive_rows().collect();
        let by_weight_descending =
            |&a: &usize, &b: &usize| weights.get(b).total_cmp(&weights.get(a)).then(a.cmp(&b));
        // The pigeonhole bound is only useful for the few heaviest rows per cluster.
        let prefix_len = heaviest_rows.len().min(8 * cluster_count + 1);
        heaviest_rows.select_nth_unstable_by(prefix_len - 1, by_weight_descending);
        heaviest_rows[..prefix_len].sort_unstable_by(by_weight_descending);
        (0..prefix_len).step_by(cluster_count).enumerate().find_map(|(extra_count, last)| {
            let combined_weight: f64 =
                heaviest_rows[last - extra_count..=last].iter().map(|&row| weights.get(row)).sum();
            let [weight, max] = [combined_weight, max_size].map(format_number);
            (combined_weight > max_size * (1.0 + LIMIT_TOLERANCE)).then(|| match extra_count {
                0 => format!(
                    "row {} has weight {weight} and cannot be split, but size_max is only {max}",
                    heaviest_rows[0]
                ),
                _ => format!(
                    "some cluster must contain {} of the {} heaviest rows. Their total weight is \
                     at least {weight}, but size_max is only {max}",
                    extra_count + 1,
                    last + 1,
                ),
            })
        })
    }

    /// The error for limits that may be feasible, but for which the search found no assignment.
    pub(super) fn to_search_error(&self, weights: &Weights) -> Error {
        let [total_min, total_max] =
            [&self.min, &self.max].map(|limits| format_number(limits.iter().sum()));
        let max_weight = format_number(weights.iter().fold(0.0, f64::max));
        Error::Invalid(format!(
            "No assignment was found that satisfies the size limits without splitting a row, \
             although one may exist. X has {}, its maximum row weight is {max_weight}, and the {} \
             clusters require {total_min} and allow {total_max}. Relax size_min or size_max, or split the \
             rows with large weights.",
            describe_weights(weights),
            self.min.len(),
        ))
    }
}

fn describe_weights(weights: &Weights) -> String {
    let total = format_number(weights.total());
    match weights.iter().all(|weight| weight == 0.0 || weight == 1.0) {
        true if weights.uniform_weight().is_some() => format!("{total} rows"),
        true => format!("{total} rows with positive weight"),
        false => format!("a total weight of {total}"),
    }
}

/// Formats `number` with 12 significant digits, which hides rounding error.
fn format_number(number: f64) -> String {
    format!("{number:.11e}").parse().unwrap_or(number).to_string()
}

impl FlowProblem {
    /// The flow problem for rows with `weights`. `limits` must have been validated.
    pub fn new(limits: &SizeLimits, weights: &Weights) -> Self {
        if limits.is_approximate {
            Self::new_approximate(limits, weights)
        } else {
            Self::new_exact(limits, weights)
        }
    }

    fn new_exact(limits: &SizeLimits, weights: &Weights) -> Self {
        let unit = find_uniform_weight(weights).or_else(|| find_common_divisor(weights));
        let flow_problem = Self::new_unconstrained(weights, unit);
        let units = |limit: f64, slack: f64| limit / flow_problem.unit_weight * (1.0 + slack);
        let min_loads = limits.min.iter().map(|&min| units(min, -LIMIT_TOLERANCE).ceil() as i64);
        let max_loads = limits
            .max
            .iter()
            .map(|&max| (units(max, LIMIT_TOLERANCE) as i64).min(flow_problem.total));
        Self { min_loads: min_loads.collect(), max_loads: max_loads.collect(), ..flow_problem }
    }

    /// The flow problem for a sample. The limits are relaxed to integer units, and until feasible.
    pub fn new_approximate(limits: &SizeLimits, weights: &Weights) -> Self {
        let flow_problem = Self::new_unconstrained(weights, find_uniform_weight(weights));
        let total = flow_problem.total as f64;
        let [min_scale, max_scale] = [&limits.min, &limits.max].map(|limits| {
            total / limits.iter().map(|limit| limit / flow_problem.unit_weight).sum::<f64>()
        });
        // The rounding error of a sum grows with the number of limits.
        let slack = LIMIT_TOLERANCE * limits.min.len() as f64;
        let min_scale = min_scale.min(1.0) / flow_problem.unit_weight;
        let max_scale = max_scale.max(1.0) / flow_problem.unit_weight;
        let (min_slack, max_slack) =
            if flow_problem.has_unit_amounts { (slack, -slack) } else { (-slack, slack) };
        let min_loads = limits.min.iter().map(|min| (min * min_scale * (1.0 + min_slack)) as i64);
        let max_loads =
            limits.max.iter().map(|max| (max * max_scale * (1.0 + max_slack)).ceil() as i64);
        let max_loads = max_loads.map(|max_loads| max_loads.min(flow_problem.total));
        Self { min_loads: min_loads.collect(), max_loads: max_loads.collect(), ..flow_problem }
    }

    fn new_unconstrained(weights: &Weights, unit: Option<f64>) -> Self {
        let unit =
            unit.unwrap_or_else(|| (weights.total() / QUANTIZATION_UNITS).log2().ceil().exp2());
        let amount = |weight: f64| ((weight / unit + 0.5) as i64).max(i64::from(weight > 0.0));
        let amounts: Vec<i64> = weights.iter().map(amount).collect();
        Self {
            total: amounts.iter().sum(),
            has_unit_amounts: amounts.iter().all(|&amount| amount <= 1),
            min_loads: Vec::new(),
            max_loads: Vec::new(),
            amounts,
            unit_weight: unit,
        }
    }

    fn is_feasible(&self) -> bool {
        let [total_min, total_max] = [&self.min_loads, &self.max_loads]
            .map(|limits| limits.iter().fold(0_i64, |sum, &limit| sum.saturating_add(limit)));
        (total_min..=total_max).contains(&self.total)
            && self
                .min_loads
                .iter()
                .zip(&self.max_loads)
                .all(|(min_load, max_load)| min_load <= max_load)
    }

    /// Removes `row` and subtracts its amount from the limits of `cluster`, if that stays feasible.
    pub(super) fn pin_row(&mut self, PinnedRow { row, cluster }: PinnedRow) -> bool {
        let amount = self.amounts[row];
        let min_load = self.min_loads[cluster];
        self.min_loads[cluster] = (min_load - amount).max(0);
        self.max_loads[cluster] -= amount;
        self.total -= amount;
        let is_feasible = self.is_feasible();
        if is_feasible {
            self.amounts[row] = 0;
        } else {
            self.min_loads[cluster] = min_load;
            self.max_loads[cluster] += amount;
            self.total += amount;
        }
        is_feasible
    }

    /// The number of units in each cluster.
    pub(super) fn compute_loads(&self, labels: &[u32]) -> Vec<i64> {
        let mut loads = vec![0; self.min_loads.len()];
        let weighted_rows = labels.iter().zip(&self.amounts).filter(|&(_, &amount)| amount > 0);
        weighted_rows.for_each(|(&cluster, amount)| loads[cluster as usize] += amount);
        loads
    }

    /// The number of units by which `load` violates the limits of `cluster`.
    pub(super) fn compute_violation(&self, cluster: usize, load: i64) -> i64 {
        (load - self.max_loads[cluster]).max(self.min_loads[cluster] - load).max(0)
    }

    /// Whether every cluster of `labels` is within its limits.
    pub fn is_satisfied_by(&self, labels: &[u32]) -> bool {
        (0..)
            .zip(self.compute_loads(labels))
            .all(|(cluster, load)| self.compute_violation(cluster, load) == 0)
    }
}

/// The common value of all positive weights, if they are equal.
fn find_uniform_weight(weights: &Weights) -> Option<f64> {
    let first = weights.iter().find(|&weight| weight > 0.0)?;
    weights.iter().all(|weight| weight == first || weight == 0.0).then_some(first)
}

/// The greatest common divisor of the weights, if all are integers.
fn find_common_divisor(weights: &Weights) -> Option<f64> {
    let divisor = weights.iter().try_fold(0_u64, |mut divisor, weight| {
        let mut remainder = weight as u64;
        let is_integer = remainder as f64 == weight;
        while remainder != 0 && divisor != 1 {
            (divisor, remainder) = (remainder, divisor % remainder);
        }
        is_integer.then_some(divisor)
    });
    divisor.filter(|_| weights.total() < MAX_EXACT_TOTAL).map(|divisor| divisor as f64)
}
