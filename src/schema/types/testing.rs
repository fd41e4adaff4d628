//! Infers and encodes one column, for the tests of each type.

use crate::data::Weights;
use crate::error::Result;
use crate::runtime::Launch;
use crate::schema::{FeatureType, SchemaBuilder, SchemaOptions};
use crate::table::{RawColumn, RawTable, Value};

/// The inferred type, and the encoded values with `None` for missing.
type Encoded = (FeatureType, Vec<Option<f64>>);

fn try_encode(name: &str, column: RawColumn) -> Result<Encoded> {
    let row_count = column.row_count();
    // Without a second column, an identifier would be retained.
    let other = RawColumn::from_values(vec![Value::Float(0.5); row_count]);
    let table = RawTable::new([(name, column), ("other", other)])?;
    let builder = SchemaBuilder::new(SchemaOptions::default(), &table);
    let (mut schema, columns) =
        builder.fit_encode(&Launch::with_threads(1), &table, &Weights::uniform(row_count))?;
    let get_value = |index| Some(columns.columns()[0].get(index)).filter(|it| !it.is_nan());
    Ok((schema.features.remove(0).feature_type, (0..row_count).map(get_value).collect()))
}

fn make_column<'a>(texts: &[&'a str]) -> RawColumn<'a> {
    RawColumn::from_values(Vec::from_iter(texts.iter().map(|&text| Value::from(text))))
}

pub fn encode_column(name: &str, column: RawColumn) -> Encoded {
    try_encode(name, column).unwrap()
}

pub fn encode_texts(name: &str, texts: &[&str]) -> Encoded {
    encode_column(name, make_column(texts))
}

pub fn infer_error(name: &str, texts: &[&str]) -> String {
    try_encode(name, make_column(texts)).err().expect("expected an error").to_string()
}
