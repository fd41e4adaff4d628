//! Scores raw records with a saved model, without Python. It prints one label per line.
//!
//! ```text
//! cargo run --example score_records -- model.json records.json
//! ```
//!
//! `records.json` is an array of objects, or one object per line. An absent key is a missing value.

use std::collections::BTreeSet;
use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

use kentroid::{Launch, ModelFile, NO_CLUSTER, RawColumn, RawTable, Value};
use serde_json::{Deserializer, Map, Value as Json};

type Record = Map<String, Json>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let result = match &arguments[..] {
        [model_path, records_path] => score_records(model_path, records_path),
        _ => Err("usage: score_records MODEL_FILE RECORDS_FILE".into()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn score_records(model_path: &str, records_path: &str) -> Result<()> {
    let ModelFile { model, .. } = ModelFile::from_json(&read_file(model_path)?)
        .map_err(|error| format!("{model_path} cannot be loaded as a model: {error}"))?;
    let records = parse_records(&read_file(records_path)?)?;
    if records.is_empty() {
        return Ok(());
    }
    let (labels, diagnostics) = model.predict_table(&Launch::default(), &build_table(&records)?)?;
    for diagnostic in diagnostics {
        eprintln!("warning: column {}: {}", diagnostic.name(), diagnostic.to_note().text);
    }
    for label in labels {
        println!("{}", if label == NO_CLUSTER { -1 } else { i64::from(label) });
    }
    Ok(())
}

fn read_file(path: &str) -> Result<String> {
    Ok(fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?)
}

fn parse_records(text: &str) -> serde_json::Result<Vec<Record>> {
    match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => Deserializer::from_str(text).into_iter().collect(),
    }
}

/// Returns a column for each key. The model matches them by name, and parses their text.
fn build_table(records: &[Record]) -> Result<RawTable<'_>> {
    let mut columns = Vec::new();
    for name in BTreeSet::from_iter(records.iter().flat_map(Record::keys)) {
        let values = records.iter().map(|record| convert_value(record.get(name)));
        columns.push((name, RawColumn::from_values(values.collect::<Result<Vec<_>>>()?)));
    }
    Ok(RawTable::new(columns)?)
}

fn convert_value(json: Option<&Json>) -> Result<Value<'_>> {
    Ok(match json {
        None | Some(Json::Null) => Value::Missing,
        Some(&Json::Bool(boolean)) => Value::Boolean(boolean),
        Some(Json::Number(number)) => match number.as_i128() {
            Some(integer) => Value::Integer(integer),
            None => Value::from(number.as_f64().unwrap_or(f64::NAN)),
        },
        Some(Json::String(text)) => Value::from(text.as_str()),
        Some(nested) => {
            return Err(format!("a record holds {nested}, which is not a scalar").into());
        }
    })
}
