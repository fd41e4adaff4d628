//! Tables as the caller stores them: borrowed, named, typed columns that are not yet encoded.

mod entries;
mod factorize;
mod fixed_array;
mod object;
mod raw_column;
mod raw_table;
mod strided;
mod texts;
mod value;

#[cfg(feature = "python")]
mod arrow;

#[cfg(feature = "python")]
pub use arrow::ArrowColumn;
pub use entries::{Entries, ValueCount};
pub use factorize::{Factorization, Keys, factorize};
pub use fixed_array::{FixedArray, FixedType};
pub use object::{HostObject, Object, with_object_table};
pub use raw_column::{RawColumn, factorize_columns};
pub use raw_table::{Header, RawTable};
pub use strided::Strided;
pub use value::{NANOSECONDS_PER_DAY, TimeKind, Value, ValueKind, format_python_float};
