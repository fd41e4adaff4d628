//! Raw columns from NumPy and Arrow, and encoded columns as NumPy arrays.

use std::borrow::Cow;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use numpy::ndarray::ArrayView1;
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyReadonlyArray1, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDateTime, PyDict, PyFloat, PyString};

use super::arrays::make_type_error;
use super::job::Job;
use super::messages::Objects;
use super::values::{
    Names, convert_builtin, convert_from_values, convert_to_header, convert_to_value,
};
use crate::data::{Codes, Column, Columns, Floats, Values};
use crate::table::{
    self, FixedArray, FixedType, Header, NANOSECONDS_PER_DAY, RawColumn, RawTable, Strided,
    TimeKind, Value, ValueKind,
};

/// Objects between two checks for Ctrl-C while the GIL is held.
const OBJECTS_PER_CHECK: usize = 1 << 12;
/// The size of the cache by address. Text from a file reader is mostly a few shared objects.
const MAX_CACHED_ADDRESSES: usize = 1 << 10;

/// The buffers of one column that Arrow's C interface exported.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct ArrowColumn(table::ArrowColumn);

#[pymethods]
impl ArrowColumn {
    /// Consumes the result of `__arrow_c_stream__`. Returns `None` if the core lacks its type.
    #[staticmethod]
    fn from_stream(capsule: &Bound<PyCapsule>) -> PyResult<Option<Self>> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a valid stream, which `from_raw` marks as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        Ok(table::ArrowColumn::import(stream)?.map(Self))
    }
}

/// A `kentroid._core.RawColumn` whose buffers are borrowed, and whose objects are converted.
pub struct ColumnBuffers<'py> {
    storage: Storage<'py>,
    is_categorical: bool,
}

enum Storage<'py> {
    Array(NumpyArray<'py>),
    Arrow(Bound<'py, ArrowColumn>),
    /// Objects that are all floats or `None`.
    Floats(NumpyArray<'py>),
    Objects {
        indices: Vec<i32>,
        values: Vec<Value<'static>>,
    },
    Dictionary {
        indices: NumpyArray<'py>,
        dictionary: Box<ColumnBuffers<'py>>,
        is_ordered: bool,
    },
}

struct NumpyArray<'py> {
    array: Bound<'py, PyUntypedArray>,
    fixed_type: FixedType,
    mask: Option<PyReadonlyArray1<'py, bool>>,
}

/// The views of the `numpy` crate count strides in items, and so round those of a record array.
fn view_items<'a>(array: &'a Bound<PyUntypedArray>) -> PyResult<Strided<'a>> {
    let (&[row_count], &[stride]) = (array.shape(), array.strides()) else {
        return Err(make_type_error("a 1-D array"));
    };
    // SAFETY: NumPy keeps these items in one allocation, which `array` keeps alive.
    Ok(unsafe {
        let first = (*array.as_array_ptr()).fields.data.cast();
        Strided::new(first, stride, array.dtype().itemsize(), row_count)
    })
}

impl NumpyArray<'_> {
    fn view(&self) -> PyResult<FixedArray<'_>> {
        let mask = self.mask.as_ref().map(|mask| mask.as_slice()).transpose()?;
        Ok(FixedArray::new(self.fixed_type, view_items(&self.array)?, mask.unwrap_or_default()))
    }
}

fn get_fixed_type(array: &Bound<PyUntypedArray>, is_utc: bool) -> PyResult<FixedType> {
    const SECOND: i64 = 1_000_000_000;
    const DAY: i64 = NANOSECONDS_PER_DAY as i64;
    let dtype = array.dtype();
    let get_unit = || {
        let code: String = dtype.getattr("str")?.extract()?;
        Ok(match &code[3..] {
            "" | "[ns]" => 1,
            "[us]" => 1_000,
            "[ms]" => 1_000_000,
            "[s]" => SECOND,
            "[m]" => 60 * SECOND,
            "[h]" => 3_600 * SECOND,
            "[D]" => DAY,
            "[W]" => 7 * DAY,
            _ => return Err(make_type_error("a time unit from weeks to nanoseconds")),
        })
    };
    Ok(match dtype.kind() {
        b'b' => FixedType::Boolean,
        b'i' => FixedType::Signed,
        b'u' => FixedType::Unsigned,
        b'f' if dtype.itemsize() <= 8 => FixedType::Float,
        b'U' => FixedType::Text,
        b'S' => FixedType::Bytes,
        b'm' => FixedType::Time(TimeKind::Duration, get_unit()?),
        b'M' => match get_unit()? {
            unit if is_utc => FixedType::Time(TimeKind::Instant, unit),
            unit if unit >= DAY => FixedType::Date(unit),
            unit => FixedType::Time(TimeKind::DateTime, unit),
        },
        _ => return Err(make_type_error("a column of a built-in type")),
    })
}

/// Converts an array of objects. One that repeats is converted once, if that is quick to detect.
fn convert_objects<'py>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Storage<'py>> {
    let (py, addresses) = (array.py(), view_items(array)?);
    // In a record array the pointers need not be aligned.
    let get_address = |row_index| bytemuck::pod_read_unaligned::<usize>(addresses.get(row_index));
    // SAFETY: an item of an object array is a live object, or null, which stands for None.
    let get_object = |address| unsafe {
        Bound::from_borrowed_ptr_or_opt(py, std::ptr::with_exposed_provenance_mut(address))
    };
    let read_float = |row_index| match get_object(get_address(row_index))? {
        object if object.is_none() && row_index > 0 => Some(f64::NAN),
        object => Some(object.cast_exact::<PyFloat>().ok()?.value()),
    };
    if let Some(floats) = (0..addresses.row_count()).map(read_float).collect::<Option<Vec<f64>>>()
        && floats.first().is_some_and(|first| !first.is_nan())
    {
        let array = PyArray1::from_vec(py, floats).as_untyped().clone();
        return Ok(Storage::Floats(NumpyArray { array, fixed_type: FixedType::Float, mask: None }));
    }
    let (known_indices, row_count) = (PyDict::new(py), addresses.row_count());
    let (mut indices, mut values) = (Vec::with_capacity(row_count), Vec::new());
    let mut cache = vec![(0, -1); MAX_CACHED_ADDRESSES.min(row_count.next_power_of_two())];
    let cache_mask = cache.len() - 1;
    let mut find_index = |object: Bound<PyAny>| -> PyResult<i32> {
        let is_text = object.is_exact_instance_of::<PyString>();
        let builtin = if is_text { None } else { convert_builtin(&object) };
        // Python compares two times in one zone by the clock, although they may be an hour apart.
        let is_key = row_count > 1
            && builtin.is_none()
            && (is_text || !object.is_instance_of::<PyDateTime>());
        if is_key && let Ok(Some(index)) = known_indices.get_item(&object) {
            return index.extract();
        }
        let value = builtin.map_or_else(|| convert_to_value(&object), Ok)?;
        if value.is_missing() {
            return Ok(-1);
        }
        let index = i32::try_from(values.len())?;
        values.push(value);
        if is_key {
            known_indices.set_item(object, index)?;
        }
        Ok(index)
    };
    for row_index in 0..row_count {
        if row_index % OBJECTS_PER_CHECK == OBJECTS_PER_CHECK - 1 {
            py.check_signals()?;
        }
        let address = get_address(row_index);
        let entry = &mut cache[(address >> 4 ^ address >> 14) & cache_mask];
        if entry.0 != address {
            *entry = (address, get_object(address).map_or(Ok(-1), &mut find_index)?);
        }
        indices.push(entry.1);
    }
    Ok(Storage::Objects { indices, values })
}

impl<'py> ColumnBuffers<'py> {
    fn new(column: &Bound<'py, PyAny>, name: &Value) -> PyResult<Self> {
        let (values, mask, dictionary, is_categorical, is_ordered, is_utc): (
            Bound<PyAny>,
            _,
            Option<Bound<PyAny>>,
            _,
            _,
            _,
        ) = column.extract()?;
        let Ok(array) = values.cast::<PyUntypedArray>() else {
            return Ok(Self { storage: Storage::Arrow(values.cast_into()?), is_categorical });
        };
        if array.dtype().kind() == b'O' {
            let py = array.py();
            let insert_name =
                |error: PyErr| match error.value(py).to_string().strip_prefix("A column ") {
                    Some(cause) => {
                        PyErr::from_type(error.get_type(py), format!("Column {name} {cause}"))
                    }
                    None => error,
                };
            return Ok(Self {
                storage: convert_objects(array).map_err(insert_name)?,
                is_categorical,
            });
        }
        let array =
            NumpyArray { fixed_type: get_fixed_type(array, is_utc)?, array: array.clone(), mask };
        let storage = match dictionary {
            None => Storage::Array(array),
            Some(dictionary) => {
                let dictionary = Self::new(&dictionary, name)?.into();
                Storage::Dictionary { indices: array, dictionary, is_ordered }
            }
        };
        Ok(Self { storage, is_categorical })
    }

    /// The object that owns any numbers which an encoded column borrows.
    fn get_owner(&self) -> Option<&Bound<'py, PyAny>> {
        match &self.storage {
            Storage::Array(it) | Storage::Floats(it) => Some(it.array.as_any()),
            Storage::Arrow(column) => Some(column.as_any()),
            Storage::Objects { .. } | Storage::Dictionary { .. } => None,
        }
    }

    fn view(&self) -> PyResult<RawColumn<'_>> {
        let mut orders = Vec::new();
        let column = match &self.storage {
            Storage::Array(array) => RawColumn::from_array(array.view()?),
            Storage::Floats(array) => RawColumn::from_array(array.view()?).with_object_type(),
            Storage::Arrow(column) => column.get().0.view(),
            Storage::Objects { indices, values } => {
                let indices = FixedArray::new(FixedType::Signed, Strided::from_slice(indices), &[]);
                RawColumn::from_indices(indices, RawColumn::from_values(&values[..]))
            }
            Storage::Dictionary { indices, dictionary, is_ordered } => {
                let dictionary = dictionary.view()?;
                let values =
                    (0..dictionary.row_count()).map(|it| dictionary.get_value(it).into_owned());
                orders.extend(is_ordered.then(|| values.collect()));
                RawColumn::from_indices(indices.view()?, dictionary)
            }
        };
        let declares_type = self.is_categorical && !column.is_categorical();
        Ok(if declares_type { column.with_categorical_type(orders) } else { column })
    }
}

/// A `kentroid._core.RawColumn` for each column of a header, or `None` for one that is not read.
pub type RawColumns<'py> = Vec<Option<Bound<'py, PyAny>>>;
/// The numbers or codes of each column, or `None` for one that was not read.
pub type EncodedColumns<'py> = Vec<Option<Bound<'py, PyAny>>>;

/// Owns what a [`RawTable`] borrows.
pub struct TableBuffers<'py> {
    columns: Vec<Option<ColumnBuffers<'py>>>,
}

impl<'py> TableBuffers<'py> {
    pub fn new(objects: RawColumns<'py>, header: &Header) -> PyResult<Self> {
        if objects.len() != header.column_count {
            return Err(make_type_error("an entry for each column"));
        }
        let convert = |(index, column): (usize, &Option<_>)| {
            column.as_ref().map(|it| ColumnBuffers::new(it, &header.get_name(index))).transpose()
        };
        Ok(Self { columns: objects.iter().enumerate().map(convert).collect::<PyResult<_>>()? })
    }

    pub fn view_columns(&self) -> PyResult<Vec<Option<RawColumn<'_>>>> {
        self.columns.iter().map(|it| it.as_ref().map(ColumnBuffers::view).transpose()).collect()
    }

    pub fn view_table(&self, header: &Header, row_count: usize) -> PyResult<RawTable<'_>> {
        Ok(RawTable::from_parts(header.clone(), row_count, self.view_columns()?)?)
    }

    /// Converts the encoding of this table. Numbers that were borrowed from it are not copied.
    pub fn convert_encoded(&self, py: Python<'py>, encoded: Columns) -> EncodedColumns<'py> {
        fn borrow<'py, T: Element>(values: &[T], owner: &Bound<'py, PyAny>) -> Bound<'py, PyAny> {
            // SAFETY: `values` lie in a NumPy or Arrow buffer, which `owner` keeps alive.
            unsafe { PyArray1::borrow_from_array(&ArrayView1::from(values), owner.clone()) }
                .into_any()
        }
        let convert = |(column, buffers): (Column, &Option<ColumnBuffers<'py>>)| {
            let owner = buffers.as_ref()?.get_owner();
            Some(match column {
                Column::Unread => return None,
                Column::Codes(codes) => convert_codes(py, codes),
                Column::Numbers(Values::F64(Cow::Owned(values))) => {
                    PyArray1::from_vec(py, values).into_any()
                }
                Column::Numbers(Values::F64(Cow::Borrowed(values))) => borrow(values, owner?),
                Column::Numbers(Values::F32(values)) => borrow(values, owner?),
                Column::Numbers(Values::I64(values)) => borrow(values, owner?),
                Column::Numbers(Values::I32(values)) => borrow(values, owner?),
            })
        };
        encoded.into_columns().into_iter().zip(&self.columns).map(convert).collect()
    }
}

fn convert_codes<'py>(py: Python<'py>, codes: Codes) -> Bound<'py, PyAny> {
    match codes {
        Codes::Bytes(codes) => PyArray1::from_vec(py, codes.into_owned()).into_any(),
        Codes::Words(codes) => PyArray1::from_vec(py, codes.into_owned()).into_any(),
    }
}

/// The code of each row, the value of each code from 1, and the kind of the values.
#[pyfunction]
pub fn factorize_column<'py>(
    column: &Bound<'py, PyAny>,
    name: &Bound<'py, PyAny>,
) -> PyResult<(Bound<'py, PyAny>, Objects<'py>, &'static str)> {
    let (py, buffers) = (column.py(), ColumnBuffers::new(column, &convert_to_value(name)?)?);
    let column = buffers.view()?;
    let (codes, values) = Job::INLINE.run(py, |runtime| {
        Ok((
            column.get_factorization(runtime)?.codes.clone(),
            column.list_distinct_values(runtime)?,
        ))
    })?;
    let kind = match column.kind() {
        ValueKind::Missing => "missing",
        ValueKind::Boolean => "boolean",
        ValueKind::Number => "number",
        ValueKind::Time(_) | ValueKind::MixedTime => "time",
        ValueKind::Text => "text",
    };
    Ok((convert_codes(py, codes), convert_from_values(py, &values)?, kind))
}

/// Copies numeric `columns` into a row-major matrix, which is float32 if they all are.
#[pyfunction]
pub fn stack_columns<'py>(
    py: Python<'py>,
    columns: RawColumns<'py>,
    names: Names,
    owner: &str,
    job: Job,
) -> PyResult<Bound<'py, PyAny>> {
    let header = convert_to_header(names, columns.len())?;
    let buffers = TableBuffers::new(columns, &header)?;
    let columns = buffers.view_columns()?;
    let columns = Vec::from_iter(columns.iter().flatten());
    let shape = [columns.first().map_or(0, |column| column.row_count()), columns.len()];
    Ok(
        match job
            .run(py, |runtime| crate::schema::stack_columns(runtime, &header, &columns, owner))?
        {
            Floats::F32(values) => {
                PyArray1::from_vec(py, values.into_owned()).reshape(shape)?.into_any()
            }
            Floats::F64(values) => {
                PyArray1::from_vec(py, values.into_owned()).reshape(shape)?.into_any()
            }
        },
    )
}
