//! The parameters of a fit.

use crate::constraints::SizeLimits;
use crate::data::DenseMatrix;
use crate::error::{Result, require};
use crate::medoids::Method;
use crate::model::{Model, Objective};
use crate::strategy::{Effort, Strategy};

/// The initialization method.
#[derive(Clone, Default)]
pub enum Init {
    /// The algorithm's default, which is k-means++ or an equivalent.
    #[default]
    Auto,
    /// Greedy k-means++ (Arthur and Vassilvitskii, 2007), under the fit's objective.
    PlusPlus,
    /// Rows drawn by weight.
    Random,
    /// For tables, the method of Cao, Liang and Bai (2009).
    Cao,
    /// For tables, the method of Huang (1998).
    Huang,
    /// For k-medoids, the BUILD step of PAM.
    Build,
    /// One set of centers per start. A medoid starts at the row that is nearest to its center.
    Centers(Vec<DenseMatrix<f64>>),
    /// For k-medoids, row indices.
    Indices(Vec<usize>),
}

/// A set of centers, given by value or by index.
#[derive(Clone)]
pub enum CenterSet {
    /// Rows with the columns of the input.
    Rows(DenseMatrix<f64>),
    /// For k-medoids, indices of rows or, with supplied distances, of references.
    Indices(Vec<usize>),
}

impl CenterSet {
    fn center_count(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.row_count(),
            Self::Indices(indices) => indices.len(),
        }
    }
}

/// Constraints on the clusters.
#[derive(Clone, Default)]
pub struct Constraints {
    /// Limits on the cluster sizes. They require all rows in memory.
    pub size_limits: Option<SizeLimits>,
    /// The leading centers, which are never updated. They replace the leading initial centers.
    pub fixed: Option<CenterSet>,
    /// For k-medoids, the set from which the other medoids are selected.
    ///
    /// If the candidates are rows, medoid indices refer to those rows.
    pub candidates: Option<CenterSet>,
}

impl Constraints {
    /// Whether any constraint is set.
    pub fn has_any(&self) -> bool {
        self.size_limits.is_some() || self.fixed.is_some() || self.candidates.is_some()
    }

    pub(crate) fn fixed_count(&self) -> usize {
        self.fixed.as_ref().map_or(0, CenterSet::center_count)
    }

    /// Fails unless the constraints are valid for `cluster_count`, `objective`, and an input with
    /// `column_count` columns that may be in memory.
    pub(crate) fn validate(
        &self,
        cluster_count: usize,
        objective: &Objective,
        column_count: usize,
        is_in_memory: bool,
    ) -> Result<()> {
        require!(
            self.fixed_count() <= cluster_count,
            "fixed has {} centers, more than n_clusters={cluster_count}.",
            self.fixed_count()
        );
        require!(
            objective.has_medoids() || self.candidates.is_none(),
            "candidates is supported only by k-medoids."
        );
        require!(
            is_in_memory || self.size_limits.is_none(),
            "size_min and size_max need all rows in memory at once."
        );
        [&self.fixed, &self.candidates].into_iter().flatten().try_for_each(|center_set| {
            match center_set {
                CenterSet::Rows(rows) => {
                    require!(
                        rows.row_count() > 0 && rows.column_count() == column_count,
                        "fixed and candidates must have at least 1 row and the {column_count} columns \
                         of X; got shape ({}, {}).",
                        rows.row_count(),
                        rows.column_count()
                    );
                }
                CenterSet::Indices(_) => {
                    require!(
                        is_in_memory,
                        "fixed and candidates must be rows, not indices, unless X is in memory."
                    );
                }
            }
            Ok(())
        })
    }
}

/// The parameters of a fit, apart from its [`Objective`](crate::Objective).
#[derive(Clone)]
pub struct Params {
    /// The number of clusters.
    pub cluster_count: usize,
    /// Constraints on the clusters.
    pub constraints: Constraints,
    /// The initialization method.
    pub init: Init,
    /// The number of starts, or `None` to select it from the input's shape.
    pub start_count: Option<usize>,
    /// The maximum number of iterations in one descent.
    pub max_iterations: usize,
    /// Lloyd's iteration ends once the squared shifts sum to this fraction of the mean variance.
    pub tolerance: f64,
    /// Whether the search for means and modes continues beyond the first local optimum.
    pub refine: bool,
    /// For k-modes and k-prototypes, whether the weights of the used columns are learned.
    pub learns_weights: bool,
    /// The search budget.
    pub effort: Effort,
    /// The k-medoids method, or `None` to select it from the input's shape.
    pub method: Option<Method>,
    /// The maximum size of the stored distances, in bytes.
    pub max_memory_bytes: usize,
    /// The seed of all randomness.
    pub seed: u64,
    /// A model of the same rows with at most `cluster_count` clusters. The search may start from
    /// its centers.
    pub warm_start: Option<Model>,
}

impl Params {
    /// Returns the default parameters for `cluster_count` clusters.
    pub fn new(cluster_count: usize) -> Self {
        Self {
            cluster_count,
            constraints: Constraints::default(),
            init: Init::Auto,
            start_count: None,
            max_iterations: 300,
            tolerance: 1e-4,
            refine: true,
            learns_weights: false,
            effort: Effort::Normal,
            method: None,
            max_memory_bytes: 1 << 30,
            seed: 0,
            warm_start: None,
        }
    }

    pub(crate) fn strategy(&self) -> Strategy {
        Strategy { effort: self.effort }
    }
}
