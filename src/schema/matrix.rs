//! Tables of plain numbers, for k-means and the metrics that take no other type.

use super::Schema;
use super::feature::check_magnitude;
use super::types::is_non_number;
use crate::data::{DenseMatrix, Floats, NumericValue, Values, with_values};
use crate::error::{Error, Result, require, require_memory};
use crate::kernels::{MAX_LANES, Real};
use crate::runtime::Runtime;
use crate::table::{Header, RawColumn, Value, ValueKind};

/// The number of matrix values that stay in cache while each column is written into them.
const BLOCK_VALUE_COUNT: usize = 1 << 12;

/// Copies `columns` into a row-major matrix, which is `f32` if they all are. Text is refused.
pub fn stack_columns(
    runtime: &Runtime,
    header: &Header,
    columns: &[&RawColumn],
    owner: &str,
) -> Result<Floats<'static>> {
    let numbers = runtime.map(columns.iter().enumerate(), |(index, column)| {
        check_is_numeric(&header.get_name(index), column, owner)?;
        column.to_numbers(runtime)
    })?;
    let row_count = columns.first().map_or(0, |column| column.row_count());
    Ok(match columns.iter().all(|column| column.type_name() == "float32") {
        true => Floats::F32(interleave(runtime, &numbers, row_count)?.into_values().into()),
        false => Floats::F64(interleave(runtime, &numbers, row_count)?.into_values().into()),
    })
}

fn check_is_numeric(name: &Value, column: &RawColumn, owner: &str) -> Result<()> {
    require!(
        !matches!(column.kind(), ValueKind::Time(_) | ValueKind::MixedTime),
        "Column {name} holds dates or durations, and {owner} takes only numbers. Convert it, or \
         use KPrototypes or KMedoids(metric='gower'), which count time in seconds."
    );
    let row_count = if column.kind() == ValueKind::Text { column.row_count() } else { 0 };
    let values = (0..row_count).map(|row_index| column.get_value(row_index));
    let mut texts = values.filter(|value| value.kind() == ValueKind::Text);
    let Some(example) = texts.clone().find(is_non_number).or(texts.next()) else { return Ok(()) };
    Err(Error::Invalid(format!(
        "Column {name} holds text, and {owner} takes only numbers: could not convert string to \
         float: {example:.60}. KPrototypes, KModes and KMedoids(metric='gower') take categories."
    )))
}

fn interleave<T: Real>(
    runtime: &Runtime,
    columns: &[Values],
    row_count: usize,
) -> Result<DenseMatrix<T>> {
    let column_count = columns.len().max(1);
    require_memory(row_count.saturating_mul(column_count * size_of::<T>()))?;
    let mut values = runtime.fill_vec(row_count * column_count, T::default())?;
    let block_size = (BLOCK_VALUE_COUNT / column_count).max(MAX_LANES);
    let blocks = values.chunks_mut(block_size * column_count).enumerate();
    runtime.map_batched(blocks, block_size * column_count, |(block_index, block)| {
        for (column_index, column) in columns.iter().enumerate() {
            with_values!(column, column => {
                let rows = block.chunks_exact_mut(column_count);
                for (row, value) in rows.zip(&column[block_index * block_size..]) {
                    row[column_index] = T::from_f64(value.to_f64());
                }
            });
        }
    })?;
    Ok(DenseMatrix::new(row_count, column_count, values))
}

impl Schema {
    /// Returns the error for a matrix `value` that is NaN or too large, which names its column.
    pub(crate) fn check_matrix_value(
        &self,
        column_index: usize,
        value: f64,
        owner: &str,
    ) -> Result<()> {
        if value.is_nan() {
            return Err(self.make_missing_error(column_index, owner));
        }
        check_magnitude(&self.header.get_name(column_index), &Values::F64(vec![value].into()))
    }
}
