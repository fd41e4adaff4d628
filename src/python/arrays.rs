//! NumPy arrays as the core's views, and the core's results as NumPy arrays. Rows are not copied.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::data::{
    Codes, Dense, DenseMatrix, Floats, Indices, Narrow, Order, Values, Weights, with_floats,
};
use crate::kernels::{InstructionSet, spread};

/// An array of one of the types that the core reads in place.
pub enum Array<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
    I64(PyReadonlyArrayDyn<'py, i64>),
    I32(PyReadonlyArrayDyn<'py, i32>),
    U32(PyReadonlyArrayDyn<'py, u32>),
    U8(PyReadonlyArrayDyn<'py, u8>),
    I8(PyReadonlyArrayDyn<'py, i8>),
    F16(PyReadonlyArrayDyn<'py, half::f16>),
    Bf16(PyReadonlyArrayDyn<'py, half::bf16>),
}

impl<'py> FromPyObject<'_, 'py> for Array<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        // A derived conversion would build an exception for each type that does not match.
        let dtype = object.cast::<numpy::PyUntypedArray>()?.dtype();
        Ok(match (dtype.kind(), dtype.itemsize()) {
            (b'f', 8) => Self::F64(object.extract()?),
            (b'f', 2) => Self::F16(object.extract()?),
            (_, 2) => Self::Bf16(object.extract()?),
            (b'i', 1) => Self::I8(object.extract()?),
            (b'f', _) => Self::F32(object.extract()?),
            (b'i', 8) => Self::I64(object.extract()?),
            (b'i', _) => Self::I32(object.extract()?),
            (_, 4) => Self::U32(object.extract()?),
            _ => Self::U8(object.extract()?),
        })
    }
}

pub fn make_type_error(expected: &str) -> PyErr {
    PyTypeError::new_err(format!("kentroid's core expected {expected}"))
}

impl Array<'_> {
    /// The shape and order of a matrix.
    pub fn get_layout(&self) -> Option<(usize, usize, Order)> {
        let array = match self {
            Self::F64(array) => array.as_untyped(),
            Self::F32(array) => array.as_untyped(),
            Self::I64(array) => array.as_untyped(),
            Self::I32(array) => array.as_untyped(),
            Self::U32(array) => array.as_untyped(),
            Self::U8(array) => array.as_untyped(),
            Self::I8(array) => array.as_untyped(),
            Self::F16(array) => array.as_untyped(),
            Self::Bf16(array) => array.as_untyped(),
        };
        let order = if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        if let &[row_count, column_count] = array.shape() {
            Some((row_count, column_count, order))
        } else {
            None
        }
    }

    pub fn is_float32(&self) -> bool {
        matches!(self, Self::F32(_))
    }

    /// A matrix of floats or of narrow numbers, in place.
    pub fn view_dense(&self) -> PyResult<Dense<'_>> {
        let (row_count, column_count, order) =
            self.get_layout().ok_or_else(|| make_type_error("a matrix"))?;
        let narrow = match self {
            Self::F16(array) => Narrow::F16(array.as_slice()?),
            Self::Bf16(array) => Narrow::Bf16(array.as_slice()?),
            Self::I8(array) => Narrow::I8(array.as_slice()?),
            Self::U8(array) => Narrow::U8(array.as_slice()?),
            _ => return Ok(Dense::new(self.view_floats()?, row_count, column_count, order)?),
        };
        Ok(Dense::from_narrow(narrow, row_count, column_count, order)?)
    }

    /// A copy of a float matrix.
    pub fn copy_matrix(&self) -> PyResult<DenseMatrix<f64>> {
        let view = self.view_dense()?;
        let mut matrix = DenseMatrix::zeros(view.row_count(), view.column_count());
        view.read_range(0..view.row_count(), matrix.values_mut());
        Ok(matrix)
    }

    pub fn view_values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::F64(array) => Values::F64(array.as_slice()?.into()),
            Self::F32(array) => Values::F32(array.as_slice()?),
            Self::I64(array) => Values::I64(array.as_slice()?),
            Self::I32(array) => Values::I32(array.as_slice()?),
            _ => return Err(make_type_error("numbers")),
        })
    }

    pub fn view_codes(&self) -> PyResult<Codes<'_>> {
        match self {
            Self::U8(array) => Ok(Codes::Bytes(array.as_slice()?.into())),
            Self::U32(array) => Ok(Codes::Words(array.as_slice()?.into())),
            _ => Err(make_type_error("codes")),
        }
    }

    pub fn view_floats(&self) -> PyResult<Floats<'_>> {
        match self {
            Self::F64(array) => Ok(array.as_slice()?.into()),
            Self::F32(array) => Ok(array.as_slice()?.into()),
            _ => Err(make_type_error("floats")),
        }
    }

    pub fn view_indices(&self) -> PyResult<Indices<'_>> {
        match self {
            Self::I64(array) => Ok(Indices::I64(array.as_slice()?)),
            Self::I32(array) => Ok(Indices::I32(array.as_slice()?)),
            _ => Err(make_type_error("indices")),
        }
    }
}

/// Row weights, or `None` for all ones.
pub type SampleWeight<'py> = Option<PyReadonlyArray1<'py, f64>>;

pub fn view_weights<'a>(
    row_count: usize,
    sample_weight: &'a SampleWeight,
) -> PyResult<Weights<'a>> {
    Ok(Weights::new(row_count, sample_weight.as_ref().map(|array| array.as_slice()).transpose()?)?)
}

pub fn convert_matrix<T: Element + Copy + Default>(
    py: Python<'_>,
    matrix: DenseMatrix<T>,
) -> PyResult<Bound<'_, PyArray2<T>>> {
    let shape = [matrix.row_count(), matrix.column_count()];
    PyArray1::from_vec(py, matrix.into_values()).reshape(shape)
}

/// Labels as scikit-learn has them, in 32 signed bits. [`NO_CLUSTER`](crate::NO_CLUSTER) is −1.
pub type LabelArray<'py> = Bound<'py, PyArray1<i32>>;
pub type ReadonlyLabels<'py> = PyReadonlyArray1<'py, i32>;

pub fn convert_labels(py: Python<'_>, labels: Vec<u32>) -> LabelArray<'_> {
    PyArray1::from_vec(py, bytemuck::cast_vec(labels))
}

pub fn view_labels<'a>(labels: &'a ReadonlyLabels) -> PyResult<&'a [u32]> {
    Ok(bytemuck::cast_slice(labels.as_slice()?))
}

/// Whether no value of a float matrix is NaN or too large to square.
#[pyfunction]
pub fn are_all_in_range(matrix: Array) -> PyResult<bool> {
    let view = matrix.view_dense()?;
    let floats = view.to_floats();
    Ok(with_floats!(&floats, values => spread::are_all_in_range(InstructionSet::new(), values)))
}
