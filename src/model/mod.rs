//! The fitted model: a schema, an objective and centers, from raw columns to labels.

mod contributions;
mod distances;
mod gower;
mod objective;
mod predict;
mod prototypes;
mod raw_rows;
mod redaction;
mod relevance;
mod rows;
mod scatter;
mod scoring_expression;
mod sets;
mod table_metric;
mod updates;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use contributions::{Direction, FeatureContribution};
pub use distances::DistanceOutput;
pub use gower::Gower;
use objective::Layout;
pub use objective::Objective;
pub(crate) use objective::{EffectiveWeights, make_row_kind_error};
pub use predict::Assignment;
pub use prototypes::CategoryFrequencies;
pub use raw_rows::{MedoidSequences, SequenceValues, TableOptions};
pub use rows::Rows;
pub use table_metric::{ColumnMetric, Scale, TableMetric};

use crate::centers::Centers;
use crate::centers::dense::DenseCenterCache;
use crate::centers::sparse::SparseCenterCache;
use crate::data::DenseMatrix;
use crate::distance::PanelCache;
use crate::error::{Error, Result, require};
use crate::kernels::InstructionSet;
use crate::kernels::spread::are_all_in_range;
use crate::medoids::Method;
use crate::runtime::Memo;
use crate::schema::Schema;

/// The label of a row whose used values are all missing or unseen, or whose distance to every
/// medoid is infinite.
pub const NO_CLUSTER: u32 = u32::MAX;

/// The index of a fixed medoid that is not one of the input rows or candidates.
pub const NO_INDEX: usize = usize::MAX;

/// A fitted clustering. It is immutable and cheap to clone.
///
/// Its serde form is for one release. [`ModelFile`](crate::ModelFile) is the stable format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "UnvalidatedModel")]
pub struct Model {
    objective: Arc<Objective>,
    /// One row per center, with one value per input column. Category codes are stored as floats.
    centers: Arc<Centers>,
    frequencies: Arc<CategoryFrequencies>,
    medoids: Vec<usize>,
    sizes: Vec<f64>,
    offsets: Vec<f64>,
    pub(crate) schema: Option<Arc<Schema>>,
    pub(crate) sequences: Option<Arc<MedoidSequences>>,
    training: Option<TrainingSummary>,
    #[serde(skip)]
    prepared: Arc<PreparedCenters>,
}

/// A deserialized model before validation.
#[derive(Deserialize)]
struct UnvalidatedModel {
    objective: Arc<Objective>,
    centers: Centers,
    frequencies: CategoryFrequencies,
    medoids: Vec<usize>,
    sizes: Vec<f64>,
    offsets: Vec<f64>,
    schema: Option<Arc<Schema>>,
    sequences: Option<Arc<MedoidSequences>>,
    training: Option<TrainingSummary>,
}

/// The result of a fit on its training rows, or on the latest batch of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingSummary {
    /// The weighted cost.
    pub cost: f64,
    /// The number of iterations of the last descent.
    pub iteration_count: usize,
    /// For k-medoids, the method that ran.
    pub method: Option<Method>,
    /// The mean weight of a row.
    pub mean_row_weight: f64,
    /// The cost per unit of weight.
    pub mean_cost: f64,
    /// With size limits, the unweighted cost of the fit's labels, which identifies its rows.
    pub unweighted_label_cost: Option<f64>,
}

impl TryFrom<UnvalidatedModel> for Model {
    type Error = Error;

    fn try_from(unvalidated: UnvalidatedModel) -> Result<Self> {
        let UnvalidatedModel { schema, sequences, training, .. } = unvalidated;
        let model = Self::new(unvalidated.objective, unvalidated.centers.numbers)?;
        Self { schema, sequences, training, ..model }
            .with_frequencies(unvalidated.frequencies)?
            .with_medoids(unvalidated.medoids)?
            .with_sizes(unvalidated.sizes)?
            .with_offsets(unvalidated.offsets)
    }
}

/// Data derived from the centers, computed on first use and cached.
#[derive(Default)]
struct PreparedCenters {
    dense: DenseCenterCache,
    sparse: SparseCenterCache,
    prototypes: Memo<(), Centers>,
    redaction: Memo<(), redaction::Redaction>,
    references: Memo<Layout, (Rows<'static>, PanelCache)>,
}

impl Model {
    /// Creates a model from `centers`, which have one value per input column.
    ///
    /// Missing values in a prototype are filled with the overall mean or mode, and cosine k-means
    /// centers are normalized to unit length. For supplied distances the centers have no columns,
    /// and denote the first reference rows until [`Self::with_medoids`] sets other indices.
    pub fn new(objective: Arc<Objective>, mut centers: DenseMatrix<f64>) -> Result<Self> {
        let simd = InstructionSet::new();
        require!(centers.row_count() > 0, "centers must have at least 1 row; got 0.");
        match objective.table_metric() {
            Some(table_metric) => {
                require!(
                    centers.column_count() == table_metric.features.len(),
                    "centers has {} columns, but the model has {}.",
                    centers.column_count(),
                    table_metric.features.len()
                );
            }
            None if are_all_in_range(simd, centers.values()) => {
                require!(
                    (centers.column_count() == 0) == (*objective == Objective::Supplied),
                    "centers must have 0 columns if and only if distances are supplied; got {}.",
                    centers.column_count()
                );
            }
            None => return Err(Error::NotFinite),
        }
        objective.normalize_centers(simd, &mut centers);
        Ok(Self {
            medoids: if objective.has_medoids() {
                (0..centers.row_count()).collect()
            } else {
                Vec::new()
            },
            sizes: vec![0.0; centers.row_count()],
            offsets: Vec::new(),
            centers: Arc::new(centers.into()),
            frequencies: Arc::default(),
            schema: None,
            sequences: None,
            training: None,
            prepared: Arc::default(),
            objective,
        })
    }

    /// Sets the index of each medoid among the training rows.
    pub fn with_medoids(self, medoids: Vec<usize>) -> Result<Self> {
        require!(
            medoids.len() == self.medoids.len(),
            "medoids must have {} indices; got {}.",
            self.medoids.len(),
            medoids.len()
        );
        Ok(Self { medoids, ..self })
    }

    /// Sets the total row weight of each cluster.
    pub fn with_sizes(self, sizes: Vec<f64>) -> Result<Self> {
        require!(
            sizes.len() == self.cluster_count(),
            "sizes must have one value for each of the {} clusters; got {}.",
            self.cluster_count(),
            sizes.len()
        );
        Ok(Self { sizes, ..self })
    }

    /// Sets one offset per cluster, or none. See [`Self::offsets`].
    pub fn with_offsets(self, offsets: Vec<f64>) -> Result<Self> {
        require!(
            [0, self.cluster_count()].contains(&offsets.len())
                && offsets.iter().all(|offset| offset.is_finite()),
            "offsets must be empty or have {} finite values; got {offsets:?}.",
            self.cluster_count()
        );
        Ok(Self { offsets, ..self })
    }

    /// Sets the summary of the fit.
    pub fn with_training(self, training: TrainingSummary) -> Self {
        Self { training: Some(training), ..self }
    }

    /// The summary of the fit, unless the model was created from centers.
    pub fn training(&self) -> Option<&TrainingSummary> {
        self.training.as_ref()
    }

    /// Sets the category frequencies of each center, for frequency prototypes.
    pub fn with_frequencies(self, frequencies: CategoryFrequencies) -> Result<Self> {
        let is_compatible =
            frequencies.is_compatible_with(self.objective.table_metric(), self.cluster_count());
        require!(
            is_compatible,
            "frequencies must be sorted, in [0, 1], and refer to categorical columns of the {} \
             centers.",
            self.cluster_count()
        );
        Ok(Self { frequencies: frequencies.into(), prepared: Arc::default(), ..self })
    }

    /// Returns a model with the same objective and new `centers`.
    ///
    /// If the shape of `centers` is unchanged, it keeps the sizes, the offsets, and the frequencies
    /// of the columns whose mode is unchanged.
    pub fn with_centers(&self, centers: DenseMatrix<f64>) -> Result<Self> {
        self.with_objective(self.objective.clone(), centers)
    }

    /// Like [`Self::with_centers`], with a new `objective` for the same columns.
    pub fn with_objective(
        &self,
        objective: Arc<Objective>,
        centers: DenseMatrix<f64>,
    ) -> Result<Self> {
        let model = Self::new(objective, centers)?;
        if (model.cluster_count(), model.centers().column_count())
            != (self.cluster_count(), self.centers().column_count())
        {
            return Ok(model);
        }
        let frequencies = self.frequencies.filter_entries(|cluster, column| {
            model.centers()[cluster][column] == self.centers()[cluster][column]
                && model
                    .objective
                    .table_metric()
                    .is_some_and(|metric| metric.features[column].is_categorical())
        });
        model
            .with_frequencies(frequencies)?
            .with_medoids(self.medoids.clone())?
            .with_sizes(self.sizes.clone())?
            .with_offsets(self.offsets.clone())
    }

    /// The objective, which defines the cost of a row at a center.
    pub fn objective(&self) -> &Arc<Objective> {
        &self.objective
    }

    /// The number of clusters.
    pub fn cluster_count(&self) -> usize {
        self.centers.count()
    }

    /// The centers, in the columns and units of the input. A category is represented by its code.
    pub fn centers(&self) -> &DenseMatrix<f64> {
        &self.centers.numbers
    }

    /// For frequency prototypes, the frequency of each category in each center.
    pub fn frequencies(&self) -> &CategoryFrequencies {
        &self.frequencies
    }

    /// For k-medoids, the index of each medoid among the training rows.
    pub fn medoids(&self) -> &[usize] {
        &self.medoids
    }

    /// The total weight of each cluster's training rows.
    pub fn sizes(&self) -> &[f64] {
        &self.sizes
    }

    /// The offset of each cluster after a fit with size limits. Otherwise it is empty.
    ///
    /// A row is then assigned to the center that minimizes cost + offset. Reported costs exclude
    /// the offsets.
    pub fn offsets(&self) -> &[f64] {
        &self.offsets
    }
}
