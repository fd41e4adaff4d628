//! Encoded rows from Python as the core's views.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Array, SampleWeight};
use super::job::{Job, call_python};
use super::sequences::Sequences;
use crate::data::{BoolMatrix, Column, Columns, Order, Sparse};
use crate::distance::{Callable, RawDistanceMatrix, Storage};
use crate::runtime::Runtime;
use crate::source::Block;

/// A SciPy CSR matrix.
#[derive(FromPyObject)]
pub struct Csr<'py> {
    data: Array<'py>,
    indices: Array<'py>,
    indptr: Array<'py>,
    shape: (usize, usize),
}

/// Mirrors `kentroid._adapters.rows.Columns`. A column of an unsigned type holds codes.
#[derive(FromPyObject)]
pub struct EncodedTable<'py> {
    columns: Vec<Option<Array<'py>>>,
    shape: (usize, usize),
}

/// Mirrors `kentroid._adapters.rows.Distances`.
#[derive(FromPyObject)]
pub struct Distances<'py> {
    matrix: Array<'py>,
    shape: (usize, usize),
}

type DistanceFn = Box<dyn Fn(&[usize], &[usize]) -> crate::Result<Vec<f64>> + Sync>;

/// Mirrors `kentroid._core.Rows`.
pub enum Rows<'py> {
    Dense(Array<'py>),
    Boolean(PyReadonlyArray2<'py, bool>),
    Sparse(Box<Csr<'py>>),
    Table(EncodedTable<'py>),
    Matrix(Distances<'py>),
    Callable((usize, usize), DistanceFn),
    Sequences(Box<Sequences<'py>>),
}

impl<'py> FromPyObject<'_, 'py> for Rows<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<numpy::PyUntypedArray>() {
            return Ok(match array.dtype().kind() {
                b'b' => Self::Boolean(object.extract()?),
                _ => Self::Dense(object.extract()?),
            });
        }
        Ok(match object.get_type().name()?.to_str()? {
            "Columns" => Self::Table(object.extract()?),
            "Distances" => Self::Matrix(object.extract()?),
            "Sequences" => Self::Sequences(Box::new(object.extract()?)),
            "CallableItems" => Self::Callable(
                object.getattr("pair_counts")?.extract()?,
                wrap_callable(object.getattr("compute_distances")?.unbind()),
            ),
            _ => Self::Sparse(Box::new(object.extract()?)),
        })
    }
}

fn wrap_callable(function: Py<PyAny>) -> DistanceFn {
    Box::new(move |query_indices, reference_indices| {
        call_python(|py| {
            let distances: PyReadonlyArray1<f64> =
                function.bind(py).call1((query_indices, reference_indices))?.extract()?;
            Ok(distances.as_slice()?.to_vec())
        })
    })
}

impl Rows<'_> {
    pub fn view(&self, py: Python, job: &Job) -> PyResult<crate::Rows<'_>> {
        Ok(match self {
            Self::Dense(array) => crate::Rows::Dense(array.view_dense()?),
            Self::Boolean(array) => {
                let order =
                    if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
                let bytes = bytemuck::cast_slice(array.as_slice()?);
                crate::Rows::Boolean(BoolMatrix::new(
                    bytes,
                    array.shape()[0],
                    array.shape()[1],
                    order,
                )?)
            }
            Self::Sparse(csr) => {
                let values = csr.data.view_floats()?;
                let columns = csr.indices.view_indices()?;
                let row_offsets = csr.indptr.view_indices()?;
                let column_count = csr.shape.1;
                let check = |runtime: &Runtime| {
                    Sparse::from_parts(runtime, values, columns, row_offsets, column_count)
                };
                crate::Rows::Sparse(job.run(py, check)?)
            }
            Self::Table(table) => {
                let columns = table.columns.iter().map(|column| match column {
                    None => Ok(Column::Unread),
                    Some(codes @ (Array::U8(_) | Array::U32(_))) => {
                        codes.view_codes().map(Column::Codes)
                    }
                    Some(numbers) => numbers.view_values().map(Column::Numbers),
                });
                crate::Rows::Table(Columns::new(table.shape.0, columns.collect::<PyResult<_>>()?)?)
            }
            Self::Matrix(Distances { matrix, shape }) => {
                crate::Rows::DistanceMatrix(RawDistanceMatrix {
                    values: matrix.view_values()?,
                    shape: *shape,
                    storage: matrix
                        .get_layout()
                        .map_or(Storage::Condensed, |(.., order)| Storage::Full(order)),
                })
            }
            Self::Sequences(sequences) => crate::Rows::Sequences(sequences.view()?),
            Self::Callable(shape, distances) => {
                crate::Rows::DistanceFunction(Callable { shape: *shape, distances })
            }
        })
    }

    pub fn view_block<'a>(
        &'a self,
        py: Python,
        job: &Job,
        sample_weight: &'a SampleWeight,
    ) -> PyResult<Block<'a>> {
        let weights = sample_weight.as_ref().map(|array| array.as_slice()).transpose()?;
        Ok(Block::new(self.view(py, job)?, weights)?)
    }
}
