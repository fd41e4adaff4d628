//! Fits for Python: of rows in memory, of partitions, and of streams.

use pyo3::prelude::*;

use super::arrays::{Array, LabelArray, SampleWeight, convert_labels, view_weights};
use super::columns::{EncodedColumns, RawColumns, TableBuffers};
use super::job::Job;
use super::messages::deserialize;
use super::model::Model;
use super::objective::Objective;
use super::rows::Rows;
use super::schema::{Diagnostics, Schema, convert_diagnostics};
use super::source::Partitions;
use super::values::{Names, convert_to_header};
use crate::{CenterSet, Constraints, Fit, Init, Method, Params, SizeLimits, Source, TableOptions};

/// Mirrors `kentroid._core.Params`.
#[derive(FromPyObject)]
pub struct ParamsFields<'py> {
    cluster_count: usize,
    init: String,
    initial_centers: Vec<Array<'py>>,
    initial_indices: Vec<usize>,
    start_count: Option<usize>,
    max_iterations: usize,
    tolerance: f64,
    refine: bool,
    learns_weights: bool,
    effort: Bound<'py, PyAny>,
    method: String,
    max_memory_bytes: usize,
    seed: u64,
    size_limits: Option<(Vec<f64>, Vec<f64>, bool)>,
    fixed: Option<CenterSetFields<'py>>,
    candidates: Option<CenterSetFields<'py>>,
}

#[derive(FromPyObject)]
enum CenterSetFields<'py> {
    Rows(Array<'py>),
    Indices(Vec<usize>),
}

impl CenterSetFields<'_> {
    fn into_center_set(self) -> PyResult<CenterSet> {
        match self {
            Self::Rows(rows) => rows.copy_matrix().map(CenterSet::Rows),
            Self::Indices(indices) => Ok(CenterSet::Indices(indices)),
        }
    }
}

impl ParamsFields<'_> {
    fn into_params(self, warm_start: Option<&Model>) -> PyResult<Params> {
        let init = match &self.init[..] {
            _ if !self.initial_indices.is_empty() => Init::Indices(self.initial_indices),
            _ if !self.initial_centers.is_empty() => Init::Centers(
                self.initial_centers.iter().map(Array::copy_matrix).collect::<PyResult<_>>()?,
            ),
            "k-means++" | "k-medoids++" => Init::PlusPlus,
            "random" => Init::Random,
            "cao" => Init::Cao,
            "huang" => Init::Huang,
            "build" => Init::Build,
            _ => Init::Auto,
        };
        let constraints = Constraints {
            size_limits: (self.size_limits).map(|(min, max, is_approximate)| SizeLimits {
                min,
                max,
                is_approximate,
            }),
            fixed: self.fixed.map(CenterSetFields::into_center_set).transpose()?,
            candidates: self.candidates.map(CenterSetFields::into_center_set).transpose()?,
        };
        Ok(Params {
            constraints,
            cluster_count: self.cluster_count,
            init,
            start_count: self.start_count,
            max_iterations: self.max_iterations,
            tolerance: self.tolerance,
            refine: self.refine,
            learns_weights: self.learns_weights,
            effort: deserialize(&self.effort)?,
            method: Method::from_name(&self.method),
            max_memory_bytes: self.max_memory_bytes,
            seed: self.seed,
            warm_start: warm_start.map(|model| model.0.clone()),
        })
    }
}

/// The model, and the labels if there are any.
type FitFields<'py> = (Model, Option<LabelArray<'py>>);

fn convert_fit(py: Python<'_>, fit: Fit) -> FitFields<'_> {
    (Model(fit.model), fit.labels.map(|labels| convert_labels(py, labels)))
}

/// Fits rows that are in memory.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "Python has no struct for them")]
pub fn fit_rows<'py>(
    py: Python<'py>,
    rows: Rows,
    sample_weight: SampleWeight,
    schema: &Schema,
    objective: &Objective,
    params: ParamsFields,
    warm_start: Option<&Model>,
    job: Job,
) -> PyResult<FitFields<'py>> {
    let (block, params) =
        (rows.view_block(py, &job, &sample_weight)?, params.into_params(warm_start)?);
    let fit = job.launch(py, |launch| {
        let fit = crate::fit(launch, &mut &block, objective.0.clone(), &params)?;
        fit.finish_block(launch, schema.0.clone(), &block)
    })?;
    Ok(convert_fit(py, fit))
}

/// Fits the rows of a `kentroid._sources.source.Source`.
#[pyfunction]
pub fn fit_source<'py>(
    py: Python<'py>,
    mut source: Partitions,
    schema: &Schema,
    objective: &Objective,
    params: ParamsFields,
    job: Job,
) -> PyResult<FitFields<'py>> {
    let params = params.into_params(None)?;
    let fit =
        job.launch(py, |launch| crate::fit(launch, &mut source, objective.0.clone(), &params))?;
    let weight = fit.model.sizes().iter().sum();
    Ok(convert_fit(
        py,
        fit.with_schema(schema.0.clone(), None)?.with_training(source.extent().row_count, weight),
    ))
}

/// The state of `partial_fit` between batches.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Stream(pub crate::Stream);

#[pymethods]
impl Stream {
    /// A stream without rows, or one that resumes from `model`.
    #[new]
    fn new(model: Option<&Model>) -> Self {
        Self(model.map(|model| crate::Stream::from_model(&model.0)).unwrap_or_default())
    }

    #[getter]
    fn is_buffering(&self) -> bool {
        self.0.is_buffering()
    }

    /// A stream that resumes from `model`, and may still revise the types that this one inferred.
    fn resume_from(&self, model: &Model) -> Self {
        let schema_builder = self.0.schema_builder.clone();
        Self(crate::Stream { schema_builder, ..crate::Stream::from_model(&model.0) })
    }

    #[expect(clippy::too_many_arguments, reason = "Python has no struct for them")]
    fn encode_batch<'py>(
        &self,
        py: Python<'py>,
        model: Option<&Model>,
        #[pyo3(from_py_with = deserialize)] options: TableOptions,
        names: Names,
        columns: RawColumns<'py>,
        row_count: usize,
        sample_weight: SampleWeight,
        job: Job,
    ) -> PyResult<(Self, Option<Model>, Schema, Objective, EncodedColumns<'py>, Diagnostics<'py>)>
    {
        let header = convert_to_header(names, columns.len())?;
        let buffers = TableBuffers::new(columns, &header)?;
        let table = buffers.view_table(&header, row_count)?;
        let (model, weights) = (model.map(|it| &it.0), view_weights(row_count, &sample_weight)?);
        let batch = job
            .launch(py, |launch| self.0.encode_batch(launch, model, &options, &table, &weights))?;
        Ok((
            Self(batch.stream),
            batch.model.map(Model),
            Schema(batch.schema),
            Objective(batch.objective),
            buffers.convert_encoded(py, batch.columns),
            convert_diagnostics(py, batch.diagnostics)?,
        ))
    }

    #[expect(clippy::too_many_arguments, reason = "Python has no struct for them")]
    fn update<'py>(
        &self,
        py: Python<'py>,
        model: Option<&Model>,
        schema: &Schema,
        objective: &Objective,
        rows: Rows,
        sample_weight: SampleWeight,
        params: ParamsFields,
        job: Job,
    ) -> PyResult<Option<(Self, FitFields<'py>)>> {
        let (batch, params) =
            (rows.view_block(py, &job, &sample_weight)?, params.into_params(None)?);
        let (model, row_count, weight) =
            (model.map(|it| &it.0), batch.rows.row_count(), batch.weights.total());
        let result =
            job.launch(py, |launch| self.0.update(launch, model, &objective.0, batch, &params))?;
        let Some((stream, fit)) = result else { return Ok(None) };
        let is_table = matches!(rows, Rows::Table(_));
        let fit = fit.with_schema(
            schema.0.clone(),
            is_table.then(|| rows.view(py, &job)).transpose()?.as_ref(),
        )?;
        Ok(Some((Self(stream), convert_fit(py, fit.with_training(row_count, weight)))))
    }
}
