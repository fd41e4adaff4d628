//! The parameters and results of a k-medoids fit.

use crate::strategy::{MedoidShape, Strategy};

/// The algorithm that improves the medoids.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Method {
    /// Eager swaps, until no single swap lowers the cost.
    FasterPam,
    /// The best swap in each pass.
    Pam,
    /// Voronoi iteration: each medoid moves to the most central row of its cluster.
    Alternate,
    /// A search on samples, in time linear in the row count.
    Sampled,
}

impl Method {
    /// The name in Python and in model files.
    pub fn name(self) -> &'static str {
        match self {
            Self::FasterPam => "fasterpam",
            Self::Pam => "pam",
            Self::Alternate => "alternate",
            Self::Sampled => "sampled",
        }
    }

    /// The inverse of [`Self::name`].
    pub fn from_name(name: &str) -> Option<Self> {
        let methods = [Self::FasterPam, Self::Pam, Self::Alternate, Self::Sampled];
        methods.into_iter().find(|method| method.name() == name)
    }

    /// The default method for `row_count` rows and `cluster_count` clusters.
    pub fn from_shape(row_count: usize, cluster_count: usize) -> Self {
        if Strategy::should_sample_medoids(row_count, cluster_count) {
            Self::Sampled
        } else {
            Self::FasterPam
        }
    }
}

/// The initialization of each start.
#[derive(Clone, Debug, PartialEq)]
pub enum Init {
    /// BUILD for PAM. Otherwise k-medoids++, or an iterated search for FasterPAM on small inputs.
    Auto,
    /// PAM's greedy BUILD.
    Build,
    /// k-means++ on the distances themselves.
    PlusPlus,
    /// Rows sampled in proportion to their weights.
    Random,
    /// Explicit row indices.
    Given(Vec<usize>),
}

/// The parameters of a k-medoids fit.
#[derive(Clone)]
pub struct MedoidPlan {
    /// The number of medoids.
    pub cluster_count: usize,
    /// The algorithm that improves them.
    pub method: Method,
    /// The initialization of each start.
    pub init: Init,
    /// The number of starts, or `None` to derive it from the input shape.
    pub start_count: Option<usize>,
    /// The maximum number of passes in one descent.
    pub max_iterations: usize,
    /// The memory budget for stored distances.
    pub max_stored_bytes: usize,
    /// Selects the parameters that depend on the input shape.
    pub strategy: Strategy,
    /// The seed of all random number generators.
    pub seed: u64,
}

/// The result of a k-medoids fit.
#[derive(Debug, PartialEq)]
pub struct MedoidFit {
    /// The row indices of the medoids.
    pub medoids: Vec<usize>,
    /// The number of passes in the last descent.
    pub iteration_count: usize,
}

/// The result of one start.
pub(super) struct SearchResult {
    pub medoids: Vec<usize>,
    /// The cost per unit of weight.
    pub mean_cost: f64,
    pub iteration_count: usize,
}

impl MedoidPlan {
    /// The initial medoids, if the caller supplied them.
    pub fn initial_medoids(&self) -> Option<&[usize]> {
        if let Init::Given(rows) = &self.init { Some(rows) } else { None }
    }

    pub(super) fn uses_build_init(&self) -> bool {
        self.init == Init::Build || self.init == Init::Auto && self.method == Method::Pam
    }

    pub(super) fn to_shape(&self, row_count: usize, distance_work: usize) -> MedoidShape {
        let is_deterministic = self.initial_medoids().is_some()
            || self.uses_build_init() && self.method != Method::Sampled;
        let refine = match self.method {
            Method::FasterPam => self.init == Init::Auto,
            Method::Sampled => self.initial_medoids().is_none(),
            Method::Pam | Method::Alternate => false,
        };
        let start_count = if is_deterministic { Some(1) } else { self.start_count };
        MedoidShape {
            row_count,
            cluster_count: self.cluster_count,
            distance_work,
            refine,
            start_count,
        }
    }
}
