//! Parsers for one piece of text. They know nothing of columns.

pub mod dates;
pub mod missing;
pub mod normalize;
pub mod numbers;
