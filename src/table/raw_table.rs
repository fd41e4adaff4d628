//! Raw columns of one length, with their names.

use serde::{Deserialize, Serialize};

use super::{RawColumn, Value};
use crate::error::{Result, require};

/// The number of columns of a table, and their names if it has any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub(crate) names: Option<Vec<Value<'static>>>,
    pub(crate) column_count: usize,
}

impl Header {
    pub(crate) fn from_names(names: Vec<Value<'static>>) -> Self {
        Self { column_count: names.len(), names: Some(names) }
    }

    /// Returns the name of a column, or its index if the columns have no names.
    pub(crate) fn get_name(&self, column_index: usize) -> Value<'_> {
        let name = self.names.as_ref().map(|names| names[column_index].view());
        name.unwrap_or(Value::Integer(column_index as i128))
    }

    /// Whether the names are absent, or only the indices with which pandas labels unnamed columns.
    pub(crate) fn has_index_names(&self) -> bool {
        self.names.iter().flatten().zip(0..).all(|(name, index)| *name == Value::Integer(index))
    }

    /// Whether a user chose the names. A series without a name has the name 0, or an empty one.
    pub(crate) fn has_chosen_names(&self) -> bool {
        !self.has_index_names() && self.names.as_deref() != Some(&[Value::from("")])
    }
}

/// A table that is not yet parsed or encoded.
pub struct RawTable<'a> {
    pub(crate) header: Header,
    pub(crate) row_count: usize,
    /// `None` for a column that is absent, or that the caller did not convert.
    pub(crate) columns: Vec<Option<RawColumn<'a>>>,
}

impl<'a> RawTable<'a> {
    /// Creates a table of named `columns`, which must have the same length.
    pub fn new<Name: AsRef<str>>(
        columns: impl IntoIterator<Item = (Name, RawColumn<'a>)>,
    ) -> Result<Self> {
        let (names, columns): (Vec<_>, Vec<_>) = columns
            .into_iter()
            .map(|(name, column)| (Value::from(name.as_ref()).into_owned(), Some(column)))
            .unzip();
        let row_count = columns.iter().flatten().next().map_or(0, RawColumn::row_count);
        Self::from_parts(Header::from_names(names), row_count, columns)
    }

    pub(crate) fn from_parts(
        header: Header,
        row_count: usize,
        columns: Vec<Option<RawColumn<'a>>>,
    ) -> Result<Self> {
        for (column_index, column) in columns.iter().enumerate() {
            let length = column.as_ref().map_or(row_count, RawColumn::row_count);
            require!(
                length == row_count,
                "Column {} has {length} rows, but X has {row_count}.",
                header.get_name(column_index)
            );
        }
        Ok(Self { header, row_count, columns })
    }
}
