//! One unit for each column type, with its inference, its parser and its tests.

mod categorical;
mod excluded;
mod numeric;
mod ordinal;
mod time;

#[cfg(test)]
mod testing;

pub use categorical::Categorical;
pub use excluded::Excluded;
pub(super) use excluded::{is_identifier, may_be_integer_identifier};
pub use numeric::Numeric;
pub(super) use numeric::is_non_number;
pub use ordinal::Ordinal;
pub use time::Time;
pub(super) use time::parse_unambiguous_dates;

/// The number of distinct values that decide whether text is dates or numbers.
const SAMPLE_SIZE: usize = 200;
/// More distinct numbers or dates than this are measurements, even beside a few words.
const MAX_GRADE_COUNT: usize = 10;
/// The number of distinct words that count as stray entries among measurements.
const MAX_STRAY_WORD_COUNT: usize = 3;
const PARSED_TEXT_REMEDY: &str =
    "To keep such text as categories, list the column in categorical=.";
